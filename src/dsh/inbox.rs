//! Turns what a child sends unasked into [`AgentEvent`]s, from the companion or from plain ACP.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;

use super::link::Responder;
use super::plain_activity::PlainActivity;
use super::redact::Redactor;
use super::{
    AgentEvent, Ask, AskId, Dsh, Entry, Logged, ModelFailure, Reply, TurnEnd, credentials, excerpt, plain, search,
    snapshots,
};
use crate::state::Journal;

pub(super) struct Inbox {
    shared: Mutex<Shared>,
    pub plain: Mutex<PlainActivity>,
}

struct Shared {
    /// With the session's environment, whose secrets are masked in dsh's errors.
    dsh: Arc<Dsh>,
    redactor: Redactor,
    session: Option<(Sender<AgentEvent>, Option<Journal>)>,
    asks: HashMap<AskId, Waiting>,
    plain_asks: AskId,
    commands: HashSet<u32>,
    is_garbled: bool,
}

enum Waiting {
    Companion(Responder),
    Plain(Responder),
}

impl Inbox {
    pub fn new(dsh: Dsh) -> Self {
        let shared = Shared {
            dsh: Arc::new(dsh),
            redactor: Redactor::default(),
            session: None,
            asks: HashMap::new(),
            plain_asks: 0,
            commands: HashSet::new(),
            is_garbled: false,
        };
        Self { shared: Mutex::new(shared), plain: Mutex::default() }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Events go to this session from now on.
    pub fn bind(&self, events: Sender<AgentEvent>, journal: Option<Journal>, dsh: Dsh, cwd: &Path) {
        self.hide_keys(&dsh, cwd);
        let mut shared = self.shared();
        (shared.session, shared.dsh) = (Some((events, journal)), Arc::new(dsh));
    }

    /// Keeps the API keys that an agent there can reach out of all that follows, even if a tool prints one.
    pub fn hide_keys(&self, dsh: &Dsh, cwd: &Path) {
        let keys = credentials::known_keys(dsh, cwd);
        self.shared().redactor.hide(keys);
    }

    pub fn unbind(&self) {
        self.shared().session = None;
    }

    pub fn without_keys(&self, line: String) -> String {
        self.shared().redactor.text(line)
    }

    pub fn mask_title(&self, title: &mut Option<String>) {
        title.iter_mut().for_each(|title| self.shared().redactor.title(title));
    }

    pub fn excerpt(&self, text: &str) -> String {
        excerpt(text, &self.shared().dsh.env)
    }

    /// The process groups of the commands that dsh is running.
    pub fn commands(&self) -> Vec<u32> {
        self.shared().commands.iter().copied().collect()
    }

    /// Whether the companion has said something that we could not decode.
    pub fn is_garbled(&self) -> bool {
        self.shared().is_garbled
    }

    fn events(&self) -> Option<Sender<AgentEvent>> {
        self.shared().session.as_ref().map(|(events, _)| events.clone())
    }

    fn journal(&self) -> Option<Journal> {
        self.shared().session.as_ref()?.1.clone()
    }

    pub async fn room(&self) {
        if let Some(events) = self.events() {
            events.reserve().await.ok();
        }
    }

    pub async fn post(&self, event: AgentEvent) {
        if let Some(events) = self.events() {
            events.send(event).await.ok();
        }
    }

    /// For the root agent, as of now.
    pub async fn post_entry(&self, entry: Entry) {
        self.post(AgentEvent::Logged(Logged { subagent: None, time: jiff::Timestamp::now().as_millisecond(), entry }))
            .await;
    }

    /// Masks the only part of an entry that is another program's words about a key.
    pub fn masked(&self, mut logged: Logged) -> Logged {
        if let Entry::Retry { failure: ModelFailure { message, .. }, .. }
        | Entry::TurnEnded(TurnEnd::Error { error: ModelFailure { message, .. } })
        | Entry::SubagentEnded { end: TurnEnd::Error { error: ModelFailure { message, .. } }, .. }
        | Entry::CompactionEnded { error: Some(message), .. } = &mut logged.entry
        {
            *message = self.excerpt(message);
        }
        logged
    }

    pub async fn notified(self: &Arc<Self>, method: &str, mut params: Value) {
        #[derive(Deserialize)]
        struct Process {
            pid: u32,
            running: bool,
        }
        let decoded = async {
            match method {
                "session/update" => {
                    let entry = params.get_mut("update").and_then(|update| plain::entry(update.take()));
                    let todos = entry.as_ref().and_then(plain::todos);
                    for entry in entry.into_iter().chain(todos) {
                        self.follow_plain(&entry).await;
                        self.post_entry(entry).await;
                    }
                }
                "_dsh/entries" => {
                    for logged in field::<Vec<Value>>(&mut params, "entries")? {
                        match serde_json::from_value(logged) {
                            Ok(logged) => {
                                let logged = self.masked(logged);
                                if let Some(message) = snapshots::message_in(&logged) {
                                    self.journal().inspect(|journal| journal.mark(message));
                                }
                                let passed = self.shared().redactor.stream(logged);
                                for logged in passed {
                                    self.post(AgentEvent::Logged(logged)).await;
                                }
                            }
                            Err(_) => self.garbled(method).await,
                        }
                    }
                }
                "_dsh/activity" => self.post(AgentEvent::Activity(serde_json::from_value(params).ok()?)).await,
                "_dsh/withdraw" => {
                    let id = field(&mut params, "serial")?;
                    self.reply(id, &Reply::Dismiss);
                    self.post(AgentEvent::Withdrawn { id }).await;
                }
                "_dsh/process" => {
                    let Process { pid, running } = serde_json::from_value(params).ok()?;
                    let commands = &mut self.shared().commands;
                    if running {
                        commands.insert(pid)
                    } else {
                        commands.remove(&pid)
                    };
                }
                _ => {}
            }
            Some(())
        };
        if decoded.await.is_none() {
            self.garbled(method).await;
        }
    }

    pub async fn asked(&self, method: &str, mut params: Value, responder: Responder) {
        let (id, ask, waiting) = match method {
            "_dsh/writing" | "_dsh/written" => {
                let note = if method == "_dsh/writing" { Journal::before_write } else { Journal::after_write };
                return snapshots::take(note, self.journal().zip(field(&mut params, "path")), responder);
            }
            "_dsh/searching" => {
                let dsh = self.shared().dsh.clone();
                return drop(tokio::spawn(
                    async move { responder.answer(search::objection(&dsh, params).await.into()) },
                ));
            }
            "_dsh/ask" => (field(&mut params, "serial"), field(&mut params, "ask"), Waiting::Companion(responder)),
            "session/request_permission" => {
                let call = params["toolCall"]["toolCallId"].as_str().unwrap_or_default().to_owned();
                let ask = Ask::Approval { call, name: None, arguments: None, reason: None };
                let mut shared = self.shared();
                shared.plain_asks += 1;
                (Some(shared.plain_asks), Some(ask), Waiting::Plain(responder))
            }
            // Dropping the responder answers with an error.
            _ => return,
        };
        let (Some(id), Some(ask)) = (id, ask) else { return self.garbled(method).await };
        self.shared().asks.insert(id, waiting);
        self.post(AgentEvent::Asked { id, ask }).await;
    }

    /// Does nothing if the ask has had its answer.
    pub fn reply(&self, id: AskId, reply: &Reply) {
        let waiting = self.shared().asks.remove(&id);
        match waiting {
            Some(Waiting::Companion(responder)) => responder.answer(json!(reply)),
            Some(Waiting::Plain(responder)) => responder.answer(plain::permission_outcome(reply)),
            None => {}
        }
    }

    async fn garbled(&self, method: &str) {
        tracing::warn!(method, "undecodable message");
        self.shared().is_garbled = true;
        let message = "This dsh sent an event that the plugin cannot read. Send a message to go on, over plain \
                       ACP where that is possible, and update the plugin.";
        self.post(AgentEvent::Garbled(message.to_owned())).await;
    }
}

fn field<T: DeserializeOwned>(params: &mut Value, name: &str) -> Option<T> {
    serde_json::from_value(params.get_mut(name)?.take()).ok()
}
