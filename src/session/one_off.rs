//! One task in a new conversation, with us in Paseo's place. `preset_run` and `paseo-dsh run` are both this.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio_util::task::TaskTracker;

use super::choices::PRESET_SETTING;
pub use super::core::{RunControl, RunEvent};
use super::open::Role;
use super::{Handle, Host, Inbox, Request};
use crate::dsh::{Children, Settings};
use crate::paseo::*;
use crate::state::Journal;
use crate::timeline::cards;

pub struct Task {
    pub config: SessionConfig,
    pub text: String,
    pub limit: Option<Duration>,
    /// The caller's, so that its rewind takes back what the run wrote.
    pub journal: Option<Journal>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("{0}")]
    Failed(String),
    #[error("The run was stopped.")]
    Stopped,
    #[error("The run timed out after {0:?}. Give it more time, or a smaller task.")]
    TimedOut(Duration),
}

pub struct Report {
    /// The agent's last message.
    pub result: Result<String, RunError>,
    /// Only if the conversation was kept.
    pub session_id: Option<String>,
    pub usage: Option<Usage>,
}

/// A configuration with these choices, that keeps no history.
pub fn config(Settings { model, effort, mode, preset }: Settings) -> SessionConfig {
    let settings = preset.into_iter().map(|preset| (PRESET_SETTING.to_owned(), preset.into())).collect();
    SessionConfig {
        model,
        thinking_option: effort,
        mode: mode.map(|mode| mode.to_string()),
        settings,
        ..SessionConfig::default()
    }
}

/// Returns once the session has let go of its child. The end of `controls` cancels the run.
pub async fn run(
    children: Arc<Children>,
    tasks: TaskTracker,
    task: Task,
    mut controls: UnboundedReceiver<RunControl>,
    tell: impl Fn(RunEvent),
) -> Report {
    let Task { config, text, limit, journal } = task;
    let (outbox, mut events) = mpsc::channel(64);
    let host = Host { children, outbox, capabilities: Arc::default(), keeps_a_spare: false, tasks };
    let open =
        Open { request_id: Id::random(), session_id: Id::random(), config, persistence: None, history: History::Skip };
    let session = host.spawn(open, Role::OneOff { journal });
    drop(host);
    let input = PromptInput::Message { content: vec![Content::typed(text)] };
    session.send(Request::Prompt(Prompt {
        client_message_id: Id::random(),
        delivery: Delivery::Auto,
        input,
        clear_pending_permissions: false,
    }));

    let mut watcher = Watcher::default();
    let timeout = tokio::time::sleep(limit.unwrap_or(Duration::MAX));
    tokio::pin!(timeout);
    let result = loop {
        tokio::select! {
            event = events.recv() => match event.map(|event| watcher.see(event, &tell)) {
                Some(None) => {}
                Some(Some(result)) => break result,
                None => break Err(RunError::Stopped),
            },
            control = controls.recv() => if !obey(&session, control) {
                break Err(RunError::Stopped);
            },
            () = &mut timeout => break Err(RunError::TimedOut(limit.unwrap_or_default())),
        }
    };
    drop(session);
    while events.recv().await.is_some() {}
    Report { result, session_id: watcher.session_id, usage: watcher.usage }
}

/// Returns whether to go on.
fn obey(session: &Inbox, control: Option<RunControl>) -> bool {
    session.send(match control {
        Some(RunControl::Answer(permission_id, response)) => Request::Answer { permission_id, response },
        Some(RunControl::Mode(mode)) => Request::Configure {
            request_id: Id::random(),
            changes: Changes { mode: Some(Some(mode.to_string())), ..Changes::default() },
        },
        Some(RunControl::Cancel) | None => return false,
    });
    true
}

#[derive(Default)]
struct Watcher {
    /// The latest message, until something follows it.
    message: Option<(Id, String)>,
    /// The latest message that something has followed.
    earlier: String,
    calls: HashSet<Id>,
    session_id: Option<String>,
    usage: Option<Usage>,
}

impl Watcher {
    /// Returns the result once there is one.
    fn see(&mut self, event: Event, tell: &impl Fn(RunEvent)) -> Option<Result<String, RunError>> {
        match event {
            Event::Opened(Opened { restoration: Restoration::Core { persistence, .. }, .. }) => {
                self.session_id =
                    persistence.and_then(|stored| Handle::try_from(stored).ok()).map(|handle| handle.session_id);
            }
            Event::Item { item, .. } => self.row(item.row, tell),
            Event::Usage { usage, .. } => self.usage = Some(usage),
            Event::Permission { request, .. } => tell(RunEvent::Asked(Box::new(request))),
            Event::PermissionResolved { permission_id, .. } => tell(RunEvent::Resolved(permission_id)),
            Event::Turn { state: TurnState::Completed, .. } => {
                return Some(Ok(self
                    .message
                    .take()
                    .map_or_else(|| std::mem::take(&mut self.earlier), |(_, text)| text)));
            }
            Event::Turn { state: TurnState::Canceled, .. } => return Some(Err(RunError::Stopped)),
            // A refused request is the open, or a mode that the run must not go on without.
            Event::Turn { state: TurnState::Failed { error }, .. }
            | Event::PromptResult { result: PromptResult::Failed { error }, .. }
            | Event::Failed { error, .. }
            | Event::RuntimeFailed { error, .. } => return Some(Err(RunError::Failed(error.message))),
            _ => {}
        }
        None
    }

    fn row(&mut self, row: Row, tell: &impl Fn(RunEvent)) {
        let (lines, message) = match (row, &mut self.message) {
            (Row::AssistantMessage { text, message_id }, Some((id, message))) if *id == message_id => {
                return message.push_str(&text);
            }
            (Row::AssistantMessage { text, message_id }, _) => (Vec::new(), Some((message_id, text))),
            (Row::ToolCall { call_id, name, detail, status }, _) => {
                let mut lines = Vec::new();
                if self.calls.insert(call_id) {
                    lines.push(format!("> {}", cards::summary(&name, &detail)));
                }
                if let ToolStatus::Failed(error) = status {
                    lines.push(format!("  {name} failed: {}", error.lines().next().unwrap_or_default()));
                }
                if lines.is_empty() {
                    return;
                }
                (lines, None)
            }
            (Row::Notification { message, .. }, _) => return tell(RunEvent::Progress(message)),
            _ => return,
        };
        if let Some((_, text)) = std::mem::replace(&mut self.message, message) {
            tell(RunEvent::Progress(text.trim().to_owned()));
            self.earlier = text;
        }
        lines.into_iter().for_each(|line| tell(RunEvent::Progress(line)));
    }
}
