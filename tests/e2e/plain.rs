//! Plain ACP, for a dsh in which the companion cannot run.

use serde_json::json;
use testkit::script::{background, bash, say, stall, subagent, think, write_outside};
use testkit::{Machine, Prompt, until};

use crate::support::{FULL, PRO, SLEEP, UNTIL_GO, assert_mentions, assert_model_saw, first_error, with_id};

on_both_versions!(
    plain_acp_shows_what_dsh_starts_and_stops_subagents,
    plain_acp_takes_over_with_one_warning,
    plain_acp_asks_and_stops_and_refuses_what_it_cannot_do
);

fn plain_acp_takes_over_with_one_warning(machine: &Machine) {
    machine.wrap_dsh(r#"case "$*" in *--patch*) echo "cannot load the plugin" >&2; exit 1;; esac"#);
    let paseo = machine.start_paseo();
    with_id(&paseo.catalog().unwrap()["models"], PRO);
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run(Prompt::new("PLUM", [bash("echo hi; exit 3"), think("hmm").and(say("plain"))]));
    assert_eq!(agent.said(), ["plain"]);
    assert_eq!(agent.view().cards("shell")[0]["detail"]["exitCode"], 3);

    agent.configure(json!({"model": PRO}));
    agent.run(say("pro"));
    assert_eq!(machine.model.last().model(), PRO);
    assert_eq!(agent.view().warnings().len(), 1, "{:?}", agent.view().warnings());
    assert!(agent.try_configure(json!({"mode": "read-only"})).is_err());
    assert_eq!(agent.view().config()["mode"], FULL);

    // dsh would resume it with full access, whatever the mode on screen.
    let stored = agent.close();
    let narrower = paseo.try_reopen(&stored, json!({"mode": "read-only"}));
    let refusal = narrower.and_then(|agent| {
        let outcome = agent.try_run(say("x"));
        agent.close();
        outcome
    });
    assert_mentions(refusal.unwrap_err().0, &["mode"]);

    paseo.reopen(&stored, json!({"mode": FULL})).run(say("again"));
    assert_model_saw(machine, &["PLUM"], &[]);
    assert_eq!(machine.stored_sessions().len(), 1);
}

fn plain_acp_asks_and_stops_and_refuses_what_it_cannot_do(machine: &Machine) {
    machine.set_env("PASEO_DSH_PLAIN_ACP", "1");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let report = machine.home.join("report.txt");
    let turn = agent.begin([write_outside(&report, "reports live there"), say("written")]);
    let ask = agent.ask();
    assert_mentions(&ask, &["report.txt", "reports live there"]);
    agent.allow(&ask);
    agent.finish(&turn);
    assert!(report.exists());

    let turn = agent.begin(stall());
    until("the model to be asked", || machine.model.completions().len() == 3);
    agent.stop();
    assert_eq!(agent.end_of(&turn).state, "canceled");
    agent.run(say("next"));
    assert_eq!(agent.said(), ["written", "next"]);

    let impossible = [
        json!({"providerOptions": {"mcpOnly": true}}),
        json!({"providerOptions": {"isolated": true}}),
        json!({"settings": {"preset": "minimal"}}),
        json!({"mode": "plan"}),
    ];
    for config in impossible {
        assert_mentions(first_error(&paseo, config), &["plain ACP"]);
    }
    assert_eq!(machine.model.completions().len(), 4);
}

fn plain_acp_shows_what_dsh_starts_and_stops_subagents(machine: &Machine) {
    machine.set_env("PASEO_DSH_PLAIN_ACP", "1");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run([background(UNTIL_GO), say("started"), say("it ended")]);
    machine.write("go", "");
    agent.wait("a turn that dsh starts", |view| view.texts("assistant_message").len() == 2 && !view.is_running());

    agent.begin([subagent("Sleep", &[bash(SLEEP)]), stall()]);
    until("the subagent's command", || machine.is_running(SLEEP));
    agent.stop();
    until("the subagent's command to end", || !machine.is_running(SLEEP));
    agent.run(say("next"));
    assert_eq!(agent.said(), ["started", "it ended", "next"]);
}
