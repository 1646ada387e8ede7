//! Stdin and stdout, which the entry holds.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::sync::mpsc::{self, Receiver};

use super::Provider;
use crate::dsh::Children;
use crate::lines::{self, Line, MAX_LINE_BYTES};
use crate::paseo::Event;
use crate::platform;

/// When this many wait for a slow reader, sessions wait too, and then dsh.
const OUTBOX_EVENTS: usize = 64;
/// Longer than it takes to end a child that resists. Only a reader that has stalled can use it up.
const EXIT_LIMIT: Duration = Duration::from_secs(12);

/// Until stdin closes or the process is asked to end. Its children have ended by then.
pub async fn serve(children: Arc<Children>) -> io::Result<()> {
    let exit_request = platform::exit_request()?;
    let (outbox, events) = mpsc::channel(OUTBOX_EVENTS);
    let writer = tokio::task::spawn_blocking(|| write(events));
    let state = children.state().clone();
    // Before any session opens, as it may decide which conversation that is.
    state.recover_restores();
    std::thread::spawn(move || state.tidy());

    let mut provider = Provider::new(children, outbox);
    let mut stdin = BufReader::with_capacity(1 << 16, tokio::io::stdin());
    let reading = async {
        while let Some(line) = lines::next(&mut stdin, MAX_LINE_BYTES).await? {
            match line {
                Line::Object(line) => provider.receive(&line).await,
                // The entry refuses these, since only it can tell whose they are.
                Line::TooLong { .. } => tracing::warn!("skipped an input past the limit"),
            }
        }
        Ok(())
    };
    let result = tokio::select! {
        result = reading => result,
        () = exit_request => Ok(()),
    };
    let ending = async {
        provider.shut_down().await;
        writer.await.ok();
    };
    tokio::time::timeout(EXIT_LIMIT, ending).await.ok();
    result
}

fn write(mut events: Receiver<Event>) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    while let Some(event) = events.blocking_recv() {
        serde_json::to_writer(&mut stdout, &event)?;
        stdout.write_all(b"\n")?;
        if events.is_empty() {
            stdout.flush()?;
        }
    }
    Ok(())
}
