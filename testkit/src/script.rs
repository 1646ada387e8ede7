//! What the scripted model does. The steps travel inside the prompt, so one model serves any number of agents.
//!
//! The newest user text that holds a script is played one step per model request. After its last step, and for a
//! conversation without a script, the model says "ok".

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MARK: &str = "@steps ";

/// The model's reply to one request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step(pub(crate) Vec<Action>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Think(String),
    Say { text: String, times: usize, gap_ms: u64 },
    Call { name: String, args: Value },
    Hold(String),
    Cut,
    OutputLimit,
    Refuse { status: u16, times: Option<u32>, retry_after: Option<u32> },
}

impl Step {
    /// Both steps in one reply: reasoning and then text, text and then a call, or several calls at once.
    #[must_use]
    pub fn and(mut self, next: Step) -> Step {
        self.0.extend(next.0);
        self
    }
}

impl FromIterator<Step> for Step {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Step {
        steps.into_iter().fold(Step::default(), Step::and)
    }
}

/// The prompt text that makes the model play `steps`.
pub fn text(steps: &[Step]) -> String {
    format!("{MARK}{}", json!(steps))
}

/// The steps in a user's text, if it has any.
pub(crate) fn parse(text: &str) -> Option<Vec<Step>> {
    let (_, rest) = text.split_once(MARK)?;
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}

pub fn think(text: &str) -> Step {
    Step(vec![Action::Think(text.into())])
}

pub fn say(text: &str) -> Step {
    stream(text, 1, 0)
}

/// Says `text` this many `times`, with a pause after each.
pub fn stream(text: &str, times: usize, gap_ms: u64) -> Step {
    Step(vec![Action::Say { text: text.into(), times, gap_ms }])
}

pub fn call(name: &str, args: Value) -> Step {
    Step(vec![Action::Call { name: name.into(), args }])
}

/// Goes silent until [`Model::release`](crate::Model::release) names this `gate`, or the client hangs up.
pub fn hold(gate: &str) -> Step {
    Step(vec![Action::Hold(gate.into())])
}

/// Goes silent until the client hangs up.
pub fn stall() -> Step {
    hold("")
}

/// Closes the connection in the middle of the reply.
pub fn cut() -> Step {
    Step(vec![Action::Cut])
}

/// Ends the reply as one that ran into the output limit.
pub fn output_limit() -> Step {
    Step(vec![Action::OutputLimit])
}

/// Answers every try with this HTTP error.
pub fn http_error(status: u16) -> Step {
    Step(vec![Action::Refuse { status, times: None, retry_after: None }])
}

/// Answers the first try with this HTTP error and a `Retry-After`; the retry gets the rest of the step.
pub fn http_error_once(status: u16, retry_after_seconds: u32) -> Step {
    Step(vec![Action::Refuse { status, times: Some(1), retry_after: Some(retry_after_seconds) }])
}

pub fn bash(command: &str) -> Step {
    call("bash", json!({"command": command, "description": "Run a command"}))
}

pub fn background(command: &str) -> Step {
    call("bash", json!({"command": command, "description": "Start a job", "run_in_background": true}))
}

pub fn read(path: &str) -> Step {
    call("read", json!({"file_path": path}))
}

pub fn write(path: &str, content: &str) -> Step {
    call("write", json!({"file_path": path, "content": content}))
}

/// A write that asks the user for full access, giving `reason`.
pub fn write_outside(path: &Path, reason: &str) -> Step {
    let wider = "danger-full-access";
    call("write", json!({"file_path": path, "content": "x", "sandbox_permissions": wider, "justification": reason}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Step {
    call("edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

pub fn subagent(description: &str, steps: &[Step]) -> Step {
    call("subagent", json!({"description": description, "prompt": text(steps)}))
}

pub fn preset_run(preset: &str, steps: &[Step]) -> Step {
    call("preset_run", json!({"preset": preset, "task": text(steps)}))
}
