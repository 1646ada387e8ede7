//! DeepSeek Harness (`dsh`) as a provider for Paseo. `docs/architecture.md` is the map.

// Stdout is the wire to Paseo, so only the commands may print.
#![deny(clippy::print_stdout)]

mod balance;
pub mod cli;
mod dsh;
mod lines;
mod manifest;
mod paseo;
mod platform;
mod provider;
mod session;
mod state;
mod timeline;
