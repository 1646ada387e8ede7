//! The balance shown is that of the key which dsh uses, and that key goes to no other host.

use std::fs;

use serde_json::{Value, json};
use testkit::script::say;
use testkit::{API_KEY, Dsh, GATEWAY_KEY, Machine, OTHER_KEY, Prompt, Site, Stock, set_mode};

use crate::support::{assert_mentions, check};

on_both_versions!(
    the_card_shows_the_funds_and_boots_no_dsh,
    the_key_asked_about_is_the_key_dsh_sends,
    a_key_for_another_host_never_reaches_deepseek,
    a_key_that_dsh_cannot_use_is_explained,
);

const VARIABLE: &str = "DEEPSEEK_API_KEY";

fn stored(key: &str) -> String {
    format!("version: 1\nrefs:\n  {VARIABLE}: {key}\n")
}

#[track_caller]
fn refusal(machine: &Machine) -> String {
    let done = machine.cli(&["balance"]);
    assert_eq!((done.code, done.stdout.as_str()), (Some(1), ""), "{}", done.stderr);
    done.stderr
}

fn the_card_shows_the_funds_and_boots_no_dsh(machine: &Machine) {
    let site = Site::start(machine);
    machine.wrap_dsh(r#"echo "$@" >> "$ROOT/calls""#);
    let paseo = machine.start_paseo();
    let details = json!([
        {"id": "balance-cny", "label": "Balance", "value": "¥110.00", "tone": "ok"},
        {"id": "granted-cny", "label": "Granted", "value": "¥10.00"},
        {"id": "topped-up-cny", "label": "Topped up", "value": "¥100.00"},
        {"id": "balance-usd", "label": "Balance", "value": "$0.00"},
    ]);
    assert_eq!(paseo.usage(), [json!({"status": "available", "windows": [], "details": details})]);
    assert_mentions(machine.cli(&["balance"]).stdout, &["¥110.00 (¥10.00 granted, ¥100.00 topped up)"]);
    let printed: Value = serde_json::from_str(&machine.cli(&["balance", "--json"]).stdout).unwrap();
    assert_eq!((&printed["sufficient"], &printed["wallets"][0]["total"]), (&json!(true), &json!("110.00")));
    assert_eq!(site.take_keys(), [API_KEY; 3]);
    assert_eq!(machine.read(machine.path("calls")), "--version\n");

    let agent = paseo.open(json!({}));
    agent.run(Prompt::command("usage", ""));
    assert_mentions(agent.said().concat(), &["Balance: ¥110.00"]);

    let cards = |provider, env| {
        paseo.usage_accounts(json!({"kind": "session", "provider": provider, "env": env})).unwrap().len()
    };
    assert_eq!(cards("deepseek-harness", json!({VARIABLE: API_KEY})), 1);
    assert_eq!(cards("deepseek-harness", json!({VARIABLE: OTHER_KEY})), 0);
    assert_eq!(cards("claude", json!({})), 0);
}

fn the_key_asked_about_is_the_key_dsh_sends(machine: &Machine) {
    let site = Site::start(machine);
    let agree_on = |expected: &str| {
        assert_eq!(machine.cli(&["balance"]).code, Some(0));
        assert_eq!(site.take_keys(), [expected]);
        machine.set_env("DEEPSEEK_BASE_URL", machine.model.url());
        Stock::new_session(machine).run(say("ok"));
        machine.unset_env("DEEPSEEK_BASE_URL");
        assert_eq!(machine.model.last().key(), Some(expected));
    };
    let home = &machine.dsh_home;
    machine
        .write(home.join(".env"), format!("N=Bob's\r\n{VARIABLE}=old\r\nexport {VARIABLE}='home' # new\r\nW=work\r\n"));
    machine.write(".env", format!("{VARIABLE} = \" project \"\nNOTE=\"a\n{VARIABLE}=quoted\nb\""));
    let file = machine.write(home.join(".credentials.yaml"), format!("\u{feff}{}", stored(OTHER_KEY)));
    agree_on(if machine.dsh == Dsh::Oldest { API_KEY } else { OTHER_KEY });

    machine.set_env(VARIABLE, "");
    machine.write(&file, format!("{VARIABLE}: flat\n"));
    agree_on("flat");

    fs::remove_file(&file).unwrap();
    agree_on("project");
    machine.start_paseo().usage();
    assert_eq!(site.take_keys(), ["home"], "the Usage panel belongs to no project");

    machine.write(home.join("cordis.patch.yml"), "- id: llm-deepseek\n  config:\n    apiKeyEnv: W\n");
    agree_on("work");
}

fn a_key_for_another_host_never_reaches_deepseek(machine: &Machine) {
    let site = Site::start(machine);
    let url = machine.model.url();
    machine.set_env(VARIABLE, GATEWAY_KEY);
    machine.set_env("MY_BASE", &url);
    let row = |base: &str| format!("- id: llm-deepseek\n  config:\n    baseURL: {base}\n");
    for (name, content, cause) in [
        ("cordis.patch.yml", row(&url), url.as_str()),
        ("profiles/acp/cordis.patch.yml", row("!!js process.env.MY_BASE"), "expression"),
        ("cordis.patch.yml", "- id: llm-deepseek\n  disabled: true\n".into(), "disables"),
        ("cordis.patch.yml", "- id: [".into(), "--dump-config"),
        ("settings.yaml", format!("llm-deepseek:\n  baseURL: {url}\n"), &url),
        ("settings.yaml", "llm-deepseek: [".into(), "settings.yaml is not valid YAML"),
    ] {
        let file = machine.write(machine.dsh_home.join(name), &content);
        assert_mentions(refusal(machine), &[cause]);
        assert_eq!(machine.read(&file), content);
        fs::remove_file(file).unwrap();
    }

    let (dsh, patch) = (machine.dsh.path(), machine.write(machine.path("mine.yml"), row(&url)));
    let command = [dsh.to_str().unwrap(), "--profile", "acp", "--patch", patch.to_str().unwrap()];
    assert_eq!(machine.start_paseo_with_command(&command).usage(), [Value::Null; 0]);

    machine.set_env("DEEPSEEK_BASE_URL", &url);
    assert_eq!(machine.start_paseo().usage(), [Value::Null; 0]);
    machine.unset_env("DEEPSEEK_BASE_URL");

    machine.wrap_dsh(&format!("export DEEPSEEK_BASE_URL={url}"));
    assert_mentions(refusal(machine), &["the command that starts dsh"]);
    machine.wrap_dsh("");

    // dsh refuses to start with this file, but it shows whose the key is.
    machine.write(machine.dsh_home.join(".env"), format!("DEEPSEEK_BASE_URL={url}\n"));
    assert_mentions(refusal(machine), &[".env sets DEEPSEEK_BASE_URL"]);

    assert_eq!(site.take_keys(), [""; 0]);
    assert!(machine.model.requests().is_empty());
}

fn a_key_that_dsh_cannot_use_is_explained(machine: &Machine) {
    let site = Site::start(machine);
    machine.unset_env(VARIABLE);
    let paseo = machine.start_paseo();
    assert_eq!(paseo.usage(), [Value::Null; 0]);
    assert_mentions(refusal(machine), &[VARIABLE, "not set"]);

    let line = format!("{VARIABLE}={API_KEY}\n");
    let utf16: Vec<u8> = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content, cause) in [
        (".env", format!("\u{feff}{line}").into_bytes(), "byte order mark"),
        (".env", utf16, "UTF-16"),
        (".env", format!("{VARIABLE}={API_KEY}#work").into(), "line 1"),
        (".env", format!("{VARIABLE}=“{API_KEY}”").into(), "characters"),
        (".env", format!("{line}{}", "#".repeat(1 << 20)).into(), "1 MiB"),
        (".credentials.yaml", format!("{} bad: [\n", stored(API_KEY)).into(), "line 4"),
    ] {
        let file = machine.write(machine.dsh_home.join(name), content);
        assert_mentions(&paseo.usage()[0]["error"], &[name, cause]);
        fs::remove_file(file).unwrap();
    }

    set_mode(&machine.write(machine.dsh_home.join(".credentials.yaml"), stored(OTHER_KEY)), 0o644);
    assert_mentions(refusal(machine), &["chmod 600"]);
    assert_eq!(site.take_keys(), [""; 0]);

    // The older dsh does not start with a refused file; the newer goes on without it.
    machine.set_env(VARIABLE, API_KEY);
    machine.cli(&["balance"]);
    assert_eq!(site.take_keys(), if machine.dsh == Dsh::Oldest { vec![] } else { vec![API_KEY] });
}

#[test]
fn each_fault_of_deepseeks_has_its_own_message() {
    check(Dsh::Newest, |machine| {
        let site = Site::start(machine);
        let paseo = machine.start_paseo();
        let report = |status, body: String| {
            site.answer(status, body);
            let report = paseo.usage().remove(0);
            assert_eq!(site.take_keys(), [API_KEY], "one request, and no redirect followed");
            report
        };
        let echo = || json!({"error": {"message": format!("Your api key: {API_KEY} is invalid")}}).to_string();
        let problem = &report(401, echo())["problem"];
        assert_eq!((&problem["kind"], &problem["status"]), (&json!("rejected"), &json!(401)));
        assert_mentions(&report(503, echo())["error"], &["HTTP 503", "later"]);
        assert_mentions(&report(302, echo())["error"], &["HTTP 302"]);
        assert_mentions(&report(200, echo())["error"], &["unknown form"]);
        assert_mentions(&report(200, " ".repeat(5 << 20))["error"], &["4 MiB"]);
        let spent = |rows| json!({"is_available": false, "balance_infos": rows}).to_string();
        assert_eq!(report(200, spent(json!([])))["problem"]["kind"], "no_quota");
        let debt = &report(200, spent(json!([{"currency": "CNY", "total_balance": "-0.31"}])))["details"][0];
        assert_eq!((&debt["value"], &debt["tone"]), (&json!("-¥0.31"), &json!("danger")));

        site.answer(401, echo());
        assert_mentions(refusal(machine), &["rejected", VARIABLE, "environment"]);
        site.fall_silent();
        assert_mentions(refusal(machine), &["10 s"]);
        site.take_keys();
        machine.unset_env("SSL_CERT_FILE");
        assert_mentions(refusal(machine), &["certificate"]);
        assert_eq!(site.take_keys(), [""; 0]);
    });
}

#[test]
fn a_signed_in_account_needs_no_key() {
    check(Dsh::Newest, |machine| {
        let site = Site::start(machine);
        site.sign_in(machine);
        machine.unset_env(VARIABLE);
        let settings = machine.write(machine.dsh_home.join("settings.yaml"), "{}\n");
        let paseo = machine.start_paseo();
        assert_eq!(paseo.usage()[0]["details"][0]["value"], "¥42.50");
        assert_mentions(machine.cli(&["balance"]).stdout, &["¥42.50", "account"]);
        assert_eq!(site.take_keys(), [""; 0], "the token is no API key");
        assert!(settings.exists(), "looking at the balance imported the settings");
        assert_eq!(machine.stored_sessions(), [""; 0]);

        site.answer(503, "{}");
        assert_mentions(&paseo.usage()[0]["error"], &["account's balance"]);
        site.answer(401, "{}");
        assert_eq!(paseo.usage()[0]["problem"]["kind"], "rejected");
    });
}
