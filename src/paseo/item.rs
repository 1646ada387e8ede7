//! Rows of the timeline.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::Id;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    pub id: Id,
    #[serde(flatten)]
    pub row: Row,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Row {
    UserMessage {
        text: String,
        message_id: Option<String>,
        client_message_id: Option<Id>,
        revert_token: Option<String>,
    },
    /// A piece of a message. Paseo joins the pieces that share a `message_id`.
    AssistantMessage {
        text: String,
        message_id: Id,
    },
    Reasoning {
        text: String,
    },
    /// The whole call so far. Paseo replaces the earlier one with the same `call_id`.
    ToolCall {
        call_id: Id,
        name: String,
        detail: ToolDetail,
        #[serde(flatten)]
        status: ToolStatus,
    },
    Todo {
        items: Vec<Todo>,
    },
    Notification {
        level: Level,
        message: String,
    },
    Compaction {
        status: CompactionStatus,
        trigger: CompactionTrigger,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolStatus {
    Running,
    Completed,
    Canceled,
    Failed(String),
}

impl Serialize for ToolStatus {
    /// Unlike every other optional key, `error` must be there as `null`.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (status, error) = match self {
            Self::Running => ("running", None),
            Self::Completed => ("completed", None),
            Self::Canceled => ("canceled", None),
            Self::Failed(error) => ("failed", Some(error)),
        };
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("status", status)?;
        map.serialize_entry("error", &error)?;
        map.end()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Todo {
    pub text: String,
    pub completed: bool,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CompactionStatus {
    Loading,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CompactionTrigger {
    Auto,
    Manual,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ToolDetail {
    Shell { command: String, cwd: Option<String>, output: Option<String>, exit_code: Option<i64> },
    Read { file_path: String, content: Option<String>, offset: Option<u64>, limit: Option<u64> },
    Edit { file_path: String, old_string: Option<String>, new_string: Option<String>, unified_diff: Option<String> },
    Write { file_path: String, content: Option<String> },
    Search(Box<Search>),
    Fetch { url: String, result: Option<String>, code: Option<u16> },
    SubAgent { sub_agent_type: Option<String>, description: Option<String>, log: String },
    PlainText { label: Option<String>, text: Option<String>, icon: Option<Icon> },
    Plan { text: String },
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub query: String,
    pub tool_name: SearchTool,
    pub content: Option<String>,
    pub file_paths: Option<Vec<String>>,
    pub web_results: Option<Vec<WebResult>>,
    pub num_files: Option<u64>,
    pub num_matches: Option<u64>,
    pub truncated: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SearchTool {
    Grep,
    Glob,
    WebSearch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WebResult {
    pub title: String,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Icon {
    Wrench,
    SquareTerminal,
    Sparkles,
    Brain,
}
