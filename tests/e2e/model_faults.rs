//! Errors from the model's API.

use serde_json::json;
use testkit::script::{cut, http_error, http_error_once, output_limit, say, stall};
use testkit::{Dsh, Machine};

use crate::support::{assert_mentions, check};

on_both_versions!(a_model_fault_names_its_remedy_and_the_agent_goes_on);

fn a_model_fault_names_its_remedy_and_the_agent_goes_on(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    for (status, word) in [(401, "key"), (402, "balance"), (400, "the script refuses")] {
        let error = agent.fails(http_error(status));
        assert_mentions(&error, &[word]);
        assert!(!error.contains("Internal error"), "{error}");
    }
    assert_eq!(agent.view().items("error").len(), 0, "Paseo prints a failed turn's error itself");

    agent.run(http_error_once(429, 1).and(say("second try")));
    assert_mentions(agent.view().notices().concat(), &["retry", "429", "1.0 s"]);

    let notices = agent.view().notices().len();
    agent.begin(http_error(503));
    agent.wait("a notice about the retry", |view| view.notices().len() > notices);
    agent.stop();

    assert_mentions(agent.fails(say("Half").and(cut())), &["ended"]);

    let rows = agent.view().rows.len();
    agent.run(say("Too long").and(output_limit()));
    assert_mentions(agent.view().shown_from(rows + 2), &["limit"]);

    agent.run(say("fine"));
    assert_eq!(agent.said(), ["second try", "Half", "Too long", "fine"]);
}

#[test]
fn a_long_silence_is_reported() {
    check(Dsh::Newest, |machine| {
        let paseo = machine.start_paseo();
        let agent = paseo.open(json!({}));
        agent.begin(stall());
        agent.wait("a notice", |view| !view.notices().is_empty());
        assert_mentions(agent.view().notices()[0], &["waiting"]);
        agent.stop();
    });
}
