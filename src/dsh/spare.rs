//! The child that is booted ahead of need. It answers questions until a session adopts it.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::boot::Booted;
use super::children::FOR_EVER;
use super::{Children, Fault, Recipe};

/// Paseo asks every provider for its models and sessions, so a question alone keeps no process for long.
const AFTER_A_QUESTION: Duration = Duration::from_secs(10);
/// The next spare's boot would slow the first answer of the agent that took the last one.
const BEFORE_THE_NEXT_SPARE: Duration = Duration::from_millis(400);
/// A session waits for the spare's questions about as long as a boot would take.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Leaves time for a boot within the minute that Paseo waits.
const PING_LIMIT: Duration = Duration::from_secs(5);

/// Questions share it, and whoever comes first boots it. Its process ends when the last of them lets go.
type Cell = Arc<RwLock<OnceCell<Spare>>>;

/// The present spare, booted or not. One that has been replaced only finishes its answers.
pub(super) struct Slot {
    recipe: Recipe,
    cell: Cell,
    expiry: Instant,
    _timer: DropGuard,
}

pub(super) struct Spare {
    pub booted: Booted,
    is_warm: AtomicBool,
    is_lost: AtomicBool,
}

pub(super) struct Lease(OwnedRwLockReadGuard<OnceCell<Spare>, Spare>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Any overlay can answer.
    Question,
    /// A session with this very recipe is likely to follow.
    Session,
}

impl Children {
    /// The spare, which is booted, or replaced if it does not suit.
    pub(super) async fn lease(self: &Arc<Self>, recipe: &Recipe, purpose: Purpose) -> Result<Lease, Fault> {
        if let Some(why) = super::agent::plain_by_choice(&recipe.dsh) {
            return Err(Fault::NeedsCompanion { what: "Reading dsh's conversations, models or account", why });
        }
        let lease = self.lease_unchecked(recipe, purpose).await?;
        if lease.answers().await {
            return Ok(lease);
        }
        drop(lease);
        self.lease_unchecked(recipe, purpose).await
    }

    async fn lease_unchecked(self: &Arc<Self>, recipe: &Recipe, purpose: Purpose) -> Result<Lease, Fault> {
        let idle = self.idle_limit().unwrap_or(FOR_EVER);
        let life = if purpose == Purpose::Question { idle.min(AFTER_A_QUESTION) } else { idle };
        let (cell, recipe) = self.claim(recipe.for_spare(&self.launch().env), purpose, life);
        let lease = self.booted(&cell, &recipe).await;
        let mut slot = self.slot();
        slot.take_if(|slot| lease.is_err() && Arc::ptr_eq(&slot.cell, &cell));
        // The boot is not idle time.
        slot.iter_mut().for_each(|slot| slot.expiry = slot.expiry.max(Instant::now() + life));
        lease
    }

    fn claim(self: &Arc<Self>, wanted: Recipe, purpose: Purpose, life: Duration) -> (Cell, Recipe) {
        let mut slot = self.slot();
        slot.take_if(|slot| !slot.suits(&wanted, purpose));
        let slot = slot.get_or_insert_with(|| {
            let replaced = CancellationToken::new();
            self.in_background(|children| replaced.clone().run_until_cancelled_owned(children.expire()));
            Slot { recipe: wanted, cell: Cell::default(), expiry: Instant::now() + life, _timer: replaced.drop_guard() }
        });
        (slot.cell.clone(), slot.recipe.clone())
    }

    async fn booted(&self, cell: &Cell, recipe: &Recipe) -> Result<Lease, Fault> {
        let cell = cell.clone().read_owned().await;
        let spare = |booted| Spare { booted, is_warm: false.into(), is_lost: false.into() };
        cell.get_or_try_init(async || self.boot(recipe, None).await.map(spare)).await?;
        OwnedRwLockReadGuard::try_map(cell, OnceCell::get).map(Lease).map_err(|_| Fault::Gone)
    }

    async fn expire(self: Arc<Self>) {
        loop {
            let Some((cell, expiry)) = self.slot().as_ref().map(|slot| (Arc::downgrade(&slot.cell), slot.expiry))
            else {
                return;
            };
            sleep_until(expiry).await;
            // Whoever holds it is booting it or asking it.
            if cell.strong_count() > 1 {
                sleep(Duration::from_millis(100)).await;
            } else if self.slot().take_if(|slot| slot.expiry <= Instant::now()).is_some() {
                return;
            }
        }
    }

    pub(super) async fn adopt_spare(&self, recipe: &Recipe) -> Option<Result<Booted, Fault>> {
        let slot = self.slot().take_if(|slot| slot.recipe.is_same_as(recipe) && recipe.allows_a_spare())?;
        if let Err(fault) = self.booted(&slot.cell, &slot.recipe).await {
            return Some(Err(fault));
        }
        let spare = timeout(PATIENCE, slot.cell.write()).await.ok()?.take()?;
        // A gateway that was down when it booted may be back.
        let is_stale = spare.booted.gateway_fault.as_ref().is_some_and(|fault| fault.is_an_outage());
        let needs_its_own_launch = spare.booted.launcher.tells_apart(&slot.recipe.dsh.env, &recipe.dsh.env);
        (spare.is_sound() && !is_stale && !needs_its_own_launch && spare.answers().await).then_some(Ok(spare.booted))
    }

    pub(super) fn dismiss_spare(&self) {
        *self.slot() = None;
    }

    /// Has a spare ready for the next session, unless there is one already.
    pub fn replenish(self: &Arc<Self>) {
        self.in_background(async |children| {
            sleep(BEFORE_THE_NEXT_SPARE).await;
            let recipe = Recipe::from(children.dsh().await.ok()?);
            if children.slot().is_none() && recipe.allows_a_spare() {
                children.lease(&recipe, Purpose::Session).await.ok()?;
                children.warm();
            }
            Some(())
        });
    }

    /// Does now what would slow the spare's first turn. A session that wants it waits for one step at most.
    pub fn warm(self: &Arc<Self>) {
        self.in_background(async |children| {
            let spare = children.present().filter(|spare| !spare.is_warm.swap(true, Ordering::Relaxed))?;
            children.read_catalog(&spare).await.ok();
            spare.booted.recipe.allows_a_spare().then_some(())?;
            drop(spare);
            for step in ["lock", "http", "mcp", "code", "log", "heap"] {
                let spare = children.present().filter(|spare| spare.is_warm.load(Ordering::Relaxed))?;
                let fault = spare.ask::<Value>("warm", json!({"step": step})).await.err();
                tracing::debug!(step, fault = fault.map(tracing::field::display), "warmed");
            }
            Some(())
        });
    }

    fn present(&self) -> Option<Lease> {
        self.slot().as_ref()?.if_booted()
    }

    fn slot(&self) -> MutexGuard<'_, Option<Slot>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot {
    fn if_booted(&self) -> Option<Lease> {
        OwnedRwLockReadGuard::try_map(self.cell.clone().try_read_owned().ok()?, OnceCell::get).map(Lease).ok()
    }

    fn suits(&self, wanted: &Recipe, purpose: Purpose) -> bool {
        let is_same = match purpose {
            Purpose::Question => self.recipe.identity() == wanted.identity(),
            Purpose::Session => self.recipe.is_same_as(wanted),
        };
        is_same && self.if_booted().is_none_or(|spare| spare.is_sound())
    }
}

impl Spare {
    pub async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, Fault> {
        let child = &self.booted.child;
        let fault = match child.link.companion(method, params).await {
            Ok(answer) => return Ok(answer),
            Err(fault) => fault,
        };
        self.is_lost.fetch_or(matches!(fault, Fault::Silent { .. }), Ordering::Relaxed);
        Err(child.explain(fault).await)
    }

    /// An exit is known only a while after the death, and what kills an agent's dsh often kills the spare with it.
    async fn answers(&self) -> bool {
        let answers = self.booted.child.link.call::<()>("_dsh/ping", json!({}), PING_LIMIT).await.is_ok();
        self.is_lost.fetch_or(!answers, Ordering::Relaxed);
        answers
    }

    fn is_sound(&self) -> bool {
        let Booted { child, recipe, files, .. } = &self.booted;
        !child.has_exited() && !self.is_lost.load(Ordering::Relaxed) && *files == recipe.files()
    }
}

impl Deref for Lease {
    type Target = Spare;

    fn deref(&self) -> &Spare {
        &self.0
    }
}
