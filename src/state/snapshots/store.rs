//! The saved bytes, once per content, and the limits on all that is kept.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::state::{State, StateError, digest};

pub const MIB: u64 = 1024 * 1024;
pub const FILE_MIB: u64 = 16;
pub const TOTAL_MIB: u64 = 512;
pub const KEEP_DAYS: u64 = 30;
/// A session prunes each time it has stored this much, and pruning leaves as much free.
pub const GROWTH_BYTES: u64 = 32 * MIB;

pub const JOURNALS: &str = "snapshots/journals";
const CONTENTS: &str = "snapshots/contents";

impl State {
    /// Removes the snapshots that are too old, and then the least recently used until the rest fit.
    pub fn prune_snapshots(&self) {
        let mut files = Vec::new();
        for folder in [CONTENTS, JOURNALS] {
            self.prune(folder, Duration::from_secs(KEEP_DAYS * 24 * 60 * 60));
            files.extend(self.path(folder).read_dir().into_iter().flatten().filter_map(|entry| {
                let entry = entry.ok()?;
                let file = entry.metadata().ok()?;
                Some((file.modified().ok()?, on_disk(file.len()), entry.path()))
            }));
        }
        files.sort_unstable();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in files {
            if total <= TOTAL_MIB * MIB - GROWTH_BYTES {
                break;
            }
            std::fs::remove_file(path).ok();
            total -= size;
        }
    }
}

/// Returns by how much the store grew.
pub fn save(state: &State, sha256: &str, bytes: &[u8]) -> Result<u64, StateError> {
    let (path, size) = (path(state, sha256), bytes.len() as u64);
    // A copy that a power cut left short is written again. A whole one counts as new from now on.
    let kept = File::options().write(true).open(&path).is_ok_and(|file| {
        file.metadata().is_ok_and(|stored| stored.len() == size) && file.set_modified(SystemTime::now()).is_ok()
    });
    if kept { Ok(0) } else { crate::state::write(&path, bytes).map(|()| on_disk(size)) }
}

/// `None` if the bytes are gone or no longer match their hash.
pub fn load(state: &State, sha256: &str) -> Option<Vec<u8>> {
    std::fs::read(path(state, sha256)).ok().filter(|bytes| digest(bytes) == sha256)
}

fn path(state: &State, sha256: &str) -> PathBuf {
    state.path(CONTENTS).join(sha256)
}

/// Counting whole blocks bounds the number of files too.
fn on_disk(size: u64) -> u64 {
    size.max(1).next_multiple_of(4096)
}
