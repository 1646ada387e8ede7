//! The pipe to the plugin's process, and everything that has come out of it.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;
use std::{fs, thread};

use serde_json::{Value, json};

use super::view::{View, strings, text};
use super::{Event, Refusal};
use crate::PATIENCE;
use crate::machine::leaks_a_key;

const CONTRACT: &str = include_str!("../../../fixtures/paseo-contract.schema.json");

pub(super) struct Link {
    /// The daemon's command override and environment for this provider.
    settings: Value,
    log: PathBuf,
    stdin: Mutex<Option<ChildStdin>>,
    calls: AtomicU64,
    capabilities: OnceLock<Vec<String>>,
    received: Mutex<Received>,
    changed: Condvar,
    violations: Arc<Mutex<Vec<String>>>,
}

#[derive(Default)]
pub(super) struct Received {
    pub events: Vec<Event>,
    pub views: HashMap<String, View>,
    /// The event that settled each request, until its sender takes it.
    pub answers: HashMap<String, Value>,
    answered: HashSet<String>,
    replies: HashMap<u64, Value>,
    exited: bool,
}

impl Link {
    pub fn start(
        (stdin, stdout): (ChildStdin, ChildStdout),
        settings: Value,
        log: PathBuf,
        violations: Arc<Mutex<Vec<String>>>,
    ) -> Arc<Link> {
        let link = Arc::new(Link {
            settings,
            log,
            stdin: Mutex::new(Some(stdin)),
            calls: AtomicU64::new(0),
            capabilities: OnceLock::new(),
            received: Mutex::default(),
            changed: Condvar::new(),
            violations,
        });
        let reader = Arc::clone(&link);
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).for_each(|line| reader.receive(&line));
            reader.received().exited = true;
            reader.changed.notify_all();
        });
        link
    }

    /// A failed assertion inside a wait poisons the lock, and the daemon must still be stopped afterwards.
    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `find` returns something. Panics with the latest events and the log if it never does.
    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut find: impl FnMut(&mut Received) -> Option<T>) -> T {
        let mut received = self.received();
        let (mut seen, mut deadline) = (received.events.len(), Instant::now() + PATIENCE);
        let limit = Instant::now() + 5 * PATIENCE;
        loop {
            if let Some(found) = find(&mut received) {
                return found;
            }
            // A long turn that keeps sending events is not hanging.
            if received.events.len() > seen {
                (seen, deadline) = (received.events.len(), limit.min(Instant::now() + PATIENCE));
            }
            match deadline.checked_duration_since(Instant::now()) {
                Some(left) if !received.exited => {
                    received = self.changed.wait_timeout(received, left).unwrap_or_else(PoisonError::into_inner).0;
                }
                _ => panic!("gave up waiting for {what}\n{}", self.evidence(&received)),
            }
        }
    }

    fn evidence(&self, received: &Received) -> String {
        let recent = received.events.iter().rev().take(10).rev();
        let events: Vec<String> = recent.map(|event| format!("{:.400}", event.value.to_string())).collect();
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let tail = &log[log.floor_char_boundary(log.len().saturating_sub(2000))..];
        format!("latest events:\n{}\nlog:\n{tail}", events.join("\n"))
    }

    /// Calls one of the functions in `plugin-process.mjs`.
    #[track_caller]
    pub fn call(&self, name: &str, mut request: Value) -> Result<Value, Refusal> {
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        (request["id"], request["call"]) = (id.into(), name.into());
        if let Some(stdin) = self.stdin.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
            // If the process is gone, the wait below says so, with its log.
            stdin.write_all(format!("{request}\n").as_bytes()).ok();
        }
        let mut reply = self.wait(name, |received| received.replies.remove(&id));
        match reply["error"].as_str() {
            Some(error) => Err(Refusal(error.into())),
            None => Ok(reply["result"].take()),
        }
    }

    #[track_caller]
    pub fn call_with_launch(&self, name: &str, mut request: Value) -> Result<Value, Refusal> {
        request["settings"] = self.settings.clone();
        self.call(name, request)
    }

    pub fn hang_up(&self) {
        self.stdin.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// The connection's capabilities. Like Paseo, this connects at first need and never again.
    pub fn capabilities(&self) -> &[String] {
        self.capabilities.get_or_init(|| {
            let mut contract: Value = serde_json::from_str(CONTRACT).expect("the contract is JSON");
            let offered = contract["$defs"]["Capability"]["enum"].take();
            let connected = self.call_with_launch("connect", json!({"capabilities": offered})).expect("it connects");
            let (offered, taken) = (strings(&offered), strings(&connected["capabilities"]));
            assert!(connected["version"] == 1 && taken.iter().all(|name| offered.contains(name)), "{connected}");
            taken
        })
    }

    /// Sends an input, unless Paseo itself would refuse it for want of a capability.
    #[track_caller]
    pub fn send(&self, input: Value) -> Result<(), Refusal> {
        let connection = self.capabilities().to_vec();
        let session = self.received().views.get(text(&input["sessionId"])).map(|view| view.capabilities.clone());
        let held = session.unwrap_or(connection);
        if let Some(missing) = needed_capabilities(&input).into_iter().find(|needed| !held.contains(needed)) {
            return Err(Refusal(format!("The provider lacks the capability {missing}")));
        }
        let mut request = json!({});
        request["input"] = input;
        self.call("send", request).map(drop)
    }

    fn receive(&self, line: &str) {
        let at = Instant::now();
        let mut broken = Vec::new();
        if leaks_a_key(line) {
            broken.push(format!("a key in {line:.300}"));
        }
        let mut received = self.received();
        match serde_json::from_str::<Value>(line) {
            Ok(mut message) => match (message["id"].as_u64(), message["violation"].as_str()) {
                (Some(id), _) => drop(received.replies.insert(id, message)),
                (_, Some(violation)) => broken.push(violation.into()),
                _ => {
                    let event = Event { value: message["event"].take(), at, bytes: line.len() };
                    let rules = received.accept(&event, self.capabilities.get().map(Vec::as_slice));
                    broken.extend(rules.into_iter().map(|rule| format!("{rule}: {line:.400}")));
                    received.events.push(event);
                }
            },
            Err(error) => broken.push(format!("{error}: {line:.300}")),
        }
        self.violations.lock().unwrap_or_else(PoisonError::into_inner).extend(broken);
        self.changed.notify_all();
    }
}

impl Received {
    /// Takes in an event and returns the rules that it breaks.
    fn accept(&mut self, event: &Event, connection: Option<&[String]>) -> Vec<&'static str> {
        let value = &event.value;
        let mut broken = Vec::new();
        if value["type"] == "session.opened" {
            broken.extend(self.open(value, connection.unwrap_or_default()));
        } else if let Some(id) = value["requestId"].as_str() {
            if !self.answered.insert(id.into()) {
                broken.push("a second answer to a request");
            }
            self.answers.insert(id.into(), value.clone());
        }
        match self.views.get_mut(text(&value["sessionId"])) {
            Some(view) => broken.extend(view.accept(event)),
            None if value["type"] == "timeline.item" => broken.push("an item for a session that was not opened"),
            None => {}
        }
        broken
    }

    fn open(&mut self, opened: &Value, connection: &[String]) -> Vec<&'static str> {
        let id = text(&opened["sessionId"]);
        let mut broken = Vec::new();
        if !strings(&opened["capabilities"]).iter().all(|name| connection.contains(name)) {
            broken.push("a session capability that the connection lacks");
        }
        if self.views.insert(id.into(), View::default()).is_some() {
            broken.push("a session opened twice");
        }
        if let Some(parent) = opened["parentSessionId"].as_str() {
            match self.views.get_mut(parent) {
                Some(parent) if parent.capabilities.iter().any(|name| name == "session.subsession") => {
                    parent.children.push(id.into());
                }
                _ => broken.push("a child of a session that is not open or lacks session.subsession"),
            }
        }
        broken
    }
}

fn needed_capabilities(input: &Value) -> Vec<String> {
    let mut needed: Vec<String> = Vec::new();
    let mut need = |capability: &str, applies: bool| needed.extend(applies.then(|| capability.into()));
    match text(&input["type"]) {
        "sessions" => need("session.list", true),
        "session.permission" => need("permission", true),
        "session.configure" => need("session.configure", true),
        "session.revert" => need(&format!("session.revert.{}", text(&input["scope"])), true),
        "session.open" => {
            need("session.persistence", !input["persistence"].is_null());
            need("permission.tool_policy", !input["config"]["toolPolicy"].is_null());
        }
        "session.prompt" => {
            let prompt = &input["prompt"];
            let mut parts = prompt["input"]["content"].as_array().into_iter().flatten();
            need(&format!("prompt.{}", text(&prompt["input"]["type"])), true);
            need("prompt.steer", prompt["delivery"] == "steer");
            need("prompt.image", parts.any(|part| part["type"] == "image"));
        }
        _ => {}
    }
    needed
}
