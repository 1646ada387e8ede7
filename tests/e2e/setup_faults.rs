//! A broken set-up is named with its remedy, and the remedy works without a reload.

use std::fs;

use serde_json::{Value, json};
use testkit::script::say;
use testkit::{API_KEY, Agent, Dsh, Machine, Paseo, files_under, mcp, set_mode};

use crate::support::{NOTHING, PRO, assert_mentions, check, first_error, with_id, write_credentials};

on_both_versions!(
    faults_in_the_credentials_are_named_and_can_be_mended,
    a_broken_patch_is_named_and_can_be_mended,
    a_refused_dotenv_and_failing_servers_are_left_out,
    damage_to_our_own_folder_heals,
);

/// A user who keeps trying. Whether a fault shows at the open or at the prompt depends on the dsh version.
struct Attempts<'a> {
    paseo: &'a Paseo,
    config: Value,
    agent: Option<Agent>,
}

impl Attempts<'_> {
    fn prompt(&mut self) -> Result<&Agent, String> {
        let agent = match self.agent.take() {
            Some(agent) => agent,
            None => self.paseo.try_open(self.config.clone()).map_err(|refusal| refusal.0)?,
        };
        let agent = self.agent.insert(agent);
        agent.try_run(say("works")).map_err(|refusal| refusal.0)?;
        Ok(agent)
    }
}

fn faults_in_the_credentials_are_named_and_can_be_mended(machine: &Machine) {
    machine.unset_env("DEEPSEEK_API_KEY");
    let paseo = machine.start_paseo();
    // Without a key the newest dsh lists no models, which must not be remembered.
    paseo.catalog().ok();
    let mut user = Attempts { paseo: &paseo, config: json!({"model": PRO}), agent: None };
    assert_mentions(user.prompt().unwrap_err(), &["DEEPSEEK_API_KEY"]);

    let file = write_credentials(machine, &format!("[{API_KEY}"));
    assert_mentions(user.prompt().unwrap_err(), &[".credentials.yaml"]);

    write_credentials(machine, API_KEY);
    set_mode(&file, 0o644);
    assert_mentions(user.prompt().unwrap_err(), &[".credentials.yaml", "600"]);

    set_mode(&file, 0o600);
    let agent = user.prompt().unwrap();
    assert_eq!((agent.said(), machine.model.last().key()), (vec!["works".into()], Some(API_KEY)));
    assert_eq!(machine.model.last().model(), PRO);
    with_id(&paseo.catalog().unwrap()["models"], PRO);
}

fn a_broken_patch_is_named_and_can_be_mended(machine: &Machine) {
    let patch = machine.write(machine.dsh_home.join("cordis.patch.yml"), "- id: [unclosed\n");
    let paseo = machine.start_paseo();
    let mut user = Attempts { paseo: &paseo, config: json!({}), agent: None };
    let error = user.prompt().unwrap_err();
    assert_mentions(&error, &["cordis.patch.yml"]);
    assert!(!error.contains("    at "), "a stack trace helps nobody: {error}");

    fs::remove_file(patch).unwrap();
    assert_eq!(user.prompt().unwrap().view().warnings(), NOTHING, "the fault was not the companion's");
}

fn a_refused_dotenv_and_failing_servers_are_left_out(machine: &Machine) {
    machine.write(".env", "PYTHONPATH=src\n");
    let http = mcp::Http::start();
    let mut locked = http.entry();
    locked["headers"] = json!({});
    let servers = json!({
        "good": mcp::stdio(),
        "exits": {"type": "stdio", "command": "false"},
        "absent": {"type": "stdio", "command": "no-such-program"},
        "legacy": {"type": "sse", "url": locked["url"]},
        "locked out.v2": locked,
    });
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mcpServers": servers}));
    agent.run([mcp::tally("good"), say("works")]);
    agent.run(say("again"));

    let view = agent.view();
    assert_eq!(view.statuses(), ["completed"]);
    for name in ["PYTHONPATH", "exits", "absent", "legacy", "locked out.v2"] {
        let warnings = view.warnings();
        assert_eq!(warnings.iter().filter(|warning| warning.contains(name)).count(), 1, "{name} in {warnings:#?}");
    }
}

fn damage_to_our_own_folder_heals(machine: &Machine) {
    let paseo = machine.start_paseo();
    let catalog = paseo.catalog().unwrap();
    let agent = paseo.open(json!({}));
    agent.run(say("before"));
    paseo.stop();
    machine.wait_until_quiet();

    let (scripts, data): (Vec<_>, Vec<_>) =
        files_under(&machine.state).into_iter().partition(|path| path.extension().is_some_and(|kind| kind == "mjs"));
    assert!(scripts.len() > 1 && !data.is_empty(), "the companion and the caches are kept there");
    fs::remove_file(&scripts[0]).unwrap();
    for path in data.iter().chain([&scripts[1]]) {
        fs::write(path, b"{\"cut\xff").unwrap();
    }

    let paseo = machine.start_paseo();
    assert_mentions(paseo.status().unwrap(), &[machine.dsh.version()]);
    assert_eq!(paseo.catalog().unwrap(), catalog);
    let agent = paseo.reopen(&agent.persistence(), json!({}));
    agent.run(say("after"));
    assert_eq!(agent.said(), ["before", "after"]);
    assert_eq!(agent.view().notices(), NOTHING);
}

/// This waits out the limit for a server's start, so it runs on one version: the one that would wait the longest.
#[test]
fn a_server_that_never_answers_does_not_hold_the_open() {
    check(Dsh::Newest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({"mcpServers": {"mute": mcp::silent(), "good": mcp::stdio()}}));
        agent.run([mcp::tally("good"), say("works")]);
        assert_eq!(agent.view().statuses(), ["completed"]);
        assert_mentions(agent.view().warnings().concat(), &["mute"]);
    });
}

#[test]
fn a_home_that_cannot_be_written_is_named() {
    check(Dsh::Newest, |machine| {
        // Permissions do not stop root, but nobody can make a folder inside a file.
        let file = machine.write(machine.path("not-a-folder"), "");
        machine.set_env("DSH_HOME", file.join("dsh"));
        assert_mentions(first_error(&machine.start_paseo(), json!({})), &["not-a-folder"]);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn without_bubblewrap_a_command_runs_or_the_remedy_is_given() {
    check(Dsh::Oldest, |machine| {
        testkit::symlink("/bin/bash".as_ref(), &machine.bin.join("bash"));
        machine.set_env("PATH", &machine.bin);
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({"mode": "workspace-write"}));
        agent.run([testkit::script::bash("echo $((6 * 707))"), say("ok")]);
        // A kernel with Landlock gives dsh a second backend.
        let shown = agent.view().shown_from(1);
        assert!(shown.contains("4242") || shown.contains("bubblewrap"), "{shown}");
    });
}
