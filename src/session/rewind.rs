//! Takes back the conversation, the agent's file edits, or both.

use std::path::{Path, PathBuf};

use super::worker::Worker;
use crate::dsh::{Fault, Holds, ReadFiles};
use crate::paseo::RevertScope;
use crate::state::{self, Record, Restored, some_of};

const FILES_NAMED: usize = 20;

impl Worker {
    /// Returns the notice for the user. Until the last step, a failure changes nothing that anyone sees.
    pub(super) async fn rewind(&mut self, message_id: String, scope: RevertScope) -> Result<String, Fault> {
        let state = self.host.children.state().clone();
        let old = self.resume.session_id.clone().ok_or(Fault::NoSuchMessage)?;
        let journal = (scope != RevertScope::Conversation)
            .then(|| self.resume.journal.clone().unwrap_or_else(|| state.journal_of(&old)));
        let mut new = None;
        if scope != RevertScope::Files {
            // A refusal should not leave a copy in dsh's store.
            if let Some(journal) = journal.clone() {
                let message_id = message_id.clone();
                state::in_a_thread(move || journal.check(&message_id)).await?;
            }
            let fork = self.agent.as_ref().ok_or(Fault::Gone)?.fork(&message_id).await?;
            let record = state.record(&old);
            let origin = record.origin.clone().or_else(|| Some(old.clone()));
            state.update_record(&fork, |new| *new = Record { origin, successor: None, ..record })?;
            new = Some(fork);
        }
        let successor = new.clone();
        // Our exit waits for the commit, even if the session closes meanwhile.
        let tracked = self.host.tasks.token();
        let commit = move || -> Result<_, Fault> {
            let _tracked = tracked;
            let Some(journal) = journal else {
                state.update_record(&old, |record| record.successor = successor)?;
                return Ok(None);
            };
            Ok(Some(journal.restore(&message_id, successor.as_deref().map(|new| (old.as_str(), new)))?))
        };
        let restored = state::in_a_thread(commit).await?;
        let mut notice = notice(new.is_some(), restored.as_ref(), &self.spec.cwd);
        if new.is_some() {
            (self.resume.session_id, self.resume.read_files) = (new, ReadFiles::default());
            if let Some(agent) = &self.agent
                && agent.holds().await.is_ok_and(|Holds { work, state }| work || state)
            {
                notice.push_str("\nThe agent's background jobs, shells and MCP servers were stopped.");
            }
            self.retire().await;
        }
        Ok(notice)
    }
}

fn notice(has_forked: bool, restored: Option<&Restored>, cwd: &Path) -> String {
    // The journal's paths have their links resolved.
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned());
    let list = |verb: &str, files: &[PathBuf]| {
        let names = files.iter().map(|file| file.strip_prefix(&cwd).unwrap_or(file));
        (!files.is_empty()).then(|| format!("{verb}: {}.", some_of(names, FILES_NAMED)))
    };
    let mut lines = vec![String::from(if has_forked {
        "Rewound the conversation: the agent has forgotten that message and all after it. Reload the agent to hide them."
    } else {
        "Rewound the files to before that message. The conversation is unchanged."
    })];
    match restored {
        Some(Restored { restored, removed }) => {
            lines.extend([list("Restored", restored), list("Removed", removed)].into_iter().flatten());
            lines.extend((lines.len() == 1).then(|| "The agent had written no files since.".to_owned()));
            lines.push("Changes made by shell commands were not undone.".to_owned());
        }
        None => lines.push("No files were restored, and changes made by shell commands stay.".to_owned()),
    }
    lines.join("\n")
}
