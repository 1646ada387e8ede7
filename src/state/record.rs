//! What we know of a dsh session that neither dsh nor Paseo keeps.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Journal, State, StateError, digest};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The mode that dsh last confirmed. Plain ACP can neither read nor change it.
    pub mode: Option<String>,
    /// The mode that an approved plan returns to.
    pub mode_before_plan: Option<String>,
    pub preset: Option<String>,
    /// The session that a rewind put in this one's place.
    pub successor: Option<String>,
    /// The first session of the rewinds that led here. They all share its file snapshots.
    pub origin: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    record: Record,
}

impl State {
    /// A session with no record, or a damaged one, opens from dsh's log alone.
    pub fn record(&self, session: &str) -> Record {
        let bytes = std::fs::read(self.record_path(session)).unwrap_or_default();
        serde_json::from_slice::<Stored>(&bytes).map(|stored| stored.record).unwrap_or_default()
    }

    pub fn update_record(&self, session: &str, change: impl FnOnce(&mut Record)) -> Result<(), StateError> {
        let before = self.record(session);
        let mut record = before.clone();
        change(&mut record);
        if record == before {
            return Ok(());
        }
        let path = self.record_path(session);
        // dsh's log backs up all else; only the record knows which session replaced which.
        let write = if record.successor == before.successor { super::write } else { super::write_durably };
        let bytes = serde_json::to_vec(&Stored { version: FORMAT, record }).map_err(io::Error::from);
        write(&path, &bytes.map_err(StateError::at(&path))?)
    }

    /// The session that stands for `session` after all its rewinds.
    pub fn latest_session(&self, session: &str) -> String {
        let mut seen = vec![session.to_owned()];
        let mut latest = session.to_owned();
        while let Some(next) = self.record(&latest).successor.filter(|next| !seen.contains(next)) {
            seen.push(next.clone());
            latest = next;
        }
        latest
    }

    /// The snapshots that `session` shares with the sessions it was rewound from.
    pub fn journal_of(&self, session: &str) -> Journal {
        self.journal(self.record(session).origin.as_deref().unwrap_or(session))
    }

    fn record_path(&self, session: &str) -> PathBuf {
        self.path("sessions").join(format!("{}.json", digest(session)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::at(folder.path().into());
        let stored =
            r#"{"version":1,"mode":"plan","modeBeforePlan":"read-only","preset":"ptc","successor":"b","origin":"o"}"#;
        crate::state::write(&state.record_path("a"), stored.as_bytes()).unwrap();
        let Record { mode, mode_before_plan, preset, successor, origin } = state.record("a");
        let fields = [mode, mode_before_plan, preset, successor, origin].map(Option::unwrap);
        assert_eq!(fields, ["plan", "read-only", "ptc", "b", "o"]);
    }

    #[test]
    fn rewinds_chain_and_a_loop_ends() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::at(folder.path().into());
        for (from, to) in [("a", "b"), ("b", "c"), ("c", "a")] {
            state.update_record(from, |record| record.successor = Some(to.into())).unwrap();
        }
        assert_eq!([state.latest_session("a"), state.latest_session("x")], ["c", "x"]);
    }
}
