//! Opening, reopening and importing sessions.

use std::fs;

use serde_json::json;
use testkit::script::{bash, say};
use testkit::{Dsh, Machine, Prompt, Stock, mcp, symlink, tools};

use crate::support::{FULL, NOTHING, assert_mentions, assert_model_saw, check};

on_both_versions!(
    a_session_has_its_environment_instructions_and_servers,
    sessions_of_stock_dsh_are_listed_and_open,
    only_a_prompted_draft_is_kept,
    a_reopen_that_cannot_go_on_still_shows_the_history,
);

fn a_session_has_its_environment_instructions_and_servers(machine: &Machine) {
    machine.set_env("FROM_DAEMON", "plum");
    machine.set_env("COLOUR", "red");
    symlink(&tools::node(), &machine.bin.join("on-path"));
    let mut by_name = mcp::stdio();
    by_name["command"] = "on-path".into();
    let http = mcp::Http::start();
    let instructions = "Sign as {{bot}} ZEBRA: #1 !!js 'x'";
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({
        "mode": FULL,
        "env": {"COLOUR": "teal"},
        "systemPrompt": instructions,
        "mcpServers": {"local": by_name, "paseo": http.entry()},
        // What an older or newer release of the plugin may have left in Paseo's records.
        "settings": {"retired": true},
        "providerOptions": {"retired": true},
    }));
    assert!(agent.persistence()["data"]["sessionId"].is_string(), "Paseo stores a new agent as soon as it opens");
    let echo =
        bash(r#"echo "$FROM_DAEMON|$COLOUR|$PASEO_AGENT_CWD|$PWD|$NODE_OPTIONS$NODE_COMPILE_CACHE$MALLOC_ARENA_MAX""#);
    agent.run([echo, mcp::tally("local"), mcp::tally("paseo"), say("ok")]);

    let view = agent.view();
    let project = machine.project.display();
    assert_eq!(view.first_output(), format!("plum|teal|{project}|{project}|"));
    assert_eq!(machine.model.last().conversation().matches("tally 1").count(), 2);
    assert_model_saw(machine, &[instructions], &[]);
    assert_eq!(view.notices(), NOTHING);
}

fn sessions_of_stock_dsh_are_listed_and_open(machine: &Machine) {
    let mut stock = Stock::new_session(machine);
    stock.run(Prompt::new("Fix the flaky login test please", say("old answer")));
    stock.run(Prompt::plain("Remember PLUM"));
    let older = stock.persistence();
    stock.next_session();
    stock.next_session();
    stock.run(Prompt::plain("Rename the parser"));
    let newer = stock.close();

    let paseo = machine.start_paseo();
    let listed =
        |filters| paseo.sessions(filters).into_iter().map(|row| row["persistence"].clone()).collect::<Vec<_>>();
    assert_eq!(listed(json!({"cwd": machine.project})), [newer.clone(), older.clone()], "the empty one is left out");
    assert_eq!(listed(json!({"limit": 1})), [newer]);
    assert_eq!(listed(json!({"cwd": machine.home})).len() + listed(json!({"query": "zebra"})).len(), 0);
    let [row] = &paseo.sessions(json!({"query": "LOGIN"}))[..] else { panic!("one session is about the login") };
    assert_mentions(&row["title"], &["flaky"]);
    assert!(row["description"] == "Remember PLUM" && row["updatedAt"].is_string(), "{row}");

    // Paseo's ACP shim stored dsh's own value for the model.
    let shim_model = r#"["deepseek-official","deepseek-v4-flash"]"#;
    let agent = paseo.reopen(&older, json!({"model": shim_model, "thinkingOption": "high"}));
    assert_eq!(agent.said(), ["old answer", "ok"]);
    agent.run(say("new answer"));
    assert_model_saw(machine, &["PLUM"], &[]);
    assert_eq!(agent.persistence(), older);

    let stored = machine.stored_sessions();
    let unknown = json!({"version": 1, "data": {"sessionId": "00000000-0000-4000-8000-000000000000"}});
    assert_mentions(paseo.try_reopen(&unknown, json!({})).unwrap_err().0, &["00000000-0000"]);
    for malformed in [json!({"version": 1, "data": {}}), json!({"version": 9, "data": older["data"]})] {
        assert!(paseo.try_reopen(&malformed, json!({})).is_err(), "{malformed} opened");
    }
    assert_eq!(machine.stored_sessions(), stored, "nothing starts in place of a session that is not there");
}

fn only_a_prompted_draft_is_kept(machine: &Machine) {
    let paseo = machine.start_paseo();
    let errand = paseo.open(json!({"persist": false}));
    errand.run(say("fix-login-test"));
    assert_eq!(errand.said(), ["fix-login-test"]);
    errand.close();

    let draft = paseo.draft(json!({}));
    draft.run(say("kept"));
    let stored = draft.close();
    paseo.stop();
    machine.wait_until_quiet();
    assert_eq!(machine.stored_sessions(), [stored["data"]["sessionId"].as_str().unwrap()]);
}

fn a_reopen_that_cannot_go_on_still_shows_the_history(machine: &Machine) {
    let mut other = Stock::new_session(machine);
    other.run(say("theirs"));
    let paseo = machine.start_paseo();
    let agent = paseo.reopen(&other.persistence(), json!({}));
    assert_eq!(agent.said(), ["theirs"]);
    assert_mentions(agent.fails(say("x")), &["another"]);
    other.run(say("still theirs"));
    other.close();
    agent.run(say("ours"));
    assert_model_saw(machine, &["still theirs"], &[]);

    let agent = paseo.reopen(&agent.close(), json!({"model": "retired-model"}));
    assert_eq!(agent.said(), ["theirs", "still theirs", "ours"]);
    assert_mentions(agent.fails(say("x")), &["retired-model"]);
    let stored = agent.close();

    fs::remove_dir(&machine.project).unwrap();
    let agent = paseo.reopen(&stored, json!({}));
    assert_eq!(agent.said().len(), 3);
    assert_mentions(agent.fails(say("x")), &["my project 项目"]);
    fs::create_dir(&machine.project).unwrap();
    agent.run(say("back"));
    assert_eq!(machine.stored_sessions().len(), 1);
}

/// Neither release can resume the other's sessions, and only the newest can read them.
#[test]
fn a_session_of_another_dsh_version_is_named_as_such() {
    check(Dsh::Oldest, |machine| {
        let oldest = machine.start_paseo();
        let newest = machine.start_paseo_with_command(&[Dsh::Newest.path().to_str().unwrap()]);
        let [by_oldest, by_newest] = [&oldest, &newest].map(|paseo| {
            let agent = paseo.open(json!({}));
            agent.run(say("before"));
            agent.close()
        });

        let upgraded = newest.reopen(&by_oldest, json!({}));
        assert_eq!(upgraded.said(), ["before"]);
        assert_mentions(upgraded.fails(say("x")), &["version"]);
        assert_mentions(oldest.try_reopen(&by_newest, json!({})).unwrap_err().0, &["version"]);
        assert_eq!(machine.stored_sessions().len(), 2);
    });
}
