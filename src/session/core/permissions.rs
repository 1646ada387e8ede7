//! The cards that wait for the user's answer: the agent's own, and those of its one-off runs.

use std::time::Instant;

use serde_json::Value;

use super::jobs::{Job, Origin};
use super::turn::Phase;
use super::{Order, RunControl, Session};
use crate::dsh::{self, Ask, AskId, Reply, ToolCall};
use crate::paseo::{Behavior, Event, Id, PermissionRequest, PermissionResponse, TurnState};
use crate::session::asks;

pub(super) struct OpenAsk {
    /// Paseo's.
    pub id: Id,
    /// dsh's; for a one-off run's ask, that of the run.
    ask: AskId,
    kind: Kind,
}

pub(super) enum Kind {
    Approval,
    Plan,
    Questions(Vec<dsh::Question>),
    OfRun,
}

impl Session {
    fn takes_asks(&mut self) -> bool {
        self.listening_turn().is_some_and(|turn| turn.phase == Phase::Running)
    }

    pub(super) fn asked(&mut self, ask: AskId, what: Ask) {
        if !self.takes_asks() {
            return self.orders.push(Order::Reply(ask, Reply::Dismiss));
        }
        let id = self.timeline.fresh_id();
        let (request, kind) = match what {
            Ask::Approval { call, name, arguments, reason } => {
                let told = || ToolCall {
                    id: call.clone(),
                    name: name.unwrap_or_default(),
                    arguments: arguments.unwrap_or(Value::Null),
                };
                let call = self.timeline.call(&call).cloned().unwrap_or_else(told);
                (asks::approval(id, &call, reason), Kind::Approval)
            }
            Ask::PlanReview { plan } => (asks::plan(id, plan), Kind::Plan),
            // Paseo would draw nothing, and wait.
            Ask::Questions { questions } if questions.is_empty() => {
                return self.orders.push(Order::Reply(ask, Reply::Dismiss));
            }
            Ask::Questions { questions } => (asks::questions(id, &questions), Kind::Questions(questions)),
            Ask::PresetRun { call, preset, task, timeout_ms } => {
                return self.start_run(ask, call, &preset, task, timeout_ms);
            }
        };
        self.raise(request, ask, kind);
    }

    pub(super) fn raise(&mut self, request: PermissionRequest, ask: AskId, kind: Kind) {
        self.asks.push(OpenAsk { id: request.id.clone(), ask, kind });
        self.timeline.flush(&mut self.events);
        self.events.push(Event::Permission { session_id: self.id.clone(), request });
    }

    /// Takes down the cards that match, and returns them.
    pub(super) fn resolve(&mut self, matches: impl Fn(&OpenAsk) -> bool) -> Vec<OpenAsk> {
        let resolved: Vec<_> = self.asks.extract_if(.., |open| matches(open)).collect();
        let event =
            |open: &OpenAsk| Event::PermissionResolved { session_id: self.id.clone(), permission_id: open.id.clone() };
        self.events.extend(resolved.iter().map(event));
        resolved
    }

    pub(super) fn answer(&mut self, now: Instant, id: &Id, response: &PermissionResponse) {
        self.last_active = now;
        if response.interrupt && response.behavior == Behavior::Deny && self.asks.iter().any(|open| open.id == *id) {
            return self.stop(now, TurnState::Canceled);
        }
        for open in self.resolve(|open| open.id == *id) {
            self.reply(open, response);
        }
    }

    pub(super) fn deny_all(&mut self) {
        for open in self.resolve(|_| true) {
            self.reply(open, &Behavior::Deny.into());
        }
    }

    fn reply(&mut self, OpenAsk { id, ask, kind }: OpenAsk, response: &PermissionResponse) {
        let reply = match kind {
            Kind::Approval => asks::approval_reply(response),
            Kind::Questions(questions) => asks::questions_reply(&questions, response),
            Kind::Plan => match asks::plan_reply(response) {
                Reply::Allow if self.choices.mode() == dsh::Mode::Plan => {
                    return self
                        .jobs
                        .push_back(Job::switch(self.choices.mode_after_plan().to_string(), Origin::Plan(ask)));
                }
                other => other,
            },
            Kind::OfRun => return self.orders.push(Order::Steer(ask, RunControl::Answer(id, response.clone()))),
        };
        self.orders.push(Order::Reply(ask, reply));
    }

    /// dsh no longer waits for this.
    pub(super) fn withdraw(&mut self, ask: AskId) {
        self.resolve(|open| open.ask == ask);
        let runs = self.runs.extract_if(.., |(run, _)| *run == ask);
        self.orders.extend(runs.map(|(run, _)| Order::Steer(run, RunControl::Cancel)));
    }

    /// Plain ACP never withdraws an ask, so each gets an answer.
    pub(super) fn withdraw_all(&mut self) {
        while let Some(ask) = self.asks.first().map(|open| open.ask).or(self.runs.first().map(|(run, _)| *run)) {
            self.withdraw(ask);
            self.orders.push(Order::Reply(ask, Reply::Dismiss));
        }
    }
}
