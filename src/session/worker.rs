//! Does what the state machine orders, and owns the session's child.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender};

use super::core::{Done, Input, Op, Order, Outcome, Why};
use super::runs::Runs;
use super::{Handle, Host};
use crate::dsh::{Agent, AgentEvent, Dsh, Fault, Holds, Message, Mode, NO_PRESET, Resume, Settings, Spec, Started};
use crate::paseo::{Id, Persistence};
use crate::timeline::prompt;

pub(super) struct Worker {
    pub host: Host,
    pub spec: Arc<Spec>,
    pub resume: Resume,
    /// Only if it is not the launch's.
    home: Option<PathBuf>,
    pub agent: Option<Agent>,
    /// The latest child's.
    keyholder: Option<Dsh>,
    /// Plain ACP has no system prompt, so each child gets it with its first message.
    owes_instructions: bool,
    events: Sender<AgentEvent>,
}

impl Worker {
    pub fn new(host: Host, spec: Spec, resume: Resume, home: Option<PathBuf>, events: Sender<AgentEvent>) -> Self {
        Self {
            host,
            spec: Arc::new(spec),
            resume,
            home,
            agent: None,
            keyholder: None,
            owes_instructions: false,
            events,
        }
    }

    /// `None` until there is a conversation, and for one that is not kept.
    pub fn persistence(&self) -> Option<Persistence> {
        let session_id = self.resume.session_id.clone().filter(|_| self.spec.store.is_none())?;
        Some(Handle { session_id, home: self.home.clone() }.into())
    }

    /// Until the orders end. The caller may drop this at any point, and must then call [`Self::retire`].
    pub async fn serve(&mut self, mut orders: UnboundedReceiver<Order>, inputs: UnboundedSender<Input>) {
        let mut runs = Runs::new(inputs.clone());
        while let Some(order) = orders.recv().await {
            match order {
                Order::Op(op, settings) => drop(inputs.send(Input::Done(self.perform(op, &settings).await))),
                Order::Reply(ask, reply) => self.agent.iter().for_each(|agent| agent.reply(ask, &reply)),
                Order::StartRun { run, settings, task, limit } => runs.start(self, run, settings, task, limit),
                Order::Steer(run, control) => runs.steer(run, control),
                Order::Balance { turn } => self.look_up_balance(turn, inputs.clone()),
            }
        }
    }

    fn look_up_balance(&self, turn: Option<Id>, inputs: UnboundedSender<Input>) {
        let (children, spec, keyholder) = (self.host.children.clone(), self.spec.clone(), self.keyholder.clone());
        tokio::spawn(async move {
            let line = match children.dsh().await {
                Ok(dsh) => {
                    let dsh = keyholder.unwrap_or_else(|| spec.recipe(children.state(), &dsh, None).keyholder());
                    crate::balance::line(&children, &dsh, Some(&spec.cwd)).await
                }
                Err(unavailable) => unavailable.to_string(),
            };
            inputs.send(Input::Balance { turn, line }).ok();
        });
    }

    async fn perform(&mut self, op: Op, settings: &Settings) -> Done {
        let before = self.persistence();
        let needs_live_child = matches!(op, Op::Send(_) | Op::Command(_) | Op::Rewind { .. });
        self.agent.take_if(|agent| agent.has_exited() && !needs_live_child);
        let mut result = self.attempt(op, settings).await;
        if let (Err(Fault::Gone), Some(agent)) = (&result, &self.agent) {
            result = Err(agent.explain(Fault::Gone).await);
        }
        match &result {
            Err(Fault::Gone | Fault::Exited(_) | Fault::Silent { .. }) => self.retire().await,
            Err(Fault::Credentials(_)) => drop(self.park(Why::Spoilt).await),
            _ => {}
        }
        let persistence = self.persistence().filter(|after| before.as_ref() != Some(after));
        Done { result: result.map_err(|fault| fault.to_string()), has_child: self.agent.is_some(), persistence }
    }

    async fn attempt(&mut self, op: Op, settings: &Settings) -> Result<Outcome, Fault> {
        match op {
            Op::Start => {
                let started = self.start(settings).await?;
                return Ok(Outcome::Started(Box::new(started)));
            }
            Op::Send(message) => self.send(settings, message).await?,
            Op::Command(line) => self.agent.as_mut().ok_or(Fault::Gone)?.command(settings, &line).await?,
            Op::Apply { before_plan, changes_model, changes_preset } => {
                if changes_preset {
                    self.retire().await;
                }
                self.apply(settings, changes_model).await?;
                self.remember(settings, before_plan, changes_preset);
            }
            Op::Stop => self.stop().await?,
            Op::Park(why) => self.park(why).await?,
            Op::ExplainKey(failure) => {
                return Ok(Outcome::Text(
                    self.agent.as_ref().ok_or(Fault::Gone)?.explain_key(settings, &failure).await,
                ));
            }
            Op::Rewind { message_id, scope } => return self.rewind(message_id, scope).await.map(Outcome::Text),
        }
        Ok(Outcome::Finished)
    }

    pub async fn start(&mut self, settings: &Settings) -> Result<Started, Fault> {
        self.retire().await;
        let children = self.host.children.clone();
        let (agent, started) = Agent::start(&children, &self.spec, settings, &self.resume, &self.events).await?;
        self.resume.plain_because.take_if(|_| !started.is_plain);
        self.resume.session_id = Some(agent.session_id.clone());
        self.resume.journal.clone_from(&agent.journal);
        self.owes_instructions = started.is_plain;
        self.keyholder = Some(agent.keyholder());
        self.agent = Some(agent);
        self.remember(settings, settings.mode.filter(|&mode| mode != Mode::Plan), false);
        if self.host.keeps_a_spare && !started.is_plain && self.spec.store.is_none() {
            children.replenish();
        }
        Ok(started)
    }

    async fn apply(&mut self, settings: &Settings, changes_model: bool) -> Result<(), Fault> {
        let Some(agent) = &mut self.agent else { return Ok(()) };
        // The mode last: if it fails, the next message sets the model back.
        if changes_model {
            agent.set_model(settings).await?;
        }
        let Some(mode) = settings.mode else { return Ok(()) };
        match agent.set_mode(mode).await {
            // Which mode is in force is now in doubt. A new child will have the right one, and a new shell.
            Err(fault @ Fault::Refused { .. }) => {
                self.retire().await;
                if fault.is_about_an_open_shell() { Ok(()) } else { Err(fault) }
            }
            other => other,
        }
    }

    /// What dsh's log cannot be trusted for.
    fn remember(&self, settings: &Settings, before_plan: Option<Mode>, changes_preset: bool) {
        let Some(id) = &self.resume.session_id else { return };
        self.spec.record(self.host.children.state(), id, |record| {
            let chosen = settings.preset.clone().or_else(|| changes_preset.then(|| NO_PRESET.to_owned()));
            record.preset = chosen.or(record.preset.take());
            record.mode_before_plan = before_plan.map(|mode| mode.to_string()).or(record.mode_before_plan.take());
        });
    }

    async fn send(&mut self, settings: &Settings, mut message: Message) -> Result<(), Fault> {
        let instructions = self.spec.instructions.as_deref().filter(|_| self.owes_instructions);
        // Last, since dsh takes the title from the first words.
        message.parts.extend(instructions.map(prompt::instructions));
        self.agent.as_mut().ok_or(Fault::Gone)?.send(settings, message).await?;
        self.owes_instructions = false;
        Ok(())
    }

    async fn stop(&mut self) -> Result<(), Fault> {
        let Some(agent) = &mut self.agent else { return Ok(()) };
        let stopped = agent.stop().await;
        if agent.is_garbled() {
            self.resume.plain_because = Some("this dsh sent an event that the plugin cannot read.".to_owned());
        }
        // Stop must stop the agent, if need be by ending its process.
        if stopped.is_err() || agent.is_garbled() || agent.outlives_a_stop() {
            self.retire().await;
        }
        stopped
    }

    async fn park(&mut self, why: Why) -> Result<(), Fault> {
        let Some(agent) = self.agent.as_ref().filter(|agent| why != Why::Impaired || agent.is_outdated()) else {
            return Ok(());
        };
        let Holds { work, state } = agent.holds().await?;
        // A child that cannot work is not worth its shell or its servers' memories.
        if !(work || (state && why == Why::Idle)) {
            self.resume.read_files = agent.read_files().await;
            self.retire().await;
        }
        Ok(())
    }

    pub async fn retire(&mut self) {
        if let Some(agent) = self.agent.take() {
            agent.close().await;
        }
    }
}
