//! A model API on loopback that plays the script in each prompt and records what it is sent.

pub(crate) mod http;
mod wire;

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

pub use self::http::Request;
use self::wire::{Chat, Ending, Messages, Wire};
use crate::script::{self, Action, Step};

/// Serves until dropped. Each reply reports 400 fresh, 600 cached and 50 output tokens.
pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    forgetful: bool,
    listed: Option<Vec<String>>,
    released: HashSet<String>,
    /// How often each step, as JSON, has been answered with its error.
    refusals: HashMap<String, u32>,
    stopped: bool,
}

impl Model {
    pub fn start() -> Model {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
        let model = Model { address: listener.local_addr().expect("it is bound"), shared: Arc::default() };
        let shared = Arc::clone(&model.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.state().stopped) {
                let shared = Arc::clone(&shared);
                // A failure here is the client hanging up, as it does on Stop.
                thread::spawn(move || shared.serve(&stream).ok());
            }
        });
        model
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers `GET /models` with these ids, as a gateway does. Until then that path is not found.
    pub fn list_models(&self, ids: &[&str]) {
        self.shared.state().listed = Some(ids.iter().map(|&id| id.into()).collect());
    }

    /// Lets every reply that is at [`script::hold`] with this `gate` go on, now and later.
    pub fn release(&self, gate: &str) {
        self.shared.state().released.insert(gate.into());
    }

    /// Keeps no more requests. Each holds the whole conversation, which adds up in long runs.
    pub fn stop_recording(&self) {
        self.shared.state().forgetful = true;
    }

    /// Everything received, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().requests.clone()
    }

    /// The requests for a reply, oldest first.
    pub fn completions(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.method == "POST").collect()
    }

    /// The newest request for a reply.
    #[track_caller]
    pub fn last(&self) -> Request {
        self.completions().pop().expect("the model was called")
    }

    /// Whether the system prompt or messages of the newest request hold `text`.
    #[track_caller]
    pub fn saw(&self, text: &str) -> bool {
        self.last().conversation().contains(text)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.state().stopped = true;
        // The listener looks at the flag when a connection arrives.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the lock panics")
    }

    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let request = Request::read(stream)?;
        let listed = {
            let mut state = self.state();
            if !state.forgetful {
                state.requests.push(request.clone());
            }
            state.listed.clone()
        };
        match (request.path.rsplit('/').next(), listed) {
            (Some("completions" | "messages"), _) => self.complete(stream, &request),
            (Some("models"), Some(ids)) => {
                let data: Vec<Value> = ids.iter().map(|id| json!({"id": id, "object": "model"})).collect();
                http::reply(stream, 200, &[], &json!({"object": "list", "data": data}))
            }
            _ => http::reply(stream, 404, &[], &json!({"error": {"message": "not served"}})),
        }
    }

    fn complete(&self, stream: &TcpStream, request: &Request) -> io::Result<()> {
        let step = due_step(&serde_json::from_str(&request.text)?).unwrap_or_else(|| script::say("ok"));
        if let Some((status, retry_after)) = self.refusal(&step) {
            let wait = retry_after.map(|seconds| seconds.to_string());
            let headers: Vec<_> = wait.iter().map(|wait| ("retry-after", wait.as_str())).collect();
            let error = json!({"error": {"type": "scripted", "message": "the script refuses"}});
            return http::reply(stream, status, &headers, &error);
        }
        http::begin(stream, 200, &[("content-type", "text/event-stream")])?;
        if request.path.ends_with("/messages") {
            self.play(stream, &step, &mut Messages::begin(stream)?)
        } else {
            self.play(stream, &step, &mut Chat::begin(stream))
        }
    }

    fn refusal(&self, step: &Step) -> Option<(u16, Option<u32>)> {
        let &Action::Refuse { status, times, retry_after } = step.0.first()? else { return None };
        let mut state = self.state();
        let tries = state.refusals.entry(json!(step).to_string()).or_default();
        *tries += 1;
        times.is_none_or(|times| *tries <= times).then_some((status, retry_after))
    }

    fn play(&self, stream: &TcpStream, step: &Step, wire: &mut dyn Wire) -> io::Result<()> {
        let mut ending = Ending::Done;
        for action in &step.0 {
            match action {
                Action::Think(text) => wire.think(text)?,
                Action::Say { text, times, gap_ms } => {
                    for _ in 0..*times {
                        wire.say(text)?;
                        thread::sleep(Duration::from_millis(*gap_ms));
                    }
                }
                Action::Call { name, args } => {
                    wire.call(name, args)?;
                    ending = Ending::ToolCalls;
                }
                Action::Hold(gate) => self.hold(stream, gate)?,
                Action::Cut => return Ok(()),
                Action::OutputLimit => ending = Ending::OutputLimit,
                Action::Refuse { .. } => {}
            }
        }
        wire.end(ending)
    }

    fn hold(&self, stream: &TcpStream, gate: &str) -> io::Result<()> {
        stream.set_read_timeout(Some(Duration::from_millis(10)))?;
        while !self.state().released.contains(gate) {
            match stream.peek(&mut [0]) {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {}
                _ => return Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Conversation {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
}

/// The step of the newest script that has not been answered yet.
fn due_step(conversation: &Conversation) -> Option<Step> {
    let mut answered = 0;
    for Message { role, content } in conversation.messages.iter().rev() {
        if role == "assistant" {
            answered += 1;
        } else if role == "user" {
            let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
            if let Some(steps) = content.as_str().into_iter().chain(blocks).rev().find_map(script::parse) {
                return steps.into_iter().nth(answered);
            }
        }
    }
    None
}
