//! A client for `dsh --profile acp` without the plugin: the benchmark's baseline, and a maker of stored sessions.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::{Machine, Prompt, tools};

/// One dsh process. Dropping it closes dsh's stdin and waits for the exit.
pub struct Stock {
    child: Child,
    replies: BufReader<ChildStdout>,
    project: PathBuf,
    session: Value,
    calls: u64,
    first_text: Option<Instant>,
}

impl Stock {
    /// Runs `dsh --version`, as Paseo does before it starts an ACP agent.
    pub fn probe_version(machine: &Machine) {
        tools::run(dsh(machine).arg("--version"));
    }

    /// Starts dsh and waits for its answer to `initialize`.
    pub fn boot(machine: &Machine) -> Stock {
        let spawned = dsh(machine).args(["--profile", "acp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.expect("dsh is installed");
        let replies = BufReader::new(child.stdout.take().expect("it is piped"));
        let project = machine.project.clone();
        let mut stock = Stock { child, replies, project, session: Value::Null, calls: 0, first_text: None };
        stock.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        stock
    }

    /// Boots dsh and starts a session in the machine's project.
    pub fn new_session(machine: &Machine) -> Stock {
        let mut stock = Stock::boot(machine);
        stock.next_session();
        stock
    }

    /// Closes the current session, if there is one, and starts another in the same process.
    pub fn next_session(&mut self) {
        self.next_session_with(&[]);
    }

    /// `servers` are MCP servers in ACP's form.
    pub fn next_session_with(&mut self, servers: &[Value]) {
        if !self.session.is_null() {
            self.call("session/close", json!({"sessionId": self.session}));
        }
        self.session =
            self.call("session/new", json!({"cwd": self.project, "mcpServers": servers}))["sessionId"].take();
    }

    pub fn resume(&mut self, persistence: &Value) {
        self.session = persistence["data"]["sessionId"].clone();
        self.call("session/resume", json!({"sessionId": self.session, "cwd": self.project, "mcpServers": []}));
    }

    /// Runs a turn, and returns when its first answer text arrived.
    pub fn run(&mut self, prompt: impl Into<Prompt>) -> Instant {
        self.first_text = None;
        let prompt = [json!({"type": "text", "text": prompt.into().text()})];
        self.call("session/prompt", json!({"sessionId": self.session, "prompt": prompt}));
        self.first_text.expect("the script says something")
    }

    /// Pages through `session/list`, and returns how many sessions there are.
    pub fn count_sessions(&mut self) -> usize {
        let (mut count, mut params) = (0, json!({}));
        loop {
            let page = self.call("session/list", params);
            count += page["sessions"].as_array().map_or(0, Vec::len);
            match page["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return count,
            }
        }
    }

    /// What Paseo stores for the current session when its ACP shim runs dsh.
    pub fn persistence(&self) -> Value {
        json!({"version": 1, "data": {"sessionId": self.session}})
    }

    /// Ends dsh and returns [`Stock::persistence`].
    pub fn close(self) -> Value {
        self.persistence()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params});
        let stdin = self.child.stdin.as_mut().expect("it is piped");
        stdin.write_all(format!("{request}\n").as_bytes()).expect("dsh is running");
        for line in (&mut self.replies).lines() {
            let mut message: Value = serde_json::from_str(&line.expect("dsh writes UTF-8")).expect("dsh writes JSON");
            if message.get("method").is_none() {
                assert!(message.get("error").is_none(), "dsh refused {method}: {message}");
                return message["result"].take();
            }
            if message["params"]["update"]["sessionUpdate"] == "agent_message_chunk" {
                self.first_text.get_or_insert_with(Instant::now);
            }
        }
        panic!("dsh exited before it answered {method}");
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        // Waiting closes stdin first, which is what makes dsh exit.
        self.child.wait().ok();
    }
}

fn dsh(machine: &Machine) -> Command {
    let mut command = machine.command(machine.dsh.path());
    command.env("DSH_HOME", &machine.dsh_home);
    command
}
