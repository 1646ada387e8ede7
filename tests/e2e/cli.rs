//! `paseo-dsh run` and `paseo-dsh presets`.

use serde_json::{Value, json};
use testkit::script::{self, bash, call, http_error, say, stall, write, write_outside};
use testkit::{Machine, Signal, until};

use crate::support::{FULL, NOTHING, PRO, SLEEP, assert_mentions};

on_both_versions!(
    run_prints_the_answer_and_only_the_answer,
    run_fails_with_the_cause_and_stops_on_ctrl_c,
    presets_run_once_and_leave_no_history,
);

fn run_prints_the_answer_and_only_the_answer(machine: &Machine) {
    let outside = machine.home.join("report.txt");
    let task = script::text(&[
        say("Working.").and(write("a\u{1b}[2J.txt", "x")),
        write_outside(&outside, "\u{1b}]0;title\u{7}it lives there"),
        say("All \u{1b}[31mdone\u{1b}]52;c;eA==\u{7}\u{9b}2J."),
    ]);
    let done = machine.start_cli(&["run", "--model", PRO, "-"], &task).finish();
    assert_eq!(done.code, Some(0), "{done:?}");
    assert!(done.stdout.starts_with("All done") && done.stdout.lines().count() == 1, "{done:?}");
    assert_mentions(&done.stderr, &[".txt", "report.txt"]);
    let printed = format!("{}{}", done.stdout, done.stderr);
    assert!(!printed.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)), "{printed:?}");
    assert!(!outside.exists(), "with no terminal to ask on, an approval is denied");
    assert_eq!((machine.project_files().len(), machine.model.last().model()), (1, PRO.into()));

    let task = script::text(&[write("refused.txt", "x"), say("Line one\nline two")]);
    let json = machine.cli(&["run", "--json", "--mode", "read-only", &task]);
    assert_eq!(json.code, Some(0), "{json:?}");
    let values: Vec<Value> = serde_json::Deserializer::from_str(&json.stdout).into_iter().map(Result::unwrap).collect();
    assert_mentions(Value::from(values), &[r"Line one\nline two"]);
    assert_eq!(machine.project_files().len(), 1);
    assert_mentions(json.stderr, &["> write refused.txt", "write failed"]);

    let task = script::text(&[call("exit_plan_mode", json!({"plan": "# Plan\n\n1. Ship"})), say("Waiting.")]);
    assert_eq!(machine.cli(&["run", "--mode", "plan", &task]).stdout, "# Plan\n\n1. Ship\n");
}

fn run_fails_with_the_cause_and_stops_on_ctrl_c(machine: &Machine) {
    let blank = machine.cli(&["run", "-"]);
    assert!(blank.code != Some(0) && !blank.stderr.is_empty(), "{blank:?}");

    let broke = machine.cli(&["run", &script::text(&[http_error(402)])]);
    assert!(broke.code != Some(0) && broke.stdout.is_empty(), "{broke:?}");
    assert_mentions(broke.stderr, &["balance"]);

    let running = machine.start_cli(&["run", "--mode", FULL, &script::text(&[bash(SLEEP)])], "");
    until("the command", || machine.is_running(SLEEP));
    running.signal(Signal::Interrupt);
    let stopped = running.finish();
    assert_eq!(stopped.code, Some(130), "{stopped:?}");
}

fn presets_run_once_and_leave_no_history(machine: &Machine) {
    assert_mentions(machine.cli(&["presets"]).stdout, &["standard", "ptc", "minimal", "cordis"]);

    let done = machine.cli(&["run", "--preset", "code", "--mode", FULL, &script::text(&[say("2")])]);
    assert_eq!((done.code, done.stdout.trim()), (Some(0), "2"), "{done:?}");
    assert!(machine.model.last().offers("run_code"));

    let late = machine.cli(&["run", "--preset", "minimal", "--timeout", "1", &script::text(&[stall()])]);
    assert_ne!(late.code, Some(0), "{late:?}");
    assert_mentions(late.stderr, &["timed out"]);
    machine.wait_until_quiet();
    assert_eq!(machine.stored_sessions(), NOTHING);
}
