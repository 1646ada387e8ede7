//! Everything that needs dsh, done one at a time. So a Stop never overtakes its prompt, nor a prompt its Stop.

use std::time::Instant;

use serde_json::Value;

use super::{Done, Op, Order, Outcome, RunControl, Session, Why};
use crate::dsh::{AskId, Fault, Message, ModelFailure, Reply};
use crate::paseo::{Changes, Event, Id, Level, RevertScope};
use crate::session::choices::Choices;

pub(super) enum Job {
    Send {
        turn: Id,
        message: Message,
    },
    Command {
        turn: Id,
        line: String,
    },
    ExplainKey {
        turn: Id,
        failure: ModelFailure,
    },
    Configure {
        changes: Changes,
        origin: Origin,
    },
    Rewind {
        request_id: Id,
        message_id: String,
        scope: RevertScope,
    },
    /// Only has the child started, so that its commands and the size of its context are known.
    Wake,
    Stop,
    Park(Why),
}

/// Who wants a change of settings.
pub(super) enum Origin {
    Request(Id),
    /// A slash command, in this turn.
    Command(Id),
    /// The approval of this plan review, which dsh gets once the new mode is in force.
    Plan(AskId),
}

/// What the worker is at.
pub(super) enum Doing {
    /// For the first job in the queue.
    Start,
    Deliver {
        turn: Id,
        is_steer: bool,
    },
    ExplainKey {
        turn: Id,
    },
    Apply {
        next: Box<Choices>,
        origin: Origin,
    },
    Rewind {
        request_id: Id,
    },
    Stop,
    Park,
}

impl Job {
    pub fn switch(mode: String, origin: Origin) -> Self {
        Self::Configure { changes: Changes { mode: Some(Some(mode)), ..Changes::default() }, origin }
    }

    /// The turn that cannot end before it.
    pub fn turn(&self) -> Option<&Id> {
        match self {
            Self::Send { turn, .. } | Self::Command { turn, .. } | Self::ExplainKey { turn, .. } => Some(turn),
            Self::Configure { origin: Origin::Command(turn), .. } => Some(turn),
            _ => None,
        }
    }

    fn needs_child(&self) -> bool {
        match self {
            Self::Send { .. } | Self::Command { .. } | Self::Wake => true,
            Self::Rewind { scope, .. } => *scope != RevertScope::Files,
            _ => false,
        }
    }
}

impl Session {
    pub(super) fn configure(&mut self, request_id: Id, changes: Changes) {
        self.jobs.push_back(Job::Configure { changes, origin: Origin::Request(request_id) });
    }

    pub(super) fn revert(&mut self, request_id: Id, token: &Value, scope: RevertScope) {
        let is_running = self.turn.is_some() && self.stop_deadline().is_none();
        match token.as_str() {
            _ if is_running => {
                self.events.push(Event::failed(request_id, "The agent is working. Stop it, then rewind."))
            }
            Some(id) => {
                let message_id = self.command_ids.get(id).map_or(id, String::as_str).to_owned();
                self.jobs.push_back(Job::Rewind { request_id, message_id, scope });
            }
            None => self.events.push(Event::failed(request_id, Fault::NoSuchMessage)),
        }
    }

    pub(super) fn is_stop_pending(&self) -> bool {
        matches!(self.doing, Some(Doing::Stop)) || self.jobs.iter().any(|job| matches!(job, Job::Stop))
    }

    pub(super) fn has_jobs_of(&self, id: &Id) -> bool {
        let is_doing = match &self.doing {
            Some(Doing::Deliver { turn, .. } | Doing::ExplainKey { turn }) => turn == id,
            Some(Doing::Apply { origin: Origin::Command(turn), .. }) => turn == id,
            _ => false,
        };
        is_doing || self.jobs.iter().any(|job| job.turn() == Some(id))
    }

    pub(super) fn dispatch(&mut self) {
        while self.doing.is_none() {
            if self.child.is_none() && self.jobs.front().is_some_and(Job::needs_child) {
                return self.order(Doing::Start, Op::Start);
            }
            match self.jobs.pop_front() {
                None => return,
                Some(Job::Send { turn, message }) => self.deliver(turn, message.steer, Op::Send(message)),
                Some(Job::Command { turn, line }) => self.deliver(turn, false, Op::Command(line)),
                Some(Job::ExplainKey { turn, failure }) => {
                    self.order(Doing::ExplainKey { turn }, Op::ExplainKey(failure))
                }
                Some(Job::Configure { changes, origin }) => match self.choices.with(&changes) {
                    Ok(next) => self.apply(next, origin),
                    Err(error) => self.refuse(origin, error.to_string()),
                },
                Some(Job::Rewind { request_id, message_id, scope }) => {
                    self.order(Doing::Rewind { request_id }, Op::Rewind { message_id, scope });
                }
                Some(Job::Wake) => {}
                Some(Job::Stop) => self.order(Doing::Stop, Op::Stop),
                Some(Job::Park(why)) => self.order(Doing::Park, Op::Park(why)),
            }
        }
    }

    fn order(&mut self, doing: Doing, op: Op) {
        let settings = if let Doing::Apply { next, .. } = &doing { &next.settings } else { &self.choices.settings };
        self.orders.push(Order::Op(op, settings.clone()));
        self.doing = Some(doing);
    }

    fn deliver(&mut self, turn: Id, is_steer: bool, op: Op) {
        self.turn.iter_mut().for_each(|turn| turn.is_in_dsh = true);
        self.order(Doing::Deliver { turn, is_steer }, op);
    }

    fn apply(&mut self, next: Choices, origin: Origin) {
        let (old, new) = (&self.choices.settings, &next.settings);
        let changes_model = (&old.model, &old.effort) != (&new.model, &new.effort);
        let op = Op::Apply { before_plan: next.before_plan, changes_model, changes_preset: old.preset != new.preset };
        self.order(Doing::Apply { next: Box::new(next), origin }, op);
    }

    pub(super) fn done(&mut self, now: Instant, Done { result, has_child, persistence }: Done) {
        self.last_active = now;
        self.events
            .extend(persistence.map(|persistence| Event::Persistence { session_id: self.id.clone(), persistence }));
        let (had_child, cause) = (self.child.is_some(), result.as_ref().err().cloned());
        let Some(doing) = self.doing.take() else { return };
        match (doing, result) {
            (_, Ok(Outcome::Started(started))) => self.started(*started),
            (Doing::Start, Err(error)) => {
                if let Some(job) = self.jobs.pop_front_if(|job| job.needs_child()) {
                    self.fail(job, error);
                }
            }
            (Doing::Deliver { .. }, Ok(_)) if !self.choices.has_turns => {
                self.choices.has_turns = true;
                self.publish_config();
            }
            (Doing::Deliver { is_steer: true, .. }, Err(error)) => {
                self.timeline.notify(
                    Level::Error,
                    format!("That message was not delivered. {error}"),
                    &mut self.events,
                );
            }
            (Doing::Deliver { turn, .. }, Err(error)) => self.fail_turn(&turn, error),
            (Doing::ExplainKey { turn }, Ok(Outcome::Text(error))) => {
                // The remedy may be in a file that dsh reads only at its start.
                self.child.iter_mut().for_each(|child| child.is_spoilt = true);
                self.fail_turn(&turn, error);
            }
            (Doing::Apply { next, origin }, Ok(_)) => {
                self.commit(*next, origin);
                self.jobs.extend((had_child && !has_child).then_some(Job::Wake));
            }
            (Doing::Apply { origin, .. }, Err(error)) => self.refuse(origin, error),
            (Doing::Rewind { request_id }, Ok(Outcome::Text(notice))) => {
                self.timeline.notify(Level::Info, notice, &mut self.events);
                self.events.push(Event::Completed { request_id });
                self.jobs.extend((had_child && !has_child).then_some(Job::Wake));
            }
            (Doing::Rewind { request_id }, other) => {
                self.events.push(Event::failed(request_id, other.err().unwrap_or_default()))
            }
            _ => {}
        }
        if !has_child {
            self.lose_child(now, cause);
        }
    }

    fn commit(&mut self, next: Choices, origin: Origin) {
        self.choices = next;
        let mode = self.choices.mode().sandbox();
        self.orders.extend(self.runs.iter().map(|(run, _)| Order::Steer(*run, RunControl::Mode(mode))));
        self.publish_config();
        self.publish_usage();
        match origin {
            Origin::Request(request_id) => self.events.push(Event::Completed { request_id }),
            Origin::Command(_) => self.show_mode(),
            Origin::Plan(ask) => self.orders.push(Order::Reply(ask, Reply::Allow)),
        }
    }

    fn refuse(&mut self, origin: Origin, error: String) {
        match origin {
            Origin::Request(request_id) => self.events.push(Event::failed(request_id, error)),
            Origin::Command(turn) => self.fail_turn(&turn, error),
            Origin::Plan(ask) => {
                self.timeline.notify(Level::Error, format!("The agent stays in plan mode. {error}"), &mut self.events);
                self.orders.push(Order::Reply(ask, Reply::Dismiss));
            }
        }
    }

    /// For a job whose child did not start.
    fn fail(&mut self, job: Job, error: String) {
        match job {
            Job::Send { turn, .. } | Job::Command { turn, .. } => self.fail_turn(&turn, error),
            Job::Rewind { request_id, .. } => self.events.push(Event::failed(request_id, error)),
            _ => self.warn(error),
        }
    }

    pub(super) fn abandon_jobs(&mut self) {
        let doing = match self.doing.take() {
            Some(Doing::Apply { origin: Origin::Request(request_id), .. } | Doing::Rewind { request_id }) => {
                Some(request_id)
            }
            _ => None,
        };
        let waiting = self.jobs.drain(..).filter_map(|job| match job {
            Job::Configure { origin: Origin::Request(request_id), .. } | Job::Rewind { request_id, .. } => {
                Some(request_id)
            }
            _ => None,
        });
        self.events.extend(
            doing.into_iter().chain(waiting).map(|request_id| Event::failed(request_id, "The agent was closed.")),
        );
    }
}
