//! Commands and background jobs. dsh reports how a command ended in marker lines after its output.

use super::{Call, ESCALATION_HINT, Stage, between, cap, cut, other};
use crate::paseo::{Icon, ToolDetail};

pub fn command(call: Call) -> Option<ToolDetail> {
    let command = cap(call.text("command")?);
    let (output, exit_code) = match call.stage {
        // Cutting first keeps the cost of each update of a noisy command constant.
        Stage::Running { output } => (Some(as_on_screen(&cut::tail(output))), None),
        Stage::Done(result) if result.failed => (None, None),
        Stage::Done(result) => {
            let ending = Ending::of(&result.text);
            (Some(cut::tail(&ending.shown())), ending.exit_code)
        }
    };
    let output = output.filter(|output| !output.is_empty() || call.success().is_some());
    Some(ToolDetail::Shell { command, cwd: call.label("workdir"), output, exit_code })
}

pub fn job(call: Call) -> ToolDetail {
    let text = call.answer().map(as_on_screen).or_else(|| call.text("reason").map(str::to_owned));
    other::note(Icon::SquareTerminal, call.text("job_id"), cut::tail(&text.unwrap_or_default()))
}

/// A command's result, taken apart from its last line upwards.
struct Ending<'a> {
    stdout: &'a str,
    stderr: Option<&'a str>,
    exit_code: Option<i64>,
    /// The markers as sentences, last first.
    notes: Vec<String>,
}

impl<'a> Ending<'a> {
    fn of(text: &'a str) -> Self {
        let (kept, spill) = split_spill(text);
        let mut ending = Self { stdout: kept, stderr: None, exit_code: None, notes: Vec::new() };
        if let Some(job) = kept.strip_prefix("started background job ").filter(|job| !job.contains(['\n', ' '])) {
            ending.stdout = "";
            ending.notes.push(format!("Started in the background as job {job}."));
            return ending;
        }
        ending.take_exit();
        ending.take_streams(spill);
        ending
    }

    fn take_exit(&mut self) {
        if self.take("The persistent ", " current directory and environment.").is_some() {
            self.notes.push("The shell was restarted.".into());
        }
        self.take("The command keeps running in the background.", "");
        let code = self
            .take("[exit code: ", "]")
            .or_else(|| self.take("[Command finished with exit code ", "]"))
            .or_else(|| self.take("[shell exited: code ", "]"));
        self.exit_code = code.and_then(|code| code.parse().ok());
        let noted = self.notes.len();
        if let Some(signal) =
            self.take("[killed by signal: ", "]").or_else(|| self.take("[shell killed by signal: ", "]"))
        {
            self.notes.push(format!("Killed by {signal}."));
        }
        if let Some(reason) = self.take("[stopped: ", "]") {
            self.notes.push(format!("Stopped: {reason}."));
        }
        if let Some(time) = self.take("[timed out after ", "ms]") {
            self.notes.push(format!("Timed out after {time} ms."));
        }
        if let Some((time, job)) =
            self.take("[still running after ", "]").and_then(|how| how.split_once("ms; moved to "))
        {
            self.notes.push(format!("Still running after {time} ms, so it goes on as {job}."));
        }
        if self.take("[Command timed out or OOM", "]").is_some() {
            let partial = self.stdout.split_once("Below is partial output:");
            self.stdout = partial.map_or(self.stdout, |(_, output)| output.strip_prefix('\n').unwrap_or(output));
            self.notes.push("Timed out or ran out of memory.".into());
        }
        // dsh marks every other end of a command, but not success.
        if self.take("[shell exited", "]").is_none() && code.is_none() && self.notes.len() == noted {
            self.exit_code = Some(0);
        }
        self.take(ESCALATION_HINT, "]");
        if let Some(mode) = self.take("[sandbox: file access denied under ", " mode]") {
            self.notes.push(format!("The sandbox denied access to a file, as the mode is {mode}."));
        }
    }

    fn take_streams(&mut self, spill: Option<&str>) {
        let mut files = Vec::from_iter(self.take_truncation());
        let streams = self.stdout.strip_prefix("[stderr]\n").map(|stderr| ("", stderr));
        if let Some((stdout, stderr)) = streams.or_else(|| self.stdout.split_once("\n[stderr]\n")) {
            (self.stdout, self.stderr) = (stdout, Some(stderr));
            files.splice(..0, self.take_truncation());
        }
        // The spilled result is itself cut when a stream was.
        let files = if files.is_empty() { Vec::from_iter(spill) } else { files };
        if !files.is_empty() {
            self.notes.push(format!("dsh cut this output. All of it is in {}", files.join(" and ")));
        }
        if let Some((kept, _advice)) =
            self.stdout.strip_suffix("</NOTE>").and_then(|text| text.rsplit_once("<response clipped>"))
        {
            self.stdout = kept;
            self.notes.push("dsh cut this output.".into());
        }
        if self.stdout == "(no output)" {
            self.stdout = "";
        }
    }

    fn take_truncation(&mut self) -> Option<&'a str> {
        self.take("[output truncated; full output: ", "]")
    }

    /// Removes the last line if it is this marker. A command that prints such a line ends it with a newline; dsh does not.
    fn take(&mut self, start: &str, end: &str) -> Option<&'a str> {
        let (rest, last) = self.stdout.rsplit_once('\n').unwrap_or(("", self.stdout));
        let inside = between(last, start, end)?;
        self.stdout = rest;
        Some(inside)
    }

    fn shown(&self) -> String {
        let mut text = as_on_screen(self.stdout);
        if let Some(stderr) = self.stderr {
            text.push_str(if text.is_empty() { "" } else { "\n" });
            text.push_str(&as_on_screen(stderr));
        }
        text.truncate(text.trim_end_matches('\n').len());
        for (index, note) in self.notes.iter().rev().enumerate() {
            text.push_str(if text.is_empty() {
                ""
            } else if index == 0 {
                "\n\n"
            } else {
                "\n"
            });
            text.push_str(note);
        }
        text
    }
}

/// Output without escape sequences and control characters, and with only the last state of a redrawn line.
fn as_on_screen(output: &str) -> String {
    let mut text = String::with_capacity(output.len());
    // Line by line, so that an escape sequence that never ends cannot swallow the rest.
    for line in output.split('\n') {
        let last_drawn = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        text.extend(anstream::adapter::strip_str(last_drawn));
        text.push('\n');
    }
    text.pop();
    text
}

/// What dsh kept of a result, and the file with all of it if that is more.
fn split_spill(text: &str) -> (&str, Option<&str>) {
    let split = || {
        let (kept, note) = text.strip_suffix(')')?.rsplit_once('\n')?;
        let (_, place) = note.strip_prefix("(Omitted ")?.split_once(" Full formatted result stored at: ")?;
        Some((kept.strip_suffix('\n')?, Some(place.split_once(". ").map_or(place, |(path, _advice)| path))))
    };
    split().unwrap_or((text, None))
}
