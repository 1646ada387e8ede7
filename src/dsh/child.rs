//! One dsh process, from its spawn to the end of the last command that it started.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::inbox::Inbox;
use super::link::{self, Link};
use super::{AgentEvent, Dsh, Fault};
use crate::platform;

/// dsh gives a command that ignores SIGTERM 3 s.
const AFTER_EOF: Duration = Duration::from_secs(5);
const AFTER_SIGTERM: Duration = Duration::from_secs(2);
/// A process that dsh left behind can hold its pipes open.
const DRAIN: Duration = Duration::from_millis(300);
/// Enough for the whole of dsh's longest crash report, whose cause is at the top.
const STDERR_BYTES: usize = 16 << 10;
const BURST_GAP: Duration = Duration::from_secs(2);
/// dsh can take 3 s to exit after it has said why.
const STDERR_AGE: Duration = Duration::from_secs(10);

/// Dropping it ends the process, in the background and as gently as it allows.
pub(super) struct Child {
    pub link: Link,
    stderr: Stderr,
    exit: watch::Receiver<Option<Exit>>,
    _stop: DropGuard,
}

#[derive(Clone)]
pub(super) struct Exit {
    pub was_killed: bool,
    /// The status, and what dsh wrote last.
    pub cause: String,
}

impl Child {
    /// `folders` are kept until the process has ended.
    pub async fn spawn(
        mut command: Command,
        dsh: Dsh,
        folders: impl Send + 'static,
        tasks: &TaskTracker,
    ) -> io::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take()).zip(process.id());
        let ((pipes, stderr_pipe), pid) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (inbox, stderr, stop) = (Arc::new(Inbox::new(dsh)), Stderr::default(), CancellationToken::new());
        let (connected, link) = oneshot::channel();
        let (exited, exit) = watch::channel(None);
        let reading = futures::future::join(
            link::serve(pipes, inbox.clone(), stop.clone(), connected),
            stderr.clone().collect(stderr_pipe),
        );
        let (log, stopped) = (stderr.clone(), stop.clone());
        tasks.spawn(async move {
            let mut reading = tokio::spawn(reading);
            let status = wait(&mut process, pid, &stopped).await;
            let is_clean = status.as_ref().is_ok_and(ExitStatus::success);
            if !is_clean {
                platform::kill_orphans(pid);
            }
            timeout(DRAIN, &mut reading).await.ok();
            reading.abort();
            if !is_clean {
                inbox.commands().into_iter().for_each(platform::kill_orphans);
            }
            drop(folders);
            let was_killed = status.as_ref().is_ok_and(|&status| platform::was_killed(status));
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            tracing::info!(pid, status, "dsh exited");
            let exit =
                Exit { was_killed, cause: format!("{}\n({status})", inbox.excerpt(&log.take())).trim().to_owned() };
            if !stopped.is_cancelled() {
                stopped.run_until_cancelled(inbox.post(AgentEvent::Exited(exit.in_a_session()))).await;
            }
            exited.send_replace(Some(exit));
            platform::release_memory();
        });
        let _stop = stop.drop_guard();
        Ok(Self { link: link.await.map_err(|_| io::ErrorKind::BrokenPipe)?, stderr, exit, _stop })
    }

    pub fn has_exited(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// What dsh has written to stderr since the last call.
    pub fn take_stderr(&self) -> String {
        self.stderr.take()
    }

    /// How the process ended, if it has or is about to.
    pub async fn exit(&self) -> Option<Exit> {
        let mut exit = self.exit.clone();
        timeout(AFTER_EOF, exit.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }

    /// Ends the process and waits for that.
    pub async fn end(self) {
        let mut exit = self.exit.clone();
        drop(self);
        exit.wait_for(Option::is_some).await.ok();
    }

    /// Says why dsh is gone, if that is the fault.
    pub async fn explain(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Gone => self.exit().await.map_or(Fault::Gone, |exit| Fault::Exited(exit.in_a_session())),
            other => other,
        }
    }
}

impl Exit {
    fn in_a_session(&self) -> String {
        format!("dsh stopped unexpectedly. The conversation is saved: send a message to go on.\n{}", self.cause)
    }
}

async fn wait(process: &mut tokio::process::Child, pid: u32, stop: &CancellationToken) -> io::Result<ExitStatus> {
    if let Some(status) = stop.run_until_cancelled(process.wait()).await {
        return status;
    }
    // The link has closed stdin.
    for (patience, insist) in [(AFTER_EOF, platform::ask_to_exit as fn(u32)), (AFTER_SIGTERM, platform::kill_tree)] {
        if let Ok(status) = timeout(patience, process.wait()).await {
            return status;
        }
        insist(pid);
    }
    process.wait().await
}

/// The latest burst of a child's stderr. Earlier ones are mostly its MCP servers' logs, which would bury a crash.
#[derive(Clone, Default)]
struct Stderr(Arc<Mutex<Option<Burst>>>);

/// With the time of its last write.
type Burst = (Instant, Vec<u8>);

impl Stderr {
    async fn collect(self, mut pipe: ChildStderr) {
        let mut chunk = vec![0; 4096];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            let mut bytes = self.take_if_newer(BURST_GAP);
            bytes.extend(&chunk[..length]);
            // By whole lines, since half a key would escape the mask.
            if let Some(excess) = bytes.len().checked_sub(STDERR_BYTES) {
                let line_end = bytes[excess..].iter().position(|&byte| byte == b'\n');
                bytes.drain(..line_end.map_or(bytes.len(), |end| excess + end));
            }
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), bytes));
        }
    }

    fn take_if_newer(&self, age: Duration) -> Vec<u8> {
        let burst = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        burst.filter(|(at, _)| at.elapsed() < age).map(|(_, bytes)| bytes).unwrap_or_default()
    }

    fn take(&self) -> String {
        String::from_utf8_lossy(&self.take_if_newer(STDERR_AGE)).into_owned()
    }
}
