//! An MCP server whose one tool, `tally`, answers "tally N" on its Nth call. Values are entries of `mcpServers`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::script::{Step, call};
use crate::tools;

const SCRIPT: &str = "mcp-server.mjs";
const TOKEN: &str = "Bearer tally";

/// The step that calls the tool of the server named `server`.
pub fn tally(server: &str) -> Step {
    call(&format!("mcp__{server}__tally"), json!({}))
}

pub fn stdio() -> Value {
    entry("stdio")
}

/// A server that starts and never answers.
pub fn silent() -> Value {
    entry("silent")
}

fn entry(mode: &str) -> Value {
    let command = tools::host_script(SCRIPT);
    let args: Vec<_> = command.get_args().map(|arg| arg.to_string_lossy()).chain([mode.into()]).collect();
    json!({"type": "stdio", "command": tools::node(), "args": args})
}

/// The server on loopback behind a bearer header, which is how Paseo offers its own tools. It runs until dropped.
pub struct Http {
    child: Child,
    url: String,
}

impl Http {
    pub fn start() -> Http {
        let mut command = tools::host_script(SCRIPT);
        let spawned = command.args(["http", TOKEN]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.expect("Node starts");
        let mut url = String::new();
        BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut url).expect("it prints its address");
        Http { child, url: url.trim().into() }
    }

    pub fn entry(&self) -> Value {
        json!({"type": "http", "url": self.url, "headers": {"Authorization": TOKEN}})
    }

    /// As [`Http::entry`], for stock dsh.
    pub fn acp_entry(&self, name: &str) -> Value {
        json!({"type": "http", "name": name, "url": self.url, "headers": [{"name": "Authorization", "value": TOKEN}]})
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        // Waiting closes stdin first, which is what makes the server exit.
        self.child.wait().ok();
    }
}
