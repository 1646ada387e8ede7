//! Why files were not restored.

use std::path::{Path, PathBuf};

use super::store::{KEEP_DAYS, TOTAL_MIB};
use crate::state::StateError;

const NAMED_FILES: usize = 5;
const REMEDY: &str = "Rewind the conversation only, or to a later message.";

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(
        "Nothing was rewound, because you, another program or a shell command changed {} after the agent did. {REMEDY}",
        some_of(.0.iter().map(PathBuf::as_path), NAMED_FILES)
    )]
    Changed(Vec<PathBuf>),
    #[error(
        "Nothing was rewound, because there are no file snapshots from that message on. They are kept for {KEEP_DAYS} \
         days, and only for messages that reached the agent through this plugin. {REMEDY}"
    )]
    NoMark,
    #[error("Nothing was rewound, because not every write since that message is on record: {0}. {REMEDY}")]
    Gap(String),
    #[error("Nothing was rewound, because no snapshot of {} could be taken: {reason}. {REMEDY}", path.display())]
    NotTaken { path: PathBuf, reason: String },
    #[error(
        "Nothing was rewound, because the snapshot of {} is gone or damaged, or the disk had no room for it. Snapshots \
         are kept for {KEEP_DAYS} days and up to {TOTAL_MIB} MiB in all. {REMEDY}",
        .0.display()
    )]
    Missing(PathBuf),
    #[error(
        "Nothing was rewound, because the agent was interrupted while writing {}, so its change cannot be told from \
         yours. {REMEDY}",
        .0.display()
    )]
    Interrupted(PathBuf),
    #[error("Nothing was rewound. {0}")]
    Io(#[from] StateError),
    #[error(
        "The rewind failed, and not every file could be put back as it was. {0} The next rewind or start tries again."
    )]
    HalfDone(StateError),
}

/// The first `most` of the paths, and how many more there are.
pub fn some_of<'a>(paths: impl ExactSizeIterator<Item = &'a Path>, most: usize) -> String {
    let more = paths.len().saturating_sub(most);
    let named = paths.take(most).map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
