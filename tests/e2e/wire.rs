//! Inputs that we do not know, or that are too large, and a daemon that does not read.

use serde_json::json;
use testkit::script::{hold, say, stream};
use testkit::{Dsh, Prompt, Signal, until};

use crate::support::{assert_mentions, check};

#[test]
fn odd_inputs_fail_alone() {
    check(Dsh::Newest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({"addedLater": 1}));
        assert!(paseo.request(json!({"type": "catalog", "addedLater": 1})).answer().is_ok());
        let refusal = |input| paseo.request(input).answer().unwrap_err().0;
        assert_mentions(refusal(json!({"type": "session.teleport"})), &["session.teleport"]);
        refusal(json!({"type": "sessions", "limit": "ten"}));
        refusal(json!({"type": "session.configure", "sessionId": "never-opened", "changes": {}}));
        refusal(json!({"type": "session.revert", "sessionId": agent.id(), "token": {"not": "ours"}, "scope": "both"}));

        assert_mentions(agent.fails(Prompt::plain(&"x".repeat(64 << 20))), &["64 MiB"]);
        assert_eq!(machine.model.requests().len(), 0);
        agent.run(say("still here"));
    });
}

#[test]
fn a_daemon_that_stalls_loses_nothing() {
    check(Dsh::Oldest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        let piece = "word ".repeat(200);
        let turn = agent.begin([hold("stalled").and(stream(&piece, 2000, 0))]);
        until("the model to be asked", || !machine.model.completions().is_empty());
        paseo.process().signal(Signal::Stop);
        machine.model.release("stalled");
        // Far more than a pipe holds is on its way while nobody reads.
        std::thread::sleep(std::time::Duration::from_secs(2));
        let megabytes = machine.binary_process().resident_mb();
        paseo.process().signal(Signal::Continue);
        agent.finish(&turn);
        assert!(agent.said() == [piece.repeat(2000)], "the answer is not whole");
        assert!(megabytes < 100.0, "the binary held {megabytes} MB");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_memory_of_a_long_answer_is_given_back() {
    check(Dsh::Oldest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        agent.run(say("hi"));
        let binary = machine.binary_process();
        let before = binary.resident_mb();
        agent.run(stream(&"word ".repeat(2000), 600, 0));
        assert!(binary.peak_mb() > before + 6.0, "the answer is too short to show anything");
        until("the binary to shrink", || binary.resident_mb() < before + 3.0);
    });
}
