//! dsh's approvals, plan reviews and questions as Paseo's cards, and the user's answers back.

use serde_json::Value;

use crate::dsh::{self, Answer, Reply, ToolCall};
use crate::paseo::{
    Action, Behavior, Id, Intent, PermissionKind, PermissionRequest, PermissionResponse, PlanText, Question,
    QuestionOption, Questions, Variant,
};
use crate::timeline::cards::{self, Stage};

const DISMISS: &str = PermissionResponse::DISMISS;
/// What Paseo's app sends with a plain refusal.
const STOCK_DENIAL: &str = "Denied by user";

pub(super) fn approval(id: Id, call: &ToolCall, reason: Option<String>) -> PermissionRequest {
    let detail = cards::detail(call, Stage::Running { output: "" });
    let argument = |name: &str| call.arguments[name].as_str();
    // Over plain ACP the request has no reason, so it is taken from the call.
    let asked_for = argument("sandbox_permissions")
        .map(|access| format!("Needs {access}: {}", argument("justification").unwrap_or_default()));
    PermissionRequest {
        id,
        name: call.name.clone(),
        title: cards::summary(&call.name, &detail),
        description: reason.or(asked_for).as_deref().map(cards::cap),
        kind: PermissionKind::Tool { detail },
    }
}

pub(super) fn approval_reply(response: &PermissionResponse) -> Reply {
    if response.behavior == Behavior::Allow { Reply::Allow } else { Reply::Deny { feedback: None } }
}

pub(super) fn plan(id: Id, plan_text: String) -> PermissionRequest {
    let action = |id, label, behavior, variant, intent| Action { id: Id::fixed(id), label, behavior, variant, intent };
    let actions = vec![
        action(DISMISS, "Dismiss", Behavior::Deny, Variant::Danger, Some(Intent::Dismiss)),
        action("keep_planning", "Keep planning", Behavior::Deny, Variant::Secondary, None),
        action("approve", "Approve", Behavior::Allow, Variant::Primary, Some(Intent::Implement)),
    ];
    let kind = PermissionKind::Plan { metadata: PlanText { plan_text }, actions };
    PermissionRequest {
        id,
        name: "exit_plan_mode".to_owned(),
        title: "Review the plan".to_owned(),
        description: None,
        kind,
    }
}

pub(super) fn plan_reply(response: &PermissionResponse) -> Reply {
    match response.behavior {
        Behavior::Allow => Reply::Allow,
        Behavior::Deny if response.selected_action_id.as_deref() == Some(DISMISS) => Reply::Dismiss,
        Behavior::Deny => Reply::Deny { feedback: response.message.clone().filter(|message| message != STOCK_DENIAL) },
    }
}

pub(super) fn questions(id: Id, asked: &[dsh::Question]) -> PermissionRequest {
    let option =
        |choice: &dsh::Choice| QuestionOption { label: choice.label.clone(), description: choice.description.clone() };
    let question = |(asked, header): (&dsh::Question, String)| Question {
        question: asked
            .detail
            .iter()
            .fold(asked.question.clone(), |question, detail| format!("{question}\n\n{detail}")),
        header,
        options: asked.options.iter().map(option).collect(),
        multi_select: asked.multi_select,
        allow_other: true,
    };
    PermissionRequest {
        id,
        name: "ask_user_question".to_owned(),
        title: asked.first().map(|first| first.question.clone()).unwrap_or_default(),
        description: None,
        kind: PermissionKind::Question {
            input: Questions { questions: asked.iter().zip(headers(asked)).map(question).collect() },
        },
    }
}

pub(super) fn questions_reply(asked: &[dsh::Question], response: &PermissionResponse) -> Reply {
    let given = response.updated_input.get("answers").filter(|_| response.behavior == Behavior::Allow);
    let Some(given) = given else { return Reply::Dismiss };
    let text = |header: &str| given.get(header).and_then(Value::as_str).unwrap_or_default();
    Reply::Answers {
        answers: asked.iter().zip(headers(asked)).map(|(asked, header)| answer(asked, text(&header))).collect(),
    }
}

/// Paseo keys the answers by header, and dsh's headers may repeat or be missing.
fn headers(asked: &[dsh::Question]) -> Vec<String> {
    let mut headers = Vec::new();
    for question in asked {
        let wanted =
            question.header.as_deref().map(str::trim).filter(|header| !header.is_empty()).unwrap_or("Question");
        let mut candidates = std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted} {number}")));
        headers.extend(candidates.find(|header| !headers.contains(header)));
    }
    headers
}

/// Paseo joins the chosen labels and any typed text with ", ", which a label may hold too.
fn answer(question: &dsh::Question, text: &str) -> Answer {
    let mut selected: Vec<String> = Vec::new();
    let mut rest = text;
    loop {
        let after = |label: &str| {
            let after = rest.strip_prefix(label)?;
            if after.is_empty() { Some(after) } else { after.strip_prefix(", ").filter(|_| question.multi_select) }
        };
        let labels = question.options.iter().map(|choice| &choice.label).filter(|label| !selected.contains(label));
        let Some((label, after)) =
            labels.filter_map(|label| Some((label, after(label)?))).max_by_key(|(label, _)| label.len())
        else {
            return Answer { id: question.id.clone(), selected, custom: (!rest.is_empty()).then(|| rest.to_owned()) };
        };
        selected.push(label.clone());
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn question(header: Option<&str>, multi_select: bool) -> dsh::Question {
        let options = ["Yes", "Yes, do it", "No"].map(|label| json!({"label": label}));
        let question =
            json!({"id": "q", "question": "?", "header": header, "options": options, "multiSelect": multi_select});
        serde_json::from_value(question).unwrap()
    }

    #[test]
    fn headers_become_unique() {
        let asked = [Some("A"), Some("A 2"), Some("A"), None, Some(" ")].map(|header| question(header, false));
        assert_eq!(headers(&asked), ["A", "A 2", "A 3", "Question", "Question 2"]);
    }

    #[test]
    fn labels_are_told_from_each_other_and_from_typed_text() {
        let parsed = |multi_select, text| {
            let Answer { selected, custom, .. } = answer(&question(None, multi_select), text);
            format!("{selected:?} {custom:?}")
        };
        assert_eq!(parsed(false, "Yes, do it"), r#"["Yes, do it"] None"#);
        assert_eq!(parsed(false, "Yes, but later"), r#"[] Some("Yes, but later")"#);
        assert_eq!(parsed(true, "No, Yes, do it, Yes, a, b"), r#"["No", "Yes, do it", "Yes"] Some("a, b")"#);
        assert_eq!(parsed(true, ""), "[] None");
    }
}
