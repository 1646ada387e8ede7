//! Brings a child from nothing to where it can take a session.

use std::path::Path;
use std::sync::atomic::Ordering;

use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::adoption::Launcher;
use super::child::Child;
use super::overlay::text;
use super::recipe::Files;
use super::tuning::Tuning;
use super::{Children, Dsh, Env, Fault, Gateway, GatewayError, Mode, Recipe, Tools, companion, credentials};
use crate::platform;
use crate::state::{self, StateError};

/// A child that has the companion and no session yet.
pub(super) struct Booted {
    pub child: Child,
    /// With the version that the child itself reported.
    pub recipe: Recipe,
    pub files: Files,
    /// [`Children::refreshes`] as its boot began.
    pub refreshes: usize,
    pub launcher: Launcher,
    /// What is wrong with the set-up, though dsh runs.
    pub warnings: Vec<String>,
    /// Why there is no gateway route, though the user has set some of its variables.
    pub gateway_fault: Option<GatewayError>,
}

#[derive(Deserialize)]
struct Hello {
    version: Option<Version>,
    missing: Vec<String>,
    env: Env,
}

impl Children {
    /// Boots in `cwd`, or else in an empty folder, where no project's `.env` can stop it.
    #[tracing::instrument(name = "boot", skip_all, fields(tools = ?recipe.overlay.tools))]
    pub(super) async fn boot(&self, recipe: &Recipe, cwd: Option<&Path>) -> Result<Booted, Fault> {
        let Recipe { dsh, overlay } = recipe;
        if let Some(mode) =
            dsh.env.get("DSH_PERMISSION_MODE").filter(|&id| !id.parse().is_ok_and(|mode: Mode| mode != Mode::Plan))
        {
            return Err(Fault::PermissionVariable(mode.to_owned()));
        }
        let (files, refreshes) = (recipe.files(), self.refreshes.load(Ordering::Relaxed));
        let scratch = std::sync::Arc::new(self.state.scratch()?);
        let [empty, patch, preset_copy] = ["empty", "overlay.json", "presets"].map(|name| scratch.path().join(name));
        std::fs::create_dir(&empty).map_err(StateError::at(&empty))?;
        let rows = overlay.rows(dsh, &companion::install(&self.state)?, &preset_copy);
        state::write(&patch, rows.to_string().as_bytes())?;
        let tuning = if recipe.runs_users_code() {
            // What that code starts at boot would inherit it.
            Tuning::default()
        } else {
            Tuning::new(&dsh.env, platform::cores(), &self.state.folder("cache/node")?)
        };
        let tuned = dsh.clone().with_env(tuning.variables());
        let command = || {
            let mut command = tuned.command();
            command.arg("--patch").arg(&patch).current_dir(cwd.unwrap_or(&empty));
            command
        };
        let hello = json!({
            "askTool": overlay.tools == Tools::Profile,
            "presets": overlay.tools == Tools::Presets,
            "presetCopy": text(&preset_copy),
            "imageFolder": text(&self.state.path(state::IMAGE_FOLDER)),
        });
        let folders = (scratch, overlay.store.clone());
        let (started, gateway) = tokio::join!(self.start(recipe, command, folders, Some(hello)), gateway_route(dsh));
        // A shim may lead to another version by now, on which this overlay does not work.
        let (child, hello) = started.inspect_err(|_| dsh.forget_version(&self.state))?;

        let Hello { version, missing, env } =
            serde_json::from_value(hello).map_err(|_| Fault::Undecodable { method: "_dsh/hello".into() })?;
        let mut recipe = recipe.clone();
        if let Some(version) = version.filter(|version| *version != dsh.version) {
            dsh.forget_version(&self.state);
            recipe.dsh.version = version;
            if recipe.dsh.is_0_1() != dsh.is_0_1() {
                drop(child);
                return Box::pin(self.boot(&recipe, cwd)).await;
            }
        }
        let stderr = child.take_stderr();
        if !missing.is_empty() {
            let cause = format!("it lacks the services {}.\n{}", missing.join(", "), child.link.inbox.excerpt(&stderr));
            return Err(Fault::Boot { cause });
        }
        let warnings = Vec::from_iter(inactive_rows(&stderr).map(|rows| {
            credentials::file_problem(dsh)
                .unwrap_or_else(|| format!("Part of dsh did not start.\n{}", child.link.inbox.excerpt(&rows)))
        }));
        let launcher = Launcher::between(&dsh.env, &tuning.taken_from(env));
        let launched = launcher.applied_to(&recipe).dsh;
        let has_own_gateway = launched.env.differences(&dsh.env).any(|name| name.starts_with("AI_GATEWAY_"));
        let gateway = if has_own_gateway { gateway_route(&launched).await } else { gateway };
        if let Ok(Some(route)) = &gateway {
            child.link.companion::<Value>("gateway", route.clone()).await?;
        }
        Ok(Booted {
            child,
            files: files.with_those_created(recipe.files()),
            refreshes,
            launcher,
            recipe,
            warnings,
            gateway_fault: gateway.err(),
        })
    }

    /// Stock dsh takes its folder, its environment and a new session's mode at boot.
    #[tracing::instrument(name = "boot", skip_all, fields(plain = true))]
    pub(super) async fn boot_plain(
        &self,
        recipe: &Recipe,
        cwd: Option<&Path>,
        mode: Option<Mode>,
    ) -> Result<Child, Fault> {
        let empty = self.state.folder("empty")?;
        let command = || {
            let mut command = recipe.dsh.command();
            command.current_dir(cwd.unwrap_or(&empty)).envs(mode.map(|mode| ("DSH_PERMISSION_MODE", mode.id())));
            command
        };
        Ok(self.start(recipe, command, (), None).await?.0)
    }

    /// Runs dsh until it has answered `initialize`, and `hello` if one is given.
    async fn start(
        &self,
        recipe: &Recipe,
        command: impl Fn() -> Command,
        folders: impl Clone + Send + 'static,
        hello: Option<Value>,
    ) -> Result<(Child, Value), Fault> {
        let dsh = &recipe.dsh;
        // A first boot unpacks files and fills the home, and dies if another does so at the same time.
        let has_booted =
            self.state.cache("booted", &format!("{:?}", (&dsh.program, dsh.env.get(platform::HOME_VARIABLE))));
        let is_first = || has_booted.get::<()>(&dsh.program_stamp()).is_none() || !recipe.profile_folder().exists();
        let first = self.first_boot.lock().await;
        let first = is_first().then_some(first);
        let _core = self.cores.acquire().await;

        let mut may_retry = true;
        loop {
            let spawned = Child::spawn(command(), dsh.clone(), folders.clone(), &self.tasks).await;
            let child =
                spawned.map_err(|error| Fault::Boot { cause: format!("{}: {error}", dsh.program.display()) })?;
            let fault = match greet(&child, hello.clone(), first.is_some()).await {
                Ok(hello) => {
                    first.inspect(|_| has_booted.put(&dsh.program_stamp(), &()));
                    return Ok((child, hello));
                }
                Err(fault) => fault,
            };
            let Some(exit) = (if matches!(fault, Fault::Gone) { child.exit().await } else { None }) else {
                return Err(fault);
            };
            // Boots that share a home can trip each other, and a failure here would cost the agent its companion.
            if std::mem::take(&mut may_retry) {
                continue;
            }
            if exit.was_killed {
                return Err(Fault::Exited(format!(
                    "dsh was killed twice while it started. Check free memory, then try again.\n{}",
                    exit.cause
                )));
            }
            // dsh's own report of a broken credentials file may quote it.
            let problem = credentials::file_problem(dsh).filter(|_| exit.cause.contains("credentials"));
            return Err(problem.map_or(Fault::Boot { cause: exit.cause }, Fault::Credentials));
        }
    }
}

async fn greet(child: &Child, hello: Option<Value>, is_first_boot: bool) -> Result<Value, Fault> {
    let initialized = child.link.acp::<Value>("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
    let Some(hello) = hello else { return initialized.await };
    let (_, hello) = tokio::try_join!(initialized, child.link.companion("hello", hello))?;
    if is_first_boot {
        // This unpacks too.
        child.link.companion::<Value>("warm", json!({"step": "lock"})).await.ok();
    }
    Ok(hello)
}

async fn gateway_route(dsh: &Dsh) -> Result<Option<Value>, GatewayError> {
    let Some(gateway) = Gateway::from_env(&dsh.env)? else { return Ok(None) };
    Ok(Some(gateway.route().await?))
}

/// What 0.2.1 says of rows that failed. A user's preset is always among them, unless the agent is on a preset.
fn inactive_rows(stderr: &str) -> Option<String> {
    let (_, rows) = stderr.split_once("did not activate\n")?;
    let rows: Vec<_> = rows.lines().filter(|row| !row.contains("dsh-agent-preset") && !row.trim().is_empty()).collect();
    (!rows.is_empty()).then(|| rows.join("\n"))
}
