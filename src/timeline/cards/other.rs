//! Cards of plain text, for tools that Paseo has no card for.

use std::fmt::Write;

use serde_json::Value;

use super::{Call, SUMMARY_CHARS, Stage, cut};
use crate::paseo::{Icon, ToolDetail};

/// Any tool: its arguments, one a line, and then its result.
pub fn any(call: Call) -> ToolDetail {
    let mut arguments = String::new();
    match call.arguments {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(text) => writeln!(arguments, "{name}: {text}"),
                    other => writeln!(arguments, "{name}: {other}"),
                }
                .ok();
            }
            arguments.pop();
        }
        Value::String(unparsed) => arguments.push_str(unparsed),
        other => arguments = other.to_string(),
    }
    let label = call.arguments.as_object().and_then(|fields| fields.values().find_map(Value::as_str));
    note(Icon::Wrench, label, cut::pair(&arguments, output(call)))
}

/// A tool that runs the program in its argument `source`.
pub fn program(call: Call, source: &str, label: Option<&str>) -> Option<ToolDetail> {
    Some(note(Icon::SquareTerminal, label, cut::pair(call.text(source)?, output(call))))
}

/// `text` is already cut.
pub fn note(icon: Icon, label: Option<&str>, text: String) -> ToolDetail {
    ToolDetail::PlainText {
        label: label.map(|label| cut::line([label], SUMMARY_CHARS)).filter(|label| !label.is_empty()),
        text: Some(text).filter(|text| !text.is_empty()),
        icon: Some(icon),
    }
}

fn output(call: Call<'_>) -> &str {
    match call.stage {
        Stage::Running { output } => output,
        Stage::Done(_) => call.answer().unwrap_or_default(),
    }
}
