//! Large inputs at one size and at ten times it, to show that time and memory grow no faster than the input.

use std::thread::{self, sleep};

use serde_json::{Value, json};
use testkit::script::{self, say, stream};
use testkit::{API_KEY, Machine, Paseo, Site, Stock};

use super::{Bench, TYPING, end, form_opened, reads, store_sessions, store_turns, timed};

/// Milliseconds, the binary's peak resident MB, and its resident MB a few seconds later. A command has no memory
/// figures, since it has exited by then.
type Figures = [f64; 3];

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    unit: &'static str,
    size: usize,
    prepare: fn(&Machine, usize) -> Value,
    measure: fn(&Machine, &Value, usize) -> Figures,
}

const NOTHING: fn(&Machine, usize) -> Value = |_, _| Value::Null;

pub const ROWS: [Row; 9] = [
    Row { name: "replay", unit: "turns", size: 200, prepare: store_turns, measure: replay },
    Row { name: "answer", unit: "kB of text", size: 2000, prepare: NOTHING, measure: answer },
    Row { name: "tool_calls", unit: "calls in a turn", size: 300, prepare: NOTHING, measure: tool_calls },
    Row { name: "stock_tool_calls", unit: "calls in a turn", size: 300, prepare: NOTHING, measure: stock_tool_calls },
    Row { name: "agents", unit: "agents at once", size: 2, prepare: NOTHING, measure: agents },
    Row { name: "stock_agents", unit: "agents at once", size: 2, prepare: NOTHING, measure: stock_agents },
    Row { name: "session_list", unit: "sessions", size: 50, prepare: store_sessions, measure: session_list },
    Row { name: "run", unit: "calls in the task", size: 30, prepare: NOTHING, measure: run },
    Row { name: "balance", unit: "lines in .env", size: 100, prepare: NOTHING, measure: balance },
];

pub fn print(bench: &Bench) {
    println!("| Row | Size | dsh | ms | Growth | Binary's peak MB | MB after |\n|---|---|---|--:|--:|--:|--:|");
    for (row, dsh) in bench.cases(&ROWS, |row| row.name) {
        let size = (row.size / usize::from(bench.options.shrink)).max(1);
        let [small, large] = [size, 10 * size].map(|size| {
            let prepare = |machine: &Machine| (row.prepare)(machine, size);
            bench.medians(dsh, prepare, |machine, prepared| (row.measure)(machine, prepared, size))
        });
        let [ms, peak, after] =
            [(0, 0), (1, 1), (2, 1)].map(|(figure, decimals)| match (small[figure], large[figure]) {
                (small, _) if small.is_nan() => String::new(),
                (small, large) => format!("{small:.decimals$} / {large:.decimals$}"),
            });
        let (sizes, growth) = (format!("{size} / {} {}", 10 * size, row.unit), large[0] / small[0]);
        println!("| {} | {sizes} | {} | {ms} | {growth:.1}x | {peak} | {after} |", row.name, dsh.version());
    }
}

fn with_memory(ms: f64, machine: &Machine, paseo: Paseo) -> Figures {
    sleep(TYPING);
    let binary = machine.binary_process();
    let figures = [ms, binary.peak_mb(), binary.resident_mb()];
    end(machine, paseo);
    figures
}

fn replay(machine: &Machine, stored: &Value, turns: usize) -> Figures {
    let paseo = form_opened(machine);
    let (ms, agent) = timed(|| paseo.reopen(stored, json!({})));
    assert_eq!(agent.said().len(), turns);
    with_memory(ms, machine, paseo)
}

fn answer(machine: &Machine, _: &Value, kilobytes: usize) -> Figures {
    let paseo = form_opened(machine);
    let agent = paseo.open(json!({}));
    let (ms, ()) = timed(|| agent.run(stream(&"word ".repeat(50), 4 * kilobytes, 0)));
    assert_eq!(agent.said().concat().len(), 1000 * kilobytes);
    with_memory(ms, machine, paseo)
}

fn tool_calls(machine: &Machine, _: &Value, calls: usize) -> Figures {
    let paseo = form_opened(machine);
    let agent = paseo.open(json!({}));
    // Short reads keep the turn inside the context window, so that dsh does not stop to compact.
    let (ms, ()) = timed(|| agent.run(reads(calls, 5)));
    assert_eq!(agent.view().statuses(), vec!["completed"; calls]);
    with_memory(ms, machine, paseo)
}

/// Each request holds the whole conversation, so this grows faster than its input with no plugin too.
fn stock_tool_calls(machine: &Machine, _: &Value, calls: usize) -> Figures {
    let mut stock = Stock::new_session(machine);
    let (ms, _) = timed(|| stock.run(reads(calls, 5)));
    stock.close();
    [ms, f64::NAN, f64::NAN]
}

fn agents(machine: &Machine, _: &Value, count: usize) -> Figures {
    let paseo = machine.start_paseo();
    let ms = at_once(count, || paseo.open(json!({})).run(say("hi")));
    with_memory(ms, machine, paseo)
}

fn stock_agents(machine: &Machine, _: &Value, count: usize) -> Figures {
    let ms = at_once(count, || {
        let mut stock = Stock::new_session(machine);
        stock.run(say("hi"));
        stock
    });
    [ms, f64::NAN, f64::NAN]
}

/// Milliseconds until `count` threads have each done `work`. Their results are dropped after that.
fn at_once<T: Send>(count: usize, work: impl Fn() -> T + Sync) -> f64 {
    let all = || {
        thread::scope(|scope| {
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(&work)).collect();
            threads.into_iter().map(|thread| thread.join().expect("the work succeeds")).collect::<Vec<_>>()
        })
    };
    timed(all).0
}

fn session_list(machine: &Machine, _: &Value, count: usize) -> Figures {
    let paseo = form_opened(machine);
    let (ms, listed) = timed(|| paseo.sessions(json!({"limit": count})));
    assert_eq!(listed.len(), count);
    with_memory(ms, machine, paseo)
}

fn command(machine: &Machine, args: &[&str], input: &str) -> Figures {
    let (ms, done) = timed(|| machine.start_cli(args, input).finish());
    assert_eq!(done.code, Some(0), "{}", done.stderr);
    machine.wait_until_quiet();
    [ms, f64::NAN, f64::NAN]
}

fn run(machine: &Machine, _: &Value, calls: usize) -> Figures {
    command(machine, &["run", "-"], &script::text(&reads(calls, 5)))
}

fn balance(machine: &Machine, _: &Value, lines: usize) -> Figures {
    let _site = Site::start(machine);
    machine.unset_env("DEEPSEEK_API_KEY");
    let others: String = (1..lines).map(|line| format!("SETTING_{line}=\"a value\"\n")).collect();
    machine.write(machine.dsh_home.join(".env"), format!("{others}DEEPSEEK_API_KEY={API_KEY}\n"));
    command(machine, &["balance"], "")
}
