//! Does what the state machine orders, and owns the session's child.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender};

use super::core::{Done, Input, Op, Order, Outcome};
use super::runs::Runs;
use super::{Handle, Host};
use crate::dsh::{Agent, AgentEvent, Fault, Message, Mode, NO_PRESET, Resume, Settings, Spec, Started};
use crate::paseo::Persistence;
use crate::timeline::prompt;

pub(super) struct Worker {
    pub host: Host,
    pub spec: Arc<Spec>,
    pub resume: Resume,
    /// Only if it is not the launch's.
    home: Option<PathBuf>,
    pub agent: Option<Agent>,
    /// Plain ACP has no system prompt, so each child gets it with its first message.
    owes_instructions: bool,
    events: Sender<AgentEvent>,
}

impl Worker {
    pub fn new(host: Host, spec: Spec, resume: Resume, home: Option<PathBuf>, events: Sender<AgentEvent>) -> Self {
        Self { host, spec: Arc::new(spec), resume, home, agent: None, owes_instructions: false, events }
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
                Order::Balance { turn } => {
                    let (children, spec, inputs) = (self.host.children.clone(), self.spec.clone(), inputs.clone());
                    tokio::spawn(async move {
                        let line = match children.dsh().await {
                            Ok(dsh) => {
                                let dsh = spec.recipe(children.state(), &dsh, None).keyholder();
                                crate::balance::line(&children, &dsh, Some(&spec.cwd)).await
                            }
                            Err(unavailable) => unavailable.to_string(),
                        };
                        inputs.send(Input::Balance { turn, line }).ok();
                    });
                }
            }
        }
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
            Err(Fault::Credentials(_)) => drop(self.park().await),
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
                if let Some(agent) = &mut self.agent {
                    // The mode last: if it fails, nothing has changed that the next message does not set back.
                    if changes_model {
                        agent.set_model(settings).await?;
                    }
                    if let Some(mode) = settings.mode {
                        agent.set_mode(mode).await?;
                    }
                }
                self.remember(settings, before_plan);
            }
            Op::Stop => self.stop().await?,
            Op::Park => self.park().await?,
            Op::Refresh if self.agent.as_ref().is_some_and(Agent::is_outdated) => self.park().await?,
            Op::Refresh => {}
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
        self.resume.session_id = Some(agent.session_id.clone());
        self.resume.journal.clone_from(&agent.journal);
        self.owes_instructions = started.is_plain;
        self.agent = Some(agent);
        self.remember(settings, None);
        if self.host.keeps_a_spare && !started.is_plain && self.spec.store.is_none() {
            children.replenish();
        }
        Ok(started)
    }

    /// What dsh's log cannot be trusted for. The agent works on without it.
    fn remember(&self, settings: &Settings, before_plan: Option<Mode>) {
        let Some(id) = self.resume.session_id.as_deref().filter(|_| self.spec.store.is_none()) else { return };
        let recorded = self.host.children.state().update_record(id, |record| {
            record.preset = Some(settings.preset.as_deref().unwrap_or(NO_PRESET).to_owned());
            record.mode_before_plan = before_plan.map(|mode| mode.to_string()).or(record.mode_before_plan.take());
        });
        recorded.unwrap_or_else(|error| tracing::warn!(%error, "not recorded"));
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
        if stopped.is_err() || agent.is_garbled() {
            self.retire().await;
        }
        stopped
    }

    async fn park(&mut self) -> Result<(), Fault> {
        let Some(agent) = &self.agent else { return Ok(()) };
        let read_files = agent.read_files().await;
        if !agent.holds_work().await? {
            self.resume.read_files = read_files;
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
