//! Gives a booted child a session's folder and environment, as if it had been started with them.

use std::path::Path;

use serde_json::json;

use super::child::Child;
use super::overlay::text;
use super::{Env, Fault, Recipe};

/// A shell sets this to the folder that the child booted in.
const FOLDER_VARIABLE: &str = "PWD";

/// The variables that a launcher in front of dsh has set, or unset. A wrapper may hold the key, or name its host.
pub(super) struct Launcher(Vec<(String, Option<String>)>);

impl Launcher {
    pub fn between(given: &Env, found: &Env) -> Self {
        let changed = given.differences(found).filter(|&name| name != FOLDER_VARIABLE);
        Self(changed.map(|name| (name.to_owned(), found.get(name).map(String::from))).collect())
    }

    /// The recipe as dsh would find it behind this launcher.
    pub fn applied_to(&self, recipe: &Recipe) -> Recipe {
        let mut recipe = recipe.clone();
        for (name, value) in &self.0 {
            match value {
                Some(value) => recipe.dsh.env.set(name, value),
                None => recipe.dsh.env.unset(name),
            }
        }
        recipe
    }

    /// Whether it changes a variable in which these differ. Only running it again shows which value would win.
    pub fn tells_apart(&self, one: &Env, other: &Env) -> bool {
        self.0.iter().any(|(name, _)| one.get(name) != other.get(name))
    }
}

/// `recipe` has been through the launcher. Returns dsh's error if it refuses the project's `.env`.
pub(super) async fn adopt(child: &Child, recipe: &Recipe, cwd: &Path) -> Result<Option<String>, Fault> {
    let params = json!({"cwd": text(cwd), "env": recipe.dsh.env, "envHome": text(recipe.keyholder().home())});
    child.link.companion("adopt", params).await
}
