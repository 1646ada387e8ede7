//! Records what dsh's tools really return, for the tests of the cards.

use std::fs;

use anyhow::{Context, Result};
use regex_lite::Regex;
use serde_json::{Value, json};
use testkit::script::{Step, background, bash, call, edit, read, say, write};
use testkit::{Dsh, Machine, Stock, tools};

const FULL_ACCESS: &str = "danger-full-access";
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// One dsh process: its permission mode, its changes to the acp profile, and the calls that the model makes.
struct Scene {
    name: &'static str,
    mode: &'static str,
    patch: Vec<Value>,
    steps: Vec<Step>,
}

pub fn run() -> Result<()> {
    tools::install();
    for dsh in Dsh::SUPPORTED {
        let folder = tools::root().join("fixtures/tools").join(dsh.version());
        fs::create_dir_all(&folder)?;
        for scene in [files, shell, persistent_shell, denials, agents, code] {
            let machine = Machine::bare(dsh);
            let scene = scene(&machine);
            let path = folder.join(format!("{}.jsonl", scene.name));
            eprintln!("Recording {}", path.display());
            fs::write(path, record(&machine, scene)?)?;
        }
    }
    eprintln!("Now run `UPDATE_EXPECT=1 cargo test --lib recorded` and read the diff of fixtures/tools.");
    Ok(())
}

fn record(machine: &Machine, Scene { mode, mut patch, steps, .. }: Scene) -> Result<String> {
    let (log, recorder) = (machine.path("calls.jsonl"), tools::root().join("testkit/host/recorder.mjs"));
    patch.push(json!({"insert": [{"id": "recorder", "name": recorder, "config": {"file": log}}]}));
    patch.push(json!({"id": "acp", "config": {"provider": "deepseek-official", "model": "deepseek-flash"}}));
    machine.write(machine.dsh_home.join("cordis.patch.yml"), json!(patch).to_string());
    machine.write("dot.gif", GIF);
    machine.write(".dsh/skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets\n---\nSay hello.\n");
    machine.set_env("DSH_PERMISSION_MODE", mode);
    // `Stock` expects some text, and a scene may be stopped before its last step.
    let steps: Vec<_> = steps.into_iter().map(|step| say("Next.").and(step)).collect();
    Stock::new_session(machine).run(steps);
    normalised(machine, &fs::read_to_string(log).context("dsh made no tool call")?)
}

/// Without what differs from one run to the next.
fn normalised(machine: &Machine, calls: &str) -> Result<String> {
    let mut calls = calls.replace(&*machine.project.to_string_lossy(), "/project");
    calls = calls.replace(&*machine.home.to_string_lossy(), "/home");
    for (varying, fixed) in [
        (r"(full output: |stored at: )/[^\]\s]*[^\]\s.]", "$1/spill"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID"),
        (r"bash-[0-9a-f]{16}", "bash-ID"),
    ] {
        calls = Regex::new(varying)?.replace_all(&calls, fixed).into_owned();
    }
    Ok(calls)
}

fn insert(package: &str, config: Value) -> Value {
    json!({"insert": [{"id": format!("recorded-{package}"), "name": format!("@deepseek-ai/dsh-{package}"), "config": config}]})
}

fn files(machine: &Machine) -> Scene {
    let path = machine.project.join("c.txt");
    let editor = |arguments| call("str_replace_editor", arguments);
    let lines: String =
        (1..=20).map(|line| format!("line {line}{}\n", if line % 17 == 2 { " old" } else { "" })).collect();
    let steps = vec![
        write("a.txt", &lines),
        call("read", json!({"file_path": "a.txt", "offset": 2, "limit": 2})),
        call("edit", json!({"file_path": "a.txt", "old_string": "old", "new_string": "new", "replace_all": true})),
        edit("a.txt", "absent", "x"),
        write("b.txt", "1: one\n\n(two)\n</content>\n"),
        read("b.txt"),
        write("b.txt", ""),
        read("b.txt"),
        read("missing.txt"),
        call("read", json!({"path": 7})),
        call("read_image", json!({"file_path": "dot.gif"})),
        call("grep", json!({"pattern": "new"})),
        call("grep", json!({"pattern": "absent"})),
        call("glob", json!({"pattern": "a.*"})),
        call("glob", json!({"pattern": "*.absent"})),
        bash(
            "seq 300 > numbers; mkdir n; for i in $(seq 100 219); do touch -t 20200101$((i / 10))0$((i % 10)) n/$i; done",
        ),
        call("grep", json!({"pattern": "[0-9]", "path": "numbers"})),
        call("glob", json!({"pattern": "n/*"})),
        editor(json!({"command": "create", "path": path, "file_text": "one\ntwo\n"})),
        editor(json!({"command": "str_replace", "path": path, "old_str": "two", "new_str": "three"})),
        editor(json!({"command": "insert", "path": path, "insert_line": 1, "new_str": "two"})),
        editor(json!({"command": "view", "path": path, "view_range": [2, 3]})),
    ];
    Scene { name: "files", mode: FULL_ACCESS, patch: vec![insert("tool-str-replace-editor", json!({}))], steps }
}

fn shell(_: &Machine) -> Scene {
    let timed = json!({"command": "echo early; sleep 60", "description": "Wait", "timeoutMs": 700, "workdir": ".dsh"});
    let steps = vec![
        bash("true"),
        bash("echo out; echo err >&2; exit 3"),
        bash(r"printf '\033[31mred\033[0m\ttab\0\n10%%\r100%%'"),
        bash("echo '[exit code: 9]'"),
        bash("kill -9 $$"),
        bash("seq 100000; exit 7"),
        call("bash", timed),
        background("echo begun; sleep 60"),
        call("job_list", json!({})),
        // Only dsh 0.1.5 has job ids that a script can know.
        call("job_output", json!({"job_id": "bash-1", "wait": true, "timeout_ms": 500})),
        call("job_kill", json!({"job_id": "bash-1", "reason": "No longer needed"})),
        bash("sleep 60 # stopped"),
    ];
    Scene { name: "shell", mode: FULL_ACCESS, patch: Vec::new(), steps }
}

/// The shell of the `minimal` preset.
fn persistent_shell(_: &Machine) -> Scene {
    let patch = vec![
        json!({"id": "tool-bash", "disabled": true}),
        insert("terminal", json!({})),
        insert("terminal-bash", json!({})),
        insert("tool-bash-persistent", json!({"timeoutMs": 3000, "maxOutputChars": 200})),
    ];
    let commands = ["true", "echo out; (exit 3)", "seq 100", "echo early; sleep 60", "exit 4", "sleep 60 # stopped"];
    let steps = commands.map(|command| call("bash", json!({"command": command}))).into();
    Scene { name: "persistent-shell", mode: FULL_ACCESS, patch, steps }
}

/// The shell's denial needs a working sandbox, which on Linux is bubblewrap.
fn denials(_: &Machine) -> Scene {
    let escalation = |outcome| {
        call(
            "write",
            json!({"file_path": "a.txt", "content": "x", "sandbox_permissions": FULL_ACCESS, "justification": outcome}),
        )
    };
    let steps = vec![write("a.txt", "x"), bash("touch a.txt"), escalation("rejected"), escalation("cancelled")];
    Scene { name: "denials", mode: "read-only", patch: Vec::new(), steps }
}

fn agents(_: &Machine) -> Scene {
    let options = json!([{"label": "Yes, do it"}, {"label": "No"}]);
    let questions = json!([{"id": "go", "question": "Go?", "options": options}, {"id": "why", "question": "Why?"}]);
    let todos = json!([{"content": "Build", "status": "completed"}, {"content": "Ship", "status": "in_progress"}]);
    let steps = vec![
        call("todo_write", json!({"todos": todos})),
        call("skill", json!({"name": "greet"})),
        call("ask_user_question", json!({"questions": questions})),
        call("exit_plan_mode", json!({"plan": "# Plan\n\n1. Ship"})),
        call("workflow", json!({"script": "return 1 + 1", "meta": {"name": "sum", "description": "Adds"}})),
        call("get_goal", json!({})),
        call("create_goal", json!({"objective": "Count to three", "max_goal_rounds": 1})),
        call("no_such_tool", json!({"query": "x", "options": {"deep": true}})),
        call("subagent_fork", json!({"description": "Think again", "prompt": testkit::script::text(&[say("Done.")])})),
        call("subagent", json!({"description": "Look around", "prompt": "List the files."})),
    ];
    Scene { name: "agents", mode: FULL_ACCESS, patch: vec![insert("tool-ask-user", json!({}))], steps }
}

/// The one tool of the `ptc` preset.
fn code(machine: &Machine) -> Scene {
    let mut patch = vec![json!({"id": "tools", "config": {"mode": "ptc"}})];
    if machine.dsh == Dsh::Oldest {
        patch.push(insert("code-runtime-worker-thread", json!({})));
    }
    let run = |code| call("run_code", json!({"code": code, "description": "Add"}));
    Scene { name: "code", mode: FULL_ACCESS, patch, steps: vec![run("console.log('adding');\nreturn 1 + 1;")] }
}
