//! `paseo-dsh run`: one task, from a terminal or a script.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::task::TaskTracker;

use super::{Outcome, terminal};
use crate::dsh::{self, Children, Mode, Settings};
use crate::lines::{MAX_LINE_BYTES, MAX_LINE_MIB};
use crate::paseo::{
    Behavior, PermissionKind, PermissionRequest, PermissionResponse, Question, SessionConfig, ToolDetail,
};
use crate::platform;
use crate::session::Host;
use crate::session::one_off::{self, Report, RunControl, RunError, RunEvent, Task};

/// As a shell reports Ctrl-C, and as `timeout` reports its limit.
const STOPPED: u8 = 130;
const TIMED_OUT: u8 = 124;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to do; `-` reads it from stdin
    task: String,
    /// A model id, such as deepseek-v4-pro or gateway/NAME [default: dsh's]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// read-only, workspace-write, danger-full-access or plan [default: dsh's]
    #[arg(long)]
    mode: Option<Mode>,
    /// Run on this preset, and leave no history
    #[arg(long, value_name = "ID")]
    preset: Option<String>,
    /// Stop the run after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.filter(|limit| !limit.is_zero()).ok_or("give a number of seconds above zero")
}

pub async fn run(
    children: &Arc<Children>,
    Arguments { task, model, mode, preset, timeout, json }: Arguments,
) -> Outcome {
    let text = if task == "-" { read_task()? } else { task };
    let settings = Settings { model, effort: None, mode, preset: preset.as_deref().and_then(dsh::preset_id) };
    let config =
        SessionConfig { cwd: std::env::current_dir()?, persist: preset.is_none(), ..one_off::config(settings) };
    let (control, controls) = mpsc::unbounded_channel();
    let (exit_request, cancel) = (platform::exit_request()?, control.clone());
    tokio::spawn(async move {
        exit_request.await;
        cancel.send(RunControl::Cancel).ok();
    });
    let (ask, asks) = std::sync::mpsc::channel();
    std::thread::spawn(move || asks.iter().for_each(|request: Box<_>| put_to_the_user(&request, &control)));
    let tell = |event| match event {
        RunEvent::Progress(line) => terminal::say(line),
        RunEvent::Asked(request) => drop(ask.send(request)),
        RunEvent::Resolved(_) | RunEvent::Ended(_) => {}
    };

    let (outbox, tasks) = (mpsc::channel(1).0, TaskTracker::new());
    let host = Host { children: children.clone(), outbox, capabilities: Arc::default(), keeps_a_spare: false, tasks };
    let Report { result, session_id, usage } =
        one_off::run(&host, Task { config, text, limit: timeout, journal: None }, controls, tell).await;
    let (status, code) = match &result {
        Ok(_) => ("completed", ExitCode::SUCCESS),
        Err(RunError::Failed(_)) => ("failed", ExitCode::FAILURE),
        Err(RunError::Stopped) => ("canceled", STOPPED.into()),
        Err(RunError::TimedOut(_)) => ("timed_out", TIMED_OUT.into()),
    };
    let (answer, error) = (result.as_ref().ok(), result.as_ref().err().map(RunError::to_string));
    error.iter().for_each(|error| terminal::say(format!("paseo-dsh: {error}")));
    if json {
        terminal::print_json(
            &json!({"status": status, "answer": answer, "error": error, "sessionId": session_id, "usage": usage}),
        )?;
    } else if let Some(answer) = answer {
        terminal::print(answer)?;
    }
    Ok(code)
}

fn read_task() -> io::Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_LINE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_LINE_BYTES {
        return Err(io::Error::other(format!(
            "The task is longer than {MAX_LINE_MIB} MiB. Put it in a file, and name the file."
        )));
    }
    let text =
        String::from_utf8(bytes).map_err(|_| io::Error::other("The task is not UTF-8 text. Save it as UTF-8."))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// With nobody at a terminal, the answer is no.
fn put_to_the_user(request: &PermissionRequest, control: &UnboundedSender<RunControl>) {
    let response = if io::stdin().is_terminal() && io::stderr().is_terminal() {
        converse(request)
    } else {
        terminal::say(format!("Denied, as there is no terminal to ask on: {}", request.title));
        None
    };
    control.send(RunControl::Answer(request.id.clone(), response.unwrap_or_else(PermissionResponse::dismissal))).ok();
}

/// `None` if the input ends.
fn converse(request: &PermissionRequest) -> Option<PermissionResponse> {
    let subject = match &request.kind {
        PermissionKind::Question { input } => {
            let answers =
                input.questions.iter().map(|question| Some((question.header.clone(), Value::from(answer(question)?))));
            let updated_input =
                Map::from_iter([("answers".to_owned(), answers.collect::<Option<Map<_, _>>>()?.into())]);
            return Some(PermissionResponse { updated_input, ..Behavior::Allow.into() });
        }
        PermissionKind::Plan { metadata, .. } => &metadata.plan_text,
        // The title is cut, and a command must be seen whole.
        PermissionKind::Tool { detail: ToolDetail::Shell { command, .. } } => command,
        PermissionKind::Tool { detail: ToolDetail::Write { file_path, .. } | ToolDetail::Edit { file_path, .. } } => {
            file_path
        }
        PermissionKind::Tool { .. } => &request.title,
    };
    terminal::say(format!(
        "\n{}: {subject}\n{}\nAllow? [y/N]",
        request.name,
        request.description.as_deref().unwrap_or_default()
    ));
    let is_allowed = matches!(read_line()?.to_lowercase().as_str(), "y" | "yes");
    Some(if is_allowed { Behavior::Allow } else { Behavior::Deny }.into())
}

fn answer(question: &Question) -> Option<String> {
    terminal::say(format!("\n{}", question.question));
    for (number, option) in (1..).zip(&question.options) {
        terminal::say(format!("  {number}. {}", option.label));
    }
    let line = read_line()?;
    let label =
        |word: &str| Some(question.options.get(word.trim().parse::<usize>().ok()?.checked_sub(1)?)?.label.as_str());
    Some(
        line.split(',').map(label).collect::<Option<Vec<_>>>().map_or_else(|| line.clone(), |labels| labels.join(", ")),
    )
}

fn read_line() -> Option<String> {
    Some(io::stdin().lines().next()?.ok()?.trim().to_owned())
}
