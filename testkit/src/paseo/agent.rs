//! The controls that the app offers for one session.

use std::sync::Arc;

use serde_json::{Value, json};

use super::link::Link;
use super::view::{error_text, text};
use super::{Pending, Prompt, Refusal, Turn, View, fresh_id, merged};

/// A handle on a session. Its view stays readable after the session or the daemon has ended.
#[derive(Clone)]
pub struct Agent {
    link: Arc<Link>,
    id: String,
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Agent {}", self.id)
    }
}

impl Agent {
    pub(super) fn new(link: &Arc<Link>, id: String) -> Agent {
        Agent { link: Arc::clone(link), id }
    }

    /// The `sessionId` of its events.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// A copy of what the app shows now.
    pub fn view(&self) -> View {
        self.look(View::clone)
    }

    /// Reads the view without copying it.
    pub fn look<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(&self.link.received().views[&self.id])
    }

    /// The assistant's messages.
    pub fn said(&self) -> Vec<String> {
        self.look(|view| view.texts("assistant_message"))
    }

    pub fn persistence(&self) -> Value {
        self.look(|view| view.persistence.clone())
    }

    /// Its subagents' sessions.
    pub fn children(&self) -> Vec<Agent> {
        self.look(|view| view.children.iter().map(|id| Agent::new(&self.link, id.clone())).collect())
    }

    #[track_caller]
    pub fn wait(&self, what: &str, mut holds: impl FnMut(&View) -> bool) {
        self.wait_for(what, |view| holds(view).then_some(()));
    }

    #[track_caller]
    fn wait_for<T>(&self, what: &str, mut find: impl FnMut(&View) -> Option<T>) -> T {
        self.link.wait(what, |received| find(&received.views[&self.id]))
    }

    /// Waits until it has this many subagents, and returns the last of them.
    #[track_caller]
    pub fn child(&self, count: usize) -> Agent {
        Agent::new(&self.link, self.wait_for("a subagent", |view| view.children.get(count - 1).cloned()))
    }

    /// Sends a prompt and returns its result.
    #[track_caller]
    pub fn submit(&self, prompt: impl Into<Prompt>) -> Result<Value, Refusal> {
        let message = fresh_id();
        let prompt = prompt.into().into_wire(&message);
        self.link.send(json!({"type": "session.prompt", "sessionId": self.id, "prompt": prompt}))?;
        let result = self.wait_for("the prompt's result", |view| view.results.get(&message).cloned());
        if result["type"] == "failed" { Err(Refusal(error_text(&result["error"]))) } else { Ok(result) }
    }

    /// Sends a prompt that starts or joins a turn, and returns the turn's id.
    #[track_caller]
    pub fn begin(&self, prompt: impl Into<Prompt>) -> String {
        let result = self.submit(prompt).expect("the prompt is accepted");
        result["turnId"].as_str().expect("the prompt has a turn").into()
    }

    /// Waits for the end of a turn, however it ends.
    #[track_caller]
    pub fn end_of(&self, turn: &str) -> Turn {
        self.wait_for("the turn's end", |view| {
            view.turns.iter().rfind(|known| known.id == turn && known.state != "started").cloned()
        })
    }

    /// Waits for a turn to complete.
    #[track_caller]
    pub fn finish(&self, turn: &str) {
        let end = self.end_of(turn);
        assert_eq!(end.state, "completed", "{}", end.error);
    }

    /// Sends a prompt or a command and waits until it is done. A failed turn and a refused prompt are both errors.
    #[track_caller]
    pub fn try_run(&self, prompt: impl Into<Prompt>) -> Result<(), Refusal> {
        let result = self.submit(prompt)?;
        let Some(turn) = result["turnId"].as_str() else { return Ok(()) };
        let end = self.end_of(turn);
        assert_ne!(end.state, "canceled", "the turn was canceled");
        if end.state == "failed" { Err(Refusal(end.error)) } else { Ok(()) }
    }

    #[track_caller]
    pub fn run(&self, prompt: impl Into<Prompt>) {
        self.try_run(prompt).expect("the turn completes");
    }

    /// Runs a prompt that must fail, and returns the error.
    #[track_caller]
    pub fn fails(&self, prompt: impl Into<Prompt>) -> String {
        self.try_run(prompt).expect_err("the turn fails").0
    }

    /// Waits for a permission request, a plan or a question.
    #[track_caller]
    pub fn ask(&self) -> Value {
        self.wait_for("a permission request", |view| view.asks.first().cloned())
    }

    /// Answers a request and waits until its card is gone.
    #[track_caller]
    pub fn respond(&self, ask: &Value, response: Value) {
        let input = json!({"type": "session.permission", "sessionId": self.id, "permissionId": ask["id"], "response": response});
        self.link.send(input).expect("the answer is accepted");
        self.wait("the request to be resolved", |view| view.asks.iter().all(|open| open["id"] != ask["id"]));
    }

    /// Allows a request without naming a button, as Paseo's command line does.
    #[track_caller]
    pub fn allow(&self, ask: &Value) {
        self.respond(ask, json!({"behavior": "allow"}));
    }

    #[track_caller]
    pub fn deny(&self, ask: &Value) {
        self.respond(ask, json!({"behavior": "deny"}));
    }

    /// Presses one of a request's `actions`.
    #[track_caller]
    pub fn press(&self, ask: &Value, action: &Value) {
        let mut response = json!({"behavior": action["behavior"], "selectedActionId": action["id"]});
        if action["behavior"] == "deny" {
            response["message"] = "Denied by user".into();
        }
        self.respond(ask, response);
    }

    /// Fills in a question card, one answer for each question.
    #[track_caller]
    pub fn answer(&self, ask: &Value, answers: &[&str]) {
        let questions = ask["input"]["questions"].as_array().expect("it is a question");
        let answers: Value =
            questions.iter().zip(answers).map(|(asked, &said)| (text(&asked["header"]), said)).collect();
        let input = merged(ask["input"].clone(), json!({"answers": answers}));
        self.respond(ask, json!({"behavior": "allow", "updatedInput": input}));
    }

    /// Sends a request about this session.
    #[track_caller]
    pub fn request(&self, input: Value) -> Pending {
        Pending::send(&self.link, merged(input, json!({"sessionId": self.id})))
    }

    #[track_caller]
    pub fn try_configure(&self, changes: Value) -> Result<(), Refusal> {
        self.request(json!({"type": "session.configure", "changes": changes})).answer().map(drop)
    }

    #[track_caller]
    pub fn configure(&self, changes: Value) {
        self.try_configure(changes).expect("the change is accepted");
    }

    /// Presses Stop and waits for the turn to end.
    #[track_caller]
    pub fn stop(&self) {
        self.request(json!({"type": "session.interrupt"})).answer().expect("Stop is acknowledged");
        self.wait("the turn to end after Stop", |view| !view.is_running());
    }

    /// Rewinds to before the user's message with this index in the view. `scope` is `conversation`, `files` or `both`.
    #[track_caller]
    pub fn try_rewind(&self, message: usize, scope: &str) -> Result<(), Refusal> {
        let token = self.look(|view| view.items("user_message")[message]["revertToken"].clone());
        assert!(!token.is_null(), "the message has no revertToken");
        self.request(json!({"type": "session.revert", "token": token, "scope": scope})).answer().map(drop)
    }

    #[track_caller]
    pub fn rewind(&self, message: usize, scope: &str) {
        self.try_rewind(message, scope).expect("the rewind is accepted");
    }

    /// Closes the session and returns its persistence.
    #[track_caller]
    pub fn close(&self) -> Value {
        let request = self.request(json!({"type": "session.close"}));
        request.sent.expect("the close is accepted");
        self.link.wait("the session to close", |received| {
            let closed = !received.views[&self.id].latest("session.closed").is_null();
            (closed || received.answers.contains_key(&request.id)).then_some(())
        });
        self.persistence()
    }
}
