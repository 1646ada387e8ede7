//! Tool calls as Paseo's cards, made from a call's name, arguments, result text and `meta`.
//!
//! The name and arguments alone decide the kind of card, so it stays the same from approval to result. A failed call
//! shows only what was asked, since its status carries the error.

mod agents;
mod cut;
mod files;
mod other;
#[cfg(test)]
mod recorded;
mod search;
mod shell;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::cut::cap;
use crate::dsh::{ToolCall, ToolResult};
use crate::paseo::{ToolDetail, ToolStatus};

const SUMMARY_CHARS: usize = 100;
const ESCALATION_HINT: &str = "[sandbox: escalation available";

#[derive(Clone, Copy, Debug)]
pub enum Stage<'a> {
    /// Also a call that waits for approval. `output` is a command's output so far, or the progress of a one-off run.
    Running {
        output: &'a str,
    },
    Done(&'a ToolResult),
}

pub fn detail(call: &ToolCall, stage: Stage) -> ToolDetail {
    let name = call.name.as_str();
    let call = Call { arguments: &call.arguments, stage };
    let card = match name {
        "bash" | "pwsh" => shell::command(call),
        "job_output" | "job_kill" | "job_list" => Some(shell::job(call)),
        "read" | "read_image" => files::read(call),
        "write" => files::write(call, "file_path", "content"),
        "edit" => files::edit(call, "file_path", "old_string", "new_string"),
        "str_replace_editor" => files::editor(call),
        "grep" => search::grep(call),
        "glob" => search::glob(call),
        "web_search" => search::web(call),
        "web_fetch" => search::fetch(call),
        "subagent" => agents::subagent(call, None),
        "subagent_fork" => agents::subagent(call, Some("fork")),
        "preset_run" => agents::preset_run(call),
        "exit_plan_mode" => agents::plan(call),
        "ask_user_question" => agents::questions(call),
        "todo_write" => agents::todos(call),
        "skill" => agents::skill(call),
        "create_goal" | "update_goal" | "get_goal" => agents::goal(call),
        "workflow" => other::program(call, "script", call.arguments["meta"]["name"].as_str()),
        "run_code" => other::program(call, "code", call.text("description")),
        _ => None,
    };
    card.unwrap_or_else(|| other::any(call))
}

pub fn status(result: &ToolResult) -> ToolStatus {
    if !result.failed {
        return ToolStatus::Completed;
    }
    match result.text.strip_prefix("Error: ").unwrap_or(&result.text).trim() {
        "" => ToolStatus::Failed("The tool failed and gave no reason.".into()),
        error if is_cancellation(error) => ToolStatus::Canceled,
        error => ToolStatus::Failed(cap(without_escalation_hint(error))),
    }
}

/// The last line of a sandbox denial tells the model how to ask for more.
fn without_escalation_hint(error: &str) -> &str {
    error.rsplit_once('\n').filter(|(_, last)| last.starts_with(ESCALATION_HINT)).map_or(error, |(denial, _)| denial)
}

/// Plain ACP has no error codes, so dsh's wording is all there is to go by. A tool's own error may well hold the word
/// "aborted", hence whole phrases.
fn is_cancellation(error: &str) -> bool {
    const OPENINGS: [&str; 5] = [
        "tool call aborted",
        "The tool call was interrupted ",
        "ask_user_question was aborted ",
        "workflow run was cancelled",
        "The user dismissed the ",
    ];
    OPENINGS.iter().any(|opening| error.starts_with(opening))
        || matches!(error.strip_suffix(" aborted"), Some("read" | "write" | "edit" | "resolve" | "stat"))
        // The persistent shell of dsh 0.1.5 throws the reason for a stop, which is an object.
        || error == "[object Object]"
        || (error.starts_with("approval for ") && error.ends_with(" was cancelled"))
}

/// One short line without control characters, such as `write a.txt`.
pub fn summary(name: &str, detail: &ToolDetail) -> String {
    let subject = match detail {
        ToolDetail::Shell { command, .. } => command,
        ToolDetail::Read { file_path, .. }
        | ToolDetail::Edit { file_path, .. }
        | ToolDetail::Write { file_path, .. } => file_path,
        ToolDetail::Search(search) => &search.query,
        ToolDetail::Fetch { url, .. } => url,
        ToolDetail::SubAgent { description: label, .. } | ToolDetail::PlainText { label, .. } => {
            label.as_deref().unwrap_or_default()
        }
        ToolDetail::Plan { text } => text.trim_start_matches(['#', ' ', '\n']).lines().next().unwrap_or_default(),
    };
    cut::line([name, subject], SUMMARY_CHARS)
}

/// What a card is made from. Indexing a `Value` gives null for whatever the model left out or mistyped.
#[derive(Clone, Copy)]
struct Call<'a> {
    arguments: &'a Value,
    stage: Stage<'a>,
}

impl<'a> Call<'a> {
    fn text(self, argument: &str) -> Option<&'a str> {
        self.arguments[argument].as_str()
    }

    /// An argument that names something: a path, a pattern, a description.
    fn label(self, argument: &str) -> Option<String> {
        self.text(argument).map(cut::label)
    }

    fn success(self) -> Option<&'a ToolResult> {
        match self.stage {
            Stage::Done(result) if !result.failed => Some(result),
            _ => None,
        }
    }

    /// The text of a successful result.
    fn answer(self) -> Option<&'a str> {
        self.success().map(|result| result.text.as_str())
    }
}

/// What lies between two fixed ends of `text`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}
