//! `paseo-dsh doctor` names each fault with its remedy, and changes nothing.

use std::fs;

use serde_json::json;
use testkit::{API_KEY, Dsh, GATEWAY_KEY, Machine, Model, OTHER_KEY, Site, set_mode};

use crate::support::{assert_mentions, check};

on_both_versions!(
    a_healthy_set_up_passes_and_a_useless_key_fails,
    faults_in_files_are_named,
    a_gateway_needs_no_deepseek_key,
    plain_acp_is_tried_and_leaves_no_trace,
);

/// The output, after checking the exit code.
#[track_caller]
fn doctor(machine: &Machine, code: i32) -> String {
    let done = machine.cli(&["doctor"]);
    assert_eq!(done.code, Some(code), "{}{}", done.stdout, done.stderr);
    let is_a_check = |line: &str| ["ok ", "warn ", "FAIL "].iter().any(|grade| line.starts_with(grade));
    assert!(done.stdout.lines().all(is_a_check) && !done.stdout.contains('\u{1b}'), "{}", done.stdout);
    assert_eq!(machine.stored_sessions(), [""; 0]);
    done.stdout
}

#[track_caller]
fn assert_check(output: &str, grade: &str, subject: &str, words: &[&str]) {
    let lines: Vec<_> = output.lines().filter(|line| line.split_whitespace().take(2).eq([grade, subject])).collect();
    assert!(!lines.is_empty(), "no `{grade} {subject}` in:\n{output}");
    assert_mentions(lines.join("\n"), words);
}

fn a_healthy_set_up_passes_and_a_useless_key_fails(machine: &Machine) {
    let site = Site::start(machine);
    let output = doctor(machine, 0);
    assert_check(&output, "ok", "dsh", &[machine.dsh.version(), "home ~/.dsh"]);
    assert_check(&output, "ok", "start", &["companion", "deepseek-flash"]);
    assert_check(&output, "ok", "key", &["https://api.deepseek.com", "DEEPSEEK_API_KEY from the environment"]);
    assert_check(&output, "ok", "balance", &["¥110.00"]);
    assert_mentions(&output, &["sandbox"]);

    site.answer(401, API_KEY);
    assert_check(&doctor(machine, 1), "FAIL", "balance", &["rejected", "Replace it"]);
    site.answer(200, json!({"is_available": false}));
    assert_check(&doctor(machine, 1), "FAIL", "balance", &["Top up"]);

    machine.unset_env("DEEPSEEK_API_KEY");
    machine.write(machine.dsh_home.join(".env"), format!("\u{feff}DEEPSEEK_API_KEY={API_KEY}\n"));
    assert_check(&doctor(machine, 1), "FAIL", "key", &["DEEPSEEK_API_KEY", "~/.dsh/.env", "BOM"]);
}

fn faults_in_files_are_named(machine: &Machine) {
    machine.unset_env("DEEPSEEK_API_KEY");
    machine.write(".env", format!("DEEPSEEK_API_KEY={OTHER_KEY}\nnode_options=--inspect\n"));
    set_mode(&machine.write(machine.dsh_home.join(".env"), format!("DEEPSEEK_API_KEY={API_KEY}\n")), 0o644);
    let settings = machine.write(machine.dsh_home.join("settings.yaml"), "{}\n");
    let output = doctor(machine, 0);
    assert_check(&output, "warn", "files", &["项目/.env sets node_options", "chmod 600 ~/.dsh/.env"]);
    assert_check(&output, "ok", "key", &[&machine.model.url(), "~/.dsh/.env"]);
    assert_eq!(output.contains("settings.yaml.imported"), machine.dsh == Dsh::Newest, "{output}");
    assert!(settings.exists());

    // An agent there does pass over the project's key.
    assert_eq!(machine.cli(&["run", "hello"]).code, Some(0));
    assert_eq!(machine.model.last().key(), Some(API_KEY));
    fs::remove_dir_all(machine.dsh_home.join("sessions")).unwrap();

    let content = format!("version: 1\nrefs:\n  DEEPSEEK_API_KEY: {OTHER_KEY}\n");
    set_mode(&machine.write(machine.dsh_home.join(".credentials.yaml"), content), 0o644);
    let output = doctor(machine, i32::from(machine.dsh == Dsh::Oldest));
    assert_check(&output, "warn", "files", &["chmod 600 ~/.dsh/.credentials.yaml"]);

    machine.write(machine.dsh_home.join("cordis.patch.yml"), "- id: [\u{1b}[2J");
    assert_check(&doctor(machine, 1), "FAIL", "start", &["cordis.patch.yml"]);
}

fn a_gateway_needs_no_deepseek_key(machine: &Machine) {
    let gateway = Model::start();
    gateway.list_models(&["first", "second"]);
    machine.unset_env("DEEPSEEK_API_KEY");
    machine.set_env("AI_GATEWAY_BASE_URL", format!("{}/v1", gateway.url()));
    assert_check(&doctor(machine, 1), "warn", "gateway", &["without AI_GATEWAY_API_KEY"]);

    machine.set_env("AI_GATEWAY_API_KEY", GATEWAY_KEY);
    let output = doctor(machine, 0);
    assert_check(&output, "ok", "start", &["gateway/first"]);
    assert_check(&output, "ok", "gateway", &[&gateway.url()]);
    assert_check(&output, "warn", "key", &["DEEPSEEK_API_KEY is not set"]);
}

fn plain_acp_is_tried_and_leaves_no_trace(machine: &Machine) {
    let settings = machine.write(machine.dsh_home.join("settings.yaml"), "{}\n");
    // Stands for a later dsh that cannot load the companion.
    machine.wrap_dsh(r#"for a; do grep -qs paseo-companion -- "$a" && { echo 'no such hook' >&2; exit 1; }; done"#);
    assert_check(&doctor(machine, 0), "warn", "start", &["plain ACP", "no such hook"]);

    machine.set_env("PASEO_DSH_PLAIN_ACP", "1");
    assert_check(&doctor(machine, 0), "warn", "start", &["plain ACP", "PASEO_DSH_PLAIN_ACP"]);
    assert!(settings.exists());
}

#[test]
fn a_signed_in_account_passes() {
    check(Dsh::Newest, |machine| {
        let site = Site::start(machine);
        site.sign_in(machine);
        machine.unset_env("DEEPSEEK_API_KEY");
        let output = doctor(machine, 0);
        assert_check(&output, "ok", "key", &["signed-in account"]);
        assert_check(&output, "ok", "balance", &["¥42.50"]);
    });
}

#[test]
fn a_dsh_that_is_too_old_ends_the_checks() {
    check(Dsh::TooOld, |machine| assert_check(&doctor(machine, 1), "FAIL", "dsh", &["too old", "install"]));
}
