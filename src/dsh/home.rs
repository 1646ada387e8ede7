//! What we do in dsh's homes: make one for an isolated agent, and remove a session that was not to be kept.

use std::io;
use std::path::{Path, PathBuf};

use super::Dsh;
use super::credentials::SETTINGS_FILE;
use crate::platform;
use crate::state::{self, State, StateError};

const FOLDER: &str = "homes";
/// Not `.credentials.yaml` or `.env`, which hold keys: the overlay refers to the user's own.
const SETTINGS: [&str; 5] = [SETTINGS_FILE, "cordis.patch.yml", "AGENTS.md", "skills", ".agent-presets"];
/// Links are followed, so one that leads back up would never end.
const DEEPEST: usize = 16;

/// Where a new isolated home will be.
pub fn new_isolated_home(state: &State) -> PathBuf {
    state.path(FOLDER).join(uuid::Uuid::new_v4().to_string())
}

pub(super) fn is_isolated(state: &State, home: &Path) -> bool {
    home.starts_with(state.path(FOLDER))
}

/// Makes an isolated home in one step: one with half the settings could send a key to the wrong host.
pub(super) async fn create(state: &State, user: &Dsh, home: &Path) -> Result<(), StateError> {
    let scratch = state.scratch()?;
    let draft = scratch.path().join("home");
    copy_settings(user, &draft).await?;
    state.folder(FOLDER)?;
    std::fs::rename(draft, home).map_err(StateError::at(home))
}

/// Gives `home` the settings that `user` has now.
pub(super) async fn copy_settings(user: &Dsh, home: &Path) -> Result<(), StateError> {
    platform::create_private_folder(home).map_err(StateError::at(home))?;
    let profile_patch = Path::new("profiles").join(&user.profile).join("cordis.patch.yml");
    for name in SETTINGS.iter().map(Path::new).chain([profile_patch.as_path()]) {
        let (from, to) = (user.home().join(name), home.join(name));
        state::in_a_thread(move || copy(&from, &to, 0).map_err(StateError::at(&from))).await?;
    }
    Ok(())
}

fn copy(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    if from.is_file() {
        to.parent().map_or(Ok(()), platform::create_private_folder)?;
        std::fs::copy(from, to)?;
    } else if from.is_dir() && depth < DEEPEST {
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name), depth + 1)?;
        }
    }
    Ok(())
}

/// Removes a closed session from `home`. dsh has no call for that.
pub(super) fn delete_session(home: &Path, id: &str) {
    if uuid::Uuid::try_parse(id).is_err() {
        return;
    }
    for project in home.join("sessions").read_dir().into_iter().flatten().flatten() {
        std::fs::remove_dir_all(project.path().join(id)).ok();
    }
    std::fs::remove_file(home.join("storages/session_projcache/sessions").join(format!("{id}.json"))).ok();
}
