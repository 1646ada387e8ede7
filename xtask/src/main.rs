//! The project's own commands, run as `cargo xtask <command>`.

mod licences;
mod package;
mod platform;
mod record;
mod shell;
mod test;
mod test_install;

use clap::Parser;

/// Commands for working on paseo-dsh. Each installs what it needs under target/ and node_modules/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check format, lints and types, and run the tests on the oldest and newest supported dsh
    Test,
    /// Install the plugin from the npm package and from git as Paseo does, then update it and roll it back
    TestInstall,
    /// Build the npm package, with a binary for this platform, into target/package-npm
    Package(package::Options),
    /// Check the licences of the crates in the binary
    Licences,
    /// Record the results of dsh's tools into fixtures/tools, from the oldest and newest supported dsh
    Record,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
        Task::TestInstall => test_install::run(),
        Task::Package(options) => package::run(&options).map(drop),
        Task::Licences => licences::check(),
        Task::Record => record::run(),
    }
}
