//! What can go wrong with dsh, each with its remedy.

use std::path::PathBuf;

use super::{GatewayError, ModelFailure, Unavailable};
use crate::state::{SnapshotError, StateError};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error(transparent)]
    Gateway(#[from] GatewayError),
    #[error("dsh could not start: {cause}\n{}", boot_remedy(cause))]
    Boot { cause: String },
    /// The child's last words replace this wherever they can be had.
    #[error("dsh has exited.")]
    Gone,
    #[error("{0}")]
    Exited(String),
    #[error("dsh did not answer `{method}` in {seconds} s, and was stopped. Try again.")]
    Silent { method: String, seconds: u64 },
    #[error("dsh refused `{method}`: {message}")]
    Refused { method: String, message: String },
    #[error("This dsh answers `{method}` in a way that the plugin does not know. Update the plugin.")]
    Undecodable { method: String },
    /// Holds advice from the credentials module.
    #[error("{0}")]
    Credentials(String),
    #[error("DSH_PERMISSION_MODE is \"{0}\". Set it to read-only, workspace-write or danger-full-access, or unset it.")]
    PermissionVariable(String),
    #[error("The folder {} is gone. Restore it, or link that path to its new place, and try again.", .0.display())]
    FolderGone(PathBuf),
    #[error(
        "This conversation was not started in {}. Open it in its own folder, or link that folder's path to this one.",
        .0.display()
    )]
    OtherFolder(PathBuf),
    #[error("dsh has no conversation {id} in {}. It was deleted, or DSH_HOME has changed.", home.display())]
    NoSuchSession { id: String, home: PathBuf },
    #[error("Another dsh process has this conversation open. Close it there, then send your message again.")]
    Held,
    #[error(
        "Another dsh version wrote this conversation, and dsh {version} cannot continue it. Install that version \
         again, or start a new agent. The conversation is unchanged. dsh said: {message}"
    )]
    OtherVersion { version: String, message: String },
    #[error("dsh has no model \"{id}\". Choose one of: {known}.")]
    UnknownModel { id: String, known: String },
    #[error("dsh has no preset \"{id}\". Choose one of: {known}.")]
    UnknownPreset { id: String, known: String },
    #[error("{model} cannot see images. {remedy}")]
    BlindModel { model: String, remedy: String },
    #[error("This agent has no plan mode: its preset lacks one, or it is MCP-only. Choose another mode.")]
    NoPlanMode,
    #[error("{fault}\n{what} is not possible over plain ACP, so that was not tried.")]
    NoFallback { fault: Box<Self>, what: &'static str },
    #[error("{what} is not possible over plain ACP, which is in use because {why}")]
    NeedsCompanion { what: &'static str, why: String },
    #[error(
        "That message is not in the conversation: it was stopped before dsh got it, or an earlier rewind removed it."
    )]
    NoSuchMessage,
}

impl Fault {
    /// Whether the same request might work without the companion.
    pub fn may_be_the_companions(&self) -> bool {
        match self {
            Self::Boot { .. } => true,
            Self::Refused { method, .. } | Self::Undecodable { method } => method.starts_with("_dsh/"),
            _ => false,
        }
    }

    /// A set-up that dsh cannot work with can show as a vague refusal of the session, with the cause on stderr.
    pub(super) fn hides_a_boot_fault(&self) -> bool {
        self.is_refusal_with(&["flush failed", "disposed"])
    }

    /// A persistent shell keeps its sandbox, so dsh refuses another mode while one is open.
    pub fn is_about_an_open_shell(&self) -> bool {
        self.is_refusal_with(&["persistent terminal"])
    }

    fn is_refusal_with(&self, words: &[&str]) -> bool {
        matches!(self, Self::Refused { message, .. } if words.iter().any(|words| message.contains(words)))
    }

    /// For a fault that was the companion's: the rest of a sentence after "because".
    pub(super) fn as_reason_for_plain(&self) -> String {
        let cause = if let Self::Boot { cause } = self { cause.clone() } else { self.to_string() };
        format!("dsh did not work with the plugin's module: {cause}")
    }

    /// Gives a name to the ways in which dsh refuses a stored session.
    pub(super) fn about_session(self, id: &str, dsh: &super::Dsh, cwd: &std::path::Path) -> Self {
        let Self::Refused { message, .. } = &self else { return self };
        let says = |words: &[&str]| self.is_refusal_with(words);
        if says(&["already owned"]) {
            Self::Held
        } else if says(&["log format", "worker.cjs"]) {
            Self::OtherVersion { version: dsh.version.to_string(), message: message.clone() }
        } else if says(&["not resumable", "not found", "belongs to a subagent"]) {
            Self::NoSuchSession { id: id.to_owned(), home: dsh.home().to_owned() }
        } else if says(&["cwd does not match"]) {
            Self::OtherFolder(cwd.to_owned())
        } else {
            self
        }
    }
}

fn boot_remedy(cause: &str) -> &'static str {
    let says = |words: &[&str]| words.iter().any(|words| cause.contains(words));
    if says(&["EROFS", "EACCES", "EPERM", "ENOSPC", "ENOTDIR", "mkdir", "flush failed"]) {
        "dsh must be able to write to DSH_HOME and to ~/.cache. Check their permissions and free space, then try again."
    } else if says(&[".yml", ".yaml", ".env"]) {
        "Correct or remove that file, then try again."
    } else {
        "`paseo-dsh doctor` checks the set-up. Once it is right, try again."
    }
}

impl ModelFailure {
    /// Over plain ACP there is only the API's own text to go by.
    fn says(&self, words: &[&str]) -> bool {
        let text = format!("{} {}", self.code.as_deref().unwrap_or_default(), self.message).to_lowercase();
        words.iter().any(|words| text.contains(words))
    }

    pub fn is_about_the_key(&self) -> bool {
        matches!(self.status, Some(401 | 403)) || self.says(&["_credential", "api key", "authentication"])
    }

    /// The API's words with the HTTP status.
    pub fn cause(&self) -> String {
        let message = self.message.trim().trim_end_matches('.');
        self.status.map_or_else(|| message.to_owned(), |status| format!("{message} (HTTP {status})"))
    }

    /// `key_advice` says where the key comes from, or why there is none.
    pub fn explanation(&self, key_advice: Option<&str>) -> String {
        let (what, remedy) = if self.says(&["missing_credential", "no api key"]) {
            return format!("There is no API key for this model. {}", key_advice.unwrap_or(&self.message));
        } else if self.is_about_the_key() {
            ("The API key was rejected", key_advice.unwrap_or("Replace the key, then try again."))
        } else if self.status == Some(402) || self.says(&["quota", "insufficient balance"]) {
            ("The account's balance is too low", "Top it up, then try again.")
        } else if self.status == Some(429) || self.says(&["rate_limit", "rate limit"]) {
            ("The API is limiting requests", "Wait a little, then try again.")
        } else if self.says(&["context_window", "context length"]) {
            ("The conversation is too long for the model", "Run /compact, or rewind to an earlier message.")
        } else if self.says(&["stream_closed", "stream ended"]) {
            ("The connection closed in the middle of the answer", "Ask the agent to continue.")
        } else if self.says(&["transport", "timeout"]) {
            ("The model could not be reached", "Check the network, the proxy and the base URL, then try again.")
        } else {
            ("The model request failed", "Try again. The conversation is kept.")
        };
        format!("{what}: {}. {remedy}", self.cause())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_model_failure_has_its_own_remedy() {
        for (status, message, remedy) in [
            (Some(401), "no", "Replace the key"),
            (None, "Authentication Fails", "Replace the key"),
            (Some(402), "no", "Top it up"),
            (None, "Insufficient Balance", "Top it up"),
            (Some(429), "no", "Wait a little"),
            (None, "SSE stream ended without [DONE]", "continue"),
            (None, "DeepSeek Messages transport failed", "network"),
            (Some(500), "no", "(HTTP 500). Try again"),
        ] {
            let text = ModelFailure { status, message: message.into(), ..ModelFailure::default() }.explanation(None);
            assert!(text.contains(remedy) && text.contains(message), "{text}");
        }
    }
}
