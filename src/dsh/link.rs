//! The JSON-RPC connection to one child. The ACP library's types stay in this file.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_client_protocol::{self as acp, UntypedMessage, v1};
use futures::{sink, stream};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::{AgentEvent, Fault};
use crate::lines::{self, Line, MAX_LINE_BYTES, MAX_LINE_MIB};

/// For any request but a prompt. With a boot of the usual length, it fits in the minute that Paseo's clients wait.
pub(super) const ANSWER_LIMIT: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub(super) struct Link {
    connection: v1::ConnectionTo<acp::Agent>,
    pub inbox: Arc<Inbox>,
}

/// A request of dsh's that waits for its answer.
pub(super) struct Responder(v1::Responder);

impl Responder {
    pub fn answer(self, result: Value) {
        self.0.respond(result).ok();
    }
}

/// Serves the connection until dsh closes its stdout. `hang_up` closes dsh's stdin, which asks it to exit.
pub(super) async fn serve(
    (stdin, stdout): (ChildStdin, ChildStdout),
    inbox: Arc<Inbox>,
    hang_up: CancellationToken,
    connected: oneshot::Sender<Link>,
) {
    let (lines_out, mut to_write) = tokio::sync::mpsc::unbounded_channel::<String>();
    let writing = hang_up.run_until_cancelled(async move {
        let mut stdin = stdin;
        while let Some(line) = to_write.recv().await {
            // dsh's exit is noticed by whoever waits for the process.
            stdin.write_all((line + "\n").as_bytes()).await.ok();
        }
    });
    let outgoing = sink::unfold(lines_out, async |lines, line| {
        lines.send(line).ok();
        io::Result::Ok(lines)
    });
    let incoming =
        stream::unfold((BufReader::with_capacity(1 << 16, stdout), inbox.clone()), async |(mut stdout, inbox)| {
            Some((Ok(next_message(&mut stdout, &inbox).await?), (stdout, inbox)))
        });
    let (notified, asked) = (inbox.clone(), inbox.clone());
    let connection = acp::Client
        .v1()
        .on_receive_notification(
            async move |message: UntypedMessage, _| {
                notified.notified(&message.method, message.params).await;
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .on_receive_request(
            async move |message: UntypedMessage, responder, _| {
                asked.asked(&message.method, message.params, Responder(responder)).await;
                Ok(())
            },
            acp::on_receive_request!(),
        )
        .connect_with(acp::Lines::new(Box::pin(outgoing), Box::pin(incoming)), async |connection| {
            connected.send(Link { connection: connection.clone(), inbox }).ok();
            connection.incoming_closed().await;
            Ok(())
        });
    tokio::select! {
        _ = connection => {}
        () = async { writing.await; std::future::pending().await } => {}
    }
}

async fn next_message(stdout: &mut BufReader<ChildStdout>, inbox: &Inbox) -> Option<String> {
    loop {
        // The library's queues have no bound, so a stalled session must stall dsh here.
        inbox.room().await;
        match lines::next(stdout, MAX_LINE_BYTES).await.ok()?? {
            Line::Object(line) => return Some(inbox.without_keys(line)),
            Line::TooLong { head } => {
                let message = format!("dsh sent a message of more than {MAX_LINE_MIB} MiB, which is the limit.");
                let id = head.split_once("\"id\":").filter(|_| !head.contains("\"method\":"));
                match id.and_then(|(_, rest)| serde_json::from_str::<Value>(rest.split(',').next()?).ok()) {
                    Some(id) => {
                        return Some(
                            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": message}})
                                .to_string(),
                        );
                    }
                    None => inbox.post(AgentEvent::Garbled(message)).await,
                }
            }
        }
    }
}

impl Link {
    /// A method of the companion's.
    pub fn companion<T: DeserializeOwned>(
        &self,
        name: &str,
        params: Value,
    ) -> impl Future<Output = Result<T, Fault>> + use<T> {
        self.call(&format!("_dsh/{name}"), params, ANSWER_LIMIT)
    }

    pub fn acp<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<T, Fault>> + use<T> {
        self.call(method, params, ANSWER_LIMIT)
    }

    /// Sends at once, so calls can be pipelined. Events that dsh sent before its answer are posted before it resolves.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        limit: Duration,
    ) -> impl Future<Output = Result<T, Fault>> + use<T> {
        let method = method.to_owned();
        let (answer, answered) = oneshot::channel();
        // Dropping the library's own future would cancel the request, and with it a running turn.
        let request = self.connection.prepare_request(UntypedMessage { method: method.clone(), params });
        let sent = request.on_receiving_result(async move |result| {
            answer.send(result).ok();
            Ok(())
        });
        let (inbox, sent_at) = (self.inbox.clone(), Instant::now());
        async move {
            sent.map_err(|_| Fault::Gone)?;
            let Ok(result) = tokio::time::timeout(limit, answered).await else {
                return Err(Fault::Silent { method, seconds: limit.as_secs() });
            };
            tracing::debug!(method, after = ?sent_at.elapsed(), "answered");
            match result.map_err(|_| Fault::Gone)? {
                Ok(value) => serde_json::from_value(value).map_err(|_| Fault::Undecodable { method }),
                Err(error) if acp::is_incoming_transport_closed(&error) || acp::is_connection_terminated(&error) => {
                    Err(Fault::Gone)
                }
                Err(error) => Err(Fault::Refused { method, message: inbox.excerpt(&words_of(&error)) }),
            }
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.connection.send_notification(UntypedMessage { method: method.to_owned(), params }).ok();
    }
}

/// dsh calls most errors "Internal error", and puts the cause in `details`.
fn words_of(error: &acp::Error) -> String {
    let details = error.data.as_ref().and_then(|data| data["details"].as_str());
    let prefixes = ["Internal error: ", "Invalid params: ", "turn failed: "];
    prefixes.iter().fold(details.unwrap_or(&error.message), |text, prefix| text.trim_start_matches(prefix)).to_owned()
}
