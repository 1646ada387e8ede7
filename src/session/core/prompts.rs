//! Takes in what the user sends: messages, steering and slash commands.

use super::jobs::{Job, Origin};
use super::turn::{Phase, Queued};
use super::{Order, Session, Why};
use crate::dsh::{Message, Mode, Part};
use crate::paseo::{Command, Delivery, Event, Id, Level, Prompt, PromptInput, PromptResult, Row};
use crate::timeline::prompt;

const USAGE: &str = "usage";

/// What a prompt asks for.
pub(super) enum Work {
    Message(Message),
    Command(String),
    /// dsh's own `/plan` and `/permission` would switch behind Paseo's back, and `/plan` would not make it read-only.
    Switch {
        mode: String,
        then: Option<Message>,
    },
    ShowMode,
    Usage,
}

impl Session {
    pub(super) fn prompt(&mut self, Prompt { client_message_id, delivery, input, clear_pending_permissions }: Prompt) {
        let joined = self
            .turn
            .as_ref()
            .filter(|turn| turn.phase == Phase::Running && !self.choices.is_plain)
            .map(|turn| turn.id.clone());
        let accepted = self.read(input).and_then(|(text, work)| match (delivery, work, joined) {
            (Delivery::Auto, work, _) => Ok((text, work, None)),
            (Delivery::Steer, work @ Work::Message(_), Some(turn)) => Ok((text, work, Some(turn))),
            // Paseo then stops the turn and sends the prompt again.
            (Delivery::Steer, ..) => Err("There is no turn that this message can join.".to_owned()),
        });
        let (text, work, joined) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => return self.events.push(Event::refused_prompt(self.id.clone(), client_message_id, error)),
        };
        let id = match &work {
            Work::Message(message) | Work::Switch { then: Some(message), .. } => Some(message.id.clone()),
            _ => None,
        };
        let echo = Row::UserMessage {
            text,
            message_id: id.clone(),
            client_message_id: Some(client_message_id.clone()),
            revert_token: id,
        };
        self.timeline.add(echo, &mut self.events);
        let result = match (work, joined) {
            (Work::Message(message), Some(turn)) => {
                self.jobs.push_back(Job::Send { turn: turn.clone(), message: Message { steer: true, ..message } });
                // The message first, so that the model has it when the refusal lets it go on.
                self.dispatch();
                PromptResult::Steer { turn_id: turn }
            }
            (work, _) => {
                let id = self.timeline.fresh_id();
                self.queued.push_back(Queued { id: id.clone(), work: Some(work) });
                PromptResult::Turn { turn_id: id }
            }
        };
        if clear_pending_permissions {
            self.deny_all();
        }
        self.events.push(Event::PromptResult { session_id: self.id.clone(), client_message_id, result });
    }

    /// The text to show, and what to do.
    fn read(&mut self, input: PromptInput) -> Result<(String, Work), String> {
        let id = self.timeline.fresh_id().to_string();
        let message = |parts| Message { id, parts, steer: false };
        let (name, arguments) = match input {
            PromptInput::Message { content } => {
                let prompt::Rendered { shown, parts } = prompt::render(content).map_err(|error| error.to_string())?;
                return Ok((shown, Work::Message(message(parts))));
            }
            PromptInput::Command { name, arguments } => (name, arguments),
        };
        let arguments = arguments.trim();
        let line = format!("/{name} {arguments}").trim_end().to_owned();
        let text = |text: &str| vec![Part::Text { text: text.to_owned() }];
        let is_command = self.commands.iter().any(|command| command.name == name && !command.is_skill);
        let work = match (name.as_str(), arguments) {
            (USAGE, _) => Work::Usage,
            ("permission", "") => Work::ShowMode,
            ("permission", mode) => Work::Switch { mode: mode.to_owned(), then: None },
            ("plan", "off") if self.choices.mode() != Mode::Plan => Work::ShowMode,
            ("plan", "off") => Work::Switch { mode: self.choices.mode_after_plan().to_string(), then: None },
            ("plan", task) => {
                Work::Switch { mode: Mode::Plan.to_string(), then: (!task.is_empty()).then(|| message(text(task))) }
            }
            _ if is_command => Work::Command(line.clone()),
            _ => Work::Message(message(text(&line))),
        };
        Ok((line, work))
    }

    /// Gives a turn that has just begun its jobs.
    pub(super) fn plan(&mut self, turn: Id, work: Work) {
        if self.child.as_ref().is_some_and(|child| child.is_impaired) {
            self.jobs.push_back(Job::Park(Why::Impaired));
        }
        match work {
            Work::Message(message) => self.jobs.push_back(Job::Send { turn, message }),
            Work::Command(line) => self.jobs.push_back(Job::Command { turn, line }),
            Work::Switch { mode, then } => {
                self.jobs.push_back(Job::switch(mode, Origin::Command(turn.clone())));
                self.jobs.extend(then.map(|message| Job::Send { turn, message }));
            }
            Work::ShowMode => self.show_mode(),
            Work::Usage => {
                self.turn.iter_mut().for_each(|turn| turn.phase = Phase::Reporting);
                self.orders.push(Order::Balance { turn });
            }
        }
    }

    pub(super) fn show_mode(&mut self) {
        let mode = crate::session::choices::mode(self.choices.mode());
        self.timeline.notify(Level::Info, format!("Mode: {} ({}).", mode.label, mode.id), &mut self.events);
    }

    pub(super) fn report_usage(&mut self, id: &Id, balance: &str) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.id == *id && turn.phase == Phase::Reporting) {
            turn.phase = Phase::Running;
            let (text, message_id) = (self.meter.report(self.context_window(), balance), self.timeline.fresh_id());
            self.timeline.add(Row::AssistantMessage { text, message_id }, &mut self.events);
        }
    }

    pub(super) fn publish_commands(&mut self) {
        let description = "Show tokens, speed, estimated cost and balance".to_owned();
        let mut commands = vec![Command { name: Id::fixed(USAGE), description, argument_hint: None }];
        for command in &self.commands {
            if let Some(name) = Id::new(&command.name).filter(|name| commands.iter().all(|known| known.name != *name)) {
                commands.push(Command {
                    name,
                    description: command.description.clone(),
                    argument_hint: command.hint.clone(),
                });
            }
        }
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        self.events.push(Event::Commands { session_id: self.id.clone(), commands });
    }
}
