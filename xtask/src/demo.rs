//! `cargo xtask demo`: a small coding task through the real entry, binary and dsh, printed as Paseo would show it.

use std::env;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::script::{bash, call, edit, read, say, think};
use testkit::{Agent, Dsh, Machine, Prompt, View, tools};

use crate::subject::Subject;

const SOURCE: &str = "export function mean(numbers) {\n  const sum = numbers.reduce((a, b) => a + b, 0);\n  return sum / (numbers.length - 1);\n}\n";
const CHECK: &str = "import { mean } from './mean.mjs';\nconst got = mean([2, 4, 6]);\nconsole.log(got === 4 ? 'pass' : `FAIL: expected 4, got ${got}`);\nprocess.exitCode = got === 4 ? 0 : 1;\n";
const SCRIPTED_TASK: &str = "check.mjs fails. Find out why and fix it.";
const LINES_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Options {
    /// A task for DeepSeek's real model, which needs DEEPSEEK_API_KEY. Without one, a scripted model plays its own
    task: Option<String>,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: &Options) -> Result<()> {
    let key = || env::var("DEEPSEEK_API_KEY").context("a task of your own needs DEEPSEEK_API_KEY");
    let real = options.task.as_deref().map(|task| key().map(|key| (task, key))).transpose()?;
    let dsh = options.subject.versions().pop().unwrap_or(Dsh::Newest);
    let machine = sample_project(Machine::new(dsh, &options.subject.build()?));
    let (task, prompt, mode) = match real {
        Some((task, key)) => {
            use_real_model(&machine, &key);
            println!("Real dsh {} and DeepSeek's real model, in a throwaway project.", dsh.version());
            (task, Prompt::plain(task), "workspace-write")
        }
        None => {
            println!("Real dsh {} and a SCRIPTED model: its words are fixed, and the tools really run.", dsh.version());
            // The script's commands are known, and full access lets them run where dsh has no sandbox.
            (SCRIPTED_TASK, Prompt::new(SCRIPTED_TASK, script()), "danger-full-access")
        }
    };

    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": mode}));
    show("you", task);
    let turn = agent.begin(prompt);
    follow(&agent);
    let (end, view) = (agent.end_of(&turn), agent.view());
    paseo.stop();
    machine.audit();
    ensure!(end.state == "completed", "the turn {}: {}", end.state, end.error);
    let [input, cached, output] = ["inputTokens", "cachedInputTokens", "outputTokens"].map(|key| &view.usage()[key]);
    show("tokens", &format!("{input} in, {cached} cached, {output} out"));
    Ok(())
}

fn sample_project(machine: Machine) -> Machine {
    machine.write("mean.mjs", SOURCE);
    machine.write("check.mjs", CHECK);
    testkit::symlink(&tools::node(), &machine.bin.join(format!("node{}", env::consts::EXE_SUFFIX)));
    machine
}

fn use_real_model(machine: &Machine, key: &str) {
    machine.set_env("DEEPSEEK_API_KEY", key);
    // The key goes wherever the user's own dsh would send it.
    for name in ["DEEPSEEK_BASE_URL", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "NODE_EXTRA_CA_CERTS"] {
        match env::var_os(name) {
            Some(value) => machine.set_env(name, value),
            None => machine.unset_env(name),
        }
    }
}

fn script() -> Prompt {
    let todos = |find, fix| {
        let list = [("Find the fault", find), ("Fix it and run the check", fix)];
        call(
            "todo_write",
            json!({"todos": list.map(|(content, status)| json!({"content": content, "status": status}))}),
        )
    };
    Prompt::from([
        think("I should see it fail first.").and(todos("in_progress", "pending")),
        bash("node check.mjs"),
        read("mean.mjs"),
        say("The sum is divided by one less than the count.").and(edit(
            "mean.mjs",
            "(numbers.length - 1)",
            "numbers.length",
        )),
        bash("node check.mjs"),
        todos("completed", "completed"),
        say("`mean` now divides by the count, and the check passes."),
    ])
}

/// Prints each row once it can no longer change, until the turn ends.
fn follow(agent: &Agent) {
    let is_over = |view: &View| !view.turns.is_empty() && !view.is_running();
    let is_settled = |view: &View, index: usize| {
        is_over(view) || (index + 1 < view.rows.len() && view.rows[index].item["status"] != "running")
    };
    let mut printed = 0;
    loop {
        agent.wait("the agent", |view| is_settled(view, printed) || !view.asks.is_empty());
        let view = agent.view();
        while printed < view.rows.len() && is_settled(&view, printed) {
            show_item(&view.rows[printed].item);
            printed += 1;
        }
        for ask in &view.asks {
            show("denied", &format!("{} (the demo approves nothing)", text(&ask["title"])));
            agent.deny(ask);
        }
        if is_over(&view) {
            return;
        }
    }
}

fn show_item(item: &Value) {
    match text(&item["type"]) {
        "assistant_message" => show("agent", text(&item["text"])),
        "reasoning" => show("thinks", text(&item["text"])),
        "notification" | "error" => show("notice", text(&item["message"])),
        "tool_call" => show_card(item),
        "todo" => {
            let line = |todo: &Value| {
                format!("[{}] {}\n", if todo["completed"] == true { 'x' } else { ' ' }, text(&todo["text"]))
            };
            show("todo", &item["items"].as_array().into_iter().flatten().map(line).collect::<String>());
        }
        _ => {}
    }
}

fn show_card(call: &Value) {
    let detail = &call["detail"];
    let first = |keys: &[&str]| keys.iter().find_map(|&key| detail[key].as_str()).unwrap_or_default();
    let subject = first(&["command", "filePath", "query", "url", "label", "description"]);
    let outcome = match detail["exitCode"].as_i64() {
        Some(code) => format!("exit {code}"),
        None => text(&call["status"]).into(),
    };
    let body = first(&["output", "unifiedDiff", "newString", "content", "result", "text", "log"]);
    let lines: Vec<String> = body.lines().take(LINES_SHOWN).map(|line| format!("\n| {line}")).collect();
    show(text(&call["name"]), &format!("{subject} ({outcome}){}", lines.concat()));
}

fn show(label: &str, body: &str) {
    println!();
    for (index, line) in body.lines().enumerate() {
        let line = format!("{:>10}  {line}", if index == 0 { label } else { "" });
        // A real model's text could otherwise steer the terminal.
        println!("{}", line.replace(char::is_control, " "));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
