//! Gives a booted child a session's folder and environment, as if it had been started with them.

use std::path::Path;

use serde_json::json;

use super::child::Child;
use super::overlay::text;
use super::{Env, Fault, Recipe};

/// What shells and version managers work out from the folder. The child boots in an empty one, and its commands must
/// still get the project's own Python or Node.
const BY_FOLDER: [&str; 4] = ["PATH", "PWD", "OLDPWD", "INIT_CWD"];
const BY_FOLDER_PREFIXES: [&str; 7] = ["PYENV_", "NODENV_", "ASDF_", "MISE_", "__MISE_", "DIRENV_", "NPM_"];

/// The variables that a launcher in front of dsh has set, or unset. A wrapper may hold the key, or name its host.
pub(super) struct Launcher(Vec<(String, Option<String>)>);

impl Launcher {
    pub fn between(given: &Env, found: &Env) -> Self {
        let is_by_folder = |name: &str| {
            let name = name.to_ascii_uppercase();
            BY_FOLDER.contains(&name.as_str()) || BY_FOLDER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        let changed = given.differences(found).filter(|name| !is_by_folder(name));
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
        // dsh has a home even if the launcher dropped the variable.
        Recipe { dsh: recipe.dsh.with_home_set(), ..recipe }
    }

    /// Whether it may treat these two differently, which only running it again can show. One that picks a key or a
    /// host may go by any variable but Paseo's own, which differ for every agent.
    pub fn tells_apart(&self, one: &Env, other: &Env) -> bool {
        let picks_an_account = self.0.iter().any(|(name, _)| Env::is_secret(name) || name.ends_with("_URL"));
        one.differences(other).any(|name| {
            self.0.iter().any(|(changed, _)| changed == name) || (picks_an_account && !name.starts_with("PASEO_"))
        })
    }
}

/// `recipe` has been through the launcher. Returns dsh's error if it refuses the project's `.env`.
pub(super) async fn adopt(child: &Child, recipe: &Recipe, cwd: &Path) -> Result<Option<String>, Fault> {
    let params = json!({"cwd": text(cwd), "env": recipe.dsh.env, "envHome": text(recipe.keyholder().home())});
    child.link.companion("adopt", params).await
}
