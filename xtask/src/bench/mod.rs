//! `cargo xtask bench`: speed and memory beside stock dsh, or with `--scale` at two sizes of input.

mod ratios;
mod scale;

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::script::{Step, call, read, stream};
use testkit::{Dsh, Machine, Paseo, Plugin, Prompt, Stock};
use xshell::cmd;

use crate::shell;
use crate::subject::Subject;

/// How long the user is taken to spend on the new-agent form, or between two prompts.
const TYPING: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Options {
    /// The rows to measure [default: all]
    rows: Vec<String>,
    /// Time the large inputs at one size and at ten times it
    #[arg(long)]
    scale: bool,
    /// With --scale, divide both sizes by this for a quick look
    #[arg(long, default_value_t = 1, requires = "scale", value_parser = clap::value_parser!(u16).range(1..))]
    shrink: u16,
    /// Measurements for each figure, of which the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: &Options) -> Result<()> {
    let known: Vec<&str> =
        if options.scale { scale::ROWS.map(|row| row.name).into() } else { ratios::ROWS.map(|row| row.name).into() };
    for row in &options.rows {
        ensure!(known.contains(&row.as_str()), "there is no row {row}; choose from {}", known.join(", "));
    }
    if cfg!(debug_assertions) && !options.subject.debug {
        let (sh, args) = (shell::at_root()?, env::args_os().skip(1));
        return Ok(cmd!(sh, "cargo run --locked --profile harness --package xtask -- {args...}").quiet().run()?);
    }
    let bench = Bench { options, plugin: options.subject.build()? };
    if options.scale {
        scale::print(&bench)
    } else {
        ratios::print(&bench)
    }
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    plugin: Plugin,
}

impl Bench<'_> {
    /// Each chosen row on each chosen dsh.
    fn cases<Row: Copy>(&self, rows: &[Row], name: fn(&Row) -> &str) -> Vec<(Row, Dsh)> {
        let wanted = &self.options.rows;
        let chosen = rows.iter().filter(|row| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name(row)));
        chosen.flat_map(|&row| self.options.subject.versions().into_iter().map(move |dsh| (row, dsh))).collect()
    }

    /// Prepares a machine that has been used before, and returns the median of each figure that `measure` gives.
    fn medians<const N: usize>(
        &self,
        dsh: Dsh,
        prepare: impl FnOnce(&Machine) -> Value,
        measure: impl Fn(&Machine, &Value) -> [f64; N],
    ) -> [f64; N] {
        let machine = Machine::new(dsh, &self.plugin);
        machine.model.stop_recording();
        // Few users have a proxy, and dsh loads more code when there is one. No row calls a tool that needs the network.
        machine.unset_env("HTTPS_PROXY");
        machine.write("a.txt", "a line of text\n".repeat(200));
        Stock::new_session(&machine).close();
        let paseo = machine.start_paseo();
        paseo.status().and_then(|_| paseo.catalog()).expect("the provider is available");
        end(&machine, paseo);

        let prepared = prepare(&machine);
        let runs: Vec<_> = (0..self.options.runs).map(|_| measure(&machine, &prepared)).collect();
        machine.audit();
        std::array::from_fn(|figure| median(runs.iter().map(|run| run[figure]).collect()))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Milliseconds until the moment that `action` returns as its value.
fn ms_until(action: impl FnOnce() -> Instant) -> f64 {
    let start = Instant::now();
    action().duration_since(start).as_secs_f64() * 1000.0
}

/// Milliseconds that `action` takes, and its result.
fn timed<T>(action: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = action();
    (start.elapsed().as_secs_f64() * 1000.0, result)
}

/// A daemon whose user opened the new-agent form a moment ago.
fn form_opened(machine: &Machine) -> Paseo {
    let paseo = machine.start_paseo();
    paseo.draft(json!({})).close();
    sleep(TYPING);
    paseo
}

/// Stops the daemon, so that none of its processes runs into the next measurement.
fn end(machine: &Machine, paseo: Paseo) {
    paseo.stop();
    machine.wait_until_quiet();
}

/// A stored session in which each turn reads a file and gives a 200-word answer.
fn store_turns(machine: &Machine, turns: usize) -> Value {
    let mut stock = Stock::new_session(machine);
    for _ in 0..turns {
        stock.run([read("a.txt"), stream(&"word ".repeat(20), 10, 0)]);
    }
    stock.close()
}

fn store_sessions(machine: &Machine, count: usize) -> Value {
    let mut stock = Stock::boot(machine);
    for number in 0..count {
        stock.next_session();
        stock.run(Prompt::plain(&format!("Task number {number}")));
    }
    stock.close()
}

/// The steps of a turn that makes `count` calls, ten at a time.
fn in_tens(count: usize, nth: impl Fn(usize) -> Step) -> Vec<Step> {
    let calls: Vec<Step> = (0..count).map(nth).collect();
    calls.chunks(10).map(|ten| ten.iter().cloned().collect()).collect()
}

fn reads(count: usize, lines: usize) -> Vec<Step> {
    in_tens(count, |index| call("read", json!({"file_path": "a.txt", "offset": 1 + index % 100, "limit": lines})))
}
