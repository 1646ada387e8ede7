//! Our own folder. Several processes may share it, so every file is replaced whole or only appended to.

mod cache;
mod record;
mod scratch;
mod snapshots;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

pub use self::cache::Cache;
pub use self::record::Record;
pub use self::scratch::Scratch;
pub use self::snapshots::{Journal, Restored, SnapshotError, some_of};
use crate::platform;

/// Copies of the images that tools returned, for Paseo to show. A replay makes them again.
pub const IMAGE_FOLDER: &str = "images";
const IMAGE_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, thiserror::Error)]
#[error(
    "Cannot use {}: {source}. Check that the disk has space and that you may write there.",
    path.display()
)]
pub struct StateError {
    pub path: PathBuf,
    pub source: io::Error,
}

impl StateError {
    /// For `map_err`.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self + '_ {
        |source| Self { path: path.to_owned(), source }
    }
}

#[derive(Clone, Debug)]
pub struct State {
    root: PathBuf,
}

impl State {
    /// Touches no file: folders are made when something is first stored in them.
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// An owner-only folder, created if need be.
    pub fn folder(&self, relative: impl AsRef<Path>) -> Result<PathBuf, StateError> {
        let path = self.path(relative);
        platform::create_private_folder(&path).map_err(StateError::at(&path))?;
        Ok(path)
    }

    /// Removes what killed processes left, and what is past its limits.
    pub fn tidy(&self) {
        self.sweep_scratch();
        self.prune_snapshots();
        self.prune(IMAGE_FOLDER, IMAGE_AGE);
    }

    /// Removes the files of a folder that nobody has written for `age`.
    fn prune(&self, relative: &str, age: Duration) {
        for entry in self.path(relative).read_dir().into_iter().flatten().flatten() {
            if is_older(&entry.path(), age) {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}

/// Replaces a file of ours in one step, owner-only.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), StateError> {
    replace(path, |file| file.write_all(bytes))
}

/// As [`write`], for what must outlast a power cut.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), StateError> {
    replace(path, |file| file.write_all(bytes).and_then(|()| file.sync_all()))
}

fn replace(path: &Path, fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>) -> Result<(), StateError> {
    let attempt = || {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        platform::create_private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        fill(file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    };
    attempt().map_err(StateError::at(path))
}

/// For file work that can take long, since all sessions share one thread. It runs to its end even if this is dropped.
pub async fn in_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|bug| std::panic::resume_unwind(bug.into_panic()))
}

/// SHA-256 in hex, which is also safe as a file name.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn is_older(path: &Path, age: Duration) -> bool {
    path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|past| past > age))
}
