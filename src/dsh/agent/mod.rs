//! A dsh session in a child of its own. The same calls work through the companion and over plain ACP.

mod start;
mod start_plain;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::task::JoinHandle;

pub(super) use self::start::explain_start;
pub use self::start::{Resume, Started};
pub(super) use self::start_plain::plain_by_choice;
use super::child::Child;
use super::recipe::Files;
use super::*;
use crate::state::{Journal, Record, Scratch, State};

/// dsh gives a command that ignores SIGTERM 3 s. Past this, it is dsh that hangs.
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// Paseo gives a reload 3 s to close a session.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

/// The default for one `preset_run`.
pub const PRESET_RUN_LIMIT: Duration = Duration::from_secs(600);

/// What stays the same for all the children that a session will have.
#[derive(Clone, Default)]
pub struct Spec {
    pub cwd: PathBuf,
    /// Laid over the launch environment.
    pub env: Env,
    pub instructions: Option<String>,
    pub mcp_servers: Vec<McpServer>,
    pub preapproved: Vec<McpTool>,
    pub mcp_only: bool,
    pub offers_preset_run: bool,
    /// Where a conversation that is to leave no history is kept meanwhile.
    pub store: Option<Arc<Scratch>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct McpTool {
    pub server: String,
    pub tool: String,
}

/// What the user can change. `None` leaves the choice to dsh.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub mode: Option<Mode>,
    pub preset: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: String,
    pub parts: Vec<Part>,
    /// Joins the running turn.
    pub steer: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Holds {
    /// A turn, a subagent, a background job, a goal or a schedule.
    pub work: bool,
    /// A persistent shell, or a stdio MCP server that has been called.
    pub state: bool,
}

/// The files that an agent has read, as text that only the companion reads.
#[derive(Clone, Debug, Default)]
pub struct ReadFiles(Option<String>);

pub struct Agent {
    child: Child,
    pub session_id: String,
    pub catalog: Catalog,
    source: Source,
    recipe: Recipe,
    spec: Arc<Spec>,
    state: State,
    pub journal: Option<Journal>,
    /// The set-up that the child booted with, if something was wrong with it.
    broken_setup: Option<Files>,
    /// The ACP values of the model and the effort.
    selected: Option<(String, Option<String>)>,
    mode: Option<Mode>,
}

enum Source {
    Companion,
    Plain { why: String, prompt: Option<JoinHandle<()>> },
}

impl Spec {
    /// The agent works on without its record, so a failure is only logged.
    pub fn record(&self, state: &State, session_id: &str, change: impl FnOnce(&mut Record)) {
        if self.store.is_none()
            && let Err(error) = state.update_record(session_id, change)
        {
            tracing::warn!(%error, "not recorded");
        }
    }

    /// `dsh` is the launch's.
    pub fn recipe(&self, state: &State, dsh: &Dsh, preset: Option<&str>) -> Recipe {
        let own = dsh.clone().with_env(self.env.iter());
        let tools = match preset {
            _ if self.mcp_only => Tools::McpOnly,
            Some(_) => Tools::Presets,
            None => Tools::Profile,
        };
        let credentials_home = home::is_isolated(state, own.home()).then(|| dsh.home().to_owned());
        Recipe {
            dsh: own,
            overlay: Overlay { tools, store: self.store.clone(), credentials_home, spares_settings: false },
        }
    }
}

impl Agent {
    pub fn dsh(&self) -> &Dsh {
        &self.recipe.dsh
    }

    /// The dsh whose credentials it uses, with all that its launcher set.
    pub fn keyholder(&self) -> Dsh {
        self.recipe.keyholder()
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.source, Source::Plain { .. })
    }

    pub fn has_exited(&self) -> bool {
        self.child.has_exited()
    }

    /// Whether the next child should be plain.
    pub fn is_garbled(&self) -> bool {
        self.child.link.inbox.is_garbled()
    }

    /// Plain ACP's cancel leaves subagents running: only closing the session ends them.
    pub fn outlives_a_stop(&self) -> bool {
        self.child.link.inbox.has_had_subagents()
    }

    /// Whether the user has changed a set-up that was broken when this child booted.
    pub fn is_outdated(&self) -> bool {
        self.broken_setup.as_ref().is_some_and(|files| *files != self.recipe.files())
    }

    pub async fn explain(&self, fault: Fault) -> Fault {
        self.child.explain(fault).await
    }

    pub fn reply(&self, id: AskId, reply: &Reply) {
        self.child.link.inbox.reply(id, reply);
    }

    fn require_companion(&self, what: &'static str) -> Result<(), Fault> {
        match &self.source {
            Source::Companion => Ok(()),
            Source::Plain { why, .. } => Err(Fault::NeedsCompanion { what, why: why.clone() }),
        }
    }

    pub async fn set_mode(&mut self, mode: Mode) -> Result<(), Fault> {
        if self.mode != Some(mode) {
            self.require_companion("Changing the mode")?;
            // Plain ACP will trust the record, so it must never be narrower than the log.
            self.record(|record| record.mode = record.mode.take().filter(|known| known == mode.id()));
            self.child.link.companion::<Value>("mode", self.policy(mode)).await?;
            self.mode = Some(mode);
            self.record(|record| record.mode = Some(mode.id().to_owned()));
        }
        Ok(())
    }

    fn record(&self, change: impl FnOnce(&mut Record)) {
        self.spec.record(&self.state, &self.session_id, change);
    }

    fn policy(&self, mode: Mode) -> Value {
        let mut denied = Map::new();
        if mode != Mode::DangerFullAccess {
            let unconfined = ["cordis_run"].into_iter().chain(self.dsh().is_0_1().then_some("run_code"));
            let why =
                |name| format!("{name} runs outside the sandbox, so it needs danger-full-access. The mode is {mode}.");
            denied.extend(unconfined.map(|name| (name.to_owned(), why(name).into())));
        }
        // Paseo's own MCP tools include terminals.
        let mcp_asks = (mode.sandbox() == Mode::ReadOnly).then(|| {
            json!({"reason": format!("An MCP tool can change things, and the mode is {mode}."), "except": self.spec.preapproved})
        });
        let mut asked = Map::new();
        if mode != Mode::DangerFullAccess && self.dsh().is_0_1() {
            let why = format!("On this dsh a workflow's script could leave the sandbox, and the mode is {mode}.");
            asked.insert("workflow".to_owned(), why.into());
        }
        let plan = mode == Mode::Plan;
        json!({"sandbox": mode.sandbox(), "plan": plan, "denied": denied, "asked": asked, "mcpAsks": mcp_asks})
    }

    pub async fn set_model(&mut self, settings: &Settings) -> Result<(), Fault> {
        let model = self.model(settings).await?;
        let effort =
            model.effort(settings.effort.as_deref()).filter(|&effort| Some(effort) != model.default_effort.as_deref());
        let wanted = (model.acp_value(), effort.map(String::from));
        if self.selected.as_ref() == Some(&wanted) {
            return Ok(());
        }
        self.selected = None;
        let set = |id: &str, value: &str| {
            let params = json!({"sessionId": self.session_id, "configId": id, "value": value});
            self.child.link.acp::<Value>("session/set_config_option", params)
        };
        // Setting the model resets the effort.
        let (model_set, effort_set) =
            (set("model", &wanted.0), wanted.1.as_deref().map(|effort| set("reasoning_effort", effort)));
        match model_set.await {
            // Without a key, 0.2.1 has no DeepSeek models.
            Err(refused @ Fault::Refused { .. }) if model.route == DEEPSEEK_ROUTE => {
                return Err(match credentials::resolve(&self.keyholder(), Some(&self.spec.cwd)).await {
                    Ok(credentials) if credentials.key.is_ok() => refused,
                    keyless => no_key(&credentials::advice(keyless)),
                });
            }
            other => other?,
        };
        if let Some(effort_set) = effort_set {
            effort_set.await?;
        }
        self.selected = Some(wanted);
        Ok(())
    }

    async fn model(&mut self, settings: &Settings) -> Result<Model, Fault> {
        let id = settings.model.as_deref();
        if self.catalog.model(id).is_err() && !self.is_plain() {
            // dsh watches some of its settings, and an account's list comes over the network.
            self.catalog = self.child.link.companion::<catalog::Listing>("catalog", json!({})).await?.into();
        }
        let route = id.map(|id| split_model_id(id).0).unwrap_or_default();
        match self.catalog.model(id) {
            Ok(model) => Ok(model.clone()),
            Err(_) if route == DEEPSEEK_ROUTE && self.catalog.models().iter().all(|model| model.route != route) => {
                Err(no_key(&self.key_advice().await))
            }
            Err(unknown) => Err(unknown),
        }
    }

    /// Where the DeepSeek key comes from, or why there is none.
    async fn key_advice(&self) -> String {
        credentials::advice(credentials::resolve(&self.keyholder(), Some(&self.spec.cwd)).await)
    }

    /// A failure that is about the key, with advice on the key of the model's route.
    pub async fn explain_key(&self, settings: &Settings, failure: &ModelFailure) -> String {
        let advice = match self.catalog.model(settings.model.as_deref()).map(|model| model.route.as_str()) {
            Ok(DEEPSEEK_ROUTE) => Some(self.key_advice().await),
            Ok(gateway::ROUTE) => Some(format!("Check {}.", gateway::API_KEY)),
            _ => None,
        };
        failure.explanation(advice.as_deref())
    }

    /// Returns once dsh has the message, and its activity has been posted.
    pub async fn send(&mut self, settings: &Settings, Message { id, parts, steer }: Message) -> Result<(), Fault> {
        check_folder(&self.spec.cwd)?;
        self.set_model(settings).await?;
        if parts.iter().any(|part| matches!(part, Part::Image { .. })) {
            self.require_companion("Sending an image")?;
            self.catalog.check_vision(settings.model.as_deref())?;
        }
        let link = self.child.link.clone();
        let Source::Plain { prompt, .. } = &mut self.source else {
            return link.companion("send", json!({"id": id, "parts": parts, "steer": steer})).await;
        };
        self.journal.iter().for_each(|journal| journal.gap("the agent ran over plain ACP"));
        link.inbox.set_prompted(true).await;
        let params = json!({"sessionId": self.session_id, "prompt": parts});
        let answer = link.call("session/prompt", params, Duration::MAX);
        *prompt = Some(tokio::spawn(async move {
            let answer = answer.await;
            // An exit has an event of its own.
            if !matches!(answer, Err(Fault::Gone)) {
                link.inbox.post_entry(Entry::TurnEnded(plain::turn_end(answer))).await;
                link.inbox.set_prompted(false).await;
            }
        }));
        Ok(())
    }

    /// Returns once the command has started.
    pub async fn command(&mut self, settings: &Settings, line: &str) -> Result<(), Fault> {
        self.require_companion("A slash command")?;
        self.set_model(settings).await?;
        self.child.link.companion("command", json!({"line": line})).await
    }

    /// Ends the turn and its subagents and pauses the goal. Background jobs stay.
    pub async fn stop(&mut self) -> Result<(), Fault> {
        let Source::Plain { prompt, .. } = &mut self.source else {
            return self.child.link.call("_dsh/stop", json!({}), STOP_LIMIT).await;
        };
        self.child.link.notify("session/cancel", json!({"sessionId": self.session_id}));
        let Some(prompt) = prompt.take().filter(|prompt| !prompt.is_finished()) else {
            self.child.link.inbox.set_prompted(false).await;
            return Ok(());
        };
        let silent = |_| Fault::Silent { method: "session/cancel".to_owned(), seconds: STOP_LIMIT.as_secs() };
        tokio::time::timeout(STOP_LIMIT, prompt).await.map(drop).map_err(silent)
    }

    /// What ending the child now would lose. Plain ACP cannot tell, so it is never parked for being idle.
    pub async fn holds(&self) -> Result<Holds, Fault> {
        if self.is_plain() {
            return Ok(Holds::default());
        }
        let stdio = self.spec.mcp_servers.iter().filter(|server| matches!(server.transport, Transport::Stdio { .. }));
        let params = json!({"stdioServers": stdio.map(|server| &server.name).collect::<Vec<_>>()});
        self.child.link.companion("holds", params).await
    }

    pub async fn read_files(&self) -> ReadFiles {
        let files = if self.is_plain() { None } else { self.child.link.companion("read_files", json!({})).await.ok() };
        ReadFiles(files)
    }

    /// Stores a copy of the conversation that ends before a message, and returns its id.
    pub async fn fork(&self, message_id: &str) -> Result<String, Fault> {
        self.require_companion("Rewinding the conversation")?;
        let mode = self.mode.unwrap_or(Mode::ReadOnly);
        let params = json!({"messageId": message_id, "sandbox": mode.sandbox(), "plan": mode == Mode::Plan});
        self.child.link.companion::<Option<String>>("fork", params).await?.ok_or(Fault::NoSuchMessage)
    }

    /// Cancels the turn, which saves a half-written answer, and frees the session for another process.
    pub async fn close(self) {
        let link = &self.child.link;
        link.inbox.unbind();
        link.call::<Value>("session/close", json!({"sessionId": self.session_id}), CLOSE_LIMIT).await.ok();
        // Without an overlay, the conversation went to the user's history.
        if self.is_plain() && self.spec.store.is_some() {
            let (home, id) = (self.dsh().home().to_owned(), self.session_id);
            self.child.end().await;
            home::delete_session(&home, &id);
        }
    }
}

fn no_key(advice: &str) -> Fault {
    Fault::Credentials(format!("There is no API key for this model. {advice}"))
}

/// dsh would open a session there, and then fail in riddles.
fn check_folder(cwd: &Path) -> Result<(), Fault> {
    if cwd.is_dir() { Ok(()) } else { Err(Fault::FolderGone(cwd.to_owned())) }
}
