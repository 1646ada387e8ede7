//! The task that joins a session's state machine to Paseo, to its worker and to the clock.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::Request;
use super::core::{Input, Order, Session};
use super::open::{Role, open};
use crate::dsh::{AgentEvent, Children};
use crate::paseo::{Error, Event, Id, Open};
use crate::timeline::Merge;

/// dsh is made to wait once this many of its events do.
const AGENT_EVENTS: usize = 256;

/// What all the sessions of a process share.
#[derive(Clone)]
pub struct Host {
    pub children: Arc<Children>,
    pub outbox: Sender<Event>,
    /// Those of the connection.
    pub capabilities: Arc<[String]>,
    /// Whether more sessions are to be expected.
    pub keeps_a_spare: bool,
    pub tasks: TaskTracker,
}

/// The way to a session. Dropping it closes the session.
pub struct Inbox {
    inputs: UnboundedSender<Input>,
    ended: CancellationToken,
    _close: DropGuard,
}

impl Inbox {
    /// Gives the request back if the session has ended.
    pub fn send(&self, request: Request) -> Option<Request> {
        match self.inputs.send(Input::Paseo(request)) {
            Err(mpsc::error::SendError(Input::Paseo(request))) => Some(request),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Resolves once the session has said its last, and another process can take its conversation.
    pub fn close(self) -> impl Future<Output = ()> {
        self.ended.cancelled_owned()
    }
}

impl Host {
    pub fn open(&self, open: Open) -> Inbox {
        self.spawn(open, Role::Agent)
    }

    pub async fn emit(&self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.outbox.send(event).await.ok();
        }
    }

    /// Waits for the sessions, whose inboxes must have been dropped, and then for their processes.
    pub async fn shut_down(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        self.children.shut_down().await;
    }

    pub(super) fn spawn(&self, open: Open, role: Role) -> Inbox {
        let (inputs, received) = mpsc::unbounded_channel();
        let (closing, ended) = (CancellationToken::new(), CancellationToken::new());
        let (request_id, session_id) = (open.request_id.clone(), open.session_id.clone());
        let life = self.clone().live(open, role, (inputs.clone(), received), closing.clone()).boxed();
        let (host, ending) = (self.clone(), ended.clone().drop_guard());
        self.tasks.spawn(async move {
            // A bug costs one session, and Paseo reopens that at its next prompt.
            if AssertUnwindSafe(life).catch_unwind().await.is_err() {
                let error = Error::new("The plugin hit a bug in this agent. `paseo plugin logs` has the details.");
                host.emit([
                    Event::Failed { request_id, error: error.clone() },
                    Event::RuntimeFailed { session_id, error },
                ])
                .await;
            }
            drop(ending);
        });
        Inbox { inputs, ended, _close: closing.drop_guard() }
    }

    async fn live(
        self,
        request: Open,
        role: Role,
        inputs: (UnboundedSender<Input>, UnboundedReceiver<Input>),
        closing: CancellationToken,
    ) {
        let (request_id, session_id) = (request.request_id.clone(), request.session_id.clone());
        let (agent_events, from_agent) = mpsc::channel(AGENT_EVENTS);
        let (to_session, mut inputs) = inputs;
        match closing.run_until_cancelled(open(&self, request, role, agent_events)).await {
            Some(Ok((mut session, mut worker))) => {
                let (orders, ordered) = mpsc::unbounded_channel();
                let mut unsent = Vec::new();
                tokio::select! {
                    () = closing.cancelled() => {}
                    () = worker.serve(ordered, to_session) => {}
                    () = self.drive(&mut session, &mut inputs, from_agent, orders, &mut unsent) => {}
                }
                session.close(Instant::now());
                tokio::join!(worker.retire(), self.emit(unsent.into_iter().rev().chain(session.take_events())));
            }
            Some(Err(error)) => self.emit([Event::failed(request_id, error)]).await,
            None => self.emit([Event::failed(request_id, "The agent was closed while it opened.")]).await,
        }
        inputs.close();
        while let Ok(input) = inputs.try_recv() {
            if let Input::Paseo(request) = input {
                self.emit([request.refusal(session_id.clone())]).await;
            }
        }
    }

    /// May be dropped at any point: events that Paseo has not had are then in `unsent`, last first.
    async fn drive(
        &self,
        session: &mut Session,
        inputs: &mut UnboundedReceiver<Input>,
        mut from_agent: Receiver<AgentEvent>,
        orders: UnboundedSender<Order>,
        unsent: &mut Vec<Event>,
    ) {
        loop {
            let input = tokio::select! {
                biased;
                Some(input) = inputs.recv() => input,
                () = sleep_until(session.deadline()) => Input::Tick,
                Some(event) = from_agent.recv() => Input::Agent(event),
            };
            // An operation ends after the events that it caused, and events that came together go out together.
            let (first, last) = if let Input::Done(_) = input { (None, Some(input)) } else { (Some(input), None) };
            let queued = std::iter::from_fn(|| from_agent.try_recv().ok()).map(Input::Agent);
            first.into_iter().chain(queued).chain(last).for_each(|input| session.handle(Instant::now(), input));
            session.take_orders().into_iter().for_each(|order| drop(orders.send(order)));
            unsent.extend(Merge::batch(session.take_events()).into_iter().rev());
            while !unsent.is_empty() {
                let room = self.outbox.reserve().await;
                room.ok().zip(unsent.pop()).into_iter().for_each(|(room, event)| room.send(event));
            }
        }
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

impl Request {
    /// The answer when there is no session to give one.
    pub fn refusal(self, session_id: Id) -> Event {
        const GONE: &str = "This agent is not open. Reload it.";
        match self {
            Self::Prompt(prompt) => Event::refused_prompt(session_id, prompt.client_message_id, GONE),
            Self::Interrupt { request_id } => Event::Completed { request_id },
            Self::Answer { permission_id, .. } => Event::PermissionResolved { session_id, permission_id },
            Self::Configure { request_id, .. } | Self::Revert { request_id, .. } => Event::failed(request_id, GONE),
        }
    }
}
