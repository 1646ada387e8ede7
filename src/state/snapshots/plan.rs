//! Decides from a journal and the files as they are now what a restore must do, or why it may not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::journal::Entry;
use super::version::{Version, resolve_folder};
use super::{SnapshotError, store};
use crate::state::State;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Made for the agent's files, and removed if they end up empty.
    pub folders: BTreeSet<PathBuf>,
    /// How much of the journal this plan covers.
    pub lines: usize,
}

/// `to` is a `File` or `Absent`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub path: PathBuf,
    pub from: Version,
    pub to: Version,
}

/// One write, or several that overlapped.
struct Write<'a> {
    /// The lines of its `Before` and its `After`.
    start: usize,
    end: usize,
    before: &'a Version,
    /// `None` if the end was never reported.
    after: Option<&'a Version>,
    new_folders: usize,
}

impl Plan {
    pub fn new(state: &State, entries: &[Entry], message: &str) -> Result<Self, SnapshotError> {
        let mut plan = Self { lines: entries.len(), ..Self::default() };
        let mut changed = Vec::new();
        for (path, writes) in writes_since(entries, message)? {
            let now = Version::of(path);
            let writes = effective(path, writes, &now)?;
            let Some(first) = writes.first() else { continue };
            let found_next = writes.iter().skip(1).map(|write| write.before).chain([&now]);
            let is_ours = writes.iter().zip(found_next).all(|(write, found)| write.after == Some(found));
            // The agent's tools never remove a file, nor turn a folder into a link.
            if !is_ours || now == Version::Absent || resolve_folder(path) != path {
                changed.push(path.to_owned());
            } else if *first.before != now {
                require_snapshot(state, path, first.before)?;
                plan.folders.extend(path.ancestors().skip(1).take(first.new_folders).map(Path::to_owned));
                plan.steps.push(Step { path: path.to_owned(), from: now, to: first.before.clone() });
            }
        }
        if changed.is_empty() { Ok(plan) } else { Err(SnapshotError::Changed(changed)) }
    }
}

/// The writes that began after a mark and that no restore has undone, by file and in order.
fn writes_since<'a>(entries: &'a [Entry], message: &str) -> Result<BTreeMap<&'a Path, Vec<Write<'a>>>, SnapshotError> {
    let line_of = |id: &str| entries.iter().position(|entry| matches!(entry, Entry::Mark { message } if message == id));
    let mark = line_of(message).ok_or_else(|| match entries.first() {
        Some(Entry::Gap { reason }) => SnapshotError::Gap(reason.clone()),
        _ => SnapshotError::NoMark,
    })?;
    let mut files = BTreeMap::<_, Vec<Write>>::new();
    for (line, entry) in entries.iter().enumerate().skip(mark) {
        match entry {
            Entry::Mark { .. } => {}
            Entry::Gap { reason } => return Err(SnapshotError::Gap(reason.clone())),
            Entry::Before { path, file, new_folders } => files.entry(path.as_path()).or_default().push(Write {
                start: line,
                end: line,
                before: file,
                after: None,
                new_folders: *new_folders,
            }),
            Entry::After { path, file } => {
                // The latest open write, since an earlier one may have been cut off for good.
                let open = files
                    .get_mut(path.as_path())
                    .and_then(|writes| writes.iter_mut().rfind(|write| write.after.is_none()));
                if let Some(write) = open {
                    (write.end, write.after) = (line, Some(file));
                }
            }
            Entry::Undone { message, lines } => {
                let undone = line_of(message).unwrap_or(*lines)..*lines;
                files.values_mut().for_each(|writes| writes.retain(|write| !undone.contains(&write.start)));
            }
        }
    }
    Ok(files)
}

/// Leaves out the writes that changed nothing, and those within another, whose ends already take them in.
fn effective<'a>(path: &Path, writes: Vec<Write<'a>>, now: &Version) -> Result<Vec<Write<'a>>, SnapshotError> {
    let (mut writes, mut kept, mut covered) = (writes.into_iter().peekable(), Vec::new(), 0);
    while let Some(write) = writes.next() {
        if write.start < covered {
            continue;
        }
        covered = write.end;
        let found_next = writes.peek().map_or(now, |next| next.before);
        match write.after {
            Some(after) if after != write.before => kept.push(write),
            None if found_next != write.before => return Err(SnapshotError::Interrupted(path.to_owned())),
            _ => {}
        }
    }
    Ok(kept)
}

fn require_snapshot(state: &State, path: &Path, before: &Version) -> Result<(), SnapshotError> {
    let path = path.to_owned();
    match before {
        Version::Unread { reason, .. } => Err(SnapshotError::NotTaken { path, reason: reason.clone() }),
        Version::File { sha256, .. } if store::load(state, sha256).is_none() => Err(SnapshotError::Missing(path)),
        _ => Ok(()),
    }
}
