//! The one place that hands out dsh processes, and the spare that makes that quick.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, Semaphore};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::boot::Booted;
use super::{Dsh, Fault, Launch, Recipe, Unavailable};
use crate::state::State;

const DEFAULT_IDLE: Duration = Duration::from_secs(600);
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);
/// Paseo asks every provider for its models and sessions, so a question alone keeps no process for long.
const AFTER_A_QUESTION: Duration = Duration::from_secs(10);
/// The next spare's boot would slow the first answer of the agent that took the last one.
const BEFORE_THE_NEXT_SPARE: Duration = Duration::from_millis(400);

pub struct Children {
    launch: Launch,
    pub(super) state: State,
    pub(super) cores: Semaphore,
    pub(super) first_boot: tokio::sync::Mutex<()>,
    pub(super) tasks: TaskTracker,
    closing: CancellationToken,
    /// Questions share it. Booting and adopting exclude them.
    spare: Arc<RwLock<Option<Spare>>>,
    plan: Mutex<Plan>,
}

pub(super) struct Spare {
    pub booted: Booted,
    is_warm: AtomicBool,
}

/// What can be known of the spare without waiting for it.
struct Plan {
    /// Of the spare that is there or booting, until a session claims it.
    unclaimed: Option<Recipe>,
    expiry: Instant,
}

pub(super) type Lease = OwnedRwLockReadGuard<Option<Spare>, Spare>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Any overlay can answer.
    Question,
    /// A session with this very recipe is likely to follow.
    Session,
}

impl Children {
    pub fn new(launch: Launch, state: State) -> Arc<Self> {
        Arc::new(Self {
            launch,
            state,
            cores: Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)),
            first_boot: tokio::sync::Mutex::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            spare: Arc::default(),
            plan: Mutex::new(Plan { unclaimed: None, expiry: Instant::now() }),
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
        self.dismiss_spare().await;
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub(super) async fn dismiss_spare(&self) {
        *self.spare.write().await = None;
        self.plan().unclaimed = None;
    }

    /// A child for a session: the spare if it is as good as a fresh one.
    pub(super) async fn take(&self, recipe: &Recipe) -> Result<Booted, Fault> {
        let claim = recipe.allows_a_spare().then(|| self.plan().unclaimed.take_if(|spare| spare.is_same_as(recipe)));
        if claim.flatten().is_some()
            && let Some(spare) = self.spare.write().await.take_if(|spare| spare.suits(recipe, Purpose::Session))
        {
            return Ok(spare.booted);
        }
        self.boot(recipe).await
    }

    /// Has a spare ready for the next session, unless there is one already.
    pub fn replenish(self: &Arc<Self>) {
        self.in_background(async |children| {
            sleep(BEFORE_THE_NEXT_SPARE).await;
            let recipe = Recipe::from(children.dsh().await.ok()?);
            let is_wanted = children.plan().unclaimed.is_none() && recipe.allows_a_spare();
            if is_wanted {
                children.lease(&recipe, Purpose::Session).await.ok()?;
                children.warm();
            }
            Some(())
        });
    }

    /// Does now what would slow the spare's first turn. A session that wants it waits for one step at most.
    pub fn warm(self: &Arc<Self>) {
        self.in_background(async |children| {
            let spare = children.current().await.filter(|spare| !spare.is_warm.swap(true, Ordering::Relaxed))?;
            children.read_catalog(&spare).await.ok()?;
            drop(spare);
            for step in ["lock", "http", "heap"] {
                let spare = children.current().await.filter(|spare| spare.is_warm.load(Ordering::Relaxed))?;
                spare.booted.child.link.companion::<Value>("warm", json!({"step": step})).await.ok();
            }
            Some(())
        });
    }

    /// The spare, booted or replaced if it does not suit.
    pub(super) async fn lease(self: &Arc<Self>, recipe: &Recipe, purpose: Purpose) -> Result<Lease, Fault> {
        if let Some(why) = super::agent::plain_by_choice(&recipe.dsh) {
            return Err(Fault::NeedsCompanion { what: "That", why });
        }
        let recipe = recipe.for_spare(&self.launch.env);
        let suits = |slot: &Option<Spare>| slot.as_ref().is_some_and(|spare| spare.suits(&recipe, purpose));
        let mut slot = self.spare.clone().read_owned().await;
        if !suits(&slot) {
            drop(slot);
            let mut exclusive = self.spare.clone().write_owned().await;
            if !suits(&exclusive) {
                *exclusive = None;
                self.plan().unclaimed = Some(recipe.clone());
                let booted = self.boot(&recipe).await.inspect_err(|_| self.plan().unclaimed = None)?;
                *exclusive = Some(Spare { booted, is_warm: AtomicBool::new(false) });
            }
            slot = exclusive.downgrade();
        }
        let idle = self.idle_limit().unwrap_or(FOR_EVER);
        self.keep_for(if purpose == Purpose::Question { idle.min(AFTER_A_QUESTION) } else { idle });
        OwnedRwLockReadGuard::try_map(slot, Option::as_ref).map_err(|_| Fault::Gone)
    }

    async fn current(&self) -> Option<Lease> {
        OwnedRwLockReadGuard::try_map(self.spare.clone().read_owned().await, Option::as_ref).ok()
    }

    fn keep_for(self: &Arc<Self>, time: Duration) {
        let expiry = Instant::now() + time;
        if expiry <= self.plan().expiry {
            return;
        }
        self.plan().expiry = expiry;
        self.in_background(async move |children| {
            sleep_until(expiry).await;
            let is_latest = || children.plan().expiry == expiry;
            let mut slot = is_latest().then_some(children.spare.write())?.await;
            is_latest().then(|| (*slot, children.plan().unclaimed) = (None, None))
        });
    }

    fn in_background<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(work(self.clone())));
    }

    fn plan(&self) -> MutexGuard<'_, Plan> {
        self.plan.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Spare {
    fn suits(&self, wanted: &Recipe, purpose: Purpose) -> bool {
        let Booted { child, recipe, files, .. } = &self.booted;
        let is_same = match purpose {
            Purpose::Question => recipe.identity() == wanted.identity(),
            Purpose::Session => recipe.is_same_as(wanted),
        };
        is_same && !child.has_exited() && *files == wanted.files()
    }
}
