//! dsh's presets as a setting, and one-off runs on them.

use serde_json::{Value, json};
use testkit::script::{self, bash, call, preset_run, say, stall, write, write_outside};
use testkit::{Agent, Dsh, Machine, mcp, until};

use crate::support::{
    FULL, NOTHING, PRO, SLEEP, assert_mentions, assert_model_saw, column, park_quickly, wait_until_parked, with_id,
    write_patch,
};

on_both_versions!(
    a_persistent_shell_does_not_keep_its_mode,
    minimal_offers_only_what_it_has_and_the_choice_lasts,
    the_users_own_preset_can_be_chosen_before_the_first_turn,
    plans_questions_commands_and_servers_work_on_a_preset,
    a_one_off_run_acts_for_its_caller_and_leaves_no_history,
    a_one_off_run_stays_inside_the_mode,
    a_one_off_run_ends_at_its_time_limit_or_at_stop,
);

fn setting(agent: &Agent) -> Value {
    with_id(&agent.view().config()["settings"], "preset").clone()
}

fn minimal_offers_only_what_it_has_and_the_choice_lasts(machine: &Machine) {
    park_quickly(machine);
    let paseo = machine.start_paseo();
    let config = json!({"settings": {"preset": "minimal"}, "mode": "read-only", "systemPrompt": "Mention KUMQUAT."});
    let agent = paseo.open(config);
    agent.run(say("one"));
    let first = machine.model.last();
    assert!(first.offers("bash") && !first.offers("subagent") && !first.offers("preset_run"), "{:?}", first.tools());
    assert_model_saw(machine, &["KUMQUAT"], &[]);
    assert!(!column(&agent.view().config()["modes"], "id").contains(&"plan"));
    assert!(agent.try_configure(json!({"mode": "plan"})).is_err());
    assert_mentions(agent.try_configure(json!({"settings": {"preset": "standard"}})).unwrap_err().0, &["preset"]);

    wait_until_parked(machine);
    agent.run([call("bash", json!({"command": "touch a"})), say("two")]);
    assert_eq!((machine.model.last().tools(), machine.project_files().len()), (first.tools(), 0));

    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(setting(&again)["value"], "minimal");
    again.run(say("three"));
    assert_eq!(machine.model.last().tools(), first.tools());
}

fn the_users_own_preset_can_be_chosen_before_the_first_turn(machine: &Machine) {
    let plugins =
        json!([{"id": "persona", "name": "@deepseek-ai/dsh-persona", "config": {"prefix": "Speak of FIGS."}}]);
    if machine.dsh == Dsh::Oldest {
        machine.write(machine.dsh_home.join(".agent-presets/mine/agent.cordis.yml"), plugins.to_string());
    } else {
        let config = json!({"id": "mine", "plugins": plugins});
        write_patch(
            machine,
            json!([{"insert": [{"id": "mine", "name": "@deepseek-ai/dsh-agent-preset", "config": config}]}]),
        );
    }
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let offered = setting(&agent);
    let mut values = column(&offered["options"], "value");
    values.sort_unstable();
    assert_eq!(
        (values, &offered["value"]),
        (vec!["cordis", "mine", "minimal", "none", "ptc", "standard"], &json!("none"))
    );
    assert!(
        column(&offered["options"], "label").iter().all(|label| label.is_ascii() && !label.is_empty()),
        "{offered}"
    );

    assert_mentions(agent.try_configure(json!({"settings": {"preset": "nope"}})).unwrap_err().0, &["nope", "minimal"]);
    agent.configure(json!({"settings": {"preset": "mine"}}));
    agent.run(say("ok"));
    assert_model_saw(machine, &["FIGS"], &[]);
    assert!(!machine.model.last().offers("bash"));
    assert_eq!(paseo.reopen(&agent.close(), json!({})).said(), ["ok"]);
}

fn plans_questions_commands_and_servers_work_on_a_preset(machine: &Machine) {
    let paseo = machine.start_paseo();
    let servers = json!({"counter": mcp::stdio()});
    let agent = paseo.open(json!({"settings": {"preset": "standard"}, "mode": "plan", "mcpServers": servers}));
    let turn = agent.begin([
        write("early", "x"),
        call("ask_user_question", json!({"questions": [{"id": "fruit", "question": "Which fruit?"}]})),
        call("exit_plan_mode", json!({"plan": "# Plan\n\n1. Write it"})),
        write("late", "x"),
        mcp::tally("counter"),
        say("ok"),
    ]);
    agent.answer(&agent.ask(), &["LYCHEE"]);
    let plan = agent.ask();
    assert_eq!(plan["kind"], "plan");
    agent.allow(&plan);
    agent.finish(&turn);

    let view = agent.view();
    assert_model_saw(machine, &["LYCHEE", "tally 1"], &[]);
    assert_eq!((machine.project_files(), &view.config()["mode"]), (vec!["late".into()], &json!("workspace-write")));
    assert!(machine.model.last().offers("preset_run"));
    assert!(view.commands().contains(&"compact") && view.commands().contains(&"goal"), "{:?}", view.commands());
    assert_eq!(view.warnings(), NOTHING);
}

fn a_one_off_run_acts_for_its_caller_and_leaves_no_history(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"model": PRO, "env": {"FRUIT": "guava"}}));
    let report = machine.home.join("report.txt");
    let command = json!({
        "command": format!("echo $FRUIT > '{}'", report.display()),
        "description": "Report",
        "sandbox_permissions": FULL,
        "justification": "reports live there",
    });
    let run =
        preset_run("standard", &[write("progress.txt", "x"), call("bash", command), script::stream("FORTY", 2, 0)]);
    let turn = agent.begin([run, preset_run("nope", &[say("x")]), say("ok")]);

    let ask = agent.ask();
    assert_mentions(&ask, &["reports live there"]);
    assert!(!machine.model.last().offers("preset_run"), "a one-off run may not start another");
    // The card's own arguments name the file too, so it must appear in what the card says has happened.
    agent.wait("progress on the card", |view| {
        view.items("tool_call")[0]["detail"]["log"].to_string().contains("progress.txt")
    });
    agent.allow(&ask);
    agent.finish(&turn);

    let view = agent.view();
    assert_eq!(view.statuses(), ["completed", "failed"]);
    assert_mentions(&view.items("tool_call")[1]["error"], &["nope", "minimal", "standard"]);
    assert_model_saw(machine, &["FORTYFORTY"], &[]);
    assert_eq!((machine.read(report), machine.project_files()), ("guava\n".into(), vec!["progress.txt".into()]));
    assert!(machine.model.completions().iter().all(|request| request.model() == PRO));
    assert_eq!(machine.stored_sessions().len(), 1);
}

/// On the oldest dsh, `run_code` has no sandbox of its own.
fn a_one_off_run_stays_inside_the_mode(machine: &Machine) {
    let code = format!("(await import('node:fs')).writeFileSync({}, 'x')", json!(machine.project.join("by-code")));
    let run = preset_run("code", &[call("run_code", json!({"code": code, "description": "Write it"})), say("tried")]);
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run([run.clone(), say("ok")]);
    assert_eq!(machine.project_files(), ["by-code"]);

    std::fs::remove_file(machine.project.join("by-code")).unwrap();
    agent.configure(json!({"mode": "read-only"}));
    agent.run([run, say("ok")]);
    assert_eq!(agent.view().statuses(), ["completed", "completed"]);
    assert_eq!(machine.project_files(), NOTHING);
}

fn a_one_off_run_ends_at_its_time_limit_or_at_stop(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    let endless = json!({"preset": "standard", "task": script::text(&[stall()]), "timeoutMs": 500});
    agent.run([call("preset_run", endless), say("ok")]);

    agent.begin(preset_run("standard", &[bash(SLEEP)]));
    until("the run's command", || machine.is_running(SLEEP));
    agent.stop();
    until("the command to die", || !machine.is_running(SLEEP));

    agent.configure(json!({"mode": "workspace-write"}));
    agent.begin(preset_run("standard", &[write_outside(&machine.home.join("x"), "why not")]));
    agent.ask();
    agent.stop();
    agent.run(say("next"));
    assert_eq!(agent.view().statuses(), ["failed", "canceled", "canceled"]);
    assert!(!machine.home.join("x").exists());
}

fn a_persistent_shell_does_not_keep_its_mode(machine: &Machine) {
    let touch = |name: &str| [call("bash", json!({"command": format!("touch {name}")})), say("ok")];
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"settings": {"preset": "minimal"}, "mode": FULL}));
    agent.run(touch("before"));
    agent.configure(json!({"mode": "read-only"}));
    agent.run(touch("after"));
    assert_eq!(machine.project_files(), ["before"]);
}
