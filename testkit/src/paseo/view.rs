//! One session as Paseo's app shows it, built from events, and the ordering rules that those events must keep.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde_json::{Value, json};

use super::Event;

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Text pieces are joined, a tool call's snapshots are merged, and a notice is a `notification` row.
    pub rows: Vec<Row>,
    pub turns: Vec<Turn>,
    /// The permission requests that are open.
    pub asks: Vec<Value>,
    pub capabilities: Vec<String>,
    pub persistence: Value,
    pub(super) children: Vec<String>,
    /// Prompt results by `clientMessageId`.
    pub(super) results: HashMap<String, Value>,
    latest: HashMap<String, Value>,
    texts: HashMap<String, String>,
    /// The index in `rows` of each tool call.
    calls: HashMap<String, usize>,
    /// Whether a prompt result has named a turn that is yet to start.
    turn_promised: bool,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub item: Value,
    /// When its first event arrived.
    pub at: Instant,
    /// The time that its first event carried.
    pub timestamp: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub id: String,
    /// `started`, `completed`, `failed` or `canceled`.
    pub state: String,
    /// The message and diagnostic of a failed turn.
    pub error: String,
}

impl View {
    /// The newest event of this type, or null.
    pub fn latest(&self, kind: &str) -> &Value {
        self.latest.get(kind).unwrap_or(&Value::Null)
    }

    pub fn config(&self) -> &Value {
        &self.latest("session.config")["config"]
    }

    pub fn usage(&self) -> &Value {
        &self.latest("session.usage")["usage"]
    }

    /// The names of the slash commands.
    pub fn commands(&self) -> Vec<&str> {
        let commands = self.latest("session.commands")["commands"].as_array().into_iter().flatten();
        commands.map(|command| text(&command["name"])).collect()
    }

    pub fn items(&self, kind: &str) -> Vec<&Value> {
        self.rows.iter().map(|row| &row.item).filter(|item| item["type"] == kind).collect()
    }

    /// The texts of the rows of this type.
    pub fn texts(&self, kind: &str) -> Vec<String> {
        self.items(kind).into_iter().map(|item| text(&item["text"]).into()).collect()
    }

    /// The tool calls whose detail is of this type.
    pub fn cards(&self, detail: &str) -> Vec<&Value> {
        self.items("tool_call").into_iter().filter(|call| call["detail"]["type"] == detail).collect()
    }

    /// What the first command printed, without the space around it.
    #[track_caller]
    pub fn first_output(&self) -> &str {
        self.cards("shell")[0]["detail"]["output"].as_str().expect("the command has output").trim()
    }

    /// The status of each tool call.
    pub fn statuses(&self) -> Vec<&str> {
        self.items("tool_call").into_iter().map(|call| text(&call["status"])).collect()
    }

    pub fn notices(&self) -> Vec<&str> {
        self.items("notification").into_iter().map(|item| text(&item["message"])).collect()
    }

    pub fn warnings(&self) -> Vec<&str> {
        let warnings = self.items("notification").into_iter().filter(|item| item["level"] == "warning");
        warnings.map(|item| text(&item["message"])).collect()
    }

    /// The rows from index `first` on, as JSON text to search in.
    pub fn shown_from(&self, first: usize) -> String {
        self.rows.iter().skip(first).map(|row| format!("{}\n", row.item)).collect()
    }

    /// What must look the same live and after a reopen.
    pub fn transcript(&self) -> Vec<Value> {
        let items = self.rows.iter().map(|row| &row.item);
        let lasting = items.filter(|item| item["type"] != "notification" && item["type"] != "error");
        lasting.map(|item| json!(["type", "text", "name", "status", "detail", "items"].map(|key| &item[key]))).collect()
    }

    pub fn is_running(&self) -> bool {
        self.running_turn().is_some()
    }

    /// Whether a subagent's view has stopped saying that it runs.
    pub fn has_ended(&self) -> bool {
        self.turns.iter().any(|turn| turn.state != "started") || self.latest.contains_key("session.closed")
    }

    fn running_turn(&self) -> Option<&str> {
        self.turns.last().filter(|turn| turn.state == "started").map(|turn| turn.id.as_str())
    }

    /// Takes in an event and returns the rule that it breaks.
    pub(super) fn accept(&mut self, event: &Event) -> Option<&'static str> {
        let value = &event.value;
        let kind = text(&value["type"]);
        if let Some(persistence) = value.get("persistence") {
            self.persistence = persistence.clone();
        }
        if kind == "timeline.item" {
            return self.show(value["item"].clone(), event);
        }
        self.latest.insert(kind.into(), value.clone());
        match kind {
            "session.opened" => self.capabilities = strings(&value["capabilities"]),
            "session.ready" if value.get("requestId").is_some() && self.config().is_null() => {
                return Some("a session that is ready before its configuration");
            }
            "session.prompt_result" => return self.settle(value),
            "session.turn" => return self.advance(value),
            "session.permission" => return self.ask(&value["request"]),
            "session.permission_resolved" => self.asks.retain(|ask| ask["id"] != value["permissionId"]),
            "session.notice" => {
                let notice = &value["notice"];
                let message = format!("{}\n{}", text(&notice["title"]), text(&notice["description"]));
                self.push(
                    json!({"type": "notification", "level": notice["severity"], "message": message.trim()}),
                    event,
                );
            }
            "session.runtime_failed" => {
                // Paseo itself ends the turn of a dead session.
                self.asks.clear();
                if let Some(turn) = self.turns.last_mut().filter(|turn| turn.state == "started") {
                    (turn.state, turn.error) = ("failed".into(), error_text(&value["error"]));
                }
            }
            _ => {}
        }
        None
    }

    fn settle(&mut self, event: &Value) -> Option<&'static str> {
        let result = &event["result"];
        let turn = result["turnId"].as_str();
        if self.results.insert(text(&event["clientMessageId"]).into(), result.clone()).is_some() {
            return Some("a second result for a prompt");
        }
        if result["type"] == "turn" {
            self.turn_promised = !self.turns.iter().any(|known| Some(known.id.as_str()) == turn);
        }
        (result["type"] == "steer" && turn != self.running_turn()).then_some("a steer into a turn that is not running")
    }

    fn advance(&mut self, event: &Value) -> Option<&'static str> {
        let (id, state) = (text(&event["turnId"]), text(&event["state"]));
        let turn = Turn { id: id.into(), state: state.into(), error: error_text(&event["error"]) };
        if state == "started" {
            let (reused, overlaps) = (self.turns.iter().any(|known| known.id == id), self.is_running());
            self.turn_promised = false;
            self.turns.push(turn);
            return reused.then_some("a reused turn id").or(overlaps.then_some("overlapping turns"));
        }
        if self.running_turn() != Some(id) {
            return Some("the end of a turn that is not running");
        }
        self.turns.pop();
        self.turns.push(turn);
        let tool_open = self.calls.values().any(|&index| self.rows[index].item["status"] == "running");
        let ask_open = !self.asks.is_empty();
        tool_open.then_some("a tool left running by its turn").or(ask_open.then_some("an ask left open by its turn"))
    }

    fn ask(&mut self, request: &Value) -> Option<&'static str> {
        self.asks.push(request.clone());
        let questions = request["input"]["questions"].as_array().filter(|_| request["kind"] == "question")?;
        let headers: HashSet<&str> = questions.iter().map(|question| text(&question["header"])).collect();
        (headers.len() < questions.len()).then_some("questions that share a header")
    }

    fn show(&mut self, item: Value, event: &Event) -> Option<&'static str> {
        let early = self.turn_promised.then_some("an item before the start of its turn");
        match text(&item["type"]) {
            "assistant_message" | "reasoning" => return self.append(item, event).or(early),
            "tool_call" => {
                let index = *self.calls.entry(text(&item["callId"]).into()).or_insert(self.rows.len());
                match self.rows.get_mut(index) {
                    Some(row) => row.item = item,
                    None => self.push(item, event),
                }
            }
            _ => self.push(item, event),
        }
        early
    }

    /// Paseo passes on only what is new under an item's id, and the app joins the neighbouring pieces of a message.
    fn append(&mut self, mut item: Value, event: &Event) -> Option<&'static str> {
        let whole = text(&item["text"]).to_owned();
        let before = self.texts.insert(text(&item["id"]).into(), whole.clone()).unwrap_or_default();
        let Some(new) = whole.strip_prefix(&before) else { return Some("text that does not extend its item") };
        let message = |item: &Value| item.get("messageId").unwrap_or(&item["id"]).clone();
        let continued = self.rows.last_mut().map(|row| &mut row.item).filter(|last| {
            last["type"] == item["type"] && (item["type"] == "reasoning" || message(last) == message(&item))
        });
        if let Some(Value::String(joined)) = continued.map(|last| &mut last["text"]) {
            joined.push_str(new);
        } else {
            item["text"] = new.into();
            self.push(item, event);
        }
        None
    }

    fn push(&mut self, item: Value, event: &Event) {
        self.rows.push(Row { item, at: event.at, timestamp: event.value["timestamp"].as_str().map(String::from) });
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|value| text(value).into()).collect()
}

/// All that the user reads of an error.
pub(super) fn error_text(error: &Value) -> String {
    format!("{}\n{}", text(&error["message"]), text(&error["diagnostic"])).trim().into()
}
