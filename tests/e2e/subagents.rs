//! Subagents as child sessions.

use serde_json::json;
use testkit::script::{background, bash, hold, say, stream, subagent, write};
use testkit::{Agent, Dsh, Machine, until};

use crate::support::{FULL, NOTHING, SLEEP, check};

on_both_versions!(
    agents_that_run_as_a_job_hold_the_turn_and_end_at_stop,
    subagents_show_under_their_calls_live_and_in_replay,
    stop_and_a_stricter_mode_reach_a_running_subagent
);

/// The title of the call that each child hangs under, with what the child said.
fn family(agent: &Agent) -> Vec<(String, Vec<String>)> {
    let view = agent.view();
    let describe = |child: &Agent| {
        let opened = child.view().latest("session.opened").clone();
        assert!(child.view().has_ended() && opened["restoration"] == "parent", "{opened}");
        let card = view.cards("sub_agent").into_iter().find(|card| card["callId"] == opened["toolCallId"]);
        (card.expect("the child names its call")["detail"]["description"].as_str().unwrap().into(), child.said())
    };
    let mut children: Vec<_> = agent.children().iter().map(describe).collect();
    children.sort();
    children
}

fn subagents_show_under_their_calls_live_and_in_replay(machine: &Machine) {
    let names = ["east", "north", "west"];
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let all_three = names.iter().map(|name| subagent(name, &[hold("go").and(stream(name, 500, 0))])).collect();
    let turn = agent.begin([all_three, say("waiting")]);
    agent.child(3);
    agent.wait("the root to rest", |view| !view.texts("assistant_message").is_empty());
    let before = paseo.events().len();
    machine.model.release("go");
    agent.finish(&turn);

    let expected = names.map(|name| (name.to_owned(), vec![name.repeat(500)]));
    assert_eq!(family(&agent), expected);
    let events = paseo.events().len() - before;
    assert!(events < 750, "1,500 pieces took {events} events");
    let view = agent.view();
    assert!(agent.said().len() > 1, "the turn ended before the subagents had reported");
    assert_eq!((view.turns.len(), view.items("user_message").len()), (1, 1));

    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(family(&again), expected);
    assert_eq!(paseo.sessions(json!({})).len(), 1, "a subagent is not a session to import");
}

fn stop_and_a_stricter_mode_reach_a_running_subagent(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.begin([background("sleep 1234"), subagent("Sleep", &[bash(SLEEP)]), say("waiting"), say("woken")]);
    until("the subagent's command", || machine.is_running(SLEEP) && !agent.said().is_empty());
    agent.stop();
    until("the command to die", || !machine.is_running(SLEEP));
    agent.run(say("next"));
    assert_eq!(agent.said(), ["waiting", "next"]);
    assert_eq!(agent.view().turns.len(), 2);
    assert!(agent.child(1).view().has_ended());
    assert_eq!(agent.child(1).view().statuses(), ["canceled"]);
    assert!(machine.is_running("sleep 1234"), "a background job outlasts Stop");

    let late = say("about to").and(hold("stricter")).and(write("late", "x"));
    let turn = agent.begin([subagent("Write", &[late, say("tried")]), say("waiting")]);
    agent.child(2).wait("the subagent to start", |view| !view.texts("assistant_message").is_empty());
    agent.configure(json!({"mode": "read-only"}));
    machine.model.release("stricter");
    agent.finish(&turn);
    assert_eq!(agent.child(2).said(), ["about to", "tried"]);
    assert_eq!(machine.project_files(), NOTHING);
}

/// The newest dsh does not let a subagent start another.
#[test]
fn a_subagents_subagent_is_its_child() {
    check(Dsh::Oldest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        agent.run([subagent("outer", &[subagent("inner", &[say("deep")]), say("middle")]), say("top")]);
        let expected = [("inner".to_owned(), vec!["deep".to_owned()])];
        assert_eq!((agent.children().len(), agent.view().turns.len()), (1, 1));
        assert_eq!(family(&agent.child(1)), expected);
        assert_eq!(family(&paseo.reopen(&agent.close(), json!({})).child(1)), expected);
    });
}

fn agents_that_run_as_a_job_hold_the_turn_and_end_at_stop(machine: &Machine) {
    use testkit::script::{call, text};
    let prompt = text(&[bash(SLEEP)]);
    // Each version has one tool that makes a background job of agents.
    let job = if machine.dsh == testkit::Dsh::Oldest {
        call("subagent_fork", json!({"description": "Sleep", "prompt": prompt, "run_in_background": true}))
    } else {
        let script = format!("await agent({0}); return await agent({0});", json!(prompt));
        call(
            "workflow",
            json!({"script": script, "meta": {"name": "sleep", "description": "Sleep"}, "run_in_background": true}),
        )
    };
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.begin([job, say("waiting")]);
    until("the job's command", || machine.is_running(SLEEP) && agent.said() == ["waiting"]);
    assert!(agent.view().is_running());
    agent.stop();
    until("the job's command to end", || !machine.is_running(SLEEP));
    agent.run(say("next"));
    assert_eq!(agent.said(), ["waiting", "next"]);
}
