//! Stock ACP's messages in our vocabulary.

use serde_json::{Value, json};

use super::{Catalog, Entry, Fault, ModelFailure, Reply, ToolCall, ToolResult, TurnEnd, split_model_id};

/// The entry for a `session/update`, if it is one that we show. dsh sends each text whole.
pub(super) fn entry(mut update: Value) -> Option<Entry> {
    let text = |value: &Value| value.as_str().map(String::from);
    Some(match update["sessionUpdate"].as_str()? {
        "agent_message_chunk" => Entry::Message { reasoning: String::new(), text: text(&update["content"]["text"])? },
        "agent_thought_chunk" => Entry::Message { reasoning: text(&update["content"]["text"])?, text: String::new() },
        "tool_call" => Entry::ToolCall(ToolCall {
            id: text(&update["toolCallId"])?,
            name: text(&update["title"])?,
            arguments: update["rawInput"].take(),
        }),
        "tool_call_update" => {
            let blocks = update["content"].as_array().into_iter().flatten();
            Entry::ToolResult(ToolResult {
                call: text(&update["toolCallId"])?,
                text: blocks.filter_map(|block| block["content"]["text"].as_str()).collect::<Vec<_>>().join("\n"),
                failed: match update["status"].as_str()? {
                    "completed" => false,
                    "failed" => true,
                    _ => return None,
                },
                ..ToolResult::default()
            })
        }
        "usage_update" => Entry::Context { used: update["used"].as_u64(), size: update["size"].as_u64() },
        _ => return None,
    })
}

/// ACP has no update for the todo list, so the call that writes it stands in.
pub(super) fn todos(entry: &Entry) -> Option<Entry> {
    let Entry::ToolCall(ToolCall { name, arguments, .. }) = entry else { return None };
    let items = serde_json::from_value(arguments.get("todos").filter(|_| name == "todo_write")?.clone()).ok()?;
    Some(Entry::Todos { items })
}

pub(super) fn turn_end(answer: Result<Value, Fault>) -> TurnEnd {
    let message = match answer {
        Ok(answer) if answer["stopReason"] == "cancelled" => return TurnEnd::Aborted,
        Ok(answer) if answer["stopReason"] == "max_tokens" => return TurnEnd::MaxTokens,
        Ok(_) => return TurnEnd::Completed,
        Err(Fault::Refused { message, .. }) => message,
        Err(other) => other.to_string(),
    };
    TurnEnd::Error { error: ModelFailure { message, ..ModelFailure::default() } }
}

pub(super) fn permission_outcome(reply: &Reply) -> Value {
    match reply {
        Reply::Allow => json!({"outcome": {"outcome": "selected", "optionId": "allow-once"}}),
        Reply::Deny { .. } => json!({"outcome": {"outcome": "selected", "optionId": "reject-once"}}),
        _ => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

/// Adds the models that the answer to `session/new` or `session/resume` lists.
pub(super) fn learn_models(catalog: &mut Catalog, opened: &Value) {
    let items = |value: &Value, key: &str| value[key].as_array().cloned().unwrap_or_default();
    let models = items(opened, "configOptions").into_iter().filter(|option| option["id"] == "model");
    for choice in models.flat_map(|option| items(&option, "options")).flat_map(|group| items(&group, "options")) {
        if let (Some(value), Some(name)) = (choice["value"].as_str(), choice["name"].as_str()) {
            let (route, api_name) = split_model_id(value);
            catalog.learn(&route, &api_name, name);
        }
    }
}
