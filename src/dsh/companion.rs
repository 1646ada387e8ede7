//! The companion's files, which the binary carries and dsh loads from our state folder.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::state::{self, State, StateError};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../companion/", $name)))),*] };
}

/// dsh reports the nearest `package.json` above a plugin to DeepSeek, so ours is there and names nothing.
const FILES: &[(&str, &str)] = files! {
    "account.mjs" "activity.mjs" "asks.mjs" "catalog.mjs" "channel.mjs" "entries.mjs" "files.mjs" "fork.mjs"
    "gateway.mjs" "history.mjs" "idle.mjs" "images.mjs" "index.mjs" "list.mjs" "live.mjs" "mcp.mjs" "mode.mjs"
    "package.json" "presets.mjs" "process.mjs" "search.mjs" "services.mjs" "setup.mjs" "turn.mjs" "warm.mjs"
};

/// Two releases can share the state folder.
static RELEASE: LazyLock<String> =
    LazyLock::new(|| state::digest(FILES.iter().map(|(_, text)| *text).collect::<String>())[..16].to_owned());

/// Writes each file that is missing or changed, and returns the module that dsh is to load.
pub(super) fn install(state: &State) -> Result<PathBuf, StateError> {
    let folder = state.path("companion").join(&*RELEASE);
    for (name, text) in FILES {
        let path = folder.join(name);
        if std::fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            state::write(&path, text.as_bytes())?;
        }
    }
    Ok(folder.join("index.mjs"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_is_carried() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/companion")).unwrap();
        let mut names: Vec<_> = folder.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| !name.ends_with(".d.ts"));
        names.sort();
        assert_eq!(names, FILES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    }
}
