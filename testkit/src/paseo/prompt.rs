//! What the user sends. One step, or an array of them, converts to a prompt that holds just that script.

use serde_json::{Value, json};

use crate::script::{self, Step};

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    text: String,
    command: Option<String>,
    attachments: Vec<Value>,
    steer: bool,
    clear_asks: bool,
}

impl Prompt {
    /// Text with no script.
    pub fn plain(text: &str) -> Prompt {
        Prompt { text: text.into(), ..Prompt::default() }
    }

    /// The user's `words`, followed by the script.
    pub fn new(words: &str, script: impl Into<Prompt>) -> Prompt {
        Prompt::plain(&format!("{words} {}", script.into().text))
    }

    /// `/name arguments`.
    pub fn command(name: &str, arguments: &str) -> Prompt {
        Prompt { command: Some(name.into()), ..Prompt::plain(arguments) }
    }

    /// Adds a content part: an image, a file, a review and so on.
    #[must_use]
    pub fn attach(mut self, part: Value) -> Prompt {
        self.attachments.push(part);
        self
    }

    /// Sends it into the running turn.
    #[must_use]
    pub fn steering(self) -> Prompt {
        Prompt { steer: true, ..self }
    }

    /// Asks the provider to deny the open permission requests first.
    #[must_use]
    pub fn clearing_asks(self) -> Prompt {
        Prompt { clear_asks: true, ..self }
    }

    /// What the user typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn into_wire(self, message_id: &str) -> Value {
        let input = match self.command {
            Some(name) => json!({"type": "command", "name": name, "arguments": self.text}),
            None => {
                let typed = json!({"type": "text", "text": self.text});
                json!({"type": "message", "content": ([vec![typed], self.attachments].concat())})
            }
        };
        let delivery = if self.steer { "steer" } else { "auto" };
        let mut prompt = json!({"clientMessageId": message_id, "delivery": delivery, "input": input});
        if self.clear_asks {
            prompt["clearPendingPermissions"] = true.into();
        }
        prompt
    }
}

impl From<Vec<Step>> for Prompt {
    fn from(steps: Vec<Step>) -> Prompt {
        Prompt::plain(&script::text(&steps))
    }
}

impl<const N: usize> From<[Step; N]> for Prompt {
    fn from(steps: [Step; N]) -> Prompt {
        Vec::from(steps).into()
    }
}

impl From<Step> for Prompt {
    fn from(step: Step) -> Prompt {
        [step].into()
    }
}
