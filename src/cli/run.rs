//! `paseo-dsh run`: one task, from a terminal or a script.

use std::cell::Cell;
use std::io::{self, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::{Outcome, dialogue, terminal};
use crate::dsh::{self, Children, Mode, Settings};
use crate::lines::{MAX_LINE_BYTES, MAX_LINE_MIB};
use crate::paseo::{PermissionKind, PermissionRequest, SessionConfig};
use crate::platform;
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
    let (ask, asks) = std::sync::mpsc::channel::<Box<PermissionRequest>>();
    std::thread::spawn(move || {
        for request in asks {
            control.send(RunControl::Answer(request.id.clone(), dialogue::response_to(&request))).ok();
        }
    });
    // A plan that nobody can review is what the run was for.
    let unreviewed_plan = Cell::new(None);
    let tell = |event| match event {
        RunEvent::Progress(line) => terminal::say(line),
        RunEvent::Asked(request) => {
            if let PermissionKind::Plan { metadata, .. } = &request.kind
                && !dialogue::is_possible()
            {
                unreviewed_plan.set(Some(metadata.plan_text.clone()));
            }
            ask.send(request).ok();
        }
        RunEvent::Resolved(_) | RunEvent::Ended(_) => {}
    };

    let task = Task { config, text, limit: timeout, journal: None };
    let Report { result, session_id, usage } =
        one_off::run(children.clone(), TaskTracker::new(), task, controls, tell).await;
    let result = result.map(|answer| unreviewed_plan.take().unwrap_or(answer));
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
