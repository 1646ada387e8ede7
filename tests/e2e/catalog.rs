//! The models and modes on offer, and the caches that make asking for them free.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use testkit::script::say;
use testkit::{Machine, Model, OTHER_KEY};

use crate::support::{FULL, NOTHING, PRO, add_own_route, assert_mentions, column, with_id};

on_both_versions!(
    the_form_lists_everything_and_stores_nothing,
    the_users_own_route_appears_and_works,
    model_and_effort_apply_at_open_and_live,
);

fn the_form_lists_everything_and_stores_nothing(machine: &Machine) {
    machine.wrap_dsh(r#"echo "$*" >> "$ROOT/starts""#);
    let paseo = machine.start_paseo();
    paseo.status().unwrap();
    let catalog = paseo.catalog().unwrap();
    assert_eq!(catalog["defaultModel"], "deepseek-flash");
    for id in ["deepseek-flash", PRO] {
        let model = with_id(&catalog["models"], id);
        assert_eq!(column(&model["thinkingOptions"], "id"), ["off", "low", "high", "max"]);
        assert!(model["contextWindowMaxTokens"].as_u64() >= Some(100_000), "{model}");
    }
    for (id, tier) in
        [("read-only", "safe"), ("workspace-write", "moderate"), (FULL, "dangerous"), ("plan", "planning")]
    {
        let mode = with_id(&catalog["modes"], id);
        assert!(mode["colorTier"] == tier && mode["description"].is_string() && mode["isUnattended"] != true, "{mode}");
    }

    let draft = paseo.draft(json!({"model": PRO}));
    assert_eq!(draft.view().config()["model"], PRO);
    draft.close();
    assert_eq!(paseo.sessions(json!({})).len(), 0);
    paseo.stop();
    machine.wait_until_quiet();
    assert_eq!(machine.stored_sessions(), NOTHING);
    assert_eq!(machine.model.requests().len(), 0);

    let starts = machine.path("starts");
    fs::remove_file(&starts).unwrap();
    machine.set_env("XDG_SESSION_ID", "another login");
    let restarted = machine.start_paseo();
    restarted.status().unwrap();
    assert_eq!(restarted.catalog().unwrap(), catalog);
    assert!(!starts.exists(), "a known catalog needs no dsh, yet it ran with: {}", machine.read(&starts));

    restarted.catalog_key(true);
    assert_eq!(restarted.catalog().unwrap(), catalog);
    assert_mentions(machine.read(&starts), &["--profile"]);
}

fn the_users_own_route_appears_and_works(machine: &Machine) {
    let theirs = Model::start();
    machine.set_env("MINE_KEY", OTHER_KEY);
    let paseo = machine.start_paseo();
    assert!(!column(&paseo.catalog().unwrap()["models"], "id").contains(&"mine/local-7b"));

    add_own_route(machine, &theirs.url());
    let patch = machine.read(machine.dsh_home.join("cordis.patch.yml"));
    with_id(&paseo.catalog().unwrap()["models"], "mine/local-7b");
    let agent = paseo.open(json!({"model": "mine/local-7b", "thinkingOption": "max"}));
    agent.run(say("from my server"));
    assert_eq!(agent.said(), ["from my server"]);
    assert_eq!((theirs.last().model().as_str(), theirs.last().key()), ("local-7b", Some(OTHER_KEY)));
    assert_eq!(machine.model.requests().len(), 0);
    assert_eq!(machine.read(machine.dsh_home.join("cordis.patch.yml")), patch, "the user's settings are theirs");

    let is_exposed = |entry: fs::Metadata| entry.mode() & 0o077 != 0;
    let mut exposed: Vec<_> = machine.state.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    exposed.retain(|path| !path.ends_with("bin") && path.metadata().is_ok_and(is_exposed));
    assert!(exposed.is_empty(), "others may read {exposed:?}");
}

fn model_and_effort_apply_at_open_and_live(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"model": "deepseek-flash", "thinkingOption": "max"}));
    let used = |model: &str, effort: &str| {
        agent.run(say("hi"));
        let (request, view) = (machine.model.last(), agent.view());
        assert_eq!([request.model(), request.effort()], [model, effort]);
        assert_eq!([&view.config()["model"], &view.config()["thinkingOption"]], [model, effort]);
    };
    used("deepseek-flash", "max");

    agent.configure(json!({"model": PRO}));
    used(PRO, "max");

    agent.configure(json!({"thinkingOption": "low"}));
    for unknown in [json!({"model": "no-such"}), json!({"thinkingOption": "no-such"}), json!({"mode": "no-such"})] {
        assert_mentions(agent.try_configure(unknown).unwrap_err().0, &["no-such"]);
    }
    used(PRO, "low");

    agent.configure(json!({"model": null, "thinkingOption": null}));
    used("deepseek-flash", "high");
}
