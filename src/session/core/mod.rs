//! A session's decisions, as a state machine: inputs and the time go in, events and orders come out.
//!
//! It keeps Paseo's rules whatever order things happen in: one result for each prompt and request, one end for each
//! turn, no two turns at once, and no tool or ask open after its turn.

mod jobs;
mod permissions;
mod prompts;
mod runs;
#[cfg(test)]
mod tests;
mod turn;
mod vocabulary;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use self::jobs::{Doing, Job};
use self::permissions::OpenAsk;
use self::turn::{Queued, Turn};
pub use self::vocabulary::*;
use super::choices::Choices;
use super::meter::Meter;
use crate::dsh::{Activity, AskId, Logged, SlashCommand, Started};
use crate::paseo::{self, Event, Id, Level, TurnState};
use crate::timeline::Timeline;

pub(super) struct Session {
    id: Id,
    timeline: Timeline,
    meter: Meter,
    choices: Choices,
    commands: Vec<SlashCommand>,
    /// A one-off run's task is prose, whatever it starts with: a model may have written it.
    is_one_off: bool,
    child: Option<Child>,
    turn: Option<Turn>,
    /// Prompts that came during a turn, each of which will be a turn of its own.
    queued: VecDeque<Queued>,
    /// The worker does one thing at a time, in this order.
    jobs: VecDeque<Job>,
    doing: Option<Doing>,
    asks: Vec<OpenAsk>,
    /// One-off runs, each with the call that shows it.
    runs: Vec<(AskId, String)>,
    /// dsh's id for each slash command that was run live, by the id of its row, which is also its rewind token.
    command_ids: HashMap<String, String>,
    /// A resumed child would repeat its warnings.
    warned: HashSet<String>,
    /// The last that Paseo was told.
    usage: Option<paseo::Usage>,
    idle_limit: Option<Duration>,
    /// When dsh last showed a sign of life, or the user did anything.
    last_active: Instant,
    events: Vec<Event>,
    orders: Vec<Order>,
}

struct Child {
    activity: Activity,
    is_impaired: bool,
    is_spoilt: bool,
}

impl Session {
    pub fn new(
        id: Id,
        timeline: Timeline,
        choices: Choices,
        is_one_off: bool,
        idle_limit: Option<Duration>,
        now: Instant,
    ) -> Self {
        Self {
            id,
            timeline,
            meter: Meter::default(),
            choices,
            commands: Vec::new(),
            is_one_off,
            child: None,
            turn: None,
            queued: VecDeque::new(),
            jobs: VecDeque::new(),
            doing: None,
            asks: Vec::new(),
            runs: Vec::new(),
            command_ids: HashMap::new(),
            warned: HashSet::new(),
            usage: None,
            idle_limit,
            last_active: now,
            events: Vec::new(),
            orders: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Instant, input: Input) {
        match input {
            Input::Tick => self.tick(now),
            Input::Paseo(Request::Prompt(prompt)) => self.prompt(prompt),
            Input::Paseo(Request::Interrupt { request_id }) => {
                self.events.push(Event::Completed { request_id });
                self.stop(now, TurnState::Canceled);
            }
            Input::Paseo(Request::Answer { permission_id, response }) => self.answer(now, &permission_id, &response),
            Input::Paseo(Request::Configure { request_id, changes }) => self.configure(request_id, changes),
            Input::Paseo(Request::Revert { request_id, token, scope }) => self.revert(request_id, &token, scope),
            Input::Agent(event) => self.agent(now, event),
            Input::Done(done) => self.done(now, done),
            Input::Run(run, event) => self.run(now, run, event),
            Input::Balance { turn, line } => self.report_usage(turn.as_ref(), &line),
        }
        self.advance(now);
    }

    /// When to send [`Input::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        [self.timeline.deadline(), self.stop_deadline(), self.silence_deadline(), self.idle_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    pub fn replay(&mut self, now: Instant, logged: Logged) {
        self.meter.count(&logged);
        self.timeline.show(now, logged, &mut self.events);
    }

    /// Ends the replay, and tells Paseo all else that it needs before `session.ready`.
    pub fn introduce(&mut self, commands: Vec<SlashCommand>) {
        self.timeline.end_turn(&TurnState::Canceled, &mut self.events);
        self.commands = commands;
        self.publish_config();
        self.publish_commands();
        self.publish_usage();
    }

    pub fn started(&mut self, started: Started) {
        let Started { catalog, commands, mode, is_plain, is_impaired, warnings } = started;
        self.child = Some(Child { activity: Activity::default(), is_impaired, is_spoilt: false });
        let before = self.choices.shown();
        // A later child must not get another model because dsh's default has changed.
        self.choices.settings.model.get_or_insert_with(|| catalog.default_model().id());
        (self.choices.catalog, self.choices.settings.mode, self.choices.is_plain) = (catalog, mode, is_plain);
        if self.choices.shown() != before {
            self.publish_config();
        }
        if std::mem::replace(&mut self.commands, commands) != self.commands {
            self.publish_commands();
        }
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    pub fn warn(&mut self, warning: String) {
        if self.warned.insert(warning.clone()) {
            self.timeline.notify(Level::Warning, warning, &mut self.events);
        }
    }

    /// Settles everything that Paseo still waits for. Nothing may be handled after this.
    pub fn close(&mut self, now: Instant) {
        self.stop(now, TurnState::Canceled);
        self.abandon_jobs();
        self.end_turn();
        while self.begin_queued() {
            self.end_turn();
        }
        self.timeline.close_subagents(&mut self.events);
    }

    /// Does all that has become possible.
    fn advance(&mut self, now: Instant) {
        loop {
            self.dispatch();
            if self.is_turn_over(now) {
                self.end_turn();
            } else if self.turn.is_some() || !(self.begin_queued() || self.begin_unprompted()) {
                return;
            }
            self.last_active = now;
        }
    }

    fn tick(&mut self, now: Instant) {
        self.timeline.tick(now, &mut self.events);
        if self.silence_deadline().is_some_and(|deadline| deadline <= now) {
            self.mention_silence();
        }
        if self.idle_deadline().is_some_and(|deadline| deadline <= now) {
            self.jobs.push_back(Job::Park(Why::Idle));
        }
    }

    fn idle_deadline(&self) -> Option<Instant> {
        let is_idle = self.child.is_some() && self.turn.is_none() && self.jobs.is_empty() && self.doing.is_none();
        self.idle_limit.filter(|_| is_idle && !self.choices.is_plain).map(|limit| self.last_active + limit)
    }

    fn publish_config(&mut self) {
        self.events.push(Event::Config { session_id: self.id.clone(), config: self.choices.shown() });
    }

    fn publish_usage(&mut self) {
        if let Some(usage) = self.meter.usage(self.context_window()).filter(|usage| self.usage != Some(*usage)) {
            self.usage = Some(usage);
            self.events.push(Event::Usage { session_id: self.id.clone(), usage });
        }
    }

    fn context_window(&self) -> Option<u64> {
        self.choices.catalog.model(self.choices.settings.model.as_deref()).ok()?.context_window
    }
}
