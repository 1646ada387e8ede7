//! Folders that leave nothing behind, even when their process is killed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{State, StateError, is_older};

const LOCK: &str = "in-use.lock";

/// Removed on drop. The lock tells other processes that its owner still lives.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
}

impl State {
    pub fn scratch(&self) -> Result<Scratch, StateError> {
        let path = self.folder(Path::new("scratch").join(uuid::Uuid::new_v4().to_string()))?;
        let lock = File::create(path.join(LOCK)).and_then(|file| file.lock().map(|()| file));
        Ok(Scratch { lock: Some(lock.map_err(StateError::at(&path))?), path })
    }

    /// Removes what killed processes left.
    pub fn sweep_scratch(&self) {
        for entry in self.path("scratch").read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let is_held = File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_err());
            // A new folder has no lock for an instant.
            if !is_held && is_older(&path, Duration::from_secs(1)) {
                std::fs::remove_dir_all(path).ok();
            }
        }
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Windows cannot remove a folder that holds an open file.
        self.lock = None;
        std::fs::remove_dir_all(&self.path).ok();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_only_folders_without_an_owner() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::at(folder.path().into());
        let (live, left) = (state.scratch().unwrap(), state.folder("scratch/left").unwrap());
        for path in [live.path(), &left] {
            File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        state.sweep_scratch();
        assert_eq!((live.path().exists(), left.exists()), (true, false));
    }
}
