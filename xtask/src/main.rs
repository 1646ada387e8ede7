//! The project's own commands, run as `cargo xtask <command>`.

mod licences;
mod package;
mod platform;
mod shell;
mod test;

use clap::Parser;

/// Commands for working on paseo-dsh. Each installs what it needs under target/ and node_modules/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check format, lints and types, and run the tests on the oldest and newest supported dsh
    Test,
    /// Build the npm package, with a binary for this platform, into target/package-npm
    Package(package::Options),
    /// Check the licences of the crates in the binary
    Licences,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
        Task::Package(options) => package::run(&options).map(drop),
        Task::Licences => licences::check(),
    }
}
