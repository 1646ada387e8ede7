//! What a prompt can carry besides text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::script::{call, say};
use testkit::{Machine, Prompt};

use crate::support::{PRO, assert_mentions, assert_model_saw, image};

on_both_versions!(attachments_reach_the_model_as_prose_and_replay_as_typed, images_go_to_models_that_can_see);

fn attachments(machine: &Machine) -> [Value; 5] {
    let upload = machine.write(machine.home.join("upload.csv"), "a,b");
    let line = json!({"oldLineNumber": null, "newLineNumber": 12, "type": "add", "content": "let x = risky();"});
    let context = json!({"hunkHeader": "@@ -11,0 +12 @@", "targetLine": line, "lines": [line]});
    let comment =
        json!({"filePath": "src/a.rs", "side": "new", "lineNumber": 12, "body": "Check this", "context": context});
    [
        json!({"type": "uploaded_file", "id": "1", "fileName": "upload.csv", "mimeType": "text/csv", "size": 3, "path": upload}),
        json!({"type": "text", "mimeType": "text/plain", "title": "Build log", "text": "linker exploded"}),
        json!({"type": "review", "mimeType": "application/paseo-review", "cwd": machine.project, "mode": "uncommitted",
               "comments": [comment]}),
        json!({"type": "github_issue", "mimeType": "application/github-issue", "number": 7, "title": "Crash on save",
               "url": "https://example.com/7", "body": null}),
        json!({"type": "forge_change_request", "mimeType": "application/paseo-forge-change-request", "number": 8,
               "title": "Save safely", "url": "https://example.com/8", "body": "Locks first", "headRefName": "safe-save"}),
    ]
}

fn attachments_reach_the_model_as_prose_and_replay_as_typed(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    let typed = Prompt::new("See these.", say("seen"));
    agent.run(attachments(machine).into_iter().fold(typed.clone(), Prompt::attach));
    let upload = machine.home.join("upload.csv");
    let facts =
        ["linker exploded", "src/a.rs", "risky()", "Check this", "Crash on save", "example.com/8", "Locks first"];
    assert_model_saw(machine, &facts, &["application/", "lineNumber"]);
    assert_model_saw(machine, &[upload.to_str().unwrap()], &[]);

    assert!(agent.submit(Prompt::plain(" \n")).is_err(), "a blank prompt is refused");
    assert_eq!(machine.model.completions().len(), 1);

    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(again.view().texts("user_message"), [typed.text()]);
}

fn images_go_to_models_that_can_see(machine: &Machine) {
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    agent.run(Prompt::from(say("a dot")).attach(image("image/jpeg")));
    assert_model_saw(machine, &["base64"], &[]);

    let not_an_image = json!({"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode("just text")});
    assert_mentions(agent.fails(Prompt::from(say("x")).attach(not_an_image)), &["image"]);

    machine.write("dot.png", BASE64_STANDARD.decode(image("")["data"].as_str().unwrap()).unwrap());
    let rows = agent.view().rows.len();
    agent.run([call("read_image", json!({"file_path": "dot.png"})), say("another dot")]);
    assert_eq!(agent.view().statuses(), ["completed"]);
    assert_mentions(agent.view().shown_from(rows), &["!["]);

    agent.configure(json!({"model": PRO}));
    let calls = machine.model.completions().len();
    assert_mentions(agent.fails(Prompt::from(say("x")).attach(image("image/png"))), &["image", "flash"]);
    assert_eq!(machine.model.completions().len(), calls);

    let again = paseo.reopen(&agent.close(), json!({}));
    assert_eq!(again.said(), agent.said());
}
