//! DeepSeek Harness (`dsh`) as a provider for Paseo. `docs/architecture.md` is the map.

// Stdout is the wire to Paseo, so only the commands may print.
#![deny(clippy::print_stdout)]

pub mod balance;
pub mod cli;
pub mod dsh;
pub mod lines;
pub mod manifest;
pub mod paseo;
pub mod platform;
pub mod provider;
pub mod session;
pub mod state;
pub mod timeline;
