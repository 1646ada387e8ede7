//! Paseo's rules for the events of one session and its subagents.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::paseo::*;

static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    let mut schema: Value =
        serde_json::from_str(include_str!("../../../../fixtures/paseo-contract.schema.json")).unwrap();
    schema["$ref"] = json!("#/$defs/Event");
    jsonschema::validator_for(&schema).unwrap()
});

pub struct Referee {
    root: Id,
    /// Requests and prompts.
    pub unanswered: HashSet<Id>,
    pub asks: Vec<Id>,
    /// The root's turn states and pieces of text.
    pub story: Vec<String>,
    pub notices: Vec<String>,
    /// Named in a prompt's result, and not yet started.
    promised: HashSet<Id>,
    turn_ids: HashSet<Id>,
    sessions: HashMap<Id, Watched>,
}

#[derive(Default)]
struct Watched {
    turn: Option<Id>,
    calls: HashSet<Id>,
}

impl Referee {
    pub fn new(root: Id) -> Self {
        Self {
            sessions: HashMap::from([(root.clone(), Watched::default())]),
            root,
            unanswered: HashSet::new(),
            asks: Vec::new(),
            story: Vec::new(),
            notices: Vec::new(),
            promised: HashSet::new(),
            turn_ids: HashSet::new(),
        }
    }

    pub fn see(&mut self, event: Event) {
        let wire = json!(event);
        assert!(SCHEMA.is_valid(&wire), "invalid: {wire}");
        match event {
            Event::Completed { request_id } | Event::Failed { request_id, .. } => {
                assert!(self.unanswered.remove(&request_id), "a second answer");
            }
            Event::PromptResult { client_message_id, result, .. } => {
                assert!(self.unanswered.remove(&client_message_id), "a second prompt result");
                match result {
                    PromptResult::Turn { turn_id } => {
                        assert!(!self.turn_ids.contains(&turn_id) && self.promised.insert(turn_id))
                    }
                    PromptResult::Steer { turn_id } => assert_eq!(self.sessions[&self.root].turn, Some(turn_id)),
                    PromptResult::Failed { .. } => {}
                }
            }
            Event::Opened(Opened {
                session_id, restoration: Restoration::Parent { parent_session_id, .. }, ..
            }) => {
                assert!(self.sessions.contains_key(&parent_session_id));
                assert!(self.sessions.insert(session_id, Watched::default()).is_none());
            }
            Event::Turn { session_id, turn_id, state } => {
                let is_root = session_id == self.root;
                self.story.extend(is_root.then(|| wire["state"].as_str().unwrap().to_owned()));
                let session = self.sessions.get_mut(&session_id).unwrap();
                if state == TurnState::Started {
                    self.promised.remove(&turn_id);
                    assert!(self.turn_ids.insert(turn_id.clone()), "a reused turn id");
                    assert_eq!(session.turn.replace(turn_id), None, "overlapping turns");
                } else {
                    assert_eq!(session.turn.take(), Some(turn_id), "the end of a turn that is not running");
                    assert!(session.calls.is_empty(), "a tool left running");
                    assert!(!is_root || (self.asks.is_empty() && self.is_at_rest()), "an ask or a subagent left open");
                }
            }
            Event::Permission { request, .. } => {
                assert!(self.sessions[&self.root].turn.is_some(), "an ask outside a turn");
                self.asks.push(request.id);
            }
            Event::PermissionResolved { permission_id, .. } => {
                self.asks.remove(self.asks.iter().position(|id| *id == permission_id).expect("an ask resolved twice"));
            }
            Event::Item { session_id, item, .. } => self.row(&session_id, item.row),
            _ => {}
        }
    }

    fn row(&mut self, session_id: &Id, row: Row) {
        let session = self.sessions.get_mut(session_id).expect("a row of a session that is not open");
        let needs_a_turn = !matches!(row, Row::UserMessage { .. } | Row::Notification { .. });
        assert!(session.turn.is_some() || !needs_a_turn, "outside a turn: {row:?}");
        match row {
            Row::ToolCall { call_id, status: ToolStatus::Running, .. } => drop(session.calls.insert(call_id)),
            Row::ToolCall { call_id, .. } => assert!(session.calls.remove(&call_id), "a tool ended twice"),
            Row::AssistantMessage { text, .. } if *session_id == self.root => self.story.push(text),
            Row::Notification { message, .. } => self.notices.push(message),
            _ => {}
        }
    }

    fn is_at_rest(&self) -> bool {
        self.sessions.values().all(|session| session.turn.is_none())
    }

    pub fn assert_settled(&self) {
        assert!(self.unanswered.is_empty(), "never answered: {:?}", self.unanswered);
        assert!(self.promised.is_empty(), "never started: {:?}", self.promised);
        assert!(self.is_at_rest() && self.asks.is_empty(), "a turn never ended");
    }
}
