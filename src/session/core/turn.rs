//! The bounds of a turn. It lasts until the root agent, its subagents and an armed goal are all at rest.

use std::time::{Duration, Instant};

use tracing::Span;

use super::jobs::Job;
use super::{Session, Why};
use crate::dsh::{AgentEvent, Entry, Logged, NoticeSource, TurnEnd};
use crate::paseo::{Error, Event, Id, Level, TurnState};

/// Paseo waits 2 s for a stopped turn to end, and dsh can take 3 s over a stubborn command.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
const LONG_SILENCE: Duration = Duration::from_secs(30);
const NO_SANDBOX: &str = "no sandbox backend is usable";

pub(super) struct Turn {
    pub id: Id,
    pub phase: Phase,
    /// How it would end now.
    pub outcome: TurnState,
    /// Whether dsh has been given anything, or began by itself.
    pub is_in_dsh: bool,
    /// The id of the row of the slash command that began it, until dsh has given the command an id of its own.
    pub command: Option<String>,
    /// The messages that joined it, and that still wait for the model's next step.
    pub unread: Vec<String>,
    /// dsh began it, and has not yet said why.
    is_unexplained: bool,
    has_mentioned_silence: bool,
    _span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    /// `/usage` waits for the balance.
    Reporting,
    Stopping {
        deadline: Instant,
    },
}

pub(super) struct Queued {
    pub id: Id,
    /// `None` once it has been stopped.
    pub work: Option<super::prompts::Work>,
}

impl Session {
    fn begin_turn(&mut self, id: Id, is_in_dsh: bool) -> &mut Turn {
        self.events.push(Event::Turn { session_id: self.id.clone(), turn_id: id.clone(), state: TurnState::Started });
        self.turn.insert(Turn {
            _span: tracing::info_span!("turn", session = %self.id, %id),
            id,
            phase: Phase::Running,
            outcome: TurnState::Completed,
            is_in_dsh,
            command: None,
            unread: Vec::new(),
            is_unexplained: is_in_dsh,
            has_mentioned_silence: false,
        })
    }

    pub(super) fn begin_queued(&mut self) -> bool {
        let Some(Queued { id, work }) = self.queued.pop_front() else { return false };
        let turn = self.begin_turn(id.clone(), false);
        match work {
            Some(work) => self.plan(id, work),
            None => turn.outcome = TurnState::Canceled,
        }
        true
    }

    /// A background job's end wakes the agent.
    pub(super) fn begin_unprompted(&mut self) -> bool {
        let is_awake = self.child.as_ref().is_some_and(|child| child.activity.running || child.activity.subagents > 0)
            && !self.is_stop_pending();
        if is_awake {
            let id = self.timeline.fresh_id();
            self.begin_turn(id, true);
        }
        is_awake
    }

    pub(super) fn is_turn_over(&self, now: Instant) -> bool {
        let Some(turn) = &self.turn else { return false };
        match turn.phase {
            Phase::Stopping { deadline } => deadline <= now || !self.is_stop_pending(),
            Phase::Reporting => false,
            Phase::Running => {
                // While an earlier turn is still being stopped, the activity is that turn's.
                let is_at_rest =
                    self.is_stop_pending() || self.child.as_ref().is_none_or(|child| child.activity.is_at_rest());
                is_at_rest && !self.has_jobs_of(&turn.id)
            }
        }
    }

    pub(super) fn end_turn(&mut self) {
        let Some(turn) = self.turn.take() else { return };
        self.withdraw_all();
        self.timeline.end_turn(&turn.outcome, &mut self.events);
        // After a model's failure they stay in dsh's queue, and go out with the next message.
        if !turn.unread.is_empty() && matches!(turn.phase, Phase::Stopping { .. }) {
            let warning =
                "The turn ended before the agent read what you sent during it. Send that again if it still applies.";
            self.timeline.notify(Level::Warning, warning.to_owned(), &mut self.events);
        }
        self.publish_usage();
        self.events.push(Event::Turn { session_id: self.id.clone(), turn_id: turn.id, state: turn.outcome });
        if self.child.as_ref().is_some_and(|child| child.is_spoilt) {
            self.jobs.push_back(Job::Park(Why::Spoilt));
        }
    }

    pub(super) fn stop(&mut self, now: Instant, outcome: TurnState) {
        if outcome == TurnState::Canceled {
            self.queued.iter_mut().for_each(|queued| queued.work = None);
        }
        let Some(turn) = self.turn.as_mut().filter(|turn| !matches!(turn.phase, Phase::Stopping { .. })) else {
            return;
        };
        (turn.phase, turn.outcome) = (Phase::Stopping { deadline: now + STOP_PATIENCE }, outcome);
        let (id, is_in_dsh) = (turn.id.clone(), turn.is_in_dsh);
        self.jobs.retain(|job| job.turn() != Some(&id));
        if self.child.as_ref().is_some_and(|child| is_in_dsh || !child.activity.is_at_rest()) && !self.is_stop_pending()
        {
            self.jobs.push_front(Job::Stop);
            // First, so that dsh does not take a withdrawn ask as leave to go on.
            self.dispatch();
        }
        self.withdraw_all();
    }

    /// Fails the turn `id`, if that is still the one running, once dsh is at rest.
    pub(super) fn fail_turn(&mut self, id: &Id, message: String) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.id == *id && turn.phase == Phase::Running) {
            turn.outcome = TurnState::Failed { error: Error { message } };
            self.jobs.retain(|job| job.turn() != Some(id));
        }
    }

    /// `cause` is `None` if we ended the child ourselves.
    pub(super) fn lose_child(&mut self, now: Instant, cause: Option<String>) {
        if self.child.take().is_none() {
            return;
        }
        self.jobs.retain(|job| !matches!(job, Job::Stop));
        self.withdraw_all();
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.is_in_dsh && turn.phase == Phase::Running) {
            let outcome = cause.map_or(TurnState::Canceled, |message| TurnState::Failed { error: Error { message } });
            (turn.phase, turn.outcome) = (Phase::Stopping { deadline: now }, outcome);
            let id = turn.id.clone();
            self.jobs.retain(|job| job.turn() != Some(&id));
        }
    }

    /// The turn that dsh's events belong to. What a stopped turn does after its end belongs to none.
    pub(super) fn listening_turn(&mut self) -> Option<&mut Turn> {
        let is_stop_pending = self.is_stop_pending();
        self.turn.as_mut().filter(|turn| !is_stop_pending || matches!(turn.phase, Phase::Stopping { .. }))
    }

    pub(super) fn agent(&mut self, now: Instant, event: AgentEvent) {
        self.last_active = now;
        match event {
            AgentEvent::Logged(logged) => self.logged(now, logged),
            AgentEvent::Activity(activity) => {
                let is_ours = !self.is_stop_pending();
                if let Some(turn) = self.turn.as_mut().filter(|_| is_ours && activity.running) {
                    turn.is_in_dsh = true;
                }
                self.child.iter_mut().for_each(|child| child.activity = activity);
            }
            AgentEvent::Asked { id, ask } => self.asked(id, ask),
            AgentEvent::Withdrawn { id } => self.withdraw(id),
            AgentEvent::Garbled(message) if self.turn.is_none() => {
                self.warn(message);
                self.jobs.extend((!self.is_stop_pending()).then_some(Job::Stop));
            }
            AgentEvent::Garbled(message) => self.stop(now, TurnState::Failed { error: Error { message } }),
            AgentEvent::Exited(cause) => self.lose_child(now, Some(cause)),
        }
    }

    fn logged(&mut self, now: Instant, logged: Logged) {
        self.meter.count(&logged);
        let is_roots = logged.subagent.is_none();
        if matches!(logged.entry, Entry::Context { .. }) && is_roots {
            return self.publish_usage();
        }
        let Some(turn) = self.listening_turn() else {
            if matches!(logged.entry, Entry::Goal { .. }) {
                self.timeline.show(now, logged, &mut self.events);
            }
            return;
        };
        turn.has_mentioned_silence = false;
        let is_running = turn.phase == Phase::Running;
        match &logged.entry {
            // The prompt's own echo has shown these.
            Entry::Prompt { id, .. } if is_roots => return turn.unread.retain(|unread| unread != id),
            Entry::CommandRun { id, .. } if is_roots => {
                let row = turn.command.take();
                return self.command_ids.extend(row.map(|row| (row, id.clone())));
            }
            Entry::Notice { source, summary }
                if is_roots && std::mem::take(&mut turn.is_unexplained) && *source != NoticeSource::Job =>
            {
                self.timeline.notify(Level::Info, summary.clone(), &mut self.events);
            }
            Entry::Requested {} if is_roots && is_running => {
                turn.is_unexplained = false;
                // The agent goes on after a failure, woken by a subagent, so the failure is no longer how it ends.
                if let TurnState::Failed { error } = std::mem::replace(&mut turn.outcome, TurnState::Completed) {
                    self.timeline.notify(Level::Error, error.message, &mut self.events);
                }
            }
            // Not by our Stop: dsh itself was told to end.
            Entry::TurnEnded(TurnEnd::Aborted) if is_roots && is_running => turn.outcome = TurnState::Canceled,
            // Paseo prints a failed turn's error itself.
            Entry::TurnEnded(TurnEnd::Error { error }) if is_roots => {
                if is_running {
                    turn.outcome = TurnState::Failed { error: Error::new(error.explanation(None)) };
                    let job = error
                        .is_about_the_key()
                        .then(|| Job::ExplainKey { turn: turn.id.clone(), failure: error.clone() });
                    self.jobs.extend(job);
                }
                return;
            }
            Entry::ToolResult(result) if result.failed && result.text.contains(NO_SANDBOX) => {
                self.child.iter_mut().for_each(|child| child.is_spoilt = true);
                let warning = "dsh has no sandbox on this machine, so it runs no commands in this mode. On Linux, install \
                               bubblewrap; or switch to Full access.";
                self.warn(warning.to_owned());
            }
            _ => {}
        }
        self.timeline.show(now, logged, &mut self.events);
    }

    pub(super) fn stop_deadline(&self) -> Option<Instant> {
        match self.turn.as_ref()?.phase {
            Phase::Stopping { deadline } => Some(deadline),
            _ => None,
        }
    }

    pub(super) fn silence_deadline(&self) -> Option<Instant> {
        let turn = self.turn.as_ref().filter(|turn| turn.phase == Phase::Running && !turn.has_mentioned_silence)?;
        let is_waiting = self.asks.is_empty() && !self.timeline.has_open_calls();
        (is_waiting && (turn.is_in_dsh || self.child.is_none())).then(|| self.last_active + LONG_SILENCE)
    }

    pub(super) fn mention_silence(&mut self) {
        self.turn.iter_mut().for_each(|turn| turn.has_mentioned_silence = true);
        let what = if self.child.is_some() { "the model" } else { "dsh to start" };
        let message =
            format!("Still waiting for {what} after {} s. You can wait, or stop the turn.", LONG_SILENCE.as_secs());
        self.timeline.notify(Level::Info, message, &mut self.events);
    }
}
