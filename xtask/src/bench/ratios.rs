//! The plugin beside a baseline, measured turn about in one run.
//!
//! "Stock" is `dsh --profile acp` taken through the steps of Paseo's ACP shim, without the shim's own overhead.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::script::{Step, edit, preset_run, read, say, stream};
use testkit::{Agent, Machine, Paseo, Stock, mcp};

use super::{Bench, TYPING, end, form_opened, in_tens, ms_until, reads, store_sessions, store_turns, timed};

const TURNS: usize = 50;
const SESSIONS: usize = 500;
const CALLS: usize = 100;
const AGENTS: usize = 5;

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    what: &'static str,
    /// The least acceptable ratio of the baseline to ours.
    goal: Option<f64>,
    prepare: fn(&Machine) -> Value,
    /// Gives the baseline and ours.
    measure: fn(&Machine, &Value) -> [f64; 2],
}

const fn row(
    name: &'static str,
    what: &'static str,
    goal: Option<f64>,
    measure: fn(&Machine, &Value) -> [f64; 2],
) -> Row {
    Row { name, what, goal, prepare: |_| Value::Null, measure }
}

pub const ROWS: [Row; 13] = [
    row("new_agent", "ms from Create to the first word, the form opened 4 s before", Some(16.0), new_agent),
    row("cold_agent", "ms from Create to the first word, nothing booted", Some(1.15), cold_agent),
    row("model_list", "ms to the model list after a daemon restart", Some(150.0), model_list),
    row("streaming", "ms to the first word of a 2 s answer", Some(80.0), streaming),
    Row {
        prepare: |machine| store_turns(machine, TURNS),
        ..row("reopen", "ms to reopen 50 turns with the plugin in use; stock shows no history", Some(20.0), reopen)
    },
    row("tool_turn", "ms for a turn of 100 reads", Some(0.9), tool_turn),
    row("active_memory", "MB of five agents just used, and the spare", Some(1.05), active_memory),
    row("idle_memory", "MB of five agents past the idle limit", Some(100.0), idle_memory),
    Row {
        prepare: |machine| store_sessions(machine, SESSIONS),
        ..row("session_list", "ms to list 500 sessions; stock gives no titles", Some(1.0 / 3.0), session_list)
    },
    Row {
        prepare: fill_project,
        ..row("project_agent", "ms as new_agent, with an MCP server, skills, AGENTS.md and .env", None, project_agent)
    },
    row("edit_turn", "ms for a turn of 100 edits; stock takes no snapshots", Some(0.95), edit_turn),
    row("preset_agent", "ms as new_agent, on `standard`; the baseline is our plain agent", None, preset_agent),
    row("preset_run", "ms for a `preset_run`; the baseline is our cold plain agent", None, one_off_run),
];

pub fn print(bench: &Bench) {
    println!("| Row | What | dsh | Baseline | Ours | Ratio | Goal |\n|---|---|---|--:|--:|--:|---|");
    for (row, dsh) in bench.cases(&ROWS, |row| row.name) {
        let [baseline, ours] = bench.medians(dsh, row.prepare, row.measure);
        let ratio = baseline / ours;
        let verdict = |goal: f64| {
            format!("{}x, {}", (goal * 100.0).round() / 100.0, if ratio >= goal { "met" } else { "missed" })
        };
        let (version, goal) = (dsh.version(), row.goal.map(verdict).unwrap_or_default());
        println!("| {} | {} | {version} | {baseline:.0} | {ours:.1} | {ratio:.2}x | {goal} |", row.name, row.what);
    }
}

/// Runs a turn and returns when its first word arrived.
fn first_word(agent: &Agent, answer: Step) -> Instant {
    let before = agent.look(|view| view.rows.len());
    agent.run(answer);
    let is_answer = |row: &&testkit::Row| row.item["type"] == "assistant_message";
    agent.look(|view| view.rows[before..].iter().find(is_answer).expect("the script says something").at)
}

fn create(machine: &Machine, paseo: Paseo, config: Value) -> f64 {
    let ms = ms_until(|| first_word(&paseo.open(config), say("hi")));
    end(machine, paseo);
    ms
}

fn stock_create(machine: &Machine, servers: &[Value]) -> f64 {
    ms_until(|| {
        Stock::probe_version(machine);
        let mut stock = Stock::boot(machine);
        stock.next_session_with(servers);
        stock.run(say("hi"))
    })
}

fn connected(machine: &Machine) -> Paseo {
    let paseo = machine.start_paseo();
    paseo.catalog().expect("the catalog is cached");
    paseo
}

/// Measures a turn of an agent that has had one already, on stock dsh and then on ours.
fn later_turn(machine: &Machine, on_stock: impl Fn(&mut Stock) -> f64, on_ours: impl Fn(&Agent) -> f64) -> [f64; 2] {
    let mut stock = Stock::new_session(machine);
    stock.run(say("hi"));
    sleep(TYPING);
    let baseline = on_stock(&mut stock);
    stock.close();

    let paseo = form_opened(machine);
    let agent = paseo.open(json!({}));
    agent.run(say("hi"));
    sleep(TYPING);
    let ours = on_ours(&agent);
    assert!(agent.view().statuses().iter().all(|&status| status == "completed"), "a tool call failed");
    end(machine, paseo);
    [baseline, ours]
}

fn new_agent(machine: &Machine, _: &Value) -> [f64; 2] {
    [stock_create(machine, &[]), create(machine, form_opened(machine), json!({}))]
}

fn fill_project(machine: &Machine) -> Value {
    machine.write("AGENTS.md", "- Keep each change small, and run the tests after it.\n".repeat(200));
    machine.write(".env", (0..50).map(|n| format!("SERVICE_{n}_API_KEY={n:032}\nPORT_{n}={n}\n")).collect::<String>());
    for n in 0..20 {
        let skill = format!("---\nname: skill-{n}\ndescription: Does chore {n}.\n---\nDo chore {n}.\n");
        machine.write(format!(".dsh/skills/skill-{n}/SKILL.md"), skill);
    }
    Value::Null
}

fn project_agent(machine: &Machine, _: &Value) -> [f64; 2] {
    let server = mcp::Http::start();
    let baseline = stock_create(machine, &[server.acp_entry("paseo")]);
    [baseline, create(machine, form_opened(machine), json!({"mcpServers": {"paseo": server.entry()}}))]
}

fn cold_agent(machine: &Machine, _: &Value) -> [f64; 2] {
    [stock_create(machine, &[]), create(machine, connected(machine), json!({}))]
}

fn model_list(machine: &Machine, _: &Value) -> [f64; 2] {
    // The shim boots dsh once to connect and once for the list, and Paseo asks for the version before each.
    let (baseline, _) = timed(|| {
        Stock::probe_version(machine);
        drop(Stock::boot(machine));
        Stock::probe_version(machine);
        Stock::new_session(machine).close()
    });
    let paseo = machine.start_paseo();
    let (ours, _) = timed(|| paseo.status().and_then(|_| paseo.catalog()).expect("the provider is available"));
    end(machine, paseo);
    [baseline, ours]
}

fn streaming(machine: &Machine, _: &Value) -> [f64; 2] {
    let answer = || stream("word ", 100, 20);
    later_turn(machine, |stock| ms_until(|| stock.run(answer())), |agent| ms_until(|| first_word(agent, answer())))
}

fn reopen(machine: &Machine, stored: &Value) -> [f64; 2] {
    let (baseline, stock) = timed(|| {
        Stock::probe_version(machine);
        let mut stock = Stock::boot(machine);
        stock.resume(stored);
        stock
    });
    stock.close();
    let paseo = form_opened(machine);
    let (ours, agent) = timed(|| paseo.reopen(stored, json!({})));
    assert_eq!(agent.said().len(), TURNS);
    end(machine, paseo);
    [baseline, ours]
}

fn tool_turn(machine: &Machine, _: &Value) -> [f64; 2] {
    let turn = || reads(CALLS, 200);
    later_turn(machine, |stock| timed(|| stock.run(turn())).0, |agent| timed(|| agent.run(turn())).0)
}

fn edit_turn(machine: &Machine, _: &Value) -> [f64; 2] {
    // Ten files of 200 lines get ten edits each. dsh edits only a file that it has read.
    let name = |index: usize| format!("{}.txt", index % 10);
    let fresh_files = || {
        for index in 0..10 {
            machine.write(name(index), (0..200).map(|line| format!("line {line} of {index}\n")).collect::<String>());
        }
        in_tens(10, |index| read(&name(index)))
    };
    let edits = || in_tens(CALLS, |index| edit(&name(index), &format!("line {index} of"), "edited in"));
    let checked = |ms: f64| {
        assert_eq!(machine.read(name(9)).matches("edited").count(), CALLS / 10);
        ms
    };
    let on_stock = |stock: &mut Stock| {
        stock.run(fresh_files());
        checked(timed(|| stock.run(edits())).0)
    };
    let on_ours = |agent: &Agent| {
        agent.run(fresh_files());
        checked(timed(|| agent.run(edits())).0)
    };
    later_turn(machine, on_stock, on_ours)
}

/// The memory of five agents after `rest`. Paseo's own plugin process is in neither figure.
fn memory(machine: &Machine, idle_seconds: &str, rest: Duration) -> [f64; 2] {
    let total = |except: Option<u32>| -> f64 {
        sleep(rest);
        let counted = machine.processes().into_iter().filter(|process| Some(process.pid) != except);
        counted.map(|process| process.proportional_mb()).sum()
    };
    let mut stocks = [(); AGENTS].map(|()| Stock::new_session(machine));
    for stock in &mut stocks {
        stock.run(say("hi"));
    }
    let baseline = total(None);
    drop(stocks);

    machine.set_env("PASEO_DSH_IDLE_SECONDS", idle_seconds);
    let paseo = machine.start_paseo();
    (0..AGENTS).for_each(|_| paseo.open(json!({})).run(say("hi")));
    let ours = total(Some(paseo.process().pid));
    end(machine, paseo);
    [baseline, ours]
}

fn active_memory(machine: &Machine, _: &Value) -> [f64; 2] {
    memory(machine, "600", Duration::from_secs(5))
}

fn idle_memory(machine: &Machine, _: &Value) -> [f64; 2] {
    // The rest is long enough for a last spare to boot, pass the limit and exit.
    memory(machine, "2", Duration::from_secs(10))
}

fn session_list(machine: &Machine, _: &Value) -> [f64; 2] {
    let mut stock = Stock::boot(machine);
    sleep(TYPING);
    let (baseline, count) = timed(|| stock.count_sessions());
    drop(stock);
    let paseo = form_opened(machine);
    let (ours, listed) = timed(|| paseo.sessions(json!({"limit": SESSIONS})));
    assert!(count >= SESSIONS && listed.len() == SESSIONS, "stock listed {count} and we {}", listed.len());
    end(machine, paseo);
    [baseline, ours]
}

fn preset_agent(machine: &Machine, _: &Value) -> [f64; 2] {
    [json!({}), json!({"settings": {"preset": "standard"}})].map(|config| {
        // Paseo opens the form's session again whenever a choice in it changes.
        let paseo = machine.start_paseo();
        paseo.draft(json!({})).close();
        paseo.draft(config.clone()).close();
        sleep(TYPING);
        create(machine, paseo, config)
    })
}

fn one_off_run(machine: &Machine, _: &Value) -> [f64; 2] {
    let baseline = create(machine, connected(machine), json!({}));
    let paseo = form_opened(machine);
    let agent = paseo.open(json!({}));
    agent.run(say("hi"));
    sleep(TYPING);
    let (ours, ()) = timed(|| agent.run(preset_run("standard", &[say("hi")])));
    assert_eq!(agent.view().statuses(), ["completed"]);
    end(machine, paseo);
    [baseline, ours]
}
