//! What an agent does, in one vocabulary for the companion and plain ACP, live and stored.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum AgentEvent {
    Logged(Logged),
    Activity(Activity),
    /// dsh waits for the [`Reply`] to `id`.
    Asked {
        id: AskId,
        ask: Ask,
    },
    /// dsh no longer wants that reply.
    Withdrawn {
        id: AskId,
    },
    /// A message was lost, so the turn cannot be shown truthfully. The text is for the user.
    Garbled(String),
    /// The last event of a child that ended unasked. The text is for the user.
    Exited(String),
}

/// One thing that the root agent or a subagent did.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Logged {
    /// `None` for the root agent.
    pub subagent: Option<String>,
    /// Milliseconds since 1970.
    pub time: i64,
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    /// What a person sent, or the task of a subagent.
    Prompt {
        id: String,
        texts: Vec<String>,
        images: usize,
    },
    /// Why dsh gave the model more to do.
    Notice {
        source: NoticeSource,
        summary: String,
    },
    /// The model was asked. Live only.
    Requested {},
    /// A piece of the coming `Message`. Live only.
    Delta {
        kind: TextKind,
        text: String,
    },
    /// The model is writing tool arguments, which are not shown until they are complete. Live only.
    Writing {},
    Message {
        reasoning: String,
        text: String,
    },
    /// The text streamed since the last `Message` is void.
    Retry {
        attempt: u32,
        attempts: Option<u32>,
        delay_ms: f64,
        failure: ModelFailure,
    },
    ToolCall(ToolCall),
    /// More output of a running command. Live only.
    ToolOutput {
        call: String,
        text: String,
    },
    ToolResult(ToolResult),
    Todos {
        items: Vec<TodoItem>,
    },
    CompactionStarted {
        manual: bool,
    },
    CompactionEnded {
        error: Option<String>,
    },
    Goal {
        operation: String,
        goal: Option<Goal>,
    },
    GoalRound {
        round: u64,
    },
    CommandRun {
        id: String,
        line: String,
    },
    CommandDone {
        failed: bool,
        text: Option<String>,
    },
    /// Also comes again when an ended subagent is given more work.
    SubagentStarted {
        id: String,
        call: Option<String>,
        label: Option<String>,
    },
    SubagentEnded {
        id: String,
        end: TurnEnd,
    },
    Spent {
        route: String,
        model: String,
        tokens: Tokens,
    },
    Context {
        used: Option<u64>,
        size: Option<u64>,
    },
    TurnEnded(TurnEnd),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NoticeSource {
    Job,
    Subagent,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TextKind {
    Answer,
    Reasoning,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them: unchecked, and a string when they are not JSON.
    pub arguments: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    pub call: String,
    /// What the model is told.
    pub text: String,
    pub failed: bool,
    /// dsh's structured extras. Null over plain ACP, and for reads, where it would only repeat the text.
    pub meta: Value,
    pub images: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TodoItem {
    pub content: String,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub objective: String,
    pub max_rounds: Option<u64>,
    pub blocker: Option<String>,
}

/// The tokens of one model request. `input` does not include `cached`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TurnEnd {
    Aborted,
    /// dsh was killed before the end.
    Interrupted,
    MaxTokens,
    #[serde(alias = "refusal")]
    Error {
        error: ModelFailure,
    },
    #[serde(other)]
    Completed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ModelFailure {
    pub message: String,
    pub code: Option<String>,
    pub status: Option<u16>,
}

/// What is at work in a child now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Activity {
    /// The root agent, or one of its slash commands.
    pub running: bool,
    /// This and `goal` are looked at only while nothing is `running`.
    pub subagents: usize,
    /// A goal will start another round.
    pub goal: bool,
}

impl Activity {
    pub fn is_at_rest(self) -> bool {
        self == Self::default()
    }
}

pub type AskId = u64;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Ask {
    /// `name` and `arguments` describe a call made inside another tool, which has no entry of its own.
    Approval {
        call: String,
        name: Option<String>,
        arguments: Option<Value>,
        reason: Option<String>,
    },
    Questions {
        questions: Vec<Question>,
    },
    PlanReview {
        plan: String,
    },
    PresetRun {
        call: String,
        preset: String,
        task: String,
        timeout_ms: Option<f64>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    pub question: String,
    pub header: Option<String>,
    pub detail: Option<String>,
    #[serde(default)]
    pub options: Vec<Choice>,
    #[serde(default)]
    pub multi_select: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Choice {
    pub label: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Reply {
    Allow,
    /// For a plan: keep planning, with the user's words if there are any.
    Deny {
        feedback: Option<String>,
    },
    Dismiss,
    Answers {
        answers: Vec<Answer>,
    },
    RunAnswered {
        text: String,
    },
    RunFailed {
        error: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    pub id: String,
    pub selected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<String>,
}

/// A part of a message to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Part {
    Text {
        text: String,
    },
    /// `data` is canonical base64.
    Image {
        media_type: &'static str,
        data: String,
    },
}
