//! Paseo's provider protocol, version 1.
//!
//! One invalid event ends every session, so these types cannot express one: ids are never empty, absent values are
//! left out, and a status carries exactly the fields that go with it.

mod config;
mod content;
mod event;
mod id;
mod input;
mod item;
mod permission;
mod usage;

pub use self::config::*;
pub use self::content::*;
pub use self::event::*;
pub use self::id::*;
pub use self::input::*;
pub use self::item::*;
pub use self::permission::*;
pub use self::usage::*;
