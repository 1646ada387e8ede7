use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const GIF: &str = "R0lGODlhAQABAA==";

fn rendered(content: Value) -> Result<Rendered, PromptError> {
    render(serde_json::from_value(content).unwrap())
}

fn texts(parts: &[Part]) -> Vec<String> {
    parts.iter().filter_map(|part| if let Part::Text { text } = part { Some(text.clone()) } else { None }).collect()
}

/// What stands between the tags of one attachment.
fn prose(attachment: Value) -> String {
    let text = texts(&rendered(json!([attachment])).unwrap().parts).remove(0);
    let lines: Vec<_> = text.trim().lines().collect();
    lines[1..lines.len() - 1].join("\n")
}

#[test]
fn attachments_become_prose() {
    let request = |kind: &str, forge: Value| {
        prose(
            json!({"type": kind, "forge": forge, "number": 7, "title": "Fix\nit", "url": "u", "body": "Why", "baseRefName": "main", "headRefName": null}),
        )
    };
    assert_eq!(request("github_pr", json!(null)), "Pull request #7: Fix it\nu\nInto branch: main\n\nWhy");
    assert!(request("forge_change_request", json!("gitlab")).starts_with("Merge request !7: Fix it\n"));
    assert!(["github_issue", "forge_issue"].iter().all(|kind| request(kind, json!("gitea")).starts_with("Issue #7: ")));
    let upload =
        json!({"type": "uploaded_file", "fileName": "a.csv", "mimeType": "text/csv", "size": 3, "path": "/up/a.csv"});
    assert!(prose(upload).ends_with("(text/csv, 3 bytes). Read it from its path.\nPath: /up/a.csv"));
    let resource = json!({"providerLabel": "Tracker", "identifier": "T-1", "title": "Slow", "url": "u"});
    let ticket =
        json!({"type": "text", "mimeType": "text/plain", "title": null, "text": "Body", "externalResource": resource});
    assert_eq!(prose(ticket), "Slow\nFrom Tracker T-1: u\n\nBody");
}

#[test]
fn a_review_points_at_the_line_of_each_comment() {
    let old = json!({"oldLineNumber": 2, "newLineNumber": null, "type": "remove", "content": "a"});
    let new = json!({"oldLineNumber": null, "newLineNumber": 2, "type": "add", "content": "b"});
    let context = json!({"hunkHeader": "@@ -2 +2 @@", "targetLine": new, "lines": [old, new]});
    let comment = json!({"filePath": "x.rs", "side": "new", "lineNumber": 2, "body": "Why b?", "context": context});
    let review =
        prose(json!({"type": "review", "cwd": "/p", "mode": "base", "baseRef": "main", "comments": [comment]}));
    assert!(review.contains("the changes against main in /p."));
    assert!(review.ends_with("\n\nx.rs, line 2 after the change:\nWhy b?\n@@ -2 +2 @@\n  -a\n> +b"));
}

#[test]
fn chat_history_comes_first_and_titles_stand_in_for_typed_text() {
    let history = json!({"type": "text", "mimeType": "text/plain", "contextKind": "chat_history", "text": "Hello"});
    let image = json!({"type": "image", "data": GIF});
    let Rendered { shown, parts } = rendered(json!([{"type": "text", "text": " "}, image, history])).unwrap();
    assert_eq!(shown, "[Earlier conversation] [image]");
    assert!(matches!(parts[..], [Part::Text { .. }, Part::Image { .. }]));
}

#[test]
fn an_image_gets_its_true_type_and_canonical_data() {
    let parts =
        rendered(json!([{"type": "image", "mimeType": "image/png", "data": "R0lGODlh\r\nAQABAA"}])).unwrap().parts;
    assert_eq!(parts, [Part::Image { media_type: "image/gif", data: GIF.into() }]);
}

#[test]
fn what_cannot_be_sent_is_refused() {
    let image = |data: &str| json!({"type": "image", "data": data});
    for (content, error) in [
        (json!([]), PromptError::Empty),
        (json!([{"type": "text", "text": " \n"}]), PromptError::Empty),
        (json!([image(GIF), image("?")]), PromptError::NotBase64(2)),
        (json!([image(&STANDARD.encode("<svg/>"))]), PromptError::ImageType(1)),
        (json!([image("")]), PromptError::ImageType(1)),
        (json!([{"type": "audio"}]), PromptError::UnknownKind),
    ] {
        assert_eq!(rendered(content), Err(error));
    }
}

#[test]
fn tags_in_stored_conversations_stay_readable() {
    let stored = "Hi\n<paseo-attachment id=\"4-0a1b2c3d\">\nNote\n</paseo-attachment id=\"4-0a1b2c3d\">\n";
    assert_eq!([shown(&[stored.into()], 0), shown(&[stored[2..].into()], 2)], ["Hi", "[Note] [2 images]"]);
}

fn text_like_tags() -> impl Strategy<Value = String> {
    let tags =
        ["\n<paseo-attachment id=\"1-00\">\n", "\n</paseo-attachment id=\"9-00\">\n", "\n<paseo-", "é", "\n", " "];
    prop::collection::vec(prop::sample::select(tags.to_vec()), 0..6).prop_map(|bits| bits.concat() + "x")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn replay_shows_exactly_what_was_typed(
        first in text_like_tags(),
        others in prop::collection::vec((any::<bool>(), text_like_tags()), 0..5),
    ) {
        let (mut typed, mut content) = (vec![first.clone()], vec![json!({"type": "text", "text": first})]);
        for (is_typed, text) in others {
            content.push(if is_typed {
                typed.push(text.clone());
                json!({"type": "text", "text": text})
            } else {
                json!({"type": "text", "mimeType": "text/plain", "text": wrapper::wrap(Kind::Attachment, &text) + &text})
            });
        }
        let mut live = rendered(content.into()).unwrap();
        live.parts.push(instructions(&first));
        let logged = texts(&live.parts);
        for text in [live.shown, shown(&logged, 0), shown(&[logged.concat()], 0)] {
            prop_assert_eq!(text, typed.join("\n\n"));
        }
    }
}
