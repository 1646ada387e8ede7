//! What Paseo sends. Later hosts add keys and kinds, so unknown ones are tolerated.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use serde_with::rust::double_option;

use super::{Content, Id, PermissionResponse, Persistence};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Input {
    #[serde(rename = "catalog")]
    Catalog { request_id: Id },
    #[serde(rename = "sessions")]
    Sessions { request_id: Id, query: Option<String>, cwd: Option<PathBuf>, limit: Option<usize> },
    #[serde(rename = "session.open")]
    Open(Box<Open>),
    #[serde(rename = "session.prompt")]
    Prompt { session_id: Id, prompt: Prompt },
    #[serde(rename = "session.interrupt")]
    Interrupt { request_id: Id, session_id: Id },
    #[serde(rename = "session.permission")]
    Permission { session_id: Id, permission_id: Id, response: PermissionResponse },
    #[serde(rename = "session.configure")]
    Configure { request_id: Id, session_id: Id, changes: Changes },
    #[serde(rename = "session.revert")]
    Revert { request_id: Id, session_id: Id, token: Value, scope: RevertScope },
    #[serde(rename = "session.close")]
    Close { request_id: Id, session_id: Id },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    pub request_id: Id,
    pub session_id: Id,
    pub config: SessionConfig,
    pub persistence: Option<Persistence>,
    pub history: History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum History {
    Replay,
    Skip,
}

/// Not `Debug`: the environment and the MCP headers hold keys.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionConfig {
    pub cwd: PathBuf,
    /// Additions to the launch environment.
    pub env: BTreeMap<String, String>,
    pub system_prompt: Option<String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub tool_policy: Option<ToolPolicy>,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub thinking_option: Option<String>,
    pub settings: Map<String, Value>,
    #[serde(default)]
    pub provider_options: Map<String, Value>,
    pub persist: bool,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum McpServer {
    Stdio {
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
    },
    Http {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
    /// SSE, or a transport of a later host.
    #[serde(other)]
    Unsupported,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ToolPolicy {
    pub preapproved: Vec<McpTool>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct McpTool {
    pub server: String,
    pub tool: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    pub client_message_id: Id,
    pub delivery: Delivery,
    pub input: PromptInput,
    #[serde(default)]
    pub clear_pending_permissions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Auto,
    Steer,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum PromptInput {
    Message { content: Vec<Content> },
    Command { name: String, arguments: String },
}

/// In each choice, `None` keeps it and `Some(None)` clears it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Changes {
    #[serde(with = "double_option")]
    pub model: Option<Option<String>>,
    #[serde(with = "double_option")]
    pub mode: Option<Option<String>>,
    #[serde(with = "double_option")]
    pub thinking_option: Option<Option<String>>,
    pub settings: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RevertScope {
    Conversation,
    Files,
    Both,
}
