//! The record of a conversation's messages and writes, one JSON object a line.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::version::{Version, resolve, resolve_folder};
use super::{Restored, SnapshotError, store, transaction};
use crate::platform;
use crate::state::{State, StateError, digest};

pub const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    Mark {
        message: String,
    },
    Before {
        path: PathBuf,
        file: Version,
        /// How many of the folders above `path` were not there yet.
        new_folders: usize,
    },
    After {
        path: PathBuf,
        file: Version,
    },
    /// A restore undid everything from that mark to the end of the first `lines` lines.
    Undone {
        message: String,
        lines: usize,
    },
    /// Writes may be missing here.
    Gap {
        reason: String,
    },
}

#[derive(Serialize, Deserialize)]
struct Line<E> {
    version: u32,
    #[serde(flatten)]
    entry: E,
}

/// Recording never fails and never holds up the agent: what goes wrong makes a later restore refuse.
#[derive(Clone)]
pub struct Journal {
    pub(super) state: State,
    pub(super) origin: String,
    path: PathBuf,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    /// Bytes stored since the last pruning.
    grown: u64,
    /// A `Gap` that is still to be written.
    gap: Option<String>,
    /// Copies by their hash. dsh waits for `before_write`, so they are stored at `after_write`, without which no
    /// restore would use them.
    unstored: Vec<(String, Vec<u8>)>,
}

impl State {
    /// The journal of a session and of all that rewinds put in its place. Touches no file.
    pub fn journal(&self, origin_session: &str) -> Journal {
        let path = self.path(store::JOURNALS).join(format!("{}.jsonl", digest(origin_session)));
        Journal { state: self.clone(), origin: origin_session.to_owned(), path, shared: Arc::default() }
    }
}

impl Journal {
    /// A user message starts here.
    pub fn mark(&self, message_id: &str) {
        self.append(&Entry::Mark { message: message_id.to_owned() });
    }

    /// The agent may write without telling us, so no restore can go back past this point. `reason` completes
    /// "not every write is on record: ".
    pub fn gap(&self, reason: &str) {
        self.append(&Entry::Gap { reason: reason.to_owned() });
    }

    pub fn before_write(&self, path: &Path) {
        if self.note(resolve(path)) == Version::Absent && path.is_symlink() {
            // A write may replace a link to nothing instead of following it.
            self.note(resolve_folder(path));
        }
    }

    /// Also for a write that failed, which is known by the file being as it was.
    pub fn after_write(&self, path: &Path) {
        let path = resolve(path);
        let file = Version::of(&path);
        let unstored = std::mem::take(&mut self.shared().unstored);
        for (sha256, bytes) in unstored {
            match store::save(&self.state, &sha256, &bytes) {
                Ok(size) => self.shared().grown += size,
                Err(error) => tracing::warn!(%error, "a snapshot was not stored"),
            }
        }
        self.append(&Entry::After { file, path });
    }

    /// Whether [`Self::restore`] would go ahead now. Changes nothing.
    pub fn check(&self, message_id: &str) -> Result<(), SnapshotError> {
        self.plan(message_id).map(drop)
    }

    /// Undoes every write since that message, or none. `succession` is an old session's id and that of the fork that
    /// replaces it, which is recorded if and only if the files are restored.
    pub fn restore(&self, message_id: &str, succession: Option<(&str, &str)>) -> Result<Restored, SnapshotError> {
        transaction::run(self, message_id, succession)
    }

    pub(super) fn plan(&self, message_id: &str) -> Result<Plan, SnapshotError> {
        if let Some(reason) = &self.shared().gap {
            return Err(SnapshotError::Gap(reason.clone()));
        }
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(StateError::at(&self.path))?,
        };
        let entries: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').map(parse).collect();
        Plan::new(&self.state, &entries, message_id)
    }

    pub(super) fn append(&self, entry: &Entry) {
        let mut shared = self.shared();
        let gap = shared.gap.take().map(|reason| Entry::Gap { reason });
        match self.write(gap.iter().chain([entry])) {
            Ok(size) => shared.grown += size,
            Err(error) => {
                tracing::warn!(%error, "a write is not on record, so earlier ones cannot be rewound");
                shared.gap = Some(format!("the record could not be written ({error})"));
                // A journal that lacks a write must not outlive this process, and removing works on a full disk.
                std::fs::remove_file(&self.path).ok();
            }
        }
        if shared.grown >= store::GROWTH_BYTES {
            shared.grown = 0;
            let state = self.state.clone();
            std::thread::Builder::new().spawn(move || state.prune_snapshots()).ok();
        }
    }

    fn note(&self, path: PathBuf) -> Version {
        let (file, bytes) = Version::read(&path);
        let mut new_folders = 0;
        match &file {
            Version::Absent => new_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count(),
            Version::File { sha256, .. } => self.shared().unstored.push((sha256.clone(), bytes)),
            Version::Unread { .. } => {}
        }
        self.append(&Entry::Before { path, file: file.clone(), new_folders });
        file
    }

    /// One call to the system, so that the lines of two processes do not mix. The file is opened each time because
    /// another process may have pruned it, and lines written to a removed file would be lost unnoticed.
    fn write<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> io::Result<u64> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &Line { version: FORMAT, entry })?;
            lines.push(b'\n');
        }
        let open = || platform::private_file().append(true).create(true).open(&self.path);
        let mut file = open()
            .or_else(|_| platform::create_private_folder(&self.state.path(store::JOURNALS)).and_then(|()| open()))?;
        file.write_all(&lines).map(|()| lines.len() as u64)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn parse(line: &[u8]) -> Entry {
    match serde_json::from_slice(line) {
        Ok(Line { version: FORMAT, entry }) => entry,
        _ => Entry::Gap { reason: "the record is damaged, or a newer version of this plugin wrote it".into() },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_with_a_field_that_is_not_read_still_counts() {
        let line =
            br#"{"version":1,"type":"before","path":"/a","file":{"kind":"absent"},"newFolders":0,"unsaved":"x"}"#;
        assert!(matches!(parse(line), Entry::Before { file: Version::Absent, .. }));
    }
}
