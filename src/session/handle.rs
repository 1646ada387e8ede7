//! The value by which Paseo remembers a conversation.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use crate::paseo::Persistence;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handle {
    pub session_id: String,
    /// Only if the session has a `DSH_HOME` of its own: Paseo gives an agent's variables only at its creation.
    pub home: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("This agent was saved in a form that this plugin does not know (version {0}). Update the plugin.")]
pub struct UnknownHandle(u32);

impl TryFrom<Persistence> for Handle {
    type Error = UnknownHandle;

    fn try_from(Persistence { version, data }: Persistence) -> Result<Self, UnknownHandle> {
        serde_json::from_value(data).ok().filter(|_| version == FORMAT).ok_or(UnknownHandle(version))
    }
}

impl From<Handle> for Persistence {
    fn from(Handle { session_id, home }: Handle) -> Self {
        let mut data = json!({"sessionId": session_id});
        if let Some(home) = home {
            data["home"] = home.to_string_lossy().into();
        }
        Self { version: FORMAT, data }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Handle, UnknownHandle> {
        serde_json::from_str::<Persistence>(text).unwrap().try_into()
    }

    #[test]
    fn format_1_keeps_its_exact_text() {
        for text in
            [r#"{"version":1,"data":{"sessionId":"a"}}"#, r#"{"version":1,"data":{"sessionId":"a","home":"/h"}}"#]
        {
            assert_eq!(serde_json::to_string(&Persistence::from(read(text).unwrap())).unwrap(), text);
        }
    }

    #[test]
    fn another_format_is_refused() {
        assert!(
            read(r#"{"version":2,"data":{"sessionId":"a"}}"#).is_err() && read(r#"{"version":1,"data":{}}"#).is_err()
        );
    }
}
