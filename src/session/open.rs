//! From Paseo's `session.open` to a session that is ready.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::Sender;

use super::choices::{Choices, chosen, preset_in};
use super::core::Session;
use super::handle::UnknownHandle;
use super::worker::Worker;
use super::{Handle, Host, restored};
use crate::dsh::{self, AgentEvent, Catalog, Dsh, Fault, Mode, Preview, Resume, Settings, Spec, Transport};
use crate::paseo::{self, Event, History, Id, Ids, Open, Opened, Restoration, SessionConfig};
use crate::state::Journal;
use crate::timeline::{Merge, SUBSESSION, Timeline};

pub(super) enum Role {
    /// Opened by Paseo.
    Agent,
    OneOff {
        journal: Option<Journal>,
    },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum OpenError {
    #[error(transparent)]
    Dsh(#[from] Fault),
    #[error(transparent)]
    Handle(#[from] UnknownHandle),
    #[error(transparent)]
    Mode(#[from] dsh::UnknownMode),
    #[error("The provider option `{0}` must be true or false.")]
    Option(&'static str),
}

struct Opening {
    id: Id,
    request_id: Id,
    /// The launch's.
    dsh: Dsh,
    settings: Settings,
    is_one_off: bool,
    worker: Worker,
}

#[tracing::instrument(skip_all, fields(session = %open.session_id, reopens = open.persistence.is_some()))]
pub(super) async fn open(
    host: &Host,
    open: Open,
    role: Role,
    events: Sender<AgentEvent>,
) -> Result<(Session, Worker), OpenError> {
    let Open { request_id, session_id: id, config, persistence, history } = open;
    let (state, dsh) = (host.children.state(), host.children.dsh().await.map_err(Fault::from)?);
    let handle = persistence.map(Handle::try_from).transpose()?;
    let is_one_off = matches!(role, Role::OneOff { .. });
    // The new-agent form opens sessions only to see their settings and commands.
    let is_draft = !is_one_off && config.persist && !config.env.contains_key("PASEO_AGENT_ID");

    let mut spec = spec(&config, !is_one_off)?;
    let own_home = match &handle {
        Some(handle) => handle.home.clone(),
        // The copy of the settings is made with the first child.
        None => (flag(&config, "isolated")? && config.persist).then(|| dsh::new_isolated_home(state)),
    };
    let shared_env = spec.env.clone();
    spec.env.extend(own_home.map(|home| ("DSH_HOME", home.to_string_lossy().into_owned())));
    if handle.is_none() && !config.persist {
        spec.store = Some(Arc::new(state.scratch().map_err(Fault::from)?));
    }
    let home = Some(spec.recipe(state, &dsh, None).dsh.home().to_owned()).filter(|home| home != dsh.home());
    let mode = chosen(config.mode.as_deref()).map(str::parse).transpose();
    let settings = Settings {
        model: chosen(config.model.as_deref()).map(String::from),
        effort: chosen(config.thinking_option.as_deref()).map(String::from),
        // A stored mode that we do not know must not lock the user out of the conversation.
        mode: if handle.is_some() { mode.unwrap_or(Some(Mode::ReadOnly)) } else { mode? },
        preset: preset_in(&config.settings).flatten().filter(|_| !spec.mcp_only),
    };
    let journal = if let Role::OneOff { journal } = role { journal } else { None };
    let session_id = handle.map(|handle| state.latest_session(&handle.session_id));
    let draft = Spec { env: shared_env, ..spec.clone() };
    let worker = Worker::new(
        host.clone(),
        spec,
        Resume { session_id: session_id.clone(), journal, ..Resume::default() },
        home,
        events,
    );

    let mut opening = Opening { id, request_id, dsh, settings, is_one_off, worker };
    let mut session = match session_id {
        Some(stored) => {
            opening.reopen(&stored, history == History::Replay, preset_in(&config.settings).is_some()).await?
        }
        None if is_draft => opening.draft(&draft).await,
        None => opening.start(false, None).await?,
    };

    let ready = Event::Ready { request_id: Some(opening.request_id), session_id: opening.id };
    host.emit(session.take_events().into_iter().chain([ready])).await;
    Ok((session, opening.worker))
}

impl Opening {
    async fn start(&mut self, has_turns: bool, before_plan: Option<Mode>) -> Result<Session, Fault> {
        let started = self.worker.start(&self.settings).await?;
        let mut session = self.announce(started.catalog.clone(), before_plan, has_turns, None).await;
        let commands = started.commands.clone();
        session.started(started);
        session.introduce(commands);
        Ok(session)
    }

    /// Stores nothing, and fails for nothing: the first prompt would report any fault.
    async fn draft(&self, spec: &Spec) -> Session {
        let (catalog, commands) = match self.preview(spec).await {
            Ok(preview) => (preview.catalog().await, preview.commands(self.settings.preset.as_deref()).await),
            Err(_) => (Catalog::built_in(), Vec::new()),
        };
        self.worker.host.children.warm();
        let mut session = self.announce(catalog, None, false, None).await;
        session.introduce(commands);
        session
    }

    /// Shows the history through the spare. The session gets a child, and dsh's lock, at its first prompt.
    async fn reopen(&mut self, id: &str, replays: bool, has_chosen_preset: bool) -> Result<Session, Fault> {
        let (host, spec) = (self.worker.host.clone(), self.worker.spec.clone());
        let record = host.children.state().record(id);
        let wanted_preset = self.settings.preset.clone();
        if let Some(recorded) = record.preset.as_deref().filter(|_| !spec.mcp_only) {
            self.settings.preset = dsh::preset_id(recorded);
        }
        let found = async {
            let preview = self.preview(&spec).await?;
            Ok::<_, Fault>((preview.stored(id, replays).await?, preview))
        };
        let (stored, mut preview) = match found.await {
            Ok(found) => found,
            Err(fault) if fault.may_be_the_companions() || matches!(fault, Fault::NeedsCompanion { .. }) => {
                self.settings.mode = self.settings.mode.or_else(|| record.mode?.parse().ok());
                // Only a resume can show now that the conversation is there. Without the log, the narrowest mode is the guess.
                let mut session = self.start(true, Some(Mode::ReadOnly)).await?;
                if self.worker.agent.as_ref().is_some_and(|agent| !agent.is_plain()) {
                    session.warn(format!("Earlier messages cannot be shown, though the agent remembers them. {fault}"));
                }
                return Ok(session);
            }
            Err(fault) => return Err(fault),
        };
        let previewed_preset = self.settings.preset.clone();
        if has_chosen_preset && !stored.has_turns {
            self.settings.preset = wanted_preset;
        } else if record.preset.is_none() {
            self.settings.preset = stored.preset.clone().filter(|_| !spec.mcp_only);
        }
        restored::complete(&mut self.settings, &stored);
        let before_plan = restored::mode_before_plan(&stored, &record);
        let mut session =
            self.announce(preview.catalog().await, before_plan, stored.has_turns, stored.title.clone()).await;
        let (mut merge, mut is_whole) = (Merge::default(), true);
        let mut next = preview.next_page(&stored).await;
        loop {
            let page = next.inspect_err(|fault| tracing::warn!(%fault, "history cut short"));
            is_whole &= page.as_ref().is_ok_and(|page| page.iter().all(Option::is_some));
            let Some(page) = page.ok().filter(|page| !page.is_empty()) else { break };
            let show = async {
                // Lets the request go out, so that dsh makes the next page meanwhile.
                tokio::task::yield_now().await;
                page.into_iter().flatten().for_each(|logged| session.replay(Instant::now(), logged));
                host.emit(merge.settle(session.take_events())).await;
            };
            (next, ()) = tokio::join!(preview.next_page(&stored), show);
        }
        if !is_whole {
            session.warn(
                "Some earlier messages cannot be shown, though the agent remembers them. Reload it to try again."
                    .to_owned(),
            );
        }
        if previewed_preset.is_some() != self.settings.preset.is_some() {
            preview = self.preview(&spec).await.unwrap_or(preview);
        }
        session.introduce(preview.commands(self.settings.preset.as_deref()).await);
        host.emit(merge.settle(session.take_events())).await;
        host.children.warm();
        Ok(session)
    }

    async fn preview(&self, spec: &Spec) -> Result<Preview, Fault> {
        let children = &self.worker.host.children;
        children.preview(&spec.recipe(children.state(), &self.dsh, self.settings.preset.as_deref()), &spec.cwd).await
    }

    /// Sends `session.opened`, and makes the state machine.
    async fn announce(
        &self,
        catalog: Catalog,
        before_plan: Option<Mode>,
        has_turns: bool,
        title: Option<String>,
    ) -> Session {
        let Worker { host, spec, .. } = &self.worker;
        let cwd = spec.cwd.to_string_lossy().into_owned();
        let is_plain = self.worker.agent.as_ref().is_some_and(dsh::Agent::is_plain);
        let can_rewind = !is_plain && spec.store.is_none();
        let offered = host.capabilities.iter().filter(|name| can_rewind || !name.starts_with("session.revert."));
        let capabilities: Vec<_> = offered.cloned().collect();
        let timeline = Timeline::new(
            self.id.clone(),
            Ids::random(),
            cwd.clone(),
            capabilities.iter().any(|name| name == SUBSESSION),
        );
        let restoration =
            Restoration::Core { request_id: self.request_id.clone(), persistence: self.worker.persistence() };
        host.emit([Event::Opened(Opened { session_id: self.id.clone(), cwd, title, capabilities, restoration })]).await;
        let choices = Choices {
            catalog,
            settings: self.settings.clone(),
            before_plan,
            mcp_only: spec.mcp_only,
            is_plain,
            has_turns,
        };
        Session::new(self.id.clone(), timeline, choices, self.is_one_off, host.children.idle_limit(), Instant::now())
    }
}

fn spec(config: &SessionConfig, offers_preset_run: bool) -> Result<Spec, OpenError> {
    let server = |(name, server): (&String, &paseo::McpServer)| {
        let transport = match server.clone() {
            paseo::McpServer::Stdio { command, args, env } => Transport::Stdio { command, args, env },
            paseo::McpServer::Http { url, headers } => Transport::Http { url, headers },
            paseo::McpServer::Unsupported => Transport::Unsupported,
        };
        dsh::McpServer { name: name.clone(), transport }
    };
    let preapproved = config.tool_policy.iter().flat_map(|policy| policy.preapproved.clone());
    Ok(Spec {
        cwd: config.cwd.clone(),
        env: config.env.iter().collect(),
        instructions: config.system_prompt.clone().filter(|text| !text.trim().is_empty()),
        mcp_servers: config.mcp_servers.iter().map(server).collect(),
        preapproved: preapproved.map(|paseo::McpTool { server, tool }| dsh::McpTool { server, tool }).collect(),
        mcp_only: flag(config, "mcpOnly")?,
        offers_preset_run,
        store: None,
    })
}

/// Both flags restrict the agent, so a misspelt value must not pass for `false`.
fn flag(config: &SessionConfig, name: &'static str) -> Result<bool, OpenError> {
    let value = config.provider_options.get(name).filter(|value| !value.is_null());
    value.map_or(Ok(false), |value| value.as_bool().ok_or(OpenError::Option(name)))
}
