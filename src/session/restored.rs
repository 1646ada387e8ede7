//! The settings of a reopened agent, from Paseo, from dsh's log and from our record.

use crate::dsh::{Mode, Settings, Stored};
use crate::state::Record;

/// Takes from the log what Paseo did not say.
pub(super) fn complete(Settings { model, effort, mode, .. }: &mut Settings, stored: &Stored) {
    if let Some(last) = stored.model.as_ref().filter(|_| model.is_none()) {
        *model = Some(last.model_id());
        *effort = effort.take().or_else(|| last.reasoning_effort.clone());
    }
    *mode = mode.or(if stored.plan { Some(Mode::Plan) } else { stored.sandbox });
}

/// What an approved plan returns to. The log misses switches made while the agent had no child, and the record misses
/// those made in another program, so the narrower holds.
pub(super) fn mode_before_plan(stored: &Stored, record: &Record) -> Option<Mode> {
    let recorded = record.mode_before_plan.as_deref().and_then(|mode| mode.parse().ok());
    // Under our plan mode the log says read-only; under dsh's own, it still says what came before.
    let logged = stored.sandbox.filter(|&mode| !(stored.plan && mode == Mode::ReadOnly));
    recorded.into_iter().chain(logged).reduce(|one, other| if one.grants_more_than(other) { other } else { one })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_approved_plan_never_returns_to_a_mode_that_the_user_has_left() {
        const FULL: &str = "danger-full-access";
        const WRITE: &str = "workspace-write";
        for (plan, logged, recorded, expected) in [
            (true, "read-only", Some(FULL), Some(FULL)),
            (true, "read-only", None, None),
            (true, FULL, None, Some(FULL)),
            (true, FULL, Some(WRITE), Some(WRITE)),
            (false, FULL, Some(WRITE), Some(WRITE)),
            (false, "read-only", Some(FULL), Some("read-only")),
        ] {
            let stored = serde_json::from_value(json!({"plan": plan, "sandbox": logged, "hasTurns": true})).unwrap();
            let record = Record { mode_before_plan: recorded.map(String::from), ..Record::default() };
            assert_eq!(mode_before_plan(&stored, &record).map(Mode::id), expected, "{plan} {logged} {recorded:?}");
        }
    }
}
