//! The choices that Paseo offers the user.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::Id;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub models: Vec<Model>,
    pub modes: Vec<Mode>,
    pub default_model: String,
    pub default_mode: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigState {
    pub model: Option<String>,
    pub mode: Option<String>,
    pub thinking_option: Option<String>,
    pub models: Vec<Model>,
    pub modes: Vec<Mode>,
    pub thinking_options: Vec<ThinkingOption>,
    pub settings: Vec<Setting>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub id: Id,
    pub aliases: Vec<String>,
    pub label: String,
    pub description: Option<String>,
    pub is_default: bool,
    pub context_window_max_tokens: Option<u64>,
    pub thinking_options: Vec<ThinkingOption>,
    pub default_thinking_option_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThinkingOption {
    pub id: Id,
    pub label: String,
    pub description: Option<String>,
    pub is_default: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mode {
    pub id: Id,
    pub label: &'static str,
    pub description: &'static str,
    pub icon: &'static str,
    pub color_tier: ColorTier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ColorTier {
    Safe,
    Moderate,
    Dangerous,
    Planning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Setting {
    Select { id: Id, label: &'static str, description: &'static str, value: String, options: Vec<SelectOption> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SelectOption {
    pub label: String,
    pub value: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub name: Id,
    pub description: String,
    pub argument_hint: Option<String>,
}
