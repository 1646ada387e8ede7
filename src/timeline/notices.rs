//! The entries that show as a line of our own words.

use crate::dsh::{Entry, Goal, NoticeSource, TurnEnd};
use crate::paseo::Level;

/// `goal` is the agent's goal before this entry.
pub(super) fn about(entry: &Entry, goal: Option<&Goal>) -> Option<(Level, String)> {
    Some(match entry {
        Entry::Notice { source: NoticeSource::Job, summary } => {
            (Level::Info, format!("A background job ended: {summary}"))
        }
        Entry::Retry { attempt, attempts, delay_ms, failure } => {
            let (cause, seconds) = (failure.cause(), delay_ms / 1000.0);
            let of = attempts.map(|attempts| format!(" of {attempts}")).unwrap_or_default();
            (
                Level::Warning,
                format!("The model request failed: {cause}. Retrying in {seconds:.1} s (retry {attempt}{of})."),
            )
        }
        Entry::CompactionEnded { error: Some(error) } => {
            (Level::Warning, format!("Compaction did not finish, so the context is unchanged: {error}"))
        }
        Entry::CommandDone { failed: true, text } => {
            (Level::Error, text.clone().unwrap_or_else(|| "The command failed.".into()))
        }
        Entry::Goal { goal: None, .. } => (Level::Info, "Goal cleared.".to_owned()),
        Entry::Goal { operation, goal: Some(Goal { objective, blocker, .. }) } => {
            let change = match operation.as_str() {
                "create" => "set",
                "pause" => "paused",
                "resume" => "resumed",
                "complete" => "reached",
                "block" => "blocked",
                _ => "changed",
            };
            match blocker {
                Some(blocker) => (Level::Warning, format!("Goal {change}: {objective}\n{blocker}")),
                None => (Level::Info, format!("Goal {change}: {objective}")),
            }
        }
        Entry::GoalRound { round } => {
            let Goal { objective, max_rounds, .. } = goal?;
            let of = max_rounds.map(|rounds| format!(" of {rounds}")).unwrap_or_default();
            (Level::Info, format!("Goal, round {round}{of}: {objective}"))
        }
        Entry::TurnEnded(TurnEnd::MaxTokens) => {
            (Level::Warning, "The answer stopped at the model's output limit. Ask the agent to continue.".to_owned())
        }
        Entry::TurnEnded(TurnEnd::Interrupted) => {
            (Level::Warning, "dsh stopped in the middle of this turn.".to_owned())
        }
        Entry::TurnEnded(TurnEnd::Error { error }) => (Level::Error, error.explanation(None)),
        _ => return None,
    })
}
