//! Where a turn begins and ends: Stop, steering, commands, goals and work that dsh starts itself.

use serde_json::json;
use testkit::script::{self, background, bash, call, hold, say, stall, stream};
use testkit::{Machine, Prompt, until};

use crate::support::{FULL, SLEEP, UNTIL_GO, assert_mentions, assert_model_saw, image};

on_both_versions!(
    stop_works_at_every_stage_of_a_turn,
    steering_and_background_jobs,
    commands_and_skills_run_and_show_their_results,
    a_goal_is_one_turn_and_stop_pauses_it,
    a_command_is_never_taken_for_prose,
);

fn stop_works_at_every_stage_of_a_turn(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));
    agent.stop();

    agent.begin(say("Half an").and(stall()));
    agent.wait("the first words", |view| !view.texts("assistant_message").is_empty());
    agent.stop();

    agent.begin(bash(SLEEP));
    until("the command", || machine.is_running(SLEEP));
    agent.stop();
    until("the command to die", || !machine.is_running(SLEEP));
    assert_eq!(agent.view().statuses(), ["canceled"]);

    // dsh takes a while to admit an image. If Stop overtook it, the stall would hold up the next prompt for good.
    agent.begin(Prompt::from(stall()).attach(image("image/png")));
    agent.stop();
    agent.run(say("still here"));

    let view = agent.view();
    let states: Vec<_> = view.turns.iter().map(|turn| turn.state.as_str()).collect();
    assert_eq!(states, ["canceled", "canceled", "canceled", "completed"]);
    assert_eq!(agent.said(), ["Half an", "still here"]);

    // Closing in the middle of an answer keeps what was written.
    agent.begin(say("Cut short").and(stall()));
    agent.wait("the first words", |view| view.texts("assistant_message").len() == 3);
    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(again.said(), ["Half an", "still here", "Cut short"]);
    assert_eq!(again.view().statuses(), ["canceled"]);
}

fn steering_and_background_jobs(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"mode": FULL}));

    let turn = agent.begin(say("Spaces.").and(hold("steered")));
    agent.wait("the first words", |view| !view.texts("assistant_message").is_empty());
    let result = agent.submit(Prompt::new("Use tabs.", say("Tabs")).steering()).unwrap();
    assert_eq!(result, json!({"type": "steer", "turnId": turn}));
    machine.model.release("steered");
    agent.finish(&turn);
    assert_eq!(agent.said(), ["Spaces.", "Tabs"]);
    assert_eq!((agent.view().items("user_message").len(), agent.view().turns.len()), (2, 1));

    agent.run([background(UNTIL_GO), say("started"), say("it ended")]);
    let rows = agent.view().rows.len();
    machine.write("go", "");
    agent.wait("a turn that dsh starts", |view| view.turns.len() == 3 && !view.is_running());
    let view = agent.view();
    assert_eq!(agent.said()[2..], ["started", "it ended"]);
    assert_eq!(view.items("user_message").len(), 3, "only what a person typed is a user message");
    assert_mentions(view.shown_from(rows), &["notification"]);
    assert_eq!(paseo.reopen(&agent.close(), json!({})).view().transcript(), view.transcript());
}

fn commands_and_skills_run_and_show_their_results(machine: &Machine) {
    machine.write(".dsh/skills/wave/SKILL.md", "---\nname: wave\ndescription: Waves\n---\nAlways mention KUMQUAT.\n");
    let paseo = machine.start_paseo();
    let draft = paseo.draft(json!({}));
    let form = draft.view();
    for name in ["compact", "goal", "plan", "usage", "wave"] {
        assert!(form.commands().contains(&name), "{name} is not in {:?}", form.commands());
    }
    draft.close();

    let agent = paseo.open(json!({}));
    agent.run(Prompt::command("wave", &script::text(&[say("hello")])));
    assert_eq!(agent.said(), ["hello"]);
    assert_model_saw(machine, &["KUMQUAT"], &[]);

    let rows = agent.view().rows.len();
    agent.run(Prompt::command("goal", ""));
    agent.wait("the command's result", |view| view.shown_from(rows).to_lowercase().contains("no goal"));
    assert_eq!(machine.model.completions().len(), 1, "a command is no prompt");

    let long = "more ".repeat(4000);
    agent.run(Prompt::new(&long, stream("long ", 4000, 0)));
    agent.run(say("short"));
    let usage_events = || paseo.events().iter().filter(|event| event.value["type"] == "session.usage").count();
    let before = usage_events();
    agent.run(Prompt::command("compact", ""));
    agent.wait("the compaction", |view| view.items("compaction").iter().any(|row| row["status"] == "completed"));
    until("the context meter to follow", || usage_events() > before);
    agent.run(say("after"));
    assert_model_saw(machine, &[], &[&long]);

    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(again.said(), agent.said());
    assert_eq!(again.view().items("compaction").last().unwrap()["status"], "completed");
}

fn a_goal_is_one_turn_and_stop_pauses_it(machine: &Machine) {
    let goal =
        |objective: &str, rounds: u32| call("create_goal", json!({"objective": objective, "max_goal_rounds": rounds}));
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run([goal("Count the sheep", 2), say("set"), say("one"), say("two")]);
    let view = agent.view();
    assert_eq!(agent.said(), ["set", "one", "two"]);
    assert_eq!((view.turns.len(), view.items("user_message").len()), (1, 1));
    assert_mentions(view.shown_from(1), &["Count the sheep", "round"]);

    agent.run(Prompt::command("goal", "clear"));
    agent.begin(goal("Count the stars", 250));
    agent.wait("a few rounds", |view| view.texts("assistant_message").len() > 6);
    agent.stop();
    // A goal that was still armed would keep this turn going for its remaining rounds.
    agent.run(say("next"));
    assert_eq!(agent.said().last().unwrap(), "next");
    let rows = agent.view().rows.len();
    agent.run(Prompt::command("goal", ""));
    agent.wait("the goal's state", |view| view.shown_from(rows).to_lowercase().contains("paused"));
}

fn a_command_is_never_taken_for_prose(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"model": "deepseek-flash"}));
    agent.begin(say("Working.").and(stall()));
    agent.wait("the first words", |view| !view.texts("assistant_message").is_empty());
    // At this refusal Paseo stops the turn, and sends the command again.
    assert!(agent.submit(Prompt::plain("/permission read-only").steering()).is_err());
    agent.submit(Prompt::plain("/usage").steering()).unwrap();
    agent.wait("the report", |view| view.notices().concat().contains("Balance") && view.is_running());
    agent.submit(Prompt::plain("/etc is a folder").steering()).unwrap();
    agent.stop();
    assert_mentions(agent.view().warnings().concat(), &["before the agent read"]);

    let refusal = agent.submit(Prompt::plain("/compact").attach(image("image/png"))).unwrap_err();
    assert_mentions(refusal.0, &["attachments"]);
    agent.run(Prompt::new("/plan\nMend this.", say("planning")).attach(image("image/png")));
    assert_eq!(agent.view().config()["mode"], "plan");
    assert_model_saw(machine, &["Mend this."], &["/plan\\nMend", "/plan\nMend"]);
}
