//! What a turn looks like: streamed text, tool cards, token usage and the same again after a restart.

use serde_json::{Value, json};
use testkit::script::{bash, call, edit, hold, read, say, stream, think, write};
use testkit::{Dsh, Machine, Prompt};

use crate::support::{FULL, UNTIL_GO, assert_mentions, assert_model_saw, check};

on_both_versions!(
    the_answer_streams_and_its_tokens_are_counted,
    tools_show_as_cards_live_and_after_a_restart,
    large_and_odd_output_is_capped_and_kept_valid,
);

fn the_answer_streams_and_its_tokens_are_counted(machine: &Machine) {
    machine.set_env("PASEO_DSH_LOG", "paseo_dsh=trace");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let piece = "  é\u{2028}😀\n";
    let answer = think("hmm").and(say("Start")).and(hold("rest")).and(stream(piece, 2000, 0));
    let prompt = Prompt::new("My secret is TAMARIND.", answer);
    let turn = agent.begin(prompt.clone());
    agent.wait("the first word, while the rest is unwritten", |view| view.texts("assistant_message") == ["Start"]);
    let events_before = paseo.events().len();
    machine.model.release("rest");
    agent.finish(&turn);

    let view = agent.view();
    assert_eq!(view.texts("reasoning"), ["hmm"]);
    assert_eq!(agent.said(), [format!("Start{}", piece.repeat(2000))]);
    assert_eq!(view.texts("user_message"), [prompt.text()]);
    assert!(view.items("user_message")[0]["clientMessageId"].is_string(), "the message would show twice");
    let rest = &paseo.events()[events_before..];
    let bytes: usize = rest.iter().map(|event| event.bytes).sum();
    assert!(rest.len() < 1000 && bytes < 300_000, "2,000 pieces took {} events and {bytes} bytes", rest.len());

    let usage = view.usage();
    assert_eq!([&usage["cachedInputTokens"], &usage["outputTokens"]], [600, 50]);
    assert!(usage["totalCostUsd"].is_null(), "a computed cost is only an estimate");
    let (used, window) = (usage["contextWindowUsedTokens"].as_u64(), usage["contextWindowMaxTokens"].as_u64());
    assert!(Some(0) < used && used < window, "{usage}");

    agent.run(Prompt::command("usage", ""));
    agent.wait("the report", |now| now.shown_from(view.rows.len()).contains("600"));
    assert_mentions(agent.view().shown_from(view.rows.len()), &["cache", "60", "first token"]);
    assert_eq!(machine.model.completions().len(), 1);

    let again = paseo.reopen(&agent.close(), json!({}));
    again.wait("the usage", |view| !view.usage().is_null());
    assert_eq!(again.view().usage(), usage);

    assert_mentions(machine.log(), &["boot", "open", "turn"]);
    assert!(!machine.log().contains("TAMARIND"), "a prompt is in the log");
}

fn tools_show_as_cards_live_and_after_a_restart(machine: &Machine) {
    let paseo = machine.start_paseo();
    let live = paseo.open(json!({"mode": FULL}));
    live.run([
        write("notes 笔记.txt", "one\ntwo\n"),
        read("notes 笔记.txt").and(read("missing.txt")),
        edit("notes 笔记.txt", "two", "three"),
        call("grep", json!({"pattern": "thr.e"})),
        call("glob", json!({"pattern": "*.txt"})),
        say("Now a command.").and(bash("cat *.txt; exit 3")),
        // dsh refuses to fetch from loopback, so this makes a failed card and no request.
        call("web_fetch", json!({"url": machine.model.url()})),
        call("job_list", json!({})),
        call("no_such_tool", json!({"colour": "teal"})),
        call("todo_write", json!({"todos": [{"content": "Ship", "status": "in_progress"}]})),
        think("done?").and(say("Done.")),
    ]);
    live.run(Prompt::new("The word is PLUM.", say("a\u{2028}b")));

    let view = live.view();
    let detail = |kind: &str, index: usize| -> &Value { &view.cards(kind)[index]["detail"] };
    assert_mentions(&detail("write", 0)["filePath"], &["notes 笔记.txt"]);
    assert_eq!(detail("write", 0)["content"], "one\ntwo\n");
    let content = detail("read", 0)["content"].to_string();
    assert!(content.contains("two") && !content.contains("<content>"), "{content}");
    assert_eq!(view.cards("read")[1]["status"], "failed");
    assert_mentions(detail("edit", 0), &["two", "three"]);
    assert_eq!([&detail("search", 0)["query"], &detail("search", 1)["query"]], ["thr.e", "*.txt"]);
    assert_mentions(detail("search", 0), &["笔记.txt", "three"]);
    assert_mentions(detail("search", 1), &["笔记.txt"]);
    let shell = detail("shell", 0);
    assert_eq!((shell["output"].as_str().unwrap().trim(), &shell["exitCode"]), ("one\nthree", &json!(3)));
    assert_eq!(shell["command"], "cat *.txt; exit 3");
    assert_eq!(detail("fetch", 0)["url"], machine.model.url());
    assert_eq!(view.cards("fetch")[0]["status"], "failed");
    assert_mentions(json!(view.items("tool_call")), &["no_such_tool", "teal"]);
    let todo = &view.items("todo").pop().unwrap()["items"][0];
    assert_eq!([&todo["text"], &todo["status"]], ["Ship", "in_progress"]);

    paseo.stop();
    let restarted = machine.start_paseo();
    let again = restarted.reopen(&live.persistence(), json!({"mode": FULL, "systemPrompt": "Sign as ZEBRA."}));
    assert_eq!(again.view().transcript(), view.transcript());
    let rows = again.view().rows;
    assert!(rows.iter().all(|row| row.timestamp.is_some()), "{rows:#?}");
    again.run(say("yes"));
    assert_model_saw(machine, &["PLUM", "ZEBRA"], &[]);
    assert_eq!((machine.stored_sessions().len(), again.persistence()), (1, live.persistence()));
}

fn large_and_odd_output_is_capped_and_kept_valid(machine: &Machine) {
    machine.wrap_dsh(
        r#"printf 'loading plugins\n\377\376 not UTF-8\n{"half": \n{"jsonrpc":"2.0","method":"new/thing"}\n'"#,
    );
    machine.write("wide.txt", format!("a{}\n", "😀".repeat(3000)));
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run([
        // dsh cuts a long line by UTF-16 unit, here inside an emoji.
        read("wide.txt"),
        write("big.txt", &"line\n".repeat(60_000)),
        bash("cat big.txt; exit 7"),
        bash(r"printf 'a\000b\377c'"),
        say("ok"),
    ]);

    let view = agent.view();
    assert_eq!(view.cards("read")[0]["status"], "completed");
    assert_eq!(machine.read("big.txt").len(), 300_000);
    let content = view.cards("write")[0]["detail"]["content"].as_str().unwrap();
    assert!(content.len() <= 65_536 && content.lines().any(|line| line != "line"), "the card says where it is cut");
    assert_eq!(view.cards("shell")[0]["detail"]["exitCode"], 7);
    assert_eq!((view.cards("shell")[1]["status"].as_str(), agent.said()), (Some("completed"), vec!["ok".into()]));
}

/// Only the newest dsh offers the output of a command that is still running.
#[test]
fn a_running_command_shows_its_output() {
    check(Dsh::Newest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({"mode": FULL}));
        let turn = agent.begin([bash(&format!("echo $((6 * 7)); {UNTIL_GO}; echo end")), say("ok")]);
        agent.wait("the first line", |view| {
            view.cards("shell").first().is_some_and(|card| card["detail"]["output"].to_string().contains("42"))
        });
        assert_eq!(agent.view().statuses(), ["running"]);
        machine.write("go", "");
        agent.finish(&turn);
        assert_eq!(agent.view().first_output(), "42\nend");
    });
}
