//! The one-off runs that a session's agent has started with `preset_run`.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedSender};

use super::core::{Input, RunControl, RunEvent};
use super::one_off::{self, Task};
use super::worker::Worker;
use crate::dsh::{AskId, Settings};
use crate::paseo::SessionConfig;

/// Dropping it cancels them.
pub(super) struct Runs {
    controls: HashMap<AskId, UnboundedSender<RunControl>>,
    inputs: UnboundedSender<Input>,
}

impl Runs {
    pub fn new(inputs: UnboundedSender<Input>) -> Self {
        Self { controls: HashMap::new(), inputs }
    }

    /// In the caller's folder and environment, and with its writes on the caller's record.
    pub fn start(&mut self, caller: &Worker, run: AskId, settings: Settings, text: String, limit: Duration) {
        let env = caller.spec.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let config = SessionConfig { cwd: caller.spec.cwd.clone(), env, ..one_off::config(settings) };
        let task = Task { config, text, limit: Some(limit), journal: caller.resume.journal.clone() };
        let (control, controls) = mpsc::unbounded_channel();
        self.controls.insert(run, control);
        let (children, tasks, inputs) = (caller.host.children.clone(), caller.host.tasks.clone(), self.inputs.clone());
        caller.host.tasks.spawn(async move {
            let tell = |event| drop(inputs.send(Input::Run(run, event)));
            let report = one_off::run(children, tasks, task, controls, &tell).await;
            tell(RunEvent::Ended(report.result.map_err(|error| error.to_string())));
        });
    }

    pub fn steer(&mut self, run: AskId, control: RunControl) {
        let is_last = matches!(control, RunControl::Cancel);
        self.controls.get(&run).inspect(|run| drop(run.send(control)));
        if is_last {
            self.controls.remove(&run);
        }
    }
}
