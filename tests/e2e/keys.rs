//! A key stays out of the timeline, and neither it nor a prompt goes to a host that it was not meant for.

use serde_json::json;
use testkit::script::{call, read, say};
use testkit::{API_KEY, GATEWAY_KEY, Machine, Model, OTHER_KEY, Site};

use crate::support::{NOTHING, assert_mentions, assert_model_saw, first_error};

on_both_versions!(keys_stay_out_of_the_timeline_and_of_searches, a_gateway_that_is_down_sends_nothing_to_deepseek);

fn search() -> testkit::script::Step {
    call("web_search", json!({"queries": ["rust"]}))
}

fn keys_stay_out_of_the_timeline_and_of_searches(machine: &Machine) {
    let site = Site::start(machine);
    machine.set_env("DEEPSEEK_BASE_URL", machine.model.url());
    machine.write(".env", format!("MINE_API_KEY={OTHER_KEY}\n"));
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
