//! Starts a session on stock dsh. What that cannot do is refused, never faked or dropped.

use super::start::{Start, Started, dotenv_left_out, explain_start};
use super::{Agent, Source};
use crate::dsh::child::Child;
use crate::dsh::*;

pub(in crate::dsh) fn plain_by_choice(dsh: &Dsh) -> Option<String> {
    (dsh.env.text("PASEO_DSH_PLAIN_ACP") == Some("1")).then(|| "PASEO_DSH_PLAIN_ACP is 1.".to_owned())
}

impl Start<'_> {
    pub(super) async fn plain(&self, why: String) -> Result<(Agent, Started), Fault> {
        let Self { children, recipe, spec, settings, .. } = self;
        let mut catalog = children.cached_catalog(&recipe.dsh).unwrap_or_else(Catalog::built_in);
        catalog.presets.clear();
        let mode = self.plain_mode(&catalog).map_err(|what| Fault::NeedsCompanion { what, why: why.clone() })?;
        let mut warnings = vec![format!(
            "This agent runs over plain ACP: answers arrive whole, and earlier messages, mode switches, questions, \
             steering, slash commands and rewind are not available. That is because {why}"
        )];
        let mut servers = mcp::usable(&spec.mcp_servers, &recipe.dsh.env, &spec.cwd, &mut warnings);
        if mode == Some(Mode::ReadOnly) {
            let why = "in read-only mode its tools must ask first, which plain ACP cannot make them do";
            warnings.extend(servers.drain(..).map(|server| mcp::left_out(&server.name, why)));
        }
        let mut child = self.boot_plain(mode, &mut warnings).await?;
        let opened = loop {
            let fault = match self.open_session(&child.link, &servers, mcp::START_LIMIT).await {
                Ok(opened) => break opened,
                Err(fault) => fault,
            };
            let culprits = mcp::drop_culprits(&mut servers, &fault);
            if culprits.is_empty() {
                return Err(explain_start(&child, fault).await);
            }
            warnings.extend(culprits);
            // This child is still at the first attempt, and holds the session.
            if matches!(fault, Fault::Silent { .. }) {
                child.end().await;
                child = self.boot_plain(mode, &mut warnings).await?;
            }
        };
        plain::learn_models(&mut catalog, &opened);
        let mut agent =
            Agent { catalog: catalog.clone(), mode, ..self.agent(child, Source::Plain { why, prompt: None }, None) };
        self.bind(&mut agent, &opened);
        agent.record(|record| record.mode = mode.map(|mode| mode.id().to_owned()));
        agent.set_model(settings).await.ok();
        Ok((agent, Started { catalog, commands: Vec::new(), mode, is_plain: true, is_impaired: false, warnings }))
    }

    async fn boot_plain(&self, mode: Option<Mode>, warnings: &mut Vec<String>) -> Result<Child, Fault> {
        match self.children.boot_plain(&self.recipe, Some(&self.spec.cwd), mode).await {
            Err(Fault::Boot { cause }) if cause.contains("only the launching environment may set") => {
                warnings.push(dotenv_left_out(cause.lines().next().unwrap_or_default()));
                self.children.boot_plain(&self.recipe, None, mode).await
            }
            other => other,
        }
    }

    /// The mode that will be in force, if that can be known; or what stands in the way.
    fn plain_mode(&self, catalog: &Catalog) -> Result<Option<Mode>, &'static str> {
        let Self { recipe, settings, .. } = self;
        let wants_gateway = self.wants_gateway(Gateway::is_intended(&recipe.dsh.env));
        let needs = [
            (recipe.overlay.tools == Tools::McpOnly, "An MCP-only agent"),
            (recipe.overlay.tools == Tools::Presets, "A preset"),
            (recipe.overlay.credentials_home.is_some(), "An isolated home"),
            (wants_gateway, "The gateway"),
            (settings.mode == Some(Mode::Plan), "Plan mode"),
        ];
        if let Some((_, what)) = needs.into_iter().find(|(is_needed, _)| *is_needed) {
            return Err(what);
        }
        // A stored session keeps its own mode, and the user's configuration outranks DSH_PERMISSION_MODE.
        let in_force = match &self.resume.session_id {
            Some(id) => self.children.state().record(id).mode.and_then(|mode| mode.parse().ok()).map(Mode::sandbox),
            None if recipe.configuration_mentions(&["defaultPreset", "sandbox-policy"]) => None,
            None => {
                let variable = recipe.dsh.env.get("DSH_PERMISSION_MODE").and_then(|mode| mode.parse().ok());
                Some(settings.mode.or(variable).unwrap_or(catalog.default_mode))
            }
        };
        match settings.mode {
            Some(chosen) if in_force.unwrap_or(Mode::DangerFullAccess).grants_more_than(chosen) => {
                Err("Keeping this agent to the chosen mode, when dsh may give it a wider one,")
            }
            _ => Ok(in_force),
        }
    }
}
