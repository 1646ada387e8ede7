//! Tools with which the agent organises its work: subagents, plans, questions, todos, skills and goals.

use std::collections::HashMap;

use serde_json::Value;

use super::other::note;
use super::{Call, Stage, cap, cut};
use crate::paseo::{Icon, ToolDetail};

pub fn subagent(call: Call, kind: Option<&str>) -> Option<ToolDetail> {
    // A subagent in the background answers in its own view, and its id tells the user nothing.
    let answer = call.answer().filter(|text| !text.starts_with("started subagent "));
    let log = cut::pair(call.text("prompt")?, answer.unwrap_or_default());
    let description = call.text("description").map(|text| cut::line([text], super::SUMMARY_CHARS));
    Some(ToolDetail::SubAgent { sub_agent_type: kind.map(str::to_owned), description, log })
}

pub fn preset_run(call: Call) -> Option<ToolDetail> {
    let task = call.text("task")?;
    let log = match call.stage {
        Stage::Running { output } if !output.is_empty() => cut::tail(output),
        _ => cut::pair(task, call.answer().unwrap_or_default()),
    };
    let description = Some(cut::line([task], super::SUMMARY_CHARS));
    Some(ToolDetail::SubAgent { sub_agent_type: call.label("preset"), description, log })
}

pub fn plan(call: Call) -> Option<ToolDetail> {
    Some(ToolDetail::Plan { text: cap(call.text("plan")?) })
}

pub fn questions(call: Call) -> Option<ToolDetail> {
    let questions = call.arguments["questions"].as_array()?;
    let reply = call.answer().map(json).unwrap_or_default();
    let mut answers: HashMap<_, _> = list(&reply["answers"]).map(|answer| (answer["id"].as_str(), answer)).collect();
    let mut lines = Vec::new();
    for question in questions {
        lines.push(question["question"].as_str()?.to_owned());
        if let Some(answer) = answers.remove(&question["id"].as_str()) {
            let given: Vec<_> =
                list(&answer["selected"]).chain([&answer["custom"]]).filter_map(Value::as_str).collect();
            lines.push(if given.is_empty() { "No answer".into() } else { format!("Answer: {}", given.join("; ")) });
        } else {
            lines.extend(
                list(&question["options"]).filter_map(|option| Some(format!("- {}", option["label"].as_str()?))),
            );
        }
        lines.push(String::new());
    }
    let unread = call.answer().filter(|_| !reply["answers"].is_array()).unwrap_or_default();
    let text = cut::pair(lines.join("\n").trim_end(), unread);
    Some(note(Icon::Brain, questions.first()?["question"].as_str(), text))
}

/// The list itself has a row of its own.
pub fn todos(call: Call) -> Option<ToolDetail> {
    let todos = call.arguments["todos"].as_array()?;
    let done = todos.iter().filter(|todo| todo["status"] == "completed").count();
    Some(note(Icon::Brain, Some(&format!("{done} of {} done", todos.len())), String::new()))
}

/// The result is the skill's whole text, which is for the model.
pub fn skill(call: Call) -> Option<ToolDetail> {
    Some(note(Icon::Sparkles, Some(call.text("name")?), String::new()))
}

pub fn goal(call: Call) -> Option<ToolDetail> {
    let reply = call.answer().map(json).unwrap_or_default();
    let goal = &reply["goal"];
    let objective = goal["objective"].as_str().or(call.text("objective"));
    let state = match (goal["phase"].as_str(), goal["roundsStarted"].as_u64(), goal["maxGoalRounds"].as_u64()) {
        (Some(phase), Some(started), Some(most)) => format!("Goal {phase}, {started} of {most} rounds started."),
        _ if reply.get("goal").is_some_and(Value::is_null) => "There is no goal.".into(),
        _ => call.answer().or(call.text("action")).unwrap_or_default().into(),
    };
    let state =
        [Some(state.as_str()), call.text("blocked_reason")].into_iter().flatten().collect::<Vec<_>>().join("\n");
    Some(note(Icon::Sparkles, objective.or(call.text("action")), cut::pair(objective.unwrap_or_default(), &state)))
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
