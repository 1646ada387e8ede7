//! The state machine under a simulated worker and clock, with Paseo's rules checked on every event.

mod referee;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use self::referee::Referee;
use super::*;
use crate::dsh::*;
use crate::paseo::{Behavior, Changes, Content, Delivery, Ids, PermissionResponse, Prompt, PromptInput, RevertScope};

#[derive(Clone, Debug)]
enum Step {
    Say(Delivery),
    Slash(&'static str, &'static str),
    Interrupt,
    Answer(Behavior),
    Configure(&'static str),
    Revert(RevertScope),
    Dsh(AgentEvent),
    /// The worker finishes its operation, and then has a child or not.
    Finish {
        fails: bool,
        has_child: bool,
    },
    Balance,
    Run(RunEvent),
    Wait(u64),
}

const OK: Step = Step::Finish { fails: false, has_child: true };
const SAY: Step = Step::Say(Delivery::Auto);

fn activity(running: bool, subagents: usize) -> Step {
    Step::Dsh(AgentEvent::Activity(Activity { running, subagents, goal: false }))
}

fn logged(subagent: Option<&str>, entry: Entry) -> Step {
    Step::Dsh(AgentEvent::Logged(Logged { subagent: subagent.map(String::from), time: 0, entry }))
}

fn delta(text: &str) -> Entry {
    Entry::Delta { kind: TextKind::Answer, text: text.to_owned() }
}

fn asked(id: AskId, ask: Ask) -> Step {
    Step::Dsh(AgentEvent::Asked { id, ask })
}

struct World {
    session: Session,
    referee: Referee,
    now: Instant,
    ids: Ids,
    op: Option<Op>,
    balances: Vec<Option<Id>>,
    /// A word for each order, in order.
    orders: Vec<String>,
}

impl World {
    fn new() -> Self {
        let (now, id) = (Instant::now(), Id::fixed("root"));
        let mut catalog = Catalog::built_in();
        catalog.presets.push(Preset { id: "standard".into(), name: None, description: None, can_plan: true });
        let settings = Settings::default();
        let choices =
            Choices { catalog, settings, before_plan: None, mcp_only: false, is_plain: false, has_turns: false };
        let timeline = Timeline::new(id.clone(), Ids::under("t"), "/".into(), true);
        let session = Session::new(id.clone(), timeline, choices, false, Some(Duration::from_secs(600)), now);
        Self {
            session,
            referee: Referee::new(id),
            now,
            ids: Ids::under("p"),
            op: None,
            balances: Vec::new(),
            orders: Vec::new(),
        }
    }

    fn after(steps: impl IntoIterator<Item = Step>) -> Self {
        let mut world = Self::new();
        steps.into_iter().for_each(|step| world.take(step));
        world
    }

    fn take(&mut self, step: Step) {
        let request_id = self.ids.fresh();
        let prompt = |delivery, input| {
            let prompt = Prompt {
                client_message_id: request_id.clone(),
                delivery,
                input,
                clear_pending_permissions: delivery == Delivery::Steer,
            };
            Request::Prompt(prompt)
        };
        let request = match step {
            Step::Say(delivery) => {
                prompt(delivery, PromptInput::Message { content: vec![Content::typed("hi".into())] })
            }
            Step::Slash(name, arguments) => {
                prompt(Delivery::Auto, PromptInput::Command { name: name.into(), arguments: arguments.into() })
            }
            Step::Interrupt => Request::Interrupt { request_id: request_id.clone() },
            Step::Configure(mode) => Request::Configure {
                request_id: request_id.clone(),
                changes: Changes { mode: Some(Some(mode.into())), ..Changes::default() },
            },
            Step::Revert(scope) => Request::Revert { request_id: request_id.clone(), token: json!("m"), scope },
            Step::Answer(behavior) => {
                let permission_id = self.referee.asks.first().cloned().unwrap_or(request_id);
                return self.feed(Input::Paseo(Request::Answer {
                    permission_id,
                    response: PermissionResponse::from(behavior),
                }));
            }
            Step::Dsh(event) => return self.feed(Input::Agent(event)),
            Step::Run(event) => return self.feed(Input::Run(1, event)),
            Step::Finish { fails, has_child } => return self.finish(fails, has_child),
            Step::Balance => {
                return self
                    .balances
                    .pop()
                    .into_iter()
                    .for_each(|turn| self.feed(Input::Balance { turn, line: "¥1".into() }));
            }
            Step::Wait(ms) => return self.wait(Duration::from_millis(ms)),
        };
        self.referee.unanswered.insert(request_id);
        self.feed(Input::Paseo(request));
    }

    fn finish(&mut self, fails: bool, has_child: bool) {
        let Some(op) = self.op.take() else { return };
        let has_child = if matches!(op, Op::Start) { !fails } else { has_child };
        let outcome = match op {
            Op::Start => {
                let compact =
                    SlashCommand { name: "compact".into(), description: String::new(), hint: None, is_skill: false };
                let (catalog, mode) = (self.session.choices.catalog.clone(), Some(self.session.choices.mode()));
                let started = Started {
                    catalog,
                    commands: vec![compact],
                    mode,
                    is_plain: false,
                    is_impaired: false,
                    warnings: Vec::new(),
                };
                Outcome::Started(Box::new(started))
            }
            Op::ExplainKey(_) | Op::Rewind { .. } => Outcome::Text("text".into()),
            _ => Outcome::Finished,
        };
        let result = if fails { Err("fault".to_owned()) } else { Ok(outcome) };
        self.feed(Input::Done(Done { result, has_child, persistence: None }));
    }

    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.session.deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.feed(Input::Tick);
            assert!(self.session.deadline().is_none_or(|next| next > self.now), "a tick must move its deadline");
        }
        self.now = end;
    }

    fn feed(&mut self, input: Input) {
        self.session.handle(self.now, input);
        self.session.take_events().into_iter().for_each(|event| self.referee.see(event));
        for order in self.session.take_orders() {
            let word = |text: String| text.split([' ', '(']).next().unwrap().to_owned();
            self.orders.push(match &order {
                Order::Op(op, _) => word(format!("{op:?}")),
                Order::Reply(_, reply) => word(format!("{reply:?}")),
                Order::Steer(_, control) => format!("{control:?}"),
                other => word(format!("{other:?}")),
            });
            match order {
                Order::Op(op, _) => assert!(self.op.replace(op).is_none(), "two operations at once"),
                Order::Balance { turn } => self.balances.push(turn),
                _ => {}
            }
        }
    }

    /// The turn states and the assistant's pieces that Paseo saw, and the orders.
    fn told(&self) -> (String, String) {
        (self.referee.story.join(" "), self.orders.join(" "))
    }
}

fn check(steps: impl IntoIterator<Item = Step>, story: &str, orders: &str) {
    assert_eq!(World::after(steps).told(), (story.to_owned(), orders.to_owned()));
}

#[test]
fn stop_during_the_boot_ends_the_turn_at_once_and_sends_nothing() {
    check([SAY, Step::Interrupt, OK], "started canceled", "Start");
}

#[test]
fn stop_waits_for_its_prompt_and_the_next_prompt_for_the_stop() {
    let steps = [SAY, OK, Step::Interrupt, SAY, activity(true, 0), OK, activity(false, 0), OK];
    check(steps, "started canceled started", "Start Send Stop Send");
}

#[test]
fn a_slow_stop_ends_the_turn_in_time_and_what_follows_is_not_shown() {
    let steps = [SAY, OK, activity(true, 0), OK, Step::Interrupt, Step::Wait(1500), logged(None, delta("late"))];
    check(steps, "started canceled", "Start Send Stop");
}

#[test]
fn a_turn_lasts_until_its_subagents_are_at_rest() {
    let steps = [
        SAY,
        OK,
        activity(true, 0),
        OK,
        activity(false, 1),
        activity(true, 0),
        logged(None, delta("a")),
        activity(false, 0),
    ];
    check(steps, "started a completed", "Start Send");
}

#[test]
fn the_first_piece_goes_at_once_and_later_ones_are_merged() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|text| logged(None, delta(text)));
    check(
        [SAY, OK, activity(true, 0), OK, a, b, c, Step::Wait(60), d, activity(false, 0)],
        "started a bc d completed",
        "Start Send",
    );
}

#[test]
fn an_approved_plan_is_answered_only_once_the_old_mode_is_back() {
    let plan = asked(1, Ask::PlanReview { plan: "# Plan".into() });
    let steps =
        [Step::Configure("danger-full-access"), OK, Step::Slash("plan", "go"), OK, OK, activity(true, 0), OK, plan];
    let mut world = World::after(steps.into_iter().chain([Step::Answer(Behavior::Allow)]));
    assert_eq!((world.session.choices.mode(), world.told().1.as_str()), (Mode::Plan, "Apply Apply Start Send Apply"));
    world.take(OK);
    assert_eq!(
        (world.session.choices.mode(), world.orders.last().unwrap().as_str()),
        (Mode::DangerFullAccess, "Allow")
    );
}

#[test]
fn a_stricter_mode_reaches_a_one_off_run() {
    let run =
        asked(1, Ask::PresetRun { call: "c".into(), preset: "standard".into(), task: "t".into(), timeout_ms: None });
    check(
        [SAY, OK, activity(true, 0), OK, run, Step::Configure("plan"), OK],
        "started",
        "Start Send StartRun Apply Mode(ReadOnly)",
    );
}

#[test]
fn an_idle_child_is_parked_and_the_next_prompt_starts_another() {
    let parked = Step::Finish { fails: false, has_child: false };
    check([SAY, OK, OK, Step::Wait(601_000), SAY, parked], "started completed started", "Start Send Park Start");
}

#[test]
fn a_steer_that_stop_discards_is_mentioned() {
    let running = || [SAY, OK, activity(true, 0), OK, Step::Say(Delivery::Steer), OK];
    let stop = || [Step::Interrupt, activity(false, 0), OK];
    let world = World::after(running().into_iter().chain(stop()));
    assert!(world.referee.notices.concat().contains("before the agent read"));

    let mut world = World::after(running());
    let id = world.session.turn.as_ref().unwrap().unread[0].clone();
    world.take(logged(None, Entry::Prompt { id, texts: Vec::new(), images: 0 }));
    stop().into_iter().for_each(|step| world.take(step));
    assert!(world.referee.notices.is_empty());
}

#[test]
fn a_long_silence_is_mentioned_once() {
    let world = World::after([SAY, OK, activity(true, 0), OK, Step::Wait(200_000)]);
    assert_eq!(world.referee.notices, ["Still waiting for the model after 30 s. You can wait, or stop the turn."]);
}

fn any_entry() -> impl Strategy<Value = Entry> {
    let failure = |status| ModelFailure { status: Some(status), ..ModelFailure::default() };
    let mut entries = vec![
        delta("x"),
        Entry::Requested {},
        Entry::Message { reasoning: "r".into(), text: "t".into() },
        Entry::Retry { attempt: 1, attempts: None, delay_ms: 1.0, failure: failure(500) },
        Entry::CompactionStarted { manual: false },
        Entry::CompactionEnded { error: None },
        Entry::Goal { operation: "clear".into(), goal: None },
        Entry::Context { used: Some(1), size: None },
        Entry::TurnEnded(TurnEnd::Completed),
        Entry::TurnEnded(TurnEnd::Error { error: failure(401) }),
    ];
    // Models reuse ids, and may leave them empty.
    for id in ["", "a"].map(String::from) {
        entries.extend([
            Entry::ToolCall(ToolCall { id: id.clone(), name: "bash".into(), arguments: json!("{") }),
            Entry::ToolOutput { call: id.clone(), text: "o".into() },
            Entry::ToolResult(ToolResult { call: id.clone(), ..ToolResult::default() }),
            Entry::SubagentStarted { id: id.clone(), call: Some(id.clone()), label: None },
            Entry::SubagentEnded { id, end: TurnEnd::Completed },
        ]);
    }
    prop::sample::select(entries)
}

fn any_step() -> impl Strategy<Value = Step> {
    let question = serde_json::from_value(json!({"id": "q", "question": "?"})).unwrap();
    let runs_ask = crate::session::asks::plan(Id::fixed("of-run"), String::new());
    let asks = vec![
        Ask::Approval { call: "a".into(), name: None, arguments: None, reason: None },
        Ask::PlanReview { plan: "p".into() },
        Ask::Questions { questions: vec![question] },
        Ask::PresetRun { call: "a".into(), preset: "standard".into(), task: "t".into(), timeout_ms: None },
    ];
    let others = vec![
        SAY,
        Step::Say(Delivery::Steer),
        Step::Slash("usage", ""),
        Step::Slash("plan", "go"),
        Step::Slash("permission", "nonsense"),
        Step::Slash("compact", ""),
        Step::Interrupt,
        Step::Answer(Behavior::Allow),
        Step::Answer(Behavior::Deny),
        Step::Configure("plan"),
        Step::Configure("nonsense"),
        Step::Revert(RevertScope::Both),
        Step::Revert(RevertScope::Files),
        Step::Balance,
        Step::Dsh(AgentEvent::Withdrawn { id: 1 }),
        Step::Dsh(AgentEvent::Garbled("garbled".into())),
        Step::Dsh(AgentEvent::Exited("killed".into())),
        Step::Run(RunEvent::Progress("p".into())),
        Step::Run(RunEvent::Asked(Box::new(runs_ask))),
        Step::Run(RunEvent::Ended(Ok("done".into()))),
    ];
    prop_oneof![
        5 => prop::sample::select(others),
        4 => (prop::bool::weighted(0.1), prop::bool::weighted(0.9)).prop_map(|(fails, has_child)| Step::Finish { fails, has_child }),
        2 => (prop::bool::weighted(0.7), 0..2_usize).prop_map(|(running, subagents)| activity(running, subagents)),
        5 => (prop::sample::select(&[None, None, Some(""), Some("a")]), any_entry()).prop_map(|(subagent, entry)| logged(subagent, entry)),
        1 => (1..3_u64, prop::sample::select(asks)).prop_map(|(id, ask)| asked(id, ask)),
        1 => prop::sample::select(&[10, 500, 2000, 700_000]).prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn paseos_rules_hold_in_any_order(steps in prop::collection::vec(any_step(), 0..80), closes in any::<bool>()) {
        let mut world = World::after(steps);
        if closes {
            world.session.close(world.now);
            world.session.take_events().into_iter().for_each(|event| world.referee.see(event));
        } else {
            // dsh comes to rest and the worker finishes: then nothing may be left waiting.
            for _ in 0..200 {
                [activity(false, 0), OK, Step::Balance].into_iter().for_each(|step| world.take(step));
                if world.op.is_none() && world.session.turn.is_none() {
                    break;
                }
            }
        }
        world.referee.assert_settled();
    }
}
