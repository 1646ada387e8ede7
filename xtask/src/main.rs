//! The project's own commands, run as `cargo xtask <command>`.

mod bench;
mod demo;
mod licences;
mod package;
mod platform;
mod record;
mod shell;
mod soak;
mod subject;
mod test;
mod test_install;

use clap::Parser;

/// Commands for working on paseo-dsh. Each installs what it needs under target/ and node_modules/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a small coding task through the provider and print its timeline
    Demo(demo::Options),
    /// Check format, lints and types, and run the tests on the oldest and newest supported dsh
    Test,
    /// Install the plugin from the npm package and from git as Paseo does, then update it and roll it back
    TestInstall,
    /// Measure speed and memory beside stock dsh, as a Markdown table
    Bench(bench::Options),
    /// Run many agents and turns under random Stops, kills, parks and reopens
    Soak(soak::Options),
    /// Build the npm package, with a binary for this platform, into target/package-npm
    Package(package::Options),
    /// Check the licences of the crates in the binary
    Licences,
    /// Record the results of dsh's tools into fixtures/tools, from the oldest and newest supported dsh
    Record,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test => test::run(),
        Task::TestInstall => test_install::run(),
        Task::Bench(options) => bench::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Package(options) => package::run(&options).map(drop),
        Task::Licences => licences::check(),
        Task::Record => record::run(),
    }
}
