//! `cargo xtask soak`: many agents and turns under seeded random Stops, kills, parks and reopens.
//!
//! The seed fixes what each agent's user does. How the agents interleave is up to the machine.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use testkit::script::{Step, bash, read, say, stream, write};
use testkit::{Agent, Machine, PATIENCE, Paseo, Process, Signal, Turn, View, within};

use crate::subject::Subject;

/// The binary is killed only in the first round, so the later ones measure one process.
const ROUNDS: usize = 4;
const IDLE: Duration = Duration::from_secs(2);
/// How far the binary may grow between the second round and the last and still count as flat.
const SLACK_MB: f64 = 4.0;
const SLACK_FILES: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// Turns in all
    #[arg(long, default_value_t = 1000)]
    turns: usize,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    agents: u16,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: &Options) -> Result<()> {
    let plugin = options.subject.build()?;
    for dsh in options.subject.versions() {
        println!("dsh {}: {} agents, {} turns, seed {}", dsh.version(), options.agents, options.turns, options.seed);
        soak(&Machine::new(dsh, &plugin), options)?;
    }
    Ok(())
}

fn soak(machine: &Machine, options: &Options) -> Result<()> {
    machine.model.stop_recording();
    machine.set_env("PASEO_DSH_IDLE_SECONDS", IDLE.as_secs().to_string());
    machine.write("a.txt", "a line of text\n".repeat(20));
    let world = World { machine, paseo: machine.start_paseo(), kills: AtomicUsize::new(0), tally: Mutex::default() };
    let mut seeds = Rng::with_seed(options.seed);
    let mut users: Vec<User> = (0..options.agents).map(|_| User::new(&world, seeds.fork())).collect();

    let (start, count) = (Instant::now(), users.len());
    let mut samples = Vec::new();
    for round in 0..ROUNDS {
        thread::scope(|scope| {
            for (index, user) in users.iter_mut().enumerate() {
                let mine = (0..options.turns)
                    .filter(move |turn| turn % count == index && turn * ROUNDS / options.turns == round);
                scope.spawn(move || mine.for_each(|turn| user.act(turn, round == 0)));
            }
        });
        // A user whose binary was killed after their last turn comes back, so that every sample has all agents open.
        users.iter_mut().for_each(User::recover);
        wait_until_at_rest(machine);
        let binary = machine.binary_process();
        let (megabytes, files) = (binary.resident_mb(), binary.open_files());
        println!(
            "  round {} at {:.0?}: the binary holds {megabytes:.1} MB and {files} descriptors",
            round + 1,
            start.elapsed()
        );
        samples.push((megabytes, files));
    }

    users.iter_mut().for_each(User::reopen);
    let answers: usize = users.iter().map(|user| user.completed.len()).sum();
    drop(users);
    let World { paseo, tally, .. } = world;
    paseo.stop();
    machine.audit();
    let tally: Vec<String> = tally.into_inner()?.iter().map(|(what, count)| format!("{count} {what}")).collect();
    println!("  {}", tally.join(", "));
    let ((early_mb, early_files), (late_mb, late_files)) = (samples[1], samples[ROUNDS - 1]);
    ensure!(late_mb <= early_mb + SLACK_MB, "memory grew from {early_mb:.1} MB to {late_mb:.1} MB");
    ensure!(late_files <= early_files + SLACK_FILES, "descriptors grew from {early_files} to {late_files}");
    println!("  clean: all {answers} completed answers replay, with no broken rule, orphan or growth");
    Ok(())
}

/// Waits until only the entry and the binary run. It looks twice, because a spare may be about to start.
fn wait_until_at_rest(machine: &Machine) {
    let is_at_rest = || machine.processes().len() <= 2;
    let stays_at_rest = || {
        is_at_rest() && {
            sleep(Duration::from_secs(1));
            is_at_rest()
        }
    };
    assert!(within(PATIENCE, stays_at_rest), "not every dsh was parked: {:#?}", machine.processes());
}

struct World<'a> {
    machine: &'a Machine,
    paseo: Paseo,
    kills: AtomicUsize,
    tally: Mutex<BTreeMap<&'static str, usize>>,
}

impl World<'_> {
    fn count(&self, what: &'static str) {
        *self.tally.lock().expect("counting does not panic").entry(what).or_default() += 1;
    }

    /// Kills one of `candidates`, which may well be serving another agent.
    fn kill(&self, what: &'static str, candidates: &[Process], pick: usize) {
        if let Some(victim) = candidates.get(pick % candidates.len().max(1)) {
            // Counting on both sides excuses a turn that fails at any moment in between.
            self.kills.fetch_add(1, Ordering::SeqCst);
            victim.signal(Signal::Kill);
            self.kills.fetch_add(1, Ordering::SeqCst);
            self.count(what);
        }
    }
}

/// One agent and the person who uses it.
struct User<'a> {
    world: &'a World<'a>,
    rng: Rng,
    agent: Agent,
    /// The answers of the turns that completed, in order.
    completed: Vec<String>,
    /// The count of kills when this agent last began something that worked. Only a later kill excuses a failure.
    kills_seen: usize,
}

fn config() -> Value {
    json!({"mode": "danger-full-access"})
}

fn is_dead(view: &View) -> bool {
    !view.latest("session.runtime_failed").is_null()
}

impl<'a> User<'a> {
    fn new(world: &'a World, rng: Rng) -> Self {
        User { world, rng, agent: world.paseo.open(config()), completed: Vec::new(), kills_seen: 0 }
    }

    fn act(&mut self, number: usize, may_kill_binary: bool) {
        let (world, roll, pick) = (self.world, self.rng.u8(0..100), self.rng.usize(..));
        let delay = Duration::from_millis(self.rng.u64(0..300));
        let piece = format!("answer {number}. ");
        let steps = self.steps(number, &piece);
        self.recover();
        match roll {
            0..4 => {
                sleep(IDLE + Duration::from_secs(1));
                world.count("rests past the idle limit");
            }
            4..9 => self.reopen(),
            _ => {}
        }

        let kills = world.kills.load(Ordering::SeqCst);
        let result = match self.agent.submit(steps) {
            Ok(result) => result,
            Err(refusal) => return self.excuse(&refusal.0),
        };
        let stopped = (9..21).contains(&roll);
        if (9..25).contains(&roll) {
            sleep(delay);
        }
        match roll {
            // The answer is an error if the binary has just been killed, which ends the turn as well.
            _ if stopped => drop(self.agent.request(json!({"type": "session.interrupt"})).answer()),
            21..24 => world.kill("kills of dsh", &world.machine.dsh_processes(), pick),
            24 if may_kill_binary => world.kill("kills of the binary", &world.machine.binary_processes(), pick),
            _ => {}
        }

        match self.end_of(&result["turnId"]) {
            Some(turn) if turn.state == "completed" => {
                self.completed.push(piece.repeat(5));
                assert_eq!(self.agent.said().last(), self.completed.last(), "the live answer is not whole");
                self.kills_seen = kills;
                world.count("turns completed");
            }
            Some(turn) if turn.state == "canceled" && stopped => world.count("turns stopped"),
            other => self.excuse(&format!("{other:?}")),
        }
    }

    fn steps(&mut self, number: usize, piece: &str) -> Vec<Step> {
        let tool = match self.rng.u8(0..8) {
            0 => Some(read("a.txt")),
            1 => Some(write(&format!("out/{number}.txt"), piece)),
            2 => Some(say("Running it.").and(bash("sleep 0.2"))),
            _ => None,
        };
        tool.into_iter().chain([stream(piece, 5, self.rng.u64(0..40))]).collect()
    }

    /// How the turn ended, unless the binary died before it started.
    fn end_of(&self, id: &Value) -> Option<Turn> {
        let ended = |view: &View| view.turns.iter().rfind(|turn| *id == turn.id && turn.state != "started").cloned();
        self.agent.wait("the turn's end", |view| ended(view).is_some() || is_dead(view));
        self.agent.look(ended)
    }

    #[track_caller]
    fn excuse(&self, failure: &str) {
        let killed = self.world.kills.load(Ordering::SeqCst) > self.kills_seen;
        assert!(killed, "a failure with no kill to explain it: {failure}\n{}", self.world.machine.log());
        self.world.count("failures after a kill");
    }

    /// Does what Paseo does at the next prompt of a dead session.
    fn recover(&mut self) {
        if self.agent.look(is_dead) {
            self.reopen();
        }
    }

    /// Reopens the agent and checks that its history holds every completed answer, in order.
    fn reopen(&mut self) {
        let stored = self.agent.close();
        let attempt =
            |_| self.world.paseo.try_reopen(&stored, config()).map_err(|refusal| self.excuse(&refusal.0)).ok();
        self.agent = (0..3).find_map(attempt).expect("the agent reopens within three tries");
        let mut replayed = self.agent.said().into_iter();
        for answer in &self.completed {
            assert!(replayed.any(|said| said == *answer), "the replay of {stored} lacks {answer:?}");
        }
        self.world.count("reopens");
    }
}
