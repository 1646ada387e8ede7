//! What goes into the state machine, and what it asks for.

use std::time::Duration;

use serde_json::Value;

use crate::dsh::{AgentEvent, AskId, Message, Mode, ModelFailure, Reply, Settings, Started};
use crate::paseo::{Changes, Id, PermissionRequest, PermissionResponse, Persistence, Prompt, RevertScope};

/// What Paseo can ask of an open session, apart from closing it.
#[derive(Clone, Debug)]
pub enum Request {
    Prompt(Prompt),
    Interrupt { request_id: Id },
    Answer { permission_id: Id, response: PermissionResponse },
    Configure { request_id: Id, changes: Changes },
    Revert { request_id: Id, token: Value, scope: RevertScope },
}

#[derive(Debug)]
pub(in crate::session) enum Input {
    Paseo(Request),
    Agent(AgentEvent),
    /// Comes after every event that dsh sent before it finished the operation.
    Done(Done),
    Run(AskId, RunEvent),
    Balance {
        turn: Option<Id>,
        line: String,
    },
    Tick,
}

#[derive(Debug)]
pub(in crate::session) enum Order {
    /// Is answered by one [`Done`], and no other is ordered until then.
    Op(Op, Settings),
    Reply(AskId, Reply),
    StartRun {
        run: AskId,
        settings: Settings,
        task: String,
        limit: Duration,
    },
    Steer(AskId, RunControl),
    Balance {
        /// The one that waits for it. None does if it was asked for during another.
        turn: Option<Id>,
    },
}

#[derive(Debug)]
pub(in crate::session) enum Op {
    Start,
    Send(Message),
    Command(String),
    Apply {
        before_plan: Option<Mode>,
        changes_model: bool,
        changes_preset: bool,
    },
    Stop,
    /// Ends the child, unless too much would be lost.
    Park(Why),
    ExplainKey(ModelFailure),
    Rewind {
        message_id: String,
        scope: RevertScope,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Why {
    Idle,
    /// It has met a set-up fault that only a new process can get past.
    Spoilt,
    /// Part of it did not start, which is a reason only once the user has changed the set-up.
    Impaired,
}

#[derive(Debug)]
pub(in crate::session) struct Done {
    /// An error is text for the user.
    pub result: Result<Outcome, String>,
    pub has_child: bool,
    /// Set if the conversation has a new identity.
    pub persistence: Option<Persistence>,
}

#[derive(Debug)]
pub(in crate::session) enum Outcome {
    Finished,
    Started(Box<Started>),
    /// For the user.
    Text(String),
}

/// What a one-off run tells its caller.
#[derive(Clone, Debug)]
pub enum RunEvent {
    /// A line.
    Progress(String),
    Asked(Box<PermissionRequest>),
    Resolved(Id),
    Ended(Result<String, String>),
}

/// What a caller tells its one-off run.
#[derive(Clone, Debug)]
pub enum RunControl {
    Answer(Id, PermissionResponse),
    Mode(Mode),
    Cancel,
}
