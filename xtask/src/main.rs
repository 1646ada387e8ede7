//! The project's own commands, run as `cargo xtask <command>`.

mod shell;
mod test;

use clap::Parser;

/// Commands for working on paseo-dsh. Each installs what it needs under target/ and node_modules/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check format, lints and types, and run the tests on the oldest and newest supported dsh
    Test,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
    }
}
