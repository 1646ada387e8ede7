//! A stand-in for the Paseo daemon. It runs the real entry, plays the user, and notes each rule that is broken for
//! [`Machine::audit`].

mod agent;
mod link;
mod prompt;
mod view;

use std::fs::File;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use uuid::Uuid;

pub use self::agent::Agent;
use self::link::Link;
pub use self::prompt::Prompt;
pub use self::view::{Row, Turn, View};
use self::view::{error_text, text};
use crate::{Machine, Plugin, Process, tools};

/// One run of the daemon. Dropping it stops the plugin as Paseo does.
pub struct Paseo {
    link: Arc<Link>,
    process: Child,
    project: Value,
    registered: Value,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub value: Value,
    pub at: Instant,
    /// Its size as JSON.
    pub bytes: usize,
}

/// An error as the user reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(pub String);

/// A request that has been sent.
pub struct Pending {
    link: Arc<Link>,
    kind: String,
    id: String,
    sent: Result<(), Refusal>,
}

impl Pending {
    #[track_caller]
    fn send(link: &Arc<Link>, mut input: Value) -> Pending {
        let (kind, id) = (text(&input["type"]).into(), fresh_id());
        input["requestId"] = id.as_str().into();
        Pending { link: Arc::clone(link), kind, id, sent: link.send(input) }
    }

    /// Waits for the event that answers it.
    #[track_caller]
    pub fn answer(self) -> Result<Value, Refusal> {
        self.sent?;
        let answer = self.link.wait(&self.kind, |received| received.answers.remove(&self.id));
        if answer["type"] == "request.failed" { Err(Refusal(error_text(&answer["error"]))) } else { Ok(answer) }
    }
}

impl Paseo {
    pub(crate) fn start(machine: &Machine, plugin: &Plugin, command: Option<&[&str]>) -> Paseo {
        let log = File::options().create(true).append(true).open(machine.log_path()).expect("the log is writable");
        let mut host = tools::host_script("plugin-process.mjs");
        host.arg(&plugin.compiled).env_clear().envs(machine.env()).current_dir(&machine.home);
        let mut process = host.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().expect("Node starts");
        let pipes = (process.stdin.take().expect("it is piped"), process.stdout.take().expect("it is piped"));
        let settings = json!({"override": command, "env": machine.env()});
        let link = Link::start(pipes, settings, machine.log_path(), Arc::clone(&machine.violations));
        let registered = link.call("registered", json!({})).expect("the entry registers a provider and a usage source");
        Paseo { link, process, project: json!(machine.project), registered }
    }

    /// `{provider, label, usageSource}`: the names that the entry registered.
    pub fn registered(&self) -> &Value {
        &self.registered
    }

    /// The Node process that runs the entry.
    pub fn process(&self) -> Process {
        Process::of(&self.process)
    }

    /// The diagnostic of an available provider, or why it is unavailable.
    #[track_caller]
    pub fn status(&self) -> Result<String, Refusal> {
        let status = self.link.call_with_launch("status", json!({}))?;
        let diagnostic = text(&status["diagnostic"]).into();
        if status["available"] == true { Ok(diagnostic) } else { Err(Refusal(diagnostic)) }
    }

    /// `force` is the user's Refresh.
    #[track_caller]
    pub fn catalog_key(&self, force: bool) -> Value {
        self.link.call_with_launch("catalogKey", json!({"force": force})).expect("the key callback does not throw")
    }

    pub fn capabilities(&self) -> &[String] {
        self.link.capabilities()
    }

    /// Sends any input, with a fresh `requestId`.
    #[track_caller]
    pub fn request(&self, input: Value) -> Pending {
        Pending::send(&self.link, input)
    }

    #[track_caller]
    pub fn catalog(&self) -> Result<Value, Refusal> {
        Ok(self.request(json!({"type": "catalog", "cwd": self.project})).answer()?["catalog"].take())
    }

    /// The sessions to import. `filters` may hold `query`, `cwd` and `limit`.
    #[track_caller]
    pub fn sessions(&self, filters: Value) -> Vec<Value> {
        let mut answer =
            self.request(merged(json!({"type": "sessions"}), filters)).answer().expect("sessions are listed");
        serde_json::from_value(answer["sessions"].take()).expect("it is a list")
    }

    /// Creates an agent. `config` is laid over the defaults of `session.open`: the project, no MCP servers, `persist`.
    #[track_caller]
    pub fn try_open(&self, config: Value) -> Result<Agent, Refusal> {
        self.open_session(self.agent_config(config), None)
    }

    #[track_caller]
    pub fn open(&self, config: Value) -> Agent {
        self.try_open(config).expect("the agent opens")
    }

    /// Opens a stored agent with its history.
    #[track_caller]
    pub fn try_reopen(&self, persistence: &Value, config: Value) -> Result<Agent, Refusal> {
        self.open_session(self.agent_config(config), Some(persistence))
    }

    #[track_caller]
    pub fn reopen(&self, persistence: &Value, config: Value) -> Agent {
        self.try_reopen(persistence, config).expect("the agent reopens")
    }

    /// Opens the session behind the new-agent form, which belongs to no agent.
    #[track_caller]
    pub fn draft(&self, config: Value) -> Agent {
        self.open_session(self.session_config(config), None).expect("the draft opens")
    }

    fn session_config(&self, config: Value) -> Value {
        merged(json!({"cwd": self.project, "env": {}, "mcpServers": {}, "settings": {}, "persist": true}), config)
    }

    fn agent_config(&self, config: Value) -> Value {
        let mut config = self.session_config(config);
        config["env"]["PASEO_AGENT_ID"] = fresh_id().into();
        config["env"]["PASEO_AGENT_CWD"] = config["cwd"].clone();
        config
    }

    #[track_caller]
    fn open_session(&self, config: Value, persistence: Option<&Value>) -> Result<Agent, Refusal> {
        self.status()?;
        let id = fresh_id();
        let history = match persistence {
            Some(persistence) => json!({"history": "replay", "persistence": persistence}),
            None => json!({"history": "skip"}),
        };
        self.request(merged(json!({"type": "session.open", "sessionId": id, "config": config}), history)).answer()?;
        Ok(Agent::new(&self.link, id))
    }

    /// The usage source's `discover`. It knows the daemon's environment only once `status` has been called.
    #[track_caller]
    pub fn usage_accounts(&self, scope: Value) -> Result<Vec<Value>, Refusal> {
        Ok(serde_json::from_value(self.link.call("discover", json!({"scope": scope}))?).expect("it is a list"))
    }

    /// The usage source's `fetch`, for one of [`Paseo::usage_accounts`].
    #[track_caller]
    pub fn usage_report(&self, account: &Value) -> Result<Value, Refusal> {
        self.link.call("fetch", json!({"input": account["input"]}))
    }

    /// The Usage panel after the provider list has loaded: one report for each account.
    #[track_caller]
    pub fn usage(&self) -> Vec<Value> {
        self.status().ok();
        let accounts = self.usage_accounts(json!({"kind": "global"})).expect("discover does not throw");
        accounts.iter().map(|account| self.usage_report(account).expect("fetch does not throw")).collect()
    }

    /// Every event so far.
    pub fn events(&self) -> Vec<Event> {
        self.link.received().events.clone()
    }

    /// Stops the plugin, as a daemon restart or a plugin reload does.
    pub fn stop(self) {}

    /// Ends the plugin's process with no warning, as a crash of the daemon does.
    pub fn kill(mut self) {
        self.process.kill().and_then(|()| self.process.wait()).expect("it is our child");
    }
}

impl Drop for Paseo {
    fn drop(&mut self) {
        if thread::panicking() {
            self.process.kill().ok();
        } else if let Ok(None) = self.process.try_wait() {
            self.link.call("stop", json!({})).expect("the plugin stops without an error");
        }
        self.link.hang_up();
        self.process.wait().ok();
    }
}

fn fresh_id() -> String {
    Uuid::new_v4().to_string()
}

fn merged(mut base: Value, over: Value) -> Value {
    let (Value::Object(fields), Value::Object(more)) = (&mut base, over) else { panic!("expected JSON objects") };
    fields.extend(more);
    base
}
