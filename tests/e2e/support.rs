//! What the scenarios share.

use std::path::Path;
use std::sync::LazyLock;

use testkit::{Dsh, Machine, Plugin};

pub static PLUGIN: LazyLock<Plugin> = LazyLock::new(|| Plugin::stage(Path::new(env!("CARGO_BIN_EXE_paseo-dsh"))));

/// Runs a scenario on a fresh machine, and then looks for broken rules, orphans and leaked keys.
pub fn check(dsh: Dsh, scenario: fn(&Machine)) {
    let machine = Machine::new(dsh, &PLUGIN);
    scenario(&machine);
    machine.audit();
}

/// Asserts that `text` holds each of `words`, in any case.
#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.to_lowercase().contains(&word.to_lowercase()), "{word:?} is not in: {text:.3000}");
    }
}
