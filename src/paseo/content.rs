//! The parts of a prompt.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Content {
    /// Typed text or, with a `mime_type`, an attachment.
    Text {
        text: String,
        mime_type: Option<String>,
        title: Option<String>,
        context_kind: Option<String>,
    },
    Image {
        data: String,
    },
    #[serde(other)]
    Unknown,
}

impl Content {
    pub fn typed(text: String) -> Self {
        Self::Text { text, mime_type: None, title: None, context_kind: None }
    }
}
