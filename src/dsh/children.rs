//! The one place that hands out dsh processes.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::boot::Booted;
use super::spare::Slot;
use super::{Dsh, Fault, Launch, Recipe, Unavailable};
use crate::state::State;

const DEFAULT_IDLE: Duration = Duration::from_secs(600);
/// Far off, yet safe to add to an instant.
pub(super) const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

pub struct Children {
    launch: Launch,
    pub(super) state: State,
    pub(super) cores: Semaphore,
    pub(super) first_boot: tokio::sync::Mutex<()>,
    pub(super) tasks: TaskTracker,
    pub(super) spare: Mutex<Option<Slot>>,
    /// How often the user has had the catalog forgotten.
    pub(super) refreshes: AtomicUsize,
    closing: CancellationToken,
}

impl Children {
    pub fn new(launch: Launch, state: State) -> Arc<Self> {
        Arc::new(Self {
            launch,
            state,
            cores: Semaphore::new(crate::platform::cores()),
            first_boot: tokio::sync::Mutex::default(),
            tasks: TaskTracker::new(),
            spare: Mutex::default(),
            refreshes: AtomicUsize::new(0),
            closing: CancellationToken::new(),
        })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Looked up each time, so that an upgrade or a repair needs no reload.
    pub async fn dsh(&self) -> Result<Dsh, Unavailable> {
        self.launch.dsh(&self.state).await
    }

    /// How long a child may sit idle; `None` for no limit.
    pub fn idle_limit(&self) -> Option<Duration> {
        let seconds = self.launch.env.text("PASEO_DSH_IDLE_SECONDS").and_then(|text| text.parse::<f64>().ok());
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(DEFAULT_IDLE);
        (!limit.is_zero()).then_some(limit.min(FOR_EVER))
    }

    /// Ends the spare, and waits for every process whose session has let go of it.
    pub async fn shut_down(&self) {
        self.closing.cancel();
        self.dismiss_spare();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// A child for a session: the spare if it is as good as a fresh one.
    pub(super) async fn take(&self, recipe: &Recipe, cwd: &Path) -> Result<Booted, Fault> {
        if let Some(booted) = self.adopt_spare(recipe).await {
            return booted;
        }
        if !recipe.runs_users_code() {
            return self.boot(recipe, None).await;
        }
        match self.boot(recipe, Some(cwd)).await {
            // dsh may refuse the project's `.env`, and a shim may find no dsh for its toolchain.
            Err(Fault::Boot { cause }) => {
                let mut booted = self.boot(recipe, None).await?;
                booted.warnings.push(format!(
                    "The plugins in your dsh patches started in an empty folder, as dsh does not start in the \
                     project's. Run dsh there to see what to fix.\n{cause}"
                ));
                Ok(booted)
            }
            booted => booted,
        }
    }

    /// For work that nobody waits for, and that a shutdown may drop.
    pub(super) fn in_background<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(work(self.clone())));
    }
}
