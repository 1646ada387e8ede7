//! The one-off runs that the agent starts with `preset_run`, and waits for.

use std::time::{Duration, Instant};

use super::permissions::Kind;
use super::{Order, RunEvent, Session};
use crate::dsh::{self, AskId, Entry, Logged, PRESET_RUN_LIMIT, Reply, Settings};

impl Session {
    pub(super) fn start_run(&mut self, run: AskId, call: String, preset: &str, task: String, timeout_ms: Option<f64>) {
        let preset = dsh::preset_id(preset);
        let limit = match timeout_ms {
            None => Ok(PRESET_RUN_LIMIT),
            Some(ms) => Duration::try_from_secs_f64(ms / 1000.0)
                .ok()
                .filter(|limit| !limit.is_zero())
                .ok_or("timeoutMs must be above zero."),
        };
        let known = preset
            .as_deref()
            .map(|id| self.choices.catalog.preset(id))
            .transpose()
            .map_err(|unknown| unknown.to_string());
        match known.and(limit.map_err(String::from)) {
            Ok(limit) => {
                // A run has no plan of its own to present.
                let settings =
                    Settings { mode: Some(self.choices.mode().sandbox()), preset, ..self.choices.settings.clone() };
                self.runs.push((run, call));
                self.orders.push(Order::StartRun { run, settings, task, limit });
            }
            Err(error) => self.orders.push(Order::Reply(run, Reply::RunFailed { error })),
        }
    }

    pub(super) fn run(&mut self, now: Instant, run: AskId, event: RunEvent) {
        let Some((_, call)) = self.runs.iter().find(|(known, _)| *known == run) else { return };
        match event {
            RunEvent::Progress(line) => {
                let entry = Entry::ToolOutput { call: call.clone(), text: line + "\n" };
                self.timeline.show(now, Logged { subagent: None, time: 0, entry }, &mut self.events);
            }
            RunEvent::Asked(request) => self.raise(*request, run, Kind::OfRun),
            RunEvent::Resolved(id) => drop(self.resolve(|open| open.id == id)),
            RunEvent::Ended(result) => {
                self.withdraw(run);
                let reply = result.map_or_else(|error| Reply::RunFailed { error }, |text| Reply::RunAnswered { text });
                self.orders.push(Order::Reply(run, reply));
            }
        }
    }
}
