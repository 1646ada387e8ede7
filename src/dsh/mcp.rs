//! Gives a session its MCP servers. One that fails is left out, with a warning that names it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::link::Link;
use super::overlay::text;
use super::{Env, Fault};

/// Time for `npx` to fetch a server, inside the minute that Paseo's clients wait for an agent to open.
pub(super) const START_LIMIT: Duration = Duration::from_secs(30);

/// Not `Debug`: variables and headers hold keys.
#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    pub transport: Transport,
}

#[derive(Clone)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
    Unsupported,
}

pub(super) fn left_out(name: &str, why: &str) -> String {
    format!("The MCP server \"{name}\" is left out: {}. Fix it, then reload the agent.", why.trim_end_matches('.'))
}

/// The servers that dsh can be given, with their commands as absolute paths.
pub(super) fn usable(servers: &[McpServer], env: &Env, cwd: &Path, warnings: &mut Vec<String>) -> Vec<McpServer> {
    let resolved = |mut server: McpServer| {
        match &mut server.transport {
            Transport::Stdio { command, env: own, .. } => {
                let own: Env = own.iter().collect();
                let path = own.get("PATH").or(env.get("PATH"));
                let found = which::which_in(&*command, path, cwd);
                *command = text(&found.map_err(|_| format!("`{command}` was not found on PATH"))?);
            }
            Transport::Http { .. } => {}
            Transport::Unsupported => return Err("dsh speaks stdio and streamable HTTP, but not SSE".to_owned()),
        }
        Ok(server)
    };
    let mut keep =
        |server: &McpServer| resolved(server.clone()).map_err(|why| warnings.push(left_out(&server.name, &why))).ok();
    servers.iter().filter_map(&mut keep).collect()
}

/// Starts them side by side through the companion, and returns the warnings.
pub(super) async fn mount(link: &Link, servers: &[McpServer], cwd: &Path) -> Result<Vec<String>, Fault> {
    let mount = async |McpServer { name, transport }: &McpServer| {
        let (config, secrets) = match transport {
            Transport::Stdio { command, args, env } => {
                (json!({"transport": "stdio", "command": command, "args": args, "env": env, "cwd": text(cwd)}), env)
            }
            Transport::Http { url, headers } => {
                (json!({"transport": "streamable-http", "url": url, "headers": headers}), headers)
            }
            Transport::Unsupported => return Ok(None),
        };
        let params = json!({"name": name, "config": config, "limitMs": START_LIMIT.as_millis()});
        let problem: Option<String> = link.companion("mcp_server", params).await?;
        let secrets = secrets.iter().map(|(name, value)| (format!("{name}_SECRET"), value)).collect();
        Ok::<_, Fault>(problem.map(|why| left_out(name, &super::mask(&link.inbox.excerpt(&why), &secrets))))
    };
    let mounted: Vec<_> = servers.iter().map(mount).collect();
    Ok(futures::future::try_join_all(mounted).await?.into_iter().flatten().collect())
}

/// dsh silently drops an entry that lacks its `env` or `headers`.
pub(super) fn for_acp(servers: &[McpServer]) -> Vec<Value> {
    let pairs = |map: &BTreeMap<String, String>| {
        map.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>()
    };
    let entry = |McpServer { name, transport }: &McpServer| match transport {
        Transport::Stdio { command, args, env } => {
            Some(json!({"name": name, "command": command, "args": args, "env": pairs(env)}))
        }
        Transport::Http { url, headers } => {
            Some(json!({"type": "http", "name": name, "url": url, "headers": pairs(headers)}))
        }
        Transport::Unsupported => None,
    };
    servers.iter().filter_map(entry).collect()
}

/// Takes out the servers to blame for ACP's refusal of a session, and says so. Silence names no server.
pub(super) fn drop_culprits(servers: &mut Vec<McpServer>, fault: &Fault) -> Vec<String> {
    let why = match fault {
        Fault::Silent { .. } => "one of the servers did not answer",
        Fault::Refused { message, .. } if message.contains("mcp-client(") || message.contains("mcpServers") => {
            "it failed to start"
        }
        _ => return Vec::new(),
    };
    let is_named = |server: &McpServer| fault.to_string().contains(&format!("mcp-client({})", server.name));
    let knows_which = servers.iter().any(is_named);
    servers
        .extract_if(.., |server| !knows_which || is_named(server))
        .map(|server| left_out(&server.name, why))
        .collect()
}
