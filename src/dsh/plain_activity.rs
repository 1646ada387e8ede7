//! Guesses a plain child's activity. Stock ACP marks neither the start nor the end of work that dsh begins by itself.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use super::inbox::Inbox;
use super::{Activity, AgentEvent, Entry};

/// After an answer that no tool call follows, dsh is taken to be at rest.
const AFTER_AN_ANSWER: Duration = Duration::from_millis(500);
/// The model's next step gives no sign until it is complete, and its failure gives none at all.
const AFTER_A_TOOL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct PlainActivity {
    is_prompted: bool,
    open_calls: usize,
    /// Counts what has happened, so that a timer can tell whether it is still the latest.
    moment: u64,
    has_had_subagents: bool,
}

impl Inbox {
    /// A prompt was sent, or has ended or been stopped.
    pub async fn set_prompted(&self, is_prompted: bool) {
        let activity = self.plain().set_prompted(is_prompted);
        self.post(AgentEvent::Activity(activity)).await;
    }

    pub fn has_had_subagents(&self) -> bool {
        self.plain().has_had_subagents
    }

    pub async fn follow_plain(self: &Arc<Self>, entry: &Entry) {
        let Some(rest) = self.plain().see(entry) else { return };
        self.post(AgentEvent::Activity(PlainActivity::RUNNING)).await;
        let (Some((moment, quiet)), inbox) = (rest, self.clone()) else { return };
        tokio::spawn(async move {
            tokio::time::sleep(quiet).await;
            if inbox.plain().is_still(moment) {
                inbox.set_prompted(false).await;
            }
        });
    }

    fn plain(&self) -> MutexGuard<'_, PlainActivity> {
        self.plain.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PlainActivity {
    const RUNNING: Activity = Activity { running: true, subagents: 0, goal: false };

    fn set_prompted(&mut self, is_prompted: bool) -> Activity {
        (self.is_prompted, self.open_calls, self.moment) = (is_prompted, 0, self.moment + 1);
        if is_prompted { Self::RUNNING } else { Activity::default() }
    }

    /// `None` if this says nothing of the activity. Else dsh is at work, until perhaps a moment has stood for a time.
    fn see(&mut self, entry: &Entry) -> Option<Option<(u64, Duration)>> {
        let quiet = match entry {
            Entry::ToolCall(call) => {
                self.has_had_subagents |= call.name.starts_with("subagent") || call.name == "workflow";
                self.open_calls += 1;
                AFTER_A_TOOL
            }
            // A stopped call's result can trail the end of its prompt.
            Entry::ToolResult(_) => {
                self.open_calls = self.open_calls.checked_sub(1)?;
                AFTER_A_TOOL
            }
            Entry::Message { .. } => AFTER_AN_ANSWER,
            _ => return None,
        };
        self.moment += 1;
        (!self.is_prompted).then_some((self.open_calls == 0).then_some((self.moment, quiet)))
    }

    fn is_still(&self, moment: u64) -> bool {
        self.moment == moment
    }
}
