//! What the agent does, as Paseo shows it. Pure, and the same for live events and replay.

pub mod cards;
mod merge;
mod notices;
pub mod prompt;
mod view;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

pub use self::merge::Merge;
use self::view::{Pen, View};
use crate::dsh::{Entry, Logged, ToolCall, TurnEnd};
use crate::paseo::{Error, Event, Id, Ids, Level, Opened, Restoration, Row, ToolStatus, TurnState};

pub const SUBSESSION: &str = "session.subsession";
/// Paseo itself holds text back for about this long.
const ROOT_PACE: Duration = Duration::from_millis(50);
/// Several subagents can stream at once, and Paseo keeps every event in memory.
const SUBAGENT_PACE: Duration = Duration::from_millis(250);

/// The rows of one agent and of its subagents.
#[derive(Debug)]
pub struct Timeline {
    ids: Ids,
    root: View,
    /// By dsh's id. `None` if this Paseo cannot show them.
    subagents: Option<BTreeMap<String, Subagent>>,
    cwd: String,
}

#[derive(Debug)]
struct Subagent {
    view: View,
    turn: Option<Id>,
}

impl Timeline {
    pub fn new(session_id: Id, ids: Ids, cwd: String, shows_subagents: bool) -> Self {
        Self { ids, root: View::new(session_id, ROOT_PACE), subagents: shows_subagents.then(BTreeMap::new), cwd }
    }

    pub fn fresh_id(&mut self) -> Id {
        self.ids.fresh()
    }

    pub fn show(&mut self, now: Instant, Logged { subagent, time, entry }: Logged, out: &mut Vec<Event>) {
        let timestamp = Timestamp::from_millisecond(time).ok();
        let pen = &mut Pen { ids: &mut self.ids, out, timestamp };
        let view = match &subagent {
            None => &mut self.root,
            Some(id) => match self.subagents.as_mut().and_then(|all| all.get_mut(id)) {
                Some(Subagent { view, turn: Some(_) }) => view,
                _ => return,
            },
        };
        match entry {
            Entry::SubagentStarted { id, call, label } => {
                view.flush(pen);
                let call = call.and_then(|call| view.call(&call));
                let described = call.and_then(|(_, call)| call.arguments["description"].as_str().map(String::from));
                let (parent_session_id, tool_call_id) = (view.session_id.clone(), call.map(|(id, _)| id.clone()));
                let Some(subagents) = &mut self.subagents else { return };
                let subagent = subagents.entry(id).or_insert_with(|| {
                    let session_id = pen.ids.fresh();
                    pen.out.push(Event::Opened(Opened {
                        session_id: session_id.clone(),
                        cwd: self.cwd.clone(),
                        title: described.or(label),
                        capabilities: vec![SUBSESSION.to_owned()],
                        restoration: Restoration::Parent { parent_session_id, tool_call_id },
                    }));
                    pen.out.push(Event::Ready { request_id: None, session_id: session_id.clone() });
                    Subagent { view: View::new(session_id, SUBAGENT_PACE), turn: None }
                });
                subagent.start(pen);
            }
            Entry::SubagentEnded { id, end } => {
                let state = match end {
                    TurnEnd::Completed | TurnEnd::MaxTokens => TurnState::Completed,
                    TurnEnd::Aborted | TurnEnd::Interrupted => TurnState::Canceled,
                    TurnEnd::Error { .. } => TurnState::Failed { error: Error::new("The subagent failed.") },
                };
                if let Some(subagent) = self.subagents.as_mut().and_then(|all| all.get_mut(&id)) {
                    subagent.end(&state, pen);
                }
            }
            entry => view.show(now, entry, pen),
        }
    }

    /// A row of the root agent's that does not come from dsh.
    pub fn add(&mut self, row: Row, out: &mut Vec<Event>) {
        self.root.add(row, &mut Pen { ids: &mut self.ids, out, timestamp: None });
    }

    pub fn notify(&mut self, level: Level, message: String, out: &mut Vec<Event>) {
        self.add(Row::Notification { level, message }, out);
    }

    /// An open call of the root agent's.
    pub fn call(&self, id: &str) -> Option<&ToolCall> {
        self.root.call(id).map(|(_, call)| call)
    }

    pub fn has_open_calls(&self) -> bool {
        self.views().any(View::has_open_calls)
    }

    /// When text or output that is being held back is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.views().filter_map(View::deadline).min()
    }

    pub fn tick(&mut self, now: Instant, out: &mut Vec<Event>) {
        let pen = &mut Pen { ids: &mut self.ids, out, timestamp: None };
        self.root.tick(now, pen);
        self.subagents.iter_mut().flatten().for_each(|(_, subagent)| subagent.view.tick(now, pen));
    }

    /// Sends the root agent's held text, so that what follows comes after it.
    pub fn flush(&mut self, out: &mut Vec<Event>) {
        self.root.flush(&mut Pen { ids: &mut self.ids, out, timestamp: None });
    }

    /// Leaves nothing running: Paseo closes nothing at the end of a turn.
    pub fn end_turn(&mut self, state: &TurnState, out: &mut Vec<Event>) {
        let pen = &mut Pen { ids: &mut self.ids, out, timestamp: None };
        self.subagents.iter_mut().flatten().for_each(|(_, subagent)| subagent.end(state, pen));
        self.root.settle(&unfinished(state), pen);
    }

    pub fn close_subagents(&mut self, out: &mut Vec<Event>) {
        let subagents = self.subagents.take().into_iter().flatten();
        out.extend(subagents.map(|(_, subagent)| Event::Closed { session_id: subagent.view.session_id }));
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        self.subagents.iter().flatten().map(|(_, subagent)| &subagent.view).chain([&self.root])
    }
}

impl Subagent {
    fn start(&mut self, pen: &mut Pen) {
        if self.turn.is_none() {
            let turn_id = self.turn.insert(pen.ids.fresh()).clone();
            pen.out.push(Event::Turn { session_id: self.view.session_id.clone(), turn_id, state: TurnState::Started });
        }
    }

    fn end(&mut self, state: &TurnState, pen: &mut Pen) {
        if let Some(turn_id) = self.turn.take() {
            self.view.settle(&unfinished(state), pen);
            pen.out.push(Event::Turn { session_id: self.view.session_id.clone(), turn_id, state: state.clone() });
        }
    }
}

/// The status of a call that its turn outlived.
fn unfinished(turn: &TurnState) -> ToolStatus {
    match turn {
        TurnState::Failed { .. } => ToolStatus::Failed("The turn failed before this tool ended.".to_owned()),
        _ => ToolStatus::Canceled,
    }
}
