//! Puts an agent's approvals, plans and questions to the user of a terminal.

use std::io::{self, IsTerminal};

use serde_json::{Map, Value};

use super::terminal;
use crate::paseo::{Behavior, PermissionKind, PermissionRequest, PermissionResponse, Question, ToolDetail};

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// With nobody at a terminal, the answer is no.
pub fn response_to(request: &PermissionRequest) -> PermissionResponse {
    if !is_possible() {
        terminal::say(format!("Denied, as there is no terminal to ask on: {}", request.title));
        return PermissionResponse::dismissal();
    }
    converse(request).unwrap_or_else(PermissionResponse::dismissal)
}

/// `None` if the input ends.
fn converse(request: &PermissionRequest) -> Option<PermissionResponse> {
    let subject = match &request.kind {
        PermissionKind::Question { input } => {
            let answers =
                input.questions.iter().map(|question| Some((question.header.clone(), Value::from(answer(question)?))));
            let updated_input =
                Map::from_iter([("answers".to_owned(), answers.collect::<Option<Map<_, _>>>()?.into())]);
            return Some(PermissionResponse { updated_input, ..Behavior::Allow.into() });
        }
        PermissionKind::Plan { metadata, .. } => &metadata.plan_text,
        // The title is cut, and a command must be seen whole.
        PermissionKind::Tool { detail: ToolDetail::Shell { command, .. } } => command,
        PermissionKind::Tool { detail: ToolDetail::Write { file_path, .. } | ToolDetail::Edit { file_path, .. } } => {
            file_path
        }
        PermissionKind::Tool { .. } => &request.title,
    };
    terminal::say(format!(
        "\n{}: {subject}\n{}\nAllow? [y/N]",
        request.name,
        request.description.as_deref().unwrap_or_default()
    ));
    let is_allowed = matches!(read_line()?.to_lowercase().as_str(), "y" | "yes");
    Some(if is_allowed { Behavior::Allow } else { Behavior::Deny }.into())
}

fn answer(question: &Question) -> Option<String> {
    terminal::say(format!("\n{}", question.question));
    for (number, option) in (1..).zip(&question.options) {
        terminal::say(format!("  {number}. {}", option.label));
    }
    let line = read_line()?;
    let label =
        |word: &str| Some(question.options.get(word.trim().parse::<usize>().ok()?.checked_sub(1)?)?.label.as_str());
    Some(
        line.split(',').map(label).collect::<Option<Vec<_>>>().map_or_else(|| line.clone(), |labels| labels.join(", ")),
    )
}

fn read_line() -> Option<String> {
    Some(io::stdin().lines().next()?.ok()?.trim().to_owned())
}
