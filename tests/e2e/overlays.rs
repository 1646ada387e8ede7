//! The gateway route, MCP-only agents and isolated homes.

use serde_json::json;
use testkit::script::{read, say, write};
use testkit::{API_KEY, GATEWAY_KEY, Machine, Model, OTHER_KEY, Prompt, mcp, until};

use crate::support::{
    NOTHING, add_own_route, assert_mentions, assert_model_saw, first_error, with_id, write_credentials,
};

on_both_versions!(
    a_gateway_becomes_the_default_beside_the_other_routes,
    a_gateway_alone_needs_no_deepseek_key_and_lists_its_models,
    a_refresh_is_not_undone_by_an_earlier_request,
    an_mcp_only_agent_has_no_other_tools,
    an_isolated_agent_has_its_own_home,
);

fn use_gateway(machine: &Machine) -> Model {
    let gateway = Model::start();
    machine.set_env("AI_GATEWAY_BASE_URL", format!("{}/v1", gateway.url()));
    machine.set_env("AI_GATEWAY_API_KEY", GATEWAY_KEY);
    gateway
}

fn a_gateway_becomes_the_default_beside_the_other_routes(machine: &Machine) {
    let gateway = use_gateway(machine);
    let model = "@acme/fast: #1 !!js 'x'";
    machine.set_env("AI_GATEWAY_MODEL", model);
    machine.set_env("MINE_KEY", OTHER_KEY);
    add_own_route(machine, &machine.model.url());
    machine.write("a.txt", "PLUM");
    let paseo = machine.start_paseo();
    let catalog = paseo.catalog().unwrap();
    assert_eq!(catalog["defaultModel"], format!("gateway/{model}"));
    with_id(&catalog["models"], "deepseek-flash");
    with_id(&catalog["models"], "mine/local-7b");

    let agent = paseo.open(json!({}));
    agent.run([read("a.txt"), say("ok")]);
    let request = gateway.last();
    assert_eq!([request.path.clone(), request.model()], ["/v1/chat/completions", model]);
    assert_mentions(request.last_message(), &["PLUM"]);
    assert_eq!(machine.model.requests().len(), 0, "a gateway agent sends nothing to DeepSeek");

    agent.configure(json!({"model": "deepseek-flash"}));
    agent.run(say("ok"));
    for (host, own, foreign) in [(&gateway, GATEWAY_KEY, API_KEY), (&machine.model, API_KEY, GATEWAY_KEY)] {
        assert!(host.requests().iter().all(|request| request.key() == Some(own)));
        assert!(!format!("{:?}", host.requests()).contains(foreign));
    }
}

fn a_gateway_alone_needs_no_deepseek_key_and_lists_its_models(machine: &Machine) {
    machine.unset_env("DEEPSEEK_API_KEY");
    // Other programs use a variable of this name too, so the key alone only earns a remark.
    machine.set_env("AI_GATEWAY_API_KEY", GATEWAY_KEY);
    assert_mentions(machine.start_paseo().status().unwrap(), &["AI_GATEWAY_BASE_URL"]);
    machine.unset_env("AI_GATEWAY_API_KEY");
    machine.set_env("AI_GATEWAY_BASE_URL", machine.model.url());
    assert_mentions(first_error(&machine.start_paseo(), json!({})), &["AI_GATEWAY_API_KEY"]);

    let gateway = use_gateway(machine);
    let paseo = machine.start_paseo();
    assert_mentions(first_error(&paseo, json!({})), &["AI_GATEWAY_MODEL"]);

    gateway.list_models(&["first", "@makers/deepseek-v4-flash", "last"]);
    paseo.catalog_key(true);
    let catalog = paseo.catalog().unwrap();
    assert_eq!(catalog["defaultModel"], "gateway/@makers/deepseek-v4-flash");
    with_id(&catalog["models"], "gateway/first");
    paseo.open(json!({"model": "gateway/last"})).run(say("ok"));
    assert_eq!(gateway.last().model(), "last");

    gateway.list_models(&["first", "last"]);
    paseo.catalog_key(true);
    assert_eq!(paseo.catalog().unwrap()["defaultModel"], "gateway/first");
    assert_eq!(machine.model.requests().len(), 0);
}

fn a_refresh_is_not_undone_by_an_earlier_request(machine: &Machine) {
    machine.wrap_dsh(r#"case "$*" in *--patch*) until [ -e "$ROOT/go" ]; do sleep 0.05; done;; esac"#);
    let gateway = use_gateway(machine);
    gateway.list_models(&["old"]);
    let paseo = machine.start_paseo();
    let earlier = paseo.request(json!({"type": "catalog"}));
    until("the gateway to be asked", || !gateway.requests().is_empty());
    gateway.list_models(&["new"]);
    paseo.catalog_key(true);
    machine.write(machine.path("go"), "");
    earlier.answer().unwrap();
    assert_eq!(paseo.catalog().unwrap()["defaultModel"], "gateway/new");
}

fn an_mcp_only_agent_has_no_other_tools(machine: &Machine) {
    let paseo = machine.start_paseo();
    for preset in ["none", "standard"] {
        let agent = paseo.open(json!({
            "providerOptions": {"mcpOnly": true},
            "settings": {"preset": preset},
            "mcpServers": {"counter": mcp::stdio()},
        }));
        agent.run([write("a", "x"), mcp::tally("counter"), say("ok")]);
        let mut tools = machine.model.last().tools();
        // The newest dsh adds tools that read the servers' resources.
        tools.retain(|name| !name.contains("mcp_resource"));
        assert_eq!(tools, ["mcp__counter__tally"]);
        assert_eq!(agent.view().statuses(), ["failed", "completed"]);
        assert_eq!(machine.project_files(), NOTHING);
    }
}

fn an_isolated_agent_has_its_own_home(machine: &Machine) {
    machine.unset_env("DEEPSEEK_API_KEY");
    write_credentials(machine, API_KEY);
    let instructions = machine.write(machine.dsh_home.join("AGENTS.md"), "Mind the QUINCE.");
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({"providerOptions": {"isolated": true}}));
    agent.run(Prompt::plain("Remember PLUM"));
    assert_model_saw(machine, &["QUINCE"], &[]);
    paseo.stop();

    // Settings are a snapshot, and the credentials are not.
    machine.write(instructions, "Mind the MEDLAR.");
    write_credentials(machine, OTHER_KEY);
    let paseo = machine.start_paseo();
    let again = paseo.reopen(&agent.persistence(), json!({}));
    assert_eq!(again.said(), ["ok"]);
    again.run(say("again"));
    assert_model_saw(machine, &["PLUM"], &["MEDLAR"]);
    assert_eq!(machine.model.last().key(), Some(OTHER_KEY));
    assert_eq!(machine.stored_sessions(), NOTHING);
}
