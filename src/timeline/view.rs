//! The rows of one agent: its text, merged into few pieces, and its open tool calls.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::Span;

use super::cards::{self, Stage};
use super::{notices, prompt};
use crate::dsh::{Entry, Goal, TextKind, TodoItem, ToolCall, ToolResult, TurnEnd};
use crate::paseo::{CompactionStatus, CompactionTrigger, Event, Id, Ids, Item, Row, Todo, TodoStatus, ToolStatus};

/// Each update of a running command repeats its card, so they are few and hold only the end of its output.
const OUTPUT_PACE: Duration = Duration::from_millis(400);
const OUTPUT_BYTES: usize = 8 << 10;

/// Where rows are written.
pub(super) struct Pen<'a> {
    pub ids: &'a mut Ids,
    pub out: &'a mut Vec<Event>,
    pub timestamp: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct View {
    pub session_id: Id,
    pace: Duration,
    stream: Option<Stream>,
    calls: Vec<OpenCall>,
    compaction: Option<CompactionTrigger>,
    goal: Option<Goal>,
}

/// The message that the model is writing.
#[derive(Debug)]
struct Stream {
    message_id: Id,
    /// The kinds that have had a piece; the latest is last.
    kinds: Vec<TextKind>,
    held: String,
    /// Nothing more is sent before this.
    quiet_until: Instant,
}

#[derive(Debug)]
struct OpenCall {
    /// Our own: some models use one id for many calls.
    id: Id,
    call: ToolCall,
    output: String,
    shown_at: Instant,
    has_news: bool,
    _span: Span,
}

impl View {
    pub fn new(session_id: Id, pace: Duration) -> Self {
        Self { session_id, pace, stream: None, calls: Vec::new(), compaction: None, goal: None }
    }

    pub fn show(&mut self, now: Instant, entry: Entry, pen: &mut Pen) {
        if let Some((level, message)) = notices::about(&entry, self.goal.as_ref()) {
            self.add(Row::Notification { level, message }, pen);
        }
        match entry {
            Entry::Prompt { id, texts, images } => self.add(stored_message(id, prompt::shown(&texts, images)), pen),
            Entry::CommandRun { id, line } => self.add(stored_message(id, line), pen),
            Entry::CommandDone { failed: false, text: Some(text) } => self.say(text, pen),
            Entry::Delta { kind, text } if !text.is_empty() => self.stream(now, kind, &text, pen),
            Entry::Message { reasoning, text } => {
                let streamed = self.end_message(pen);
                if !reasoning.is_empty() && !streamed.contains(&TextKind::Reasoning) {
                    self.add(Row::Reasoning { text: reasoning }, pen);
                }
                if !text.is_empty() && !streamed.contains(&TextKind::Answer) {
                    self.say(text, pen);
                }
            }
            // Text cannot be withdrawn, so the next attempt is a new message.
            Entry::Retry { .. } | Entry::Requested {} => drop(self.end_message(pen)),
            Entry::ToolCall(call) => {
                let (id, _span) = (pen.ids.fresh(), tracing::info_span!("tool", name = call.name));
                let open = OpenCall { id, call, output: String::new(), shown_at: now, has_news: false, _span };
                self.add(open.row(ToolStatus::Running), pen);
                self.calls.push(open);
            }
            Entry::ToolOutput { call, text } => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == call) {
                    open.output.push_str(&text);
                    open.output.drain(..open.output.ceil_char_boundary(open.output.len().saturating_sub(OUTPUT_BYTES)));
                    open.has_news = true;
                }
            }
            Entry::ToolResult(result) => self.finish(&result, pen),
            Entry::Todos { items } => self.add(Row::Todo { items: items.into_iter().map(todo).collect() }, pen),
            Entry::CompactionStarted { manual } => {
                let trigger = if manual { CompactionTrigger::Manual } else { CompactionTrigger::Auto };
                self.compaction = Some(trigger);
                self.add(Row::Compaction { status: CompactionStatus::Loading, trigger }, pen);
            }
            Entry::CompactionEnded { .. } => self.end_compaction(pen),
            Entry::Goal { goal, .. } => self.goal = goal,
            Entry::TurnEnded(TurnEnd::Error { .. }) => drop(self.end_message(pen)),
            Entry::TurnEnded(_) => self.settle(&ToolStatus::Canceled, pen),
            _ => {}
        }
    }

    pub fn add(&mut self, row: Row, pen: &mut Pen) {
        self.flush(pen);
        self.write(row, pen);
    }

    fn write(&self, row: Row, pen: &mut Pen) {
        let id = if let Row::ToolCall { call_id, .. } = &row { call_id.clone() } else { pen.ids.fresh() };
        pen.out.push(Event::Item {
            session_id: self.session_id.clone(),
            item: Item { id, row },
            timestamp: pen.timestamp,
        });
    }

    fn say(&mut self, text: String, pen: &mut Pen) {
        self.add(Row::AssistantMessage { text, message_id: pen.ids.fresh() }, pen);
    }

    fn stream(&mut self, now: Instant, kind: TextKind, text: &str, pen: &mut Pen) {
        let is_new_kind = self.stream.as_ref().is_none_or(|stream| stream.kinds.last() != Some(&kind));
        if is_new_kind {
            self.flush(pen);
        }
        let new = || Stream { message_id: pen.ids.fresh(), kinds: Vec::new(), held: String::new(), quiet_until: now };
        let stream = self.stream.get_or_insert_with(new);
        if is_new_kind {
            stream.kinds.push(kind);
            stream.quiet_until = now;
        }
        stream.held.push_str(text);
        self.tick(now, pen);
    }

    pub fn flush(&mut self, pen: &mut Pen) {
        let Some(stream) = self.stream.as_mut().filter(|stream| !stream.held.is_empty()) else { return };
        let text = std::mem::take(&mut stream.held);
        let row = match stream.kinds.last() {
            Some(TextKind::Reasoning) => Row::Reasoning { text },
            _ => Row::AssistantMessage { text, message_id: stream.message_id.clone() },
        };
        self.write(row, pen);
    }

    /// Returns the kinds of text that were streamed.
    fn end_message(&mut self, pen: &mut Pen) -> Vec<TextKind> {
        self.flush(pen);
        self.stream.take().map(|stream| stream.kinds).unwrap_or_default()
    }

    fn finish(&mut self, result: &ToolResult, pen: &mut Pen) {
        let Some(at) = self.calls.iter().position(|open| open.call.id == result.call) else { return };
        let OpenCall { id: call_id, call, .. } = self.calls.remove(at);
        let (detail, status) = (cards::detail(&call, Stage::Done(result)), cards::status(result));
        self.add(Row::ToolCall { call_id, name: call.name, detail, status }, pen);
        for url in result.images.iter().filter_map(|path| url::Url::from_file_path(path).ok()) {
            self.say(format!("![Image]({})", url.as_str().replace('(', "%28").replace(')', "%29")), pen);
        }
    }

    fn end_compaction(&mut self, pen: &mut Pen) {
        // Paseo has no status for a failed one, and `Loading` would spin for ever. A notice tells of the failure.
        if let Some(trigger) = self.compaction.take() {
            self.add(Row::Compaction { status: CompactionStatus::Completed, trigger }, pen);
        }
    }

    pub fn settle(&mut self, status: &ToolStatus, pen: &mut Pen) {
        self.end_message(pen);
        self.end_compaction(pen);
        for open in std::mem::take(&mut self.calls) {
            self.write(open.row(status.clone()), pen);
        }
    }

    pub fn call(&self, id: &str) -> Option<(&Id, &ToolCall)> {
        self.calls.iter().find(|open| open.call.id == id).map(|open| (&open.id, &open.call))
    }

    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty() || self.compaction.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let text = self.stream.iter().filter(|stream| !stream.held.is_empty()).map(|stream| stream.quiet_until);
        text.chain(self.calls.iter().filter_map(OpenCall::due)).min()
    }

    pub fn tick(&mut self, now: Instant, pen: &mut Pen) {
        if let Some(stream) = self.stream.as_mut().filter(|stream| !stream.held.is_empty() && stream.quiet_until <= now)
        {
            stream.quiet_until = now + self.pace;
            self.flush(pen);
        }
        let due = self.calls.iter_mut().filter(|open| open.due().is_some_and(|due| due <= now));
        let shown = due.map(|open| {
            (open.shown_at, open.has_news) = (now, false);
            open.row(ToolStatus::Running)
        });
        shown.collect::<Vec<_>>().into_iter().for_each(|row| self.add(row, pen));
    }
}

impl OpenCall {
    fn row(&self, status: ToolStatus) -> Row {
        let detail = cards::detail(&self.call, Stage::Running { output: &self.output });
        Row::ToolCall { call_id: self.id.clone(), name: self.call.name.clone(), detail, status }
    }

    fn due(&self) -> Option<Instant> {
        self.has_news.then(|| self.shown_at + OUTPUT_PACE)
    }
}

fn stored_message(id: String, text: String) -> Row {
    Row::UserMessage { text, message_id: Some(id.clone()), client_message_id: None, revert_token: Some(id) }
}

fn todo(TodoItem { content, status }: TodoItem) -> Todo {
    let status = match status.as_str() {
        "completed" => TodoStatus::Completed,
        "in_progress" => TodoStatus::InProgress,
        _ => TodoStatus::Pending,
    };
    Todo { text: content, completed: status == TodoStatus::Completed, status }
}
