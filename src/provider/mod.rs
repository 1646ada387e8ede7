//! Serves one connection to Paseo: routes its inputs to sessions, and answers what needs none.

mod list;
mod pipe;
mod plugin;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::pipe::serve;
pub use self::plugin::status;
use crate::dsh::{Catalog, Children, Fault, Gateway};
use crate::paseo::{Event, Id, Input};
use crate::session::{self, Host, Inbox, Request};

struct Provider {
    host: Host,
    sessions: HashMap<Id, Inbox>,
    /// Ends the answers that are being worked on.
    closing: CancellationToken,
}

impl Provider {
    fn new(children: Arc<Children>, outbox: tokio::sync::mpsc::Sender<Event>) -> Self {
        let host =
            Host { children, outbox, capabilities: Arc::default(), keeps_a_spare: true, tasks: TaskTracker::new() };
        Self { host, sessions: HashMap::new(), closing: CancellationToken::new() }
    }

    async fn receive(&mut self, line: &str) {
        let Ok(message) = serde_json::from_str::<Value>(line) else {
            return tracing::warn!(bytes = line.len(), "input is not JSON");
        };
        let id = |pointer| message.pointer(pointer).and_then(Value::as_str).and_then(Id::new);
        let (request_id, session_id, message_id) = (id("/requestId"), id("/sessionId"), id("/prompt/clientMessageId"));
        let kind = message["type"].as_str().unwrap_or_default().to_owned();
        if kind.starts_with("plugin.") {
            return request_id.into_iter().for_each(|request_id| self.plugin_request(request_id, &message));
        }
        // serde's own words could quote a value, and some values are keys.
        let Ok(input) = Input::deserialize(message) else {
            let error = format!("This plugin does not understand Paseo's `{kind}`. Update the plugin.");
            let refusal = match (request_id, session_id.zip(message_id)) {
                (Some(request_id), _) => Some(Event::failed(request_id, error)),
                (None, prompt) => {
                    prompt.map(|(session_id, message_id)| Event::refused_prompt(session_id, message_id, error))
                }
            };
            return self.host.emit(refusal).await;
        };
        self.route(input).await;
    }

    async fn route(&mut self, input: Input) {
        let children = self.host.children.clone();
        let (session_id, request) = match input {
            Input::Catalog { request_id } => {
                return self.answer(async move {
                    match catalog(&children).await {
                        Ok(catalog) => Event::Catalog { request_id, catalog: session::catalog(&catalog) },
                        Err(fault) => Event::failed(request_id, fault),
                    }
                });
            }
            Input::Sessions { request_id, query, cwd, limit } => {
                return self.answer(async move {
                    match list::sessions(&children, query.as_deref(), cwd.as_deref(), limit).await {
                        Ok(sessions) => Event::Sessions { request_id, sessions },
                        Err(fault) => Event::failed(request_id, fault),
                    }
                });
            }
            Input::Open(open) => {
                self.sessions.retain(|_, session| !session.has_ended());
                return drop(self.sessions.insert(open.session_id.clone(), self.host.open(*open)));
            }
            Input::Close { request_id, session_id } => {
                let (closed, host) = (self.sessions.remove(&session_id).map(Inbox::close), self.host.clone());
                return drop(self.host.tasks.spawn(async move {
                    futures::future::join_all(closed).await;
                    host.emit([Event::Closed { session_id }, Event::Completed { request_id }]).await;
                }));
            }
            Input::Prompt { session_id, prompt } => (session_id, Request::Prompt(prompt)),
            Input::Interrupt { request_id, session_id } => (session_id, Request::Interrupt { request_id }),
            Input::Permission { session_id, permission_id, response } => {
                (session_id, Request::Answer { permission_id, response })
            }
            Input::Configure { request_id, session_id, changes } => {
                (session_id, Request::Configure { request_id, changes })
            }
            Input::Revert { request_id, session_id, token, scope } => {
                (session_id, Request::Revert { request_id, token, scope })
            }
        };
        let refused = match self.sessions.get(&session_id) {
            Some(session) => session.send(request),
            None => Some(request),
        };
        self.host.emit(refused.map(|request| request.refusal(session_id))).await;
    }

    /// Slow answers must not hold up the sessions' inputs.
    fn answer(&self, event: impl Future<Output = Event> + Send + 'static) {
        let host = self.host.clone();
        self.host
            .tasks
            .spawn(self.closing.clone().run_until_cancelled_owned(async move { host.emit([event.await]).await }));
    }

    async fn shut_down(mut self) {
        self.closing.cancel();
        self.sessions.clear();
        self.host.shut_down().await;
    }
}

/// If dsh cannot list its models, the user still gets some: an agent is where they will be told why.
async fn catalog(children: &Arc<Children>) -> Result<Catalog, Fault> {
    let dsh = children.dsh().await?;
    match children.catalog(&dsh).await {
        // That list would make DeepSeek the default of someone who chose a gateway.
        Err(fault) if !Gateway::is_intended(&dsh.env) => {
            tracing::warn!(%fault, "using the built-in model list");
            Ok(Catalog::built_in())
        }
        listed => listed,
    }
}
