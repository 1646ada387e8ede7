//! A key stays out of the timeline, and neither it nor a prompt goes to a host that it was not meant for.

use serde_json::json;
use testkit::script::{bash, call, read, say};
use testkit::{API_KEY, GATEWAY_KEY, Machine, Model, OTHER_KEY, Prompt, Site};

use crate::support::{FULL, NOTHING, assert_mentions, assert_model_saw, first_error};

on_both_versions!(
    a_launcher_keeps_the_key_and_the_host_that_it_sets,
    keys_stay_out_of_the_timeline_and_of_searches,
    a_typed_key_stays_out_of_titles_and_of_the_session_list,
    a_gateway_that_is_down_sends_nothing_to_deepseek
);

fn search() -> testkit::script::Step {
    call("web_search", json!({"queries": ["rust"]}))
}

fn keys_stay_out_of_the_timeline_and_of_searches(machine: &Machine) {
    let site = Site::start(machine);
    machine.set_env("DEEPSEEK_BASE_URL", machine.model.url());
    machine.write(".env", format!("MINE_API_KEY={OTHER_KEY}#work\n"));
    machine.write("notes.txt", format!("{API_KEY} {OTHER_KEY}"));
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run([read("notes.txt"), search(), say("ok")]);
    assert_model_saw(machine, &[API_KEY, "Web search is off"], &[]);
    assert_eq!(site.take_keys(), NOTHING);
    let view = agent.view();
    assert_mentions(&view.cards("read")[0]["detail"]["content"], &["*** ***"]);
    assert_eq!(paseo.reopen(&agent.close(), json!({})).view().transcript(), view.transcript());
}

fn a_typed_key_stays_out_of_titles_and_of_the_session_list(machine: &Machine) {
    // It has no telling shape, and is longer than dsh lets a title be.
    let key = "0123456789abcdef".repeat(8);
    machine.write(".env", format!("MINE_API_KEY={key}\n"));
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run(Prompt::plain(&format!("Try {key} now")));
    let stored = agent.close();

    let listed = paseo.sessions(json!({})).remove(0);
    assert_eq!([&listed["title"], &listed["description"]], ["Try ***", "Try *** now"]);
    paseo.stop();
    let paseo = machine.start_paseo();
    assert_eq!(paseo.reopen(&stored, json!({})).view().latest("session.opened")["title"], "Try ***");
}

fn a_gateway_that_is_down_sends_nothing_to_deepseek(machine: &Machine) {
    let site = Site::start(machine);
    machine.set_env("DEEPSEEK_BASE_URL", machine.model.url());
    let gateway = Model::start();
    machine.set_env("AI_GATEWAY_BASE_URL", gateway.url());
    assert_mentions(machine.start_paseo().catalog().unwrap_err().0, &["AI_GATEWAY_API_KEY"]);
    machine.set_env("AI_GATEWAY_API_KEY", GATEWAY_KEY);
    let paseo = machine.start_paseo();
    assert_mentions(paseo.catalog().unwrap_err().0, &["AI_GATEWAY_MODEL"]);
    assert_mentions(first_error(&paseo, json!({})), &["AI_GATEWAY_MODEL"]);

    gateway.list_models(&["big"]);
    paseo.open(json!({})).run([search(), say("ok")]);
    assert_mentions(gateway.last().last_message(), &["a gateway agent sends nothing"]);
    assert_eq!((machine.model.requests().len(), site.take_keys().len()), (0, 0));
}

fn a_launcher_keeps_the_key_and_the_host_that_it_sets(machine: &Machine) {
    let proxy = Model::start();
    let exports =
        format!("export DEEPSEEK_BASE_URL={} DEEPSEEK_API_KEY={OTHER_KEY} COLOUR=${{COLOUR:-grey}}", proxy.url());
    machine.wrap_dsh(&format!(
        r#"{exports} PYENV_VERSION=3.9 NODE_OPTIONS="${{NODE_OPTIONS}}--no-deprecation"; unset SHAPE"#
    ));
    machine.set_env("SHAPE", "round");
    machine.write("key.txt", OTHER_KEY);
    let paseo = machine.start_paseo();
    // The spare went through the launcher with no colour, so it cannot serve the second agent.
    for (env, expected) in [
        (json!({}), "grey||--no-deprecation|***"),
        (json!({"COLOUR": "teal", "SIZE": "big"}), "teal||big--no-deprecation|***"),
    ] {
        paseo.draft(json!({})).close();
        let agent = paseo.open(json!({"mode": FULL, "env": env}));
        agent.run([bash(r#"echo "$COLOUR|$SHAPE|$SIZE$NODE_OPTIONS$PYENV_VERSION|$(cat key.txt)""#), say("ok")]);
        assert_eq!(agent.view().first_output(), expected);
    }
    assert!(proxy.completions().iter().all(|request| request.key() == Some(OTHER_KEY)));
    let gateway = Model::start();
    gateway.list_models(&["big"]);
    machine.wrap_dsh(&format!("export AI_GATEWAY_BASE_URL={} AI_GATEWAY_API_KEY={GATEWAY_KEY}", gateway.url()));
    paseo.open(json!({})).run(say("ok"));
    assert_eq!((gateway.last().key(), machine.model.requests().len()), (Some(GATEWAY_KEY), 0));
}
