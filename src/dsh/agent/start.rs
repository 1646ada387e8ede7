//! Gives a session a child: with the companion if that works, else over plain ACP.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::{Agent, ReadFiles, Settings, Source, Spec, check_folder, plain_by_choice};
use crate::dsh::adoption::adopt;
use crate::dsh::boot::Booted;
use crate::dsh::catalog::Listing;
use crate::dsh::child::Child;
use crate::dsh::link::{ANSWER_LIMIT, Link};
use crate::dsh::overlay::text;
use crate::dsh::*;
use crate::state::Journal;

/// The process that held a session last may still be on its way out.
const LOCK_PATIENCE: Duration = Duration::from_secs(4);

/// What a new child carries on from.
#[derive(Clone, Default)]
pub struct Resume {
    /// `None` starts a new conversation.
    pub session_id: Option<String>,
    pub read_files: ReadFiles,
    /// Set once the companion has failed this session.
    pub plain_because: Option<String>,
    /// Takes the snapshots, if they are not to be the session's own.
    pub journal: Option<Journal>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Started {
    pub catalog: Catalog,
    pub commands: Vec<SlashCommand>,
    /// The mode in force, unless plain ACP leaves it unknown.
    pub mode: Option<Mode>,
    pub is_plain: bool,
    /// dsh runs, though part of its set-up is broken.
    pub is_impaired: bool,
    pub warnings: Vec<String>,
}

/// All that either source needs to start.
pub(super) struct Start<'a> {
    pub children: &'a Children,
    pub recipe: Recipe,
    pub spec: &'a Arc<Spec>,
    pub settings: &'a Settings,
    pub resume: &'a Resume,
    pub events: &'a Sender<AgentEvent>,
}

impl Agent {
    /// A model that cannot be set does not fail this, but the first message.
    pub async fn start(
        children: &Children,
        spec: &Arc<Spec>,
        settings: &Settings,
        resume: &Resume,
        events: &Sender<AgentEvent>,
    ) -> Result<(Self, Started), Fault> {
        check_folder(&spec.cwd)?;
        let user = children.dsh().await?;
        let recipe = spec.recipe(children.state(), &user, settings.preset.as_deref());
        if recipe.overlay.credentials_home.is_some() && !recipe.dsh.home().exists() {
            home::create(children.state(), &user, recipe.dsh.home()).await?;
        }
        let by_choice = plain_by_choice(&recipe.dsh);
        let start = Start { children, recipe, spec, settings, resume, events };
        if let Some(why) = by_choice {
            return start.plain(why).await;
        }
        if let Some(why) = resume.plain_because.clone() {
            match start.plain(why).await {
                // An agent that plain ACP cannot run is better off with a companion that lost one event.
                Err(Fault::NeedsCompanion { .. }) => {}
                other => return other,
            }
        }
        let fault = match start.with_companion().await {
            Err(fault) if fault.may_be_the_companions() => fault,
            other => return other,
        };
        // Only a session that works without the companion shows that it was to blame.
        start.plain(fault.as_reason_for_plain()).await.map_err(|plain| match plain {
            Fault::Boot { .. } | Fault::Exited(_) | Fault::Gone | Fault::Refused { .. } | Fault::Silent { .. } => fault,
            Fault::NeedsCompanion { what, .. } => Fault::NoFallback { fault: Box::new(fault), what },
            about_the_session => about_the_session,
        })
    }
}

impl Start<'_> {
    async fn with_companion(&self) -> Result<(Agent, Started), Fault> {
        let Booted { child, recipe, files, launcher, mut warnings, gateway_fault, .. } =
            self.children.take(&self.recipe, &self.spec.cwd).await?;
        if let Some(fault) = gateway_fault.as_ref().filter(|fault| self.wants_gateway(fault.shows_intent())) {
            return Err(fault.clone().into());
        }
        let broken_setup = (!warnings.is_empty()).then_some(files);
        warnings.extend(gateway_fault.map(|fault| fault.to_string()));
        let mut agent = self.agent(child, Source::Companion, broken_setup);
        agent.recipe = launcher.applied_to(&self.recipe);
        agent.recipe.dsh.version = recipe.dsh.version;
        match self.attach(&mut agent, &mut warnings).await {
            Ok(commands) => {
                let started = Started {
                    catalog: agent.catalog.clone(),
                    commands,
                    mode: agent.mode,
                    is_plain: false,
                    is_impaired: agent.broken_setup.is_some(),
                    warnings,
                };
                Ok((agent, started))
            }
            Err(fault) => Err(explain_start(&agent.child, fault).await),
        }
    }

    /// What is meant for a gateway must not go to DeepSeek because the gateway is not there.
    pub(super) fn wants_gateway(&self, is_the_default: bool) -> bool {
        self.settings.model.as_deref().map_or(is_the_default, |id| split_model_id(id).0 == gateway::ROUTE)
    }

    async fn attach(&self, agent: &mut Agent, warnings: &mut Vec<String>) -> Result<Vec<SlashCommand>, Fault> {
        let (Self { spec, settings, resume, .. }, link) = (self, agent.child.link.clone());
        let preset = settings.preset.as_deref();
        warnings.extend(
            adopt(&agent.child, &agent.recipe, &spec.cwd)
                .await?
                .map(|error| dotenv_left_out(&link.inbox.excerpt(&error))),
        );
        agent.catalog = link.companion::<Listing>("catalog", json!({})).await?.into();
        // dsh's default may be wider than the mode of a conversation whose log could not be read.
        let unchosen = if resume.session_id.is_some() { Mode::ReadOnly } else { agent.catalog.default_mode };
        let mode = settings.mode.unwrap_or(unchosen);
        if let Some(preset) = preset {
            agent.catalog.preset(preset)?;
        }
        agent.catalog.check_mode(mode, preset, spec.mcp_only)?;

        let opened = self.open_session(&link, &[], ANSWER_LIMIT);
        let commands = link.companion("commands", json!({"cwd": text(&spec.cwd), "preset": preset}));
        self.bind(agent, &opened.await?);
        let offers_run = spec.offers_preset_run && !spec.mcp_only && preset != Some("minimal");
        let attachment = json!({
            "sessionId": agent.session_id,
            "preset": preset,
            "instructions": spec.instructions,
            "readFiles": resume.read_files.0,
            "presetRun": offers_run.then(|| preset_run_tool(&agent.catalog)),
        });
        link.companion::<()>("attach", attachment).await?;

        let servers = mcp::usable(&spec.mcp_servers, &agent.recipe.dsh.env, &spec.cwd, warnings);
        agent.set_mode(mode).await?;
        warnings.extend(mcp::mount(&link, &servers, &spec.cwd).await?);
        // Before any message, since dsh may start a turn by itself.
        agent.set_model(settings).await.ok();

        // A skill folder that cannot be read costs the list, not the agent.
        Ok(commands.await.unwrap_or_default())
    }

    pub(super) fn agent(&self, child: Child, source: Source, broken_setup: Option<recipe::Files>) -> Agent {
        Agent {
            child,
            session_id: String::new(),
            catalog: Catalog::built_in(),
            source,
            recipe: self.recipe.clone(),
            spec: self.spec.clone(),
            state: self.children.state().clone(),
            journal: None,
            broken_setup,
            selected: None,
            mode: None,
        }
    }

    /// ACP's answer to `session/new` or `session/resume`.
    pub(super) async fn open_session(
        &self,
        link: &Link,
        servers: &[McpServer],
        limit: Duration,
    ) -> Result<Value, Fault> {
        let mut params = json!({"cwd": text(&self.spec.cwd), "mcpServers": mcp::for_acp(servers)});
        let Some(id) = &self.resume.session_id else { return link.call("session/new", params, limit).await };
        params["sessionId"] = id.as_str().into();
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            let resumed = link.call("session/resume", params.clone(), limit).await;
            match resumed.map_err(|fault| fault.about_session(id, &self.recipe.dsh, &self.spec.cwd)) {
                Err(Fault::Held) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
                other => return other,
            }
        }
    }

    /// Makes the child's events the session's.
    pub(super) fn bind(&self, agent: &mut Agent, opened: &Value) {
        let id = self.resume.session_id.as_deref().or(opened["sessionId"].as_str()).unwrap_or_default();
        id.clone_into(&mut agent.session_id);
        let own = || self.spec.store.is_none().then(|| agent.state.journal_of(id));
        agent.journal = self.resume.journal.clone().or_else(own);
        agent.child.link.inbox.bind(self.events.clone(), agent.journal.clone(), agent.keyholder(), &self.spec.cwd);
    }
}

pub(super) fn dotenv_left_out(error: &str) -> String {
    format!(
        "The project's .env is left out, as dsh refuses it. {}",
        error.trim_start_matches("Error: ").trim_start_matches("dsh: ")
    )
}

/// The real cause of a fault in opening a session.
pub(in crate::dsh) async fn explain_start(child: &Child, fault: Fault) -> Fault {
    child.link.inbox.unbind();
    match fault {
        Fault::Refused { ref message, .. } if fault.hides_a_boot_fault() => {
            sleep(Duration::from_millis(200)).await;
            Fault::Boot { cause: format!("{message}\n{}", child.link.inbox.excerpt(&child.take_stderr())) }
        }
        other => child.explain(other).await,
    }
}

fn preset_run_tool(catalog: &Catalog) -> Value {
    let presets = catalog.presets.iter().map(|preset| format!("{} ({})", preset.id, preset.label_and_purpose().1));
    json!({
        "name": "preset_run",
        "description": "Give one task to a new agent on a preset, and wait for its final answer. It works in your folder \
                        with your permissions, and sees nothing of this conversation.",
        "parameters": {
            "preset": {"type": "string", "required": true, "description": format!("One of: {}.", presets.collect::<Vec<_>>().join("; "))},
            "task": {"type": "string", "required": true, "description": "All that the agent needs to know."},
            "timeoutMs": {"type": "number", "description": format!("Default {}.", PRESET_RUN_LIMIT.as_millis())},
        },
    })
}
