//! Copies of files from before the agent wrote them, and putting them back. `docs/rewind.md` has the format.

mod error;
mod journal;
mod plan;
mod store;
#[cfg(all(test, unix))]
mod tests;
mod transaction;
mod version;

use std::path::PathBuf;

pub use self::error::{SnapshotError, some_of};
pub use self::journal::Journal;

/// What a restore did, each list in the order of the paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub restored: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
}
