//! Keeps dsh's web search from taking to DeepSeek what was not meant for it. It goes there whatever the model's host.

use serde::Deserialize;
use serde_json::Value;

use super::credentials::{self, DEFAULT_VARIABLE, Destination};
use super::{DEEPSEEK_ROUTE, Dsh, gateway};

/// A search that is about to be made, as dsh is configured for it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Search {
    /// With none, dsh takes the one that is usable.
    provider: Option<String>,
    /// The two providers that are DeepSeek's.
    official: Row,
    api: Row,
    model_route: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "baseURL")]
    base: Option<String>,
    #[serde(rename = "apiKeyEnv")]
    key_variable: Option<String>,
}

/// Why the search must not be made, in words for the model to pass on.
pub(super) async fn objection(dsh: &Dsh, search: Value) -> Option<String> {
    const REMEDY: &str = "To search elsewhere, the user can set DEEPSEEK_SEARCH_BASE_URL or another search provider.";
    let Ok(search) = serde_json::from_value::<Search>(search) else {
        return Some(format!("Web search is off, as its destination cannot be told. {REMEDY}"));
    };
    let row = match search.provider.as_deref() {
        None | Some(DEEPSEEK_ROUTE) => &search.official,
        Some(other) if other.starts_with("deepseek") => &search.api,
        Some(_) => return None,
    };
    if row.base.as_deref().is_some_and(|base| matches!(Destination::of(base), Destination::Other(_))) {
        return None;
    }
    if search.model_route.as_deref() == Some(gateway::ROUTE) {
        return Some(format!(
            "Web search is off: it goes to DeepSeek, and a gateway agent sends nothing there. {REMEDY}"
        ));
    }
    let variable = row.key_variable.as_deref().unwrap_or(DEFAULT_VARIABLE);
    let is_deepseeks_key = match credentials::resolve(dsh, None).await {
        Ok(chat) => chat.destination == Destination::DeepSeek || chat.variable != variable,
        Err(untold) => return Some(format!("Web search is off, as it would send {variable} to DeepSeek. {untold}")),
    };
    (!is_deepseeks_key).then(|| {
        format!("Web search is off: it would send {variable} to DeepSeek, and dsh may be using that key with another host. {REMEDY}")
    })
}
