//! Spare and parked dsh processes change speed and memory, never behaviour.

use std::thread;

use serde_json::json;
use testkit::script::{background, bash, edit, read, say, write};
use testkit::{API_KEY, Machine, OTHER_KEY, Prompt, mcp, until};

use crate::support::{
    FULL, NOTHING, PRO, SLEEP, assert_mentions, assert_model_saw, park_quickly, spares_warmed, wait_until_parked,
    write_patch,
};

on_both_versions!(
    the_spare_is_adopted_and_shares_nothing,
    a_file_that_appears_while_the_spare_boots_rules_it_out,
    the_users_own_plugin_starts_in_the_project,
    parking_is_invisible,
    nothing_is_parked_while_something_would_be_lost,
    an_agent_with_its_own_dsh_home_reopens_there,
    agents_that_start_together_are_read_back_by_one_dsh,
);

fn the_spare_is_adopted_and_shares_nothing(machine: &Machine) {
    machine.write("AGENTS.md", "Mind the QUINCE.");
    machine.set_env("PASEO_DSH_LOG", "debug");
    let paseo = machine.start_paseo();
    paseo.draft(json!({})).close();
    until("a warm spare", || spares_warmed(machine) > 0);
    assert!(!machine.log().contains("fault="), "{}", machine.log());
    let spare = machine.dsh_processes()[0].pid.to_string();

    let first_turn = |env| {
        let agent = paseo.open(json!({"mode": FULL, "env": env}));
        agent.run(Prompt::plain("Hello"));
        let request = machine.model.last();
        agent.run([bash(r#"echo "$PPID|$COLOUR""#), say("ok")]);
        let output = agent.view().first_output().to_owned();
        (request, output)
    };
    let (adopted, output) = first_turn(json!({"COLOUR": "teal", "DEEPSEEK_API_KEY": OTHER_KEY}));
    assert_eq!((output, adopted.key()), (format!("{spare}|teal"), Some(OTHER_KEY)));

    // dsh reads this variable as it boots, so no spare can serve this agent.
    let (fresh, output) = first_turn(json!({"DSH_UNUSED": "1"}));
    assert!(output.ends_with('|') && fresh.key() == Some(API_KEY), "{output}");
    assert!(fresh.conversation().contains("QUINCE"));
    assert_eq!(adopted.conversation(), fresh.conversation());
    assert_eq!(adopted.body()["tools"], fresh.body()["tools"]);
}

fn a_file_that_appears_while_the_spare_boots_rules_it_out(machine: &Machine) {
    let file = machine.dsh_home.join(".env");
    machine.set_env("LATE_FILE", &file);
    std::fs::create_dir_all(&machine.dsh_home).unwrap();
    machine.wrap_dsh(r#"case "$*" in *--patch*) [ -e "$LATE_FILE" ] || echo COLOUR=teal > "$LATE_FILE";; esac"#);
    let paseo = machine.start_paseo();
    paseo.draft(json!({})).close();
    let spare = machine.dsh_processes().remove(0);
    let agent = paseo.open(json!({"mode": FULL}));
    agent.run([bash("echo $PPID"), say("ok")]);
    let parent = agent.view().first_output().parse::<u32>().unwrap();
    assert_ne!(parent, spare.pid);
}

fn the_users_own_plugin_starts_in_the_project(machine: &Machine) {
    let (server, seen) = (mcp::stdio(), machine.path("seen"));
    let script = r#"echo "$PWD|$COLOUR|$SHAPE|$NODE_OPTIONS$NODE_COMPILE_CACHE$MALLOC_ARENA_MAX" >> "$0"; exec "$@""#;
    let args = json!(["-c", script, seen, server["command"], server["args"][0], server["args"][1]]);
    let config = json!({"transport": "stdio", "serverName": "own", "command": "sh", "args": args});
    write_patch(machine, json!([{"insert": [{"id": "own", "name": "@deepseek-ai/dsh-mcp-client", "config": config}]}]));
    machine.write(".env", "SHAPE=round");
    let paseo = machine.start_paseo();
    paseo.draft(json!({})).close();
    let agent = paseo.open(json!({"env": {"COLOUR": "teal"}}));
    agent.run([mcp::tally("own"), say("ok")]);
    assert_model_saw(machine, &["tally 1"], &[]);
    assert_mentions(machine.read(&seen), &[&format!("{}|teal|round|\n", machine.project.display())]);
    assert_eq!(agent.view().notices(), NOTHING);

    machine.write(".env", "PYTHONPATH=src");
    let agent = paseo.open(json!({}));
    agent.run([mcp::tally("own"), say("ok")]);
    assert_eq!(agent.view().statuses(), ["completed"]);
    assert_mentions(agent.view().notices().concat(), &["started in an empty folder", ".env is left out", "PYTHONPATH"]);
}

fn parking_is_invisible(machine: &Machine) {
    park_quickly(machine);
    machine.write("a.txt", "one");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({
        "mode": FULL,
        "model": PRO,
        "thinkingOption": "low",
        "env": {"COLOUR": "teal"},
        "systemPrompt": "Sign as ZEBRA.",
        "mcpServers": {"uncalled": mcp::stdio()},
    }));
    agent.run(Prompt::new("PLUM", [read("a.txt"), say("one")]));
    let before = machine.model.last();

    wait_until_parked(machine);
    // dsh edits only a file that it remembers reading.
    agent.run([edit("a.txt", "one", "two"), bash("echo $COLOUR >> a.txt"), say("two")]);
    let after = machine.model.last();
    assert_eq!(machine.read("a.txt"), "twoteal\n");
    assert_eq!((after.model(), after.effort(), after.tools()), (PRO.into(), "low".into(), before.tools()));
    assert_model_saw(machine, &["PLUM", "ZEBRA"], &[]);

    wait_until_parked(machine);
    agent.configure(json!({"mode": "read-only", "model": "deepseek-flash"}));
    agent.run([write("b.txt", "x"), say("three")]);
    assert_eq!(
        (machine.project_files(), machine.model.last().model()),
        (vec!["a.txt".into()], "deepseek-flash".into())
    );
    assert_eq!(agent.said(), ["one", "two", "three"]);
    assert_eq!(agent.view().notices(), NOTHING);
}

fn nothing_is_parked_while_something_would_be_lost(machine: &Machine) {
    park_quickly(machine);
    let paseo = machine.start_paseo();
    let with_job = paseo.open(json!({"mode": FULL}));
    with_job.run([background(SLEEP), say("ok")]);
    let with_server = paseo.open(json!({"mcpServers": {"counter": mcp::stdio()}}));
    with_server.run([mcp::tally("counter"), say("ok")]);

    // Once an agent that rested later has been parked, the limit has passed for these two as well.
    paseo.open(json!({})).run(say("ok"));
    until("the idle agent and the spare to exit", || machine.dsh_processes().len() <= 2);
    assert!(machine.is_running(SLEEP));
    with_server.run([mcp::tally("counter"), say("ok")]);
    assert_model_saw(machine, &["tally 2"], &[]);
}

fn an_agent_with_its_own_dsh_home_reopens_there(machine: &Machine) {
    let paseo = machine.start_paseo();
    paseo.draft(json!({})).close();
    let agent = paseo.open(json!({"env": {"DSH_HOME": machine.path("other-home")}}));
    agent.run(Prompt::plain("Remember PLUM"));
    // Paseo passes the caller's variables only when it creates an agent.
    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(again.said(), ["ok"]);
    again.run(say("again"));
    assert_model_saw(machine, &["PLUM"], &[]);
    assert_eq!(machine.stored_sessions(), NOTHING);
}

fn agents_that_start_together_are_read_back_by_one_dsh(machine: &Machine) {
    // Two daemons share the state folder, and all three boots are the first in this home.
    let daemons = [machine.start_paseo(), machine.start_paseo()];
    let answers = ["one", "two", "three"];
    let stored = thread::scope(|scope| {
        let starts = [0, 1, 2].map(|index| {
            let paseo = &daemons[index % 2];
            scope.spawn(move || {
                let agent = paseo.open(json!({}));
                agent.run(say(answers[index]));
                assert_eq!(agent.view().notices(), NOTHING);
                agent.persistence()
            })
        });
        starts.map(|start| start.join().unwrap())
    });
    drop(daemons);
    machine.wait_until_quiet();

    let paseo = machine.start_paseo();
    assert_eq!(stored.map(|persistence| paseo.reopen(&persistence, json!({})).said().concat()), answers);
    assert!(machine.dsh_processes().len() <= 1);
}
