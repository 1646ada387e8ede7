//! Which dsh is used, and what the user is told when there is none to use.

use std::fs;

use serde_json::json;
use testkit::script::say;
use testkit::{Dsh, Machine};

use crate::support::{NOTHING, SLEEP, assert_mentions, check};

on_both_versions!(status_names_the_version_or_the_cause, a_command_override_works_with_or_without_a_profile);

fn status_names_the_version_or_the_cause(machine: &Machine) {
    let paseo = machine.start_paseo();
    assert_eq!(paseo.registered()["provider"], "deepseek-harness");
    assert_mentions(paseo.status().unwrap(), &[machine.dsh.version()]);
    assert!(paseo.catalog_key(false).is_string());
    assert_eq!(machine.dsh_processes(), [], "someone who never picks this provider pays for no dsh");

    // The good result is cached by now, and must hide none of these.
    let old = machine.start_paseo_with_command(&[Dsh::TooOld.path().to_str().unwrap()]).status().unwrap_err();
    assert_mentions(old.0, &[Dsh::TooOld.version(), Dsh::Oldest.version()]);

    machine.wrap_dsh(r#"printf '\033[31mlibfoo is missing\033[0m, key %s\n' "$DEEPSEEK_API_KEY" >&2; exit 3"#);
    let broken = paseo.status().unwrap_err().0;
    assert_mentions(&broken, &["libfoo is missing"]);
    assert!(!broken.contains('\u{1b}'), "{broken:?}");

    machine.wrap_dsh("echo distributed shell; exit 0");
    assert_mentions(paseo.status().unwrap_err().0, &["version", "distributed shell"]);

    machine.wrap_dsh("");
    assert_mentions(paseo.status().unwrap(), &[machine.dsh.version()]);

    fs::remove_file(machine.bin.join("dsh")).unwrap();
    machine.set_env("PATH", &machine.bin);
    assert_mentions(machine.start_paseo().status().unwrap_err().0, &["dsh", "install"]);
}

fn a_command_override_works_with_or_without_a_profile(machine: &Machine) {
    fs::remove_file(machine.bin.join("dsh")).unwrap();
    let dsh = machine.dsh.path();
    let dsh = dsh.to_str().unwrap();
    for command in [&[dsh][..], &[dsh, "--profile", "acp"]] {
        let paseo = machine.start_paseo_with_command(command);
        let agent = paseo.open(json!({}));
        agent.run(say("hello"));
        assert_eq!(agent.said(), ["hello"]);
        assert_eq!(agent.view().notices(), NOTHING);
    }
}

#[test]
fn a_hanging_dsh_is_unavailable_and_is_not_left_running() {
    check(Dsh::Newest, |machine| {
        machine.wrap_dsh(SLEEP);
        assert_mentions(machine.start_paseo().status().unwrap_err().0, &["--version"]);
    });
}

#[test]
fn an_upgrade_behind_a_shim_that_stays_the_same_is_noticed() {
    check(Dsh::Newest, |machine| {
        let old = Dsh::Oldest.path();
        machine.wrap_dsh(&format!(r#"[ -e "$ROOT/upgraded" ] || REAL='{}'"#, old.display()));
        let paseo = machine.start_paseo();
        assert_mentions(paseo.status().unwrap(), &[Dsh::Oldest.version()]);
        machine.write(machine.path("upgraded"), "");
        paseo.open(json!({"providerOptions": {"mcpOnly": true}})).run(say("hello"));
        assert_eq!(machine.model.last().tools(), NOTHING);
        assert_mentions(paseo.status().unwrap(), &[Dsh::Newest.version()]);
    });
}
