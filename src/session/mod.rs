//! One task for each session, around a state machine that does no I/O.
//!
//! `core` decides, `worker` does what it asks of dsh, and `task` joins the two to Paseo.

mod asks;
mod choices;
mod core;
mod handle;
mod meter;
pub mod one_off;
mod open;
mod restored;
mod rewind;
mod runs;
mod task;
mod worker;

pub use self::choices::catalog;
pub use self::core::Request;
pub use self::handle::Handle;
pub use self::task::{Host, Inbox};
