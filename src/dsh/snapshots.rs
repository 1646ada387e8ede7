//! Puts on a conversation's journal what dsh reports: each message that it takes up, and each write.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::link::Responder;
use super::{Entry, Logged};
use crate::state::Journal;

/// dsh waits for each snapshot, and up to this size waking a thread takes longer than the snapshot does.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// The message that this entry starts. One that steers starts well after it was sent, and a fork cuts there too.
pub(super) fn message_in(logged: &Logged) -> Option<&str> {
    match &logged.entry {
        Entry::Prompt { id, .. } | Entry::CommandRun { id, .. } if logged.subagent.is_none() => Some(id),
        _ => None,
    }
}

/// Lets dsh go on once `note` has looked at the file.
pub(super) fn take(note: fn(&Journal, &Path), write: Option<(Journal, PathBuf)>, responder: Responder) {
    let size = write.as_ref().and_then(|(_, path)| path.metadata().ok()).map_or(0, |file| file.len());
    let snapshot = move || {
        write.inspect(|(journal, path)| note(journal, path));
        responder.answer(Value::Null);
    };
    if size > SMALL_FILE_BYTES { drop(tokio::task::spawn_blocking(snapshot)) } else { snapshot() }
}
