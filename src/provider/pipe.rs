//! Stdin and stdout, which the entry holds.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::sync::Notify;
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
const RELEASE_EVERY: Duration = Duration::from_secs(1);

/// Until stdin closes or the process is asked to end. Its children have ended by then.
pub async fn serve(children: Arc<Children>) -> io::Result<()> {
    let exit_request = platform::exit_request()?;
    let (outbox, events) = mpsc::channel(OUTBOX_EVENTS);
    let written = Arc::new(Notify::new());
    tokio::spawn(release_memory_after(written.clone()));
    let writer = tokio::task::spawn_blocking(move || write(events, &written));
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

/// Whatever takes much memory, such as a replay or a long answer, ends in an event.
async fn release_memory_after(written: Arc<Notify>) {
    loop {
        written.notified().await;
        tokio::time::sleep(RELEASE_EVERY).await;
        platform::release_memory();
    }
}

fn write(mut events: Receiver<Event>, written: &Notify) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    while let Some(event) = events.blocking_recv() {
        serde_json::to_writer(&mut stdout, &event)?;
        stdout.write_all(b"\n")?;
        if events.is_empty() {
            stdout.flush()?;
            written.notify_one();
        }
    }
    Ok(())
}
