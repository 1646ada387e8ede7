//! Takes in what the user sends: messages, steering and slash commands.

use super::jobs::{Job, Origin};
use super::turn::{Phase, Queued};
use super::{Order, Session, Why};
use crate::dsh::{Message, Mode};
use crate::paseo::{Command, Content, Delivery, Event, Id, Level, Prompt, PromptInput, PromptResult, Row};
use crate::timeline::prompt;

const USAGE: &str = "usage";

/// What a prompt asks for.
pub(super) enum Work {
    Message(Message),
    Command {
        /// That of its row.
        id: String,
        line: String,
    },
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
            (Delivery::Steer, work @ (Work::Message(_) | Work::ShowMode | Work::Usage), Some(turn)) => {
                Ok((text, work, Some(turn)))
            }
            // Paseo then stops the turn and sends the prompt again.
            (Delivery::Steer, ..) => Err("There is no turn that this message can join.".to_owned()),
        });
        let (text, work, joined) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => return self.events.push(Event::refused_prompt(self.id.clone(), client_message_id, error)),
        };
        let id = match &work {
            Work::Message(message) | Work::Switch { then: Some(message), .. } => Some(message.id.clone()),
            Work::Command { id, .. } => Some(id.clone()),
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
                self.turn.iter_mut().for_each(|turn| turn.unread.push(message.id.clone()));
                self.jobs.push_back(Job::Send { turn: turn.clone(), message: Message { steer: true, ..message } });
                // The message first, so that the model has it when the refusal lets it go on.
                self.dispatch();
                PromptResult::Steer { turn_id: turn }
            }
            (Work::Usage, Some(turn)) => {
                self.orders.push(Order::Balance { turn: None });
                PromptResult::Steer { turn_id: turn }
            }
            (Work::ShowMode, Some(turn)) => {
                self.show_mode();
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
        let message = |content| {
            let prompt::Rendered { shown, parts } = prompt::render(content).map_err(|error| error.to_string())?;
            Ok::<_, String>((shown, Message { id: id.clone(), parts, steer: false }))
        };
        let (name, arguments, attached) = match input {
            PromptInput::Command { name, arguments } => (name, arguments, Vec::new()),
            PromptInput::Message { mut content } => match self.take_command(&mut content) {
                Some((name, arguments)) => (name, arguments, content),
                None => return message(content).map(|(shown, message)| (shown, Work::Message(message))),
            },
        };
        let arguments = arguments.trim();
        let line = format!("/{name} {arguments}").trim_end().to_owned();
        let work = match (name.as_str(), arguments) {
            ("plan", task) if task != "off" => {
                let has_message = !task.is_empty() || !attached.is_empty();
                let content = [Content::typed(task.to_owned())].into_iter().chain(attached).collect();
                let then = has_message.then(|| message(content)).transpose()?.map(|(_, message)| message);
                Work::Switch { mode: Mode::Plan.to_string(), then }
            }
            _ if !attached.is_empty() => return Err(format!("/{name} takes no attachments. Send it alone.")),
            (USAGE, _) => Work::Usage,
            ("permission", "") => Work::ShowMode,
            ("permission", mode) => Work::Switch { mode: mode.to_owned(), then: None },
            ("plan", _) if self.choices.mode() != Mode::Plan => Work::ShowMode,
            ("plan", _) => Work::Switch { mode: self.choices.mode_after_plan().to_string(), then: None },
            _ if self.is_command(&name) => Work::Command { id, line: line.clone() },
            _ => Work::Message(message(vec![Content::typed(line.clone())])?.1),
        };
        Ok((line, work))
    }

    /// Paseo takes a command for prose if it is sent during a turn, with an attachment or with a line break after its
    /// name. `/plan` would then not restrict the agent. Returns its name and arguments, and leaves the attachments.
    fn take_command(&self, content: &mut Vec<Content>) -> Option<(String, String)> {
        let (at, text) = content.iter().enumerate().find_map(|(at, part)| Some((at, part.as_typed()?)))?;
        let line = text.trim().strip_prefix('/').filter(|_| !self.is_one_off)?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let command = self.is_command(name).then(|| (name.to_owned(), arguments.to_owned()))?;
        content.remove(at);
        Some(command)
    }

    /// A skill is not one: dsh finds its name in a message.
    fn is_command(&self, name: &str) -> bool {
        [USAGE, "plan", "permission"].contains(&name)
            || self.commands.iter().any(|command| command.name == name && !command.is_skill)
    }

    /// Gives a turn that has just begun its jobs.
    pub(super) fn plan(&mut self, turn: Id, work: Work) {
        if self.child.as_ref().is_some_and(|child| child.is_impaired) {
            self.jobs.push_back(Job::Park(Why::Impaired));
        }
        match work {
            Work::Message(message) => self.jobs.push_back(Job::Send { turn, message }),
            Work::Command { id, line } => {
                self.turn.iter_mut().for_each(|turn| turn.command = Some(id.clone()));
                self.jobs.push_back(Job::Command { turn, line });
            }
            Work::Switch { mode, then } => {
                self.jobs.push_back(Job::switch(mode, Origin::Command(turn.clone())));
                self.jobs.extend(then.map(|message| Job::Send { turn, message }));
            }
            Work::ShowMode => self.show_mode(),
            Work::Usage => {
                self.turn.iter_mut().for_each(|turn| turn.phase = Phase::Reporting);
                self.orders.push(Order::Balance { turn: Some(turn) });
            }
        }
    }

    pub(super) fn show_mode(&mut self) {
        let mode = crate::session::choices::mode(self.choices.mode());
        self.timeline.notify(Level::Info, format!("Mode: {} ({}).", mode.label, mode.id), &mut self.events);
    }

    pub(super) fn report_usage(&mut self, id: Option<&Id>, balance: &str) {
        let text = self.meter.report(self.context_window(), balance);
        // The turn that it was asked in may be over by now, and an answer belongs in one.
        let Some(id) = id else { return self.timeline.notify(Level::Info, text.replace("**", ""), &mut self.events) };
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.id == *id && turn.phase == Phase::Reporting) {
            turn.phase = Phase::Running;
            let message_id = self.timeline.fresh_id();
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
