//! Whichever process dies, and whenever: no orphan stays and no finished answer is lost.

use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use testkit::script::{background, bash, say, stall, write_outside};
use testkit::{Machine, Paseo, Process, Prompt, Signal, until};

use crate::support::{
    FULL, NOTHING, SLEEP, assert_mentions, assert_model_saw, park_quickly, spares_warmed, wait_until_parked,
};

on_both_versions!(
    a_dsh_that_is_killed_at_every_boot_is_no_reason_for_plain_acp,
    a_dead_or_hung_spare_fails_no_request,
    dsh_is_killed_and_the_next_prompt_resumes,
    the_binary_is_killed_and_the_agent_reopens,
    a_reload_or_a_dead_daemon_leaves_no_orphan,
    stop_and_a_crash_while_dsh_is_starting,
);

fn kill_dsh(machine: &Machine) {
    let victims = machine.dsh_processes();
    victims.iter().for_each(|dsh| dsh.signal(Signal::Kill));
    until("dsh to die", || machine.dsh_processes().iter().all(|dsh| !victims.contains(dsh)));
}

fn frozen_spare(machine: &Machine, paseo: &Paseo) -> Process {
    let warmed = spares_warmed(machine);
    paseo.catalog_key(true);
    paseo.draft(json!({})).close();
    until("a new spare, at rest and alone", || spares_warmed(machine) > warmed && machine.dsh_processes().len() == 1);
    let spare = machine.dsh_processes().remove(0);
    spare.signal(Signal::Stop);
    spare
}

/// Makes a request while the spare's death is not yet known. Frozen, it looks just so, and for long enough.
fn as_the_spare_dies<T>(machine: &Machine, paseo: &Paseo, request: impl FnOnce() -> T) -> T {
    let spare = frozen_spare(machine, paseo);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            spare.signal(Signal::Kill);
        });
        request()
    })
}

fn a_dead_or_hung_spare_fails_no_request(machine: &Machine) {
    machine.set_env("PASEO_DSH_LOG", "debug");
    let paseo = machine.start_paseo();
    let agent = as_the_spare_dies(machine, &paseo, || paseo.open(json!({})));
    agent.run(Prompt::new("PLUM", say("first")));
    let stored = agent.close();

    let agent = as_the_spare_dies(machine, &paseo, || paseo.reopen(&stored, json!({})));
    assert_eq!(agent.said(), ["first"]);
    as_the_spare_dies(machine, &paseo, || agent.run(say("back")));
    assert_model_saw(machine, &["PLUM"], &[]);
    assert_eq!(agent.view().warnings(), NOTHING);
    agent.close();

    let hung = frozen_spare(machine, &paseo);
    assert_eq!(paseo.sessions(json!({})).len(), 1);
    hung.signal(Signal::Kill);
}

fn dsh_is_killed_and_the_next_prompt_resumes(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    // dsh writes its log a moment after a turn, which must not be a moment after the user sees it end.
    agent.run(say("Finished: MANGO"));
    kill_dsh(machine);
    let stored = agent.close();

    let agent = paseo.reopen(&stored, json!({"mode": FULL}));
    assert_eq!(agent.said(), ["Finished: MANGO"]);
    let turn = agent.begin([background("sleep 1234"), bash(SLEEP)]);
    until("both commands", || machine.is_running(SLEEP) && machine.is_running("sleep 1234"));
    // The pipe is ordered, so once dsh has answered this it has also reported its commands.
    agent.configure(json!({"mode": "workspace-write"}));
    kill_dsh(machine);
    let end = agent.end_of(&turn);
    assert_eq!(end.state, "failed");
    assert_mentions(end.error, &["dsh"]);
    until("the orphans to die", || !machine.is_running(SLEEP) && !machine.is_running("sleep 1234"));

    let turn = agent.begin(write_outside(&machine.home.join("x"), "why not"));
    agent.ask();
    kill_dsh(machine);
    assert_eq!(agent.end_of(&turn).state, "failed");

    agent.run(say("back"));
    assert_model_saw(machine, &["Finished: MANGO"], &[]);
    assert!(agent.view().latest("session.runtime_failed").is_null());
}

fn the_binary_is_killed_and_the_agent_reopens(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run(Prompt::new("PLUM", say("first")));
    agent.begin(bash(SLEEP));
    until("the command", || machine.is_running(SLEEP));
    machine.binary_process().signal(Signal::Kill);
    agent.wait("the session to fail", |view| !view.latest("session.runtime_failed").is_null());

    let again = paseo.reopen(&agent.close(), json!({"mode": FULL}));
    again.run(say("back"));
    assert_eq!(again.said(), ["first", "back"]);
    assert_model_saw(machine, &["PLUM"], &[]);
    assert!(!machine.is_running(SLEEP));
}

fn a_reload_or_a_dead_daemon_leaves_no_orphan(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.begin([background(SLEEP), say("Half an").and(stall())]);
    agent.wait("the first words", |view| !view.texts("assistant_message").is_empty());
    paseo.stop();

    // Paseo starts the new plugin at once, while the old dsh may still hold the session.
    let paseo = machine.start_paseo();
    let agent = paseo.reopen(&agent.persistence(), json!({"mode": FULL}));
    assert_eq!(agent.said(), ["Half an"]);
    agent.begin(bash("trap '' TERM; sleep 1234; true"));
    until("the command", || machine.is_running("sleep 1234"));
    paseo.kill();
    machine.wait_until_quiet();
}

fn stop_and_a_crash_while_dsh_is_starting(machine: &Machine) {
    machine.wrap_dsh(
        r#"case "$*" in *--version*) ;; *)
            while [ -e "$ROOT/slow" ]; do sleep 0.05; done
            if rm "$ROOT/crash" 2>/dev/null; then kill -KILL $$; fi
        esac"#,
    );
    park_quickly(machine);
    machine.write(machine.path("crash"), "");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run(say("first"));
    assert_eq!(agent.view().warnings().len(), 0, "one crash at boot is retried, and is not the companion's fault");

    wait_until_parked(machine);
    let slow = machine.write(machine.path("slow"), "");
    let turn = agent.begin(Prompt::new("MANGO", say("never")));
    agent.stop();
    assert_eq!(agent.end_of(&turn).state, "canceled");
    let turn = agent.begin(say("next"));
    fs::remove_file(&slow).unwrap();
    agent.finish(&turn);
    assert_eq!(agent.said(), ["first", "next"]);
    assert_model_saw(machine, &[], &["MANGO"]);

    // The daemon goes away while a boot hangs.
    wait_until_parked(machine);
    machine.write(slow, "");
    agent.begin(say("never"));
}

fn a_dsh_that_is_killed_at_every_boot_is_no_reason_for_plain_acp(machine: &Machine) {
    machine.wrap_dsh(r#"case "$*" in *--patch*) kill -KILL $$;; esac"#);
    let refusal = crate::support::first_error(&machine.start_paseo(), json!({}));
    crate::support::assert_mentions(refusal, &["killed twice"]);
}
