//! Test support for paseo-dsh: real dsh releases, a scripted model on loopback and a stand-in for Paseo.
//!
//! A [`Machine`] is one user's computer. [`Machine::start_paseo`] loads the plugin on it, and each [`Agent`] is a
//! session as the app shows it. A prompt carries its own answer as a list of [`script::Step`]s.
//!
//! The API is synchronous. A refusal by the product is a `Result`; a wait that runs out or a broken set-up panics.

mod files;
mod machine;
pub mod mcp;
mod model;
mod paseo;
mod plugin;
mod process;
pub mod script;
mod site;
mod stock;
pub mod tools;
mod wait;

pub use files::{files_under, set_mode, symlink};
pub use machine::{API_KEY, GATEWAY_KEY, Machine, OTHER_KEY};
pub use model::{Model, Request};
pub use paseo::{Agent, Event, Paseo, Pending, Prompt, Refusal, Row, Turn, View};
pub use plugin::Plugin;
pub use process::{Finished, Process, Running, Signal};
pub use site::Site;
pub use stock::Stock;
pub use tools::Dsh;
pub use wait::{PATIENCE, at_once, until, within};
