//! Rewind takes back the conversation, the agent's file edits or both, and never the user's own work.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use testkit::script::{Step, background, bash, call, edit, hold, preset_run, read, say, stall, subagent, write};
use testkit::{Agent, Machine, Paseo, Prompt, Signal, at_once, files_under, set_mode, symlink};

use crate::support::{FULL, NOTHING, PRO, SLEEP, assert_mentions, assert_model_saw, park_quickly, wait_until_parked};

on_both_versions!(
    the_conversation_goes_back_again_and_again,
    both_go_back_after_parking_and_the_result_outlasts_a_crash,
    files_go_back_exactly_unless_someone_else_changed_them,
    files_written_on_the_agents_behalf_go_back_after_a_restart,
    a_steering_message_and_a_goal_can_be_rewound_to,
    a_kill_in_the_middle_leaves_all_or_nothing,
);

const ORIGINAL: &str = "one\r\ntwo\r\n";

/// The first turn mentions PLUM. The second mentions MANGO, edits `a.txt` and creates `new.txt`.
fn two_turns(machine: &Machine, paseo: &Paseo, config: Value) -> Agent {
    machine.write("a.txt", ORIGINAL);
    let agent = paseo.open(config);
    agent.run(Prompt::new("PLUM", say("first")));
    agent.run(Prompt::new(
        "MANGO",
        [read("a.txt"), edit("a.txt", "two", "three"), write("new.txt", "x"), say("second")],
    ));
    assert!(machine.read("a.txt").contains("three"));
    agent
}

fn the_conversation_goes_back_again_and_again(machine: &Machine) {
    let paseo = machine.start_paseo();
    let config = json!({"settings": {"preset": "standard"}, "systemPrompt": "Mention KUMQUAT."});
    let agent = two_turns(machine, &paseo, config);
    let (tools, original) = (machine.model.last().tools(), machine.stored_sessions().remove(0));
    agent.configure(json!({"mode": "read-only", "model": PRO, "thinkingOption": "low"}));

    agent.rewind(1, "conversation");
    agent.run([write("late.txt", "x"), say("third")]);
    assert_model_saw(machine, &["PLUM", "KUMQUAT"], &["MANGO"]);
    assert_eq!(machine.project_files(), ["a.txt", "new.txt"], "neither the files nor the mode went back");

    // The edits of the forgotten turn are still the agent's own, and still later than the first message.
    agent.rewind(0, "both");
    assert_eq!((machine.project_files(), machine.read("a.txt")), (vec!["a.txt".into()], ORIGINAL.into()));
    agent.run(say("anew"));
    let request = machine.model.last();
    assert_model_saw(machine, &["KUMQUAT"], &["PLUM", "third"]);
    assert_eq!((request.tools(), request.model(), request.effort()), (tools, PRO.into(), "low".into()));
    assert_eq!(paseo.reopen(&agent.close(), json!({})).said(), ["anew"]);
    assert!(machine.stored_sessions().contains(&original), "the old conversation stays in dsh's store");
}

fn both_go_back_after_parking_and_the_result_outlasts_a_crash(machine: &Machine) {
    park_quickly(machine);
    let paseo = machine.start_paseo();
    let agent = two_turns(machine, &paseo, json!({"mode": FULL}));
    agent.run([bash("touch by-shell"), say("third")]);
    // Paseo saves a new handle only at the end of the next turn.
    let saved = agent.persistence();
    wait_until_parked(machine);

    agent.rewind(1, "both");
    assert_eq!(
        (machine.project_files(), machine.read("a.txt")),
        (vec!["a.txt".into(), "by-shell".into()], ORIGINAL.into())
    );
    let view = agent.view();
    let [notice] = view.notices()[..] else { panic!("expected one notice: {:?}", view.notices()) };
    assert_mentions(notice, &["a.txt", "new.txt", "shell"]);

    paseo.kill();
    let paseo = machine.start_paseo();
    let again = paseo.reopen(&saved, json!({}));
    assert_eq!(again.said(), ["first"]);
    again.run(say("fourth"));
    assert_model_saw(machine, &["PLUM"], &["MANGO"]);
}

fn files_go_back_exactly_unless_someone_else_changed_them(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = two_turns(machine, &paseo, json!({}));
    let refused = |scope: &str, content: &str| {
        assert_mentions(agent.try_rewind(1, scope).unwrap_err().0, &["a.txt"]);
        assert_eq!((machine.read("a.txt"), machine.read("new.txt")), (content.into(), "x".into()));
    };
    machine.write("a.txt", "mine\nthree\n");
    refused("files", "mine\nthree\n");

    let script = machine.write("sub/real.sh", "\u{feff}old\n");
    set_mode(&script, 0o751);
    symlink(&script, &machine.project.join("link.sh"));
    agent.run([
        read("a.txt").and(read("link.sh")),
        edit("a.txt", "three", "four"),
        write("link.sh", "new\n"),
        write("link.sh", "newer\n"),
        // Only the newest dsh has this tool, after which relative paths are in `sub`.
        call("working_directory", json!({"cd": "sub"})),
        write("deep/extra.txt", "x"),
        say("third"),
    ]);
    assert!(machine.read(&script).contains("newer") && machine.project_files().len() == 4);
    // The user's edit now lies between two of the agent's.
    refused("both", "mine\nfour\n");

    agent.rewind(2, "files");
    assert_eq!(machine.project_files(), ["a.txt", "new.txt", "sub/real.sh"]);
    assert_eq!([machine.read("a.txt"), machine.read(&script)], ["mine\nthree\n", "\u{feff}old\n"]);
    assert_eq!(script.metadata().unwrap().mode() & 0o777, 0o751);
    assert!(machine.project.join("link.sh").is_symlink());
    agent.run(say("fourth"));
    assert_model_saw(machine, &["MANGO", "third"], &[]);
}

fn files_written_on_the_agents_behalf_go_back_after_a_restart(machine: &Machine) {
    let writes = |name: &str| [write(name, "x"), say("written")];
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run([preset_run("standard", &writes("by-run")), subagent("Write", &writes("by-subagent")), say("waiting")]);
    let precious = machine.write("precious.txt", "only copy of this text");
    agent.run([read("precious.txt"), write("precious.txt", "overwritten"), say("ok")]);
    assert_eq!(machine.project_files(), ["by-run", "by-subagent", "precious.txt"]);
    paseo.stop();

    let holds_it = |path: &std::path::PathBuf| fs::read(path).is_ok_and(|bytes| bytes == b"only copy of this text");
    let snapshots: Vec<_> = files_under(&machine.state).into_iter().filter(holds_it).collect();
    let [snapshot] = &snapshots[..] else { panic!("expected one snapshot: {snapshots:?}") };
    assert_eq!(snapshot.metadata().unwrap().mode() & 0o077, 0);
    fs::rename(snapshot, machine.path("hidden")).unwrap();

    let paseo = machine.start_paseo();
    let agent = paseo.reopen(&agent.persistence(), json!({}));
    assert_mentions(agent.try_rewind(0, "files").unwrap_err().0, &["precious.txt", "snapshot"]);
    assert_eq!(machine.project_files().len(), 3, "a rewind is all or nothing");

    fs::rename(machine.path("hidden"), snapshot).unwrap();
    agent.rewind(0, "files");
    assert_eq!(machine.read(&precious), "only copy of this text");
    fs::remove_file(precious).unwrap();
    assert_eq!(machine.project_files(), NOTHING);
}

fn a_steering_message_and_a_goal_can_be_rewound_to(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    let turn = agent.begin(say("Writing.").and(hold("steered")).and(write("early.txt", "x")));
    agent.wait("the first words", |view| !view.texts("assistant_message").is_empty());
    agent.submit(Prompt::new("MANGO", [write("late.txt", "x").and(background(SLEEP)), say("ok")]).steering()).unwrap();
    machine.model.release("steered");
    agent.finish(&turn);

    // The write that was under way stays in the conversation, and so on disk.
    agent.rewind(1, "both");
    assert_eq!(machine.project_files(), ["early.txt"]);
    assert_mentions(agent.view().notices().concat(), &["background jobs"]);

    // A goal's round goes on with this script.
    agent.run([say("ready"), write("by-goal.txt", "x"), stall()]);
    let start_goal = |agent: &Agent| {
        let done = agent.view().statuses().len() + 1;
        agent.begin(Prompt::command("goal", "QUINCE"));
        agent.wait("the goal's write", |view| view.statuses().get(done - 1) == Some(&"completed"));
        agent.stop();
    };
    let take_back = |agent: &Agent| {
        assert_eq!(machine.project_files(), ["by-goal.txt", "early.txt"]);
        agent.rewind(agent.view().items("user_message").len() - 1, "both");
        assert_eq!(machine.project_files(), ["early.txt"]);
    };
    start_goal(&agent);
    take_back(&agent);
    start_goal(&agent);
    let agent = paseo.reopen(&agent.close(), json!({}));
    take_back(&agent);
    agent.run(say("anew"));
    assert_model_saw(machine, &["early.txt"], &["MANGO", "QUINCE"]);
}

fn a_kill_in_the_middle_leaves_all_or_nothing(machine: &Machine) {
    let names: Vec<_> = (10..70).map(|number| format!("{number}.txt")).collect();
    let each = |step: fn(&str) -> Step| names.iter().map(|name| step(name)).collect::<Step>();
    let copies_appear = || fs::read_dir(&machine.project).unwrap().count() > names.len();
    let a_file_is_back = || machine.read(&names[0]) == "mine";
    for moment in [&copies_appear as &dyn Fn() -> bool, &a_file_is_back] {
        names.iter().for_each(|name| drop(machine.write(name, "mine")));
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        agent.run([each(read), say("read")]);
        agent.run([each(|name| write(name, "the agent's")), say("written")]);
        let (saved, binary) = (agent.persistence(), machine.binary_process());

        let token = agent.view().items("user_message")[1]["revertToken"].clone();
        agent.request(json!({"type": "session.revert", "token": token, "scope": "both"}));
        at_once("the restore to begin", || moment() || a_file_is_back());
        binary.signal(Signal::Kill);
        paseo.kill();

        let paseo = machine.start_paseo();
        let said = paseo.reopen(&saved, json!({})).said();
        let expected = if said == ["read"] { "mine" } else { "the agent's" };
        assert_eq!(machine.project_files(), names, "no copy is left");
        assert!(names.iter().all(|name| machine.read(name) == expected), "the files do not match {said:?}");
    }
}
