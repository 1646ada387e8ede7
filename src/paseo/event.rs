//! What we send to Paseo.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Catalog, Command, ConfigState, Id, Item, PermissionRequest};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Event {
    #[serde(rename = "catalog")]
    Catalog { request_id: Id, catalog: Catalog },
    #[serde(rename = "sessions")]
    Sessions { request_id: Id, sessions: Vec<SessionSummary> },
    #[serde(rename = "request.completed")]
    Completed { request_id: Id },
    #[serde(rename = "request.failed")]
    Failed { request_id: Id, error: Error },
    #[serde(rename = "session.opened")]
    Opened(Opened),
    #[serde(rename = "session.ready")]
    Ready { request_id: Option<Id>, session_id: Id },
    #[serde(rename = "session.closed")]
    Closed { session_id: Id },
    #[serde(rename = "session.runtime_failed")]
    RuntimeFailed { session_id: Id, error: Error },
    #[serde(rename = "session.persistence")]
    Persistence { session_id: Id, persistence: Persistence },
    #[serde(rename = "session.prompt_result")]
    PromptResult { session_id: Id, client_message_id: Id, result: PromptResult },
    #[serde(rename = "session.turn")]
    Turn {
        session_id: Id,
        turn_id: Id,
        #[serde(flatten)]
        state: TurnState,
    },
    #[serde(rename = "session.usage")]
    Usage { session_id: Id, usage: Usage },
    #[serde(rename = "session.config")]
    Config { session_id: Id, config: ConfigState },
    #[serde(rename = "session.commands")]
    Commands { session_id: Id, commands: Vec<Command> },
    #[serde(rename = "session.permission")]
    Permission { session_id: Id, request: PermissionRequest },
    #[serde(rename = "session.permission_resolved")]
    PermissionResolved { session_id: Id, permission_id: Id },
    #[serde(rename = "timeline.item")]
    Item { session_id: Id, item: Item, timestamp: Option<Timestamp> },
    /// The answer to one of the entry's own requests. It never reaches Paseo.
    #[serde(rename = "plugin.reply")]
    Reply { request_id: Id, result: Option<Value>, error: Option<String> },
}

impl Event {
    pub fn failed(request_id: Id, error: impl Display) -> Self {
        Self::Failed { request_id, error: Error::new(error) }
    }

    pub fn refused_prompt(session_id: Id, client_message_id: Id, error: impl Display) -> Self {
        Self::PromptResult { session_id, client_message_id, result: PromptResult::Failed { error: Error::new(error) } }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub session_id: Id,
    pub cwd: String,
    pub title: Option<String>,
    pub capabilities: Vec<String>,
    #[serde(flatten)]
    pub restoration: Restoration,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "restoration", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Restoration {
    Core {
        request_id: Id,
        persistence: Option<Persistence>,
    },
    /// A subagent, which is shown again when its parent is replayed.
    Parent {
        parent_session_id: Id,
        tool_call_id: Option<Id>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Error {
    pub message: String,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string() }
    }
}

/// Paseo stores this as given, and takes its JSON text as the session's identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Persistence {
    pub version: u32,
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum PromptResult {
    Turn { turn_id: Id },
    Steer { turn_id: Id },
    Failed { error: Error },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum TurnState {
    Started,
    Completed,
    Canceled,
    Failed { error: Error },
}

/// Each one replaces the last, so it must be complete.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub context_window_max_tokens: Option<u64>,
    pub context_window_used_tokens: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    pub persistence: Persistence,
    pub cwd: String,
    pub title: Option<String>,
    /// Shown as the last prompt.
    pub description: Option<String>,
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub available: bool,
    pub diagnostic: String,
}
