//! Modes, and everything that waits for the user: approvals, plans and questions.

use serde_json::{Value, json};
use testkit::script::{call, say, write, write_outside};
use testkit::{Dsh, Machine, Prompt, mcp};

use crate::support::{FULL, NOTHING, assert_mentions, assert_model_saw, check, column};

on_both_versions!(
    an_approval_can_be_given_refused_stopped_or_cleared,
    the_mode_shown_is_the_mode_in_force,
    a_plan_is_approved_revised_or_dismissed,
    questions_are_answered_or_dismissed,
    mcp_tools_ask_in_strict_modes_unless_preapproved,
);

fn an_approval_can_be_given_refused_stopped_or_cleared(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let asking = |name: &str| {
        let path = machine.home.join(name);
        let turn = agent.begin([write_outside(&path, "reports live there"), say("after")]);
        let ask = agent.ask();
        assert_eq!(ask["kind"], "tool");
        assert_mentions(&ask, &[name, "reports live there"]);
        assert!(!path.exists());
        (turn, ask)
    };

    let (turn, ask) = asking("allowed.txt");
    agent.allow(&ask);
    agent.finish(&turn);

    let (turn, ask) = asking("denied.txt");
    agent.deny(&ask);
    agent.finish(&turn);

    let (turn, ask) = asking("stopped.txt");
    agent.stop();
    assert_eq!(agent.end_of(&turn).state, "canceled");
    // A card that was still on another screen.
    agent.allow(&ask);

    let (turn, ask) = asking("interrupted.txt");
    agent.respond(&ask, json!({"behavior": "deny", "interrupt": true}));
    assert_eq!(agent.end_of(&turn).state, "canceled");

    let (turn, _) = asking("cleared.txt");
    assert_eq!(agent.begin(Prompt::new("Not there.", say("steered")).steering().clearing_asks()), turn);
    agent.finish(&turn);
    assert_eq!(agent.said().last().unwrap(), "steered");

    assert_eq!(agent.view().statuses()[..3], ["completed", "failed", "canceled"]);
    let names = ["allowed.txt", "denied.txt", "stopped.txt", "interrupted.txt", "cleared.txt"];
    assert_eq!(names.map(|name| machine.home.join(name).exists()), [true, false, false, false, false]);
}

fn the_mode_shown_is_the_mode_in_force(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": "read-only"}));
    let attempt = |agent: &testkit::Agent, mode: &str, file: &str| {
        agent.run([write(file, "x"), say("tried")]);
        assert_eq!(agent.view().config()["mode"], mode);
    };
    attempt(&agent, "read-only", "1-refused");

    agent.configure(json!({"mode": FULL}));
    attempt(&agent, FULL, "2-written");

    agent.run(Prompt::command("permission", "read-only"));
    attempt(&agent, "read-only", "3-refused");

    agent.configure(json!({"mode": FULL}));
    agent.run(Prompt::command("plan", ""));
    attempt(&agent, "plan", "4-refused");

    agent.configure(json!({"mode": FULL}));
    attempt(&agent, FULL, "5-written");

    let stored = agent.close();
    let unchosen = paseo.reopen(&stored, json!({}));
    assert_eq!(unchosen.view().config()["mode"], FULL, "with no choice, the mode is the one in dsh's log");
    unchosen.close();
    attempt(&paseo.reopen(&stored, json!({"mode": "read-only"})), "read-only", "6-refused");
    assert_eq!(machine.project_files(), ["2-written", "5-written"]);
}

fn a_plan_is_approved_revised_or_dismissed(machine: &Machine) {
    let plan = || call("exit_plan_mode", json!({"plan": "# Plan\n\n1. Write it"}));
    let button = |ask: &Value, word: &str| {
        let labels = column(&ask["actions"], "label");
        let index = labels.iter().position(|label| label.to_lowercase().contains(word));
        ask["actions"][index.unwrap_or_else(|| panic!("no button says {word}: {labels:?}"))].clone()
    };
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.configure(json!({"mode": "plan"}));

    let turn = agent.begin([write("early", "x"), plan(), plan(), say("waiting")]);
    let ask = agent.ask();
    assert_eq!((&ask["kind"], &ask["metadata"]["planText"]), (&json!("plan"), &json!("# Plan\n\n1. Write it")));
    agent.press(&ask, &button(&ask, "keep planning"));
    let ask = agent.ask();
    assert_mentions(machine.model.last().last_message(), &["keep planning"]);
    agent.press(&ask, &button(&ask, "dismiss"));
    agent.finish(&turn);
    assert_eq!(agent.view().config()["mode"], "plan");

    // The mode held before the plan must outlast a restart.
    paseo.stop();
    let restarted = machine.start_paseo();
    let agent = restarted.reopen(&agent.persistence(), json!({"mode": "plan"}));
    let turn = agent.begin([write("still-early", "x"), plan(), write("late", "x"), say("built")]);
    let ask = agent.ask();
    assert_model_saw(machine, &["dismissed the plan review"], &[]);
    agent.allow(&ask);
    agent.finish(&turn);
    assert_eq!(agent.view().config()["mode"], FULL);
    assert_eq!(machine.project_files(), ["late"]);
}

fn questions_are_answered_or_dismissed(machine: &Machine) {
    let options = |labels: &[&str]| labels.iter().map(|label| json!({"label": label})).collect::<Vec<_>>();
    let questions = call(
        "ask_user_question",
        json!({"questions": [
            {"id": "go", "header": "Pick", "question": "Go on?", "options": options(&["Yes", "Yes, later"])},
            {"id": "with", "header": "Pick", "question": "With?", "multi_select": true,
             "options": options(&["Salt, fine", "Salt", "Oil"])},
            {"id": "why", "question": "Why?"},
        ]}),
    );
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));

    let turn = agent.begin([questions.clone(), say("thanks")]);
    let ask = agent.ask();
    let asked = &ask["input"]["questions"];
    assert_eq!(
        (&ask["kind"], &asked[1]["multiSelect"], &asked[2]["options"]),
        (&json!("question"), &json!(true), &json!([]))
    );
    agent.answer(&ask, &["Yes, later", "Salt, fine, Oil", "speed, cost"]);
    agent.finish(&turn);
    let result = machine.model.last().last_message().replace('\\', "");
    assert_mentions(result, &[r#"["Yes, later"]"#, r#"["Salt, fine","Oil"]"#, r#""custom":"speed, cost""#]);

    let turn = agent.begin([questions.clone(), say("never mind")]);
    agent.respond(&agent.ask(), json!({"behavior": "deny", "message": "Dismissed by user"}));
    agent.finish(&turn);

    let turn = agent.begin([questions, say("unreached")]);
    agent.ask();
    agent.stop();
    assert_eq!(agent.end_of(&turn).state, "canceled");
    agent.run(say("next"));
    assert!(!agent.said().contains(&"unreached".into()));
    assert_eq!(paseo.reopen(&agent.close(), json!({})).view().transcript(), agent.view().transcript());
}

fn mcp_tools_ask_in_strict_modes_unless_preapproved(machine: &Machine) {
    let paseo = machine.start_paseo();
    let servers = json!({"plain": mcp::stdio(), "trusted": mcp::stdio()});
    let policy = json!({"preapproved": [{"kind": "mcp", "server": "trusted", "tool": "tally"}]});
    let agent = paseo.open(json!({"mode": "read-only", "mcpServers": servers, "toolPolicy": policy}));

    let turn = agent.begin([mcp::tally("trusted"), mcp::tally("plain"), say("ok")]);
    let ask = agent.ask();
    assert_mentions(&ask, &["plain", "tally"]);
    agent.deny(&ask);
    agent.finish(&turn);

    agent.configure(json!({"mode": "plan"}));
    let turn = agent.begin([mcp::tally("plain"), say("ok")]);
    agent.allow(&agent.ask());
    agent.finish(&turn);

    agent.configure(json!({"mode": "workspace-write"}));
    agent.run([mcp::tally("plain"), say("ok")]);
    let view = agent.view();
    assert_eq!(view.statuses(), ["completed", "failed", "completed", "completed"]);
    assert_mentions(view.items("tool_call")[3], &["tally 2"]);
    assert_eq!(view.warnings(), NOTHING);
}

#[test]
fn a_workflow_asks_first_where_its_script_has_no_sandbox() {
    check(Dsh::Oldest, |machine| {
        let script = json!({"script": "return 6 * 7", "meta": {"name": "product", "description": "Multiplies"}});
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        let turn = agent.begin([call("workflow", script.clone()), say("ok")]);
        let ask = agent.ask();
        assert_mentions(&ask, &["6 * 7", "sandbox"]);
        agent.deny(&ask);
        agent.finish(&turn);
        agent.configure(json!({"mode": FULL}));
        agent.run([call("workflow", script), say("ok")]);
        assert_eq!(agent.view().statuses(), ["failed", "completed"]);
    });
}
