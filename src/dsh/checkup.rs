//! Starts dsh to see whether agents could run on it. Nothing is stored, and the user's settings stay where they are.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::agent::{explain_start, plain_by_choice};
use super::overlay::text;
use super::spare::Purpose;
use super::{Catalog, Children, Dsh, Fault, Recipe};
use crate::state;

pub enum Checkup {
    Companion {
        catalog: Catalog,
        sandbox: Sandbox,
        warnings: Vec<String>,
    },
    /// Only stock ACP works, `why` being the rest of a sentence after "because".
    Plain {
        why: String,
    },
}

/// How dsh confines commands on this computer.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Sandbox {
    Usable { program: String, is_partial: bool },
    Unusable { cause: String },
}

impl Children {
    pub async fn checkup(self: &Arc<Self>, dsh: &Dsh) -> Result<Checkup, Fault> {
        let recipe = Recipe::for_a_question(dsh);
        if let Some(why) = plain_by_choice(dsh) {
            return self.try_plain(recipe).await.map(|()| Checkup::Plain { why });
        }
        match self.try_companion(&recipe).await {
            // As for an agent, the companion is to blame only if dsh works without it.
            Err(fault) if fault.may_be_the_companions() && self.try_plain(recipe).await.is_ok() => {
                Ok(Checkup::Plain { why: fault.as_reason_for_plain() })
            }
            outcome => outcome,
        }
    }

    async fn try_companion(self: &Arc<Self>, recipe: &Recipe) -> Result<Checkup, Fault> {
        let warnings = self.lease(recipe, Purpose::Question).await?.booted.warnings.clone();
        let sandbox = self.query(&recipe.dsh, "sandbox", json!({})).await?;
        Ok(Checkup::Companion { catalog: self.catalog(&recipe.dsh).await?, sandbox, warnings })
    }

    /// A dsh that is about to fail still answers `initialize`, so this opens a session, in a store of its own.
    async fn try_plain(&self, mut recipe: Recipe) -> Result<(), Fault> {
        let scratch = Arc::new(self.state.scratch()?);
        let patch = scratch.path().join("overlay.json");
        recipe.overlay.store = Some(scratch.clone());
        state::write(&patch, Value::from(recipe.overlay.storage_rows()).to_string().as_bytes())?;
        recipe.dsh.args.extend(["--patch".to_owned(), text(&patch)]);
        let child = self.boot_plain(&recipe, None, None).await?;
        match child.link.acp::<Value>("session/new", json!({"cwd": text(scratch.path()), "mcpServers": []})).await {
            Ok(opened) => {
                child.link.acp::<Value>("session/close", json!({"sessionId": opened["sessionId"]})).await.map(drop)
            }
            Err(fault) => Err(explain_start(&child, fault).await),
        }
    }
}
