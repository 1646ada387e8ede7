//! Waiting for something outside the process.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait lasts before it counts as a hang. It is Paseo's own limit for a request.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls `holds` until it is true, and panics naming `what` if it never is.
#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    assert!(within(PATIENCE, holds), "waited {PATIENCE:?} for {what}");
}

/// As [`until`], with no pause, to catch a state that lasts for milliseconds.
#[track_caller]
pub fn at_once(what: &str, holds: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, Duration::ZERO, holds), "waited {PATIENCE:?} for {what}");
}

/// Whether `holds` becomes true in time.
pub fn within(limit: Duration, holds: impl FnMut() -> bool) -> bool {
    poll(limit, Duration::from_millis(40), holds)
}

pub(crate) fn poll(limit: Duration, pause: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(pause);
    }
    true
}
