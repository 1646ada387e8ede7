//! Approvals, plan reviews and questions.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Id, ToolDetail};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PermissionRequest {
    pub id: Id,
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    #[serde(flatten)]
    pub kind: PermissionKind,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum PermissionKind {
    Tool { detail: ToolDetail },
    Plan { metadata: PlanText, actions: Vec<Action> },
    Question { input: Questions },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanText {
    pub plan_text: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Action {
    pub id: Id,
    pub label: &'static str,
    pub behavior: Behavior,
    pub variant: Variant,
    pub intent: Option<Intent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    Allow,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    Primary,
    Secondary,
    Danger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    Implement,
    Dismiss,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Questions {
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub question: String,
    /// The key of the answer, so unique in its request.
    pub header: String,
    pub options: Vec<QuestionOption>,
    pub multi_select: bool,
    pub allow_other: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QuestionOption {
    pub label: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionResponse {
    pub behavior: Behavior,
    pub selected_action_id: Option<String>,
    #[serde(default)]
    pub updated_input: Map<String, Value>,
    pub message: Option<String>,
    #[serde(default)]
    pub interrupt: bool,
}

impl PermissionResponse {
    /// The id of a plan review's third answer, beside approving it and asking for another.
    pub const DISMISS: &str = "dismiss";

    /// A refusal that does not ask for another try.
    pub fn dismissal() -> Self {
        Self { selected_action_id: Some(Self::DISMISS.to_owned()), ..Behavior::Deny.into() }
    }
}

impl From<Behavior> for PermissionResponse {
    fn from(behavior: Behavior) -> Self {
        Self { behavior, selected_action_id: None, updated_input: Map::new(), message: None, interrupt: false }
    }
}
