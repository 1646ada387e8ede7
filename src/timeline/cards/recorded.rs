//! The cards for calls that `cargo xtask record` took from real dsh. `UPDATE_EXPECT=1` rewrites the `.cards` files.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::*;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// Keeps a snapshot short enough to read.
fn abridged(value: &Value) -> String {
    let text = value.to_string();
    if text.len() < 400 {
        return text;
    }
    let (head, tail) = (text.floor_char_boundary(120), text.floor_char_boundary(text.len() - 180));
    format!("{} <{} bytes> {}", &text[..head], tail - head, &text[tail..])
}

fn snapshot(transcript: &str) -> String {
    let mut cards = String::new();
    for line in transcript.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let call = ToolCall {
            id: "1".into(),
            name: line["name"].as_str().unwrap().into(),
            arguments: line["arguments"].clone(),
        };
        let result: ToolResult = serde_json::from_value(line).unwrap();
        let card = detail(&call, Stage::Done(&result));
        writeln!(cards, "{} -> {:?}", summary(&call.name, &card), status(&result)).unwrap();
        for (key, value) in serde_json::to_value(&card).unwrap().as_object().unwrap() {
            writeln!(cards, "  {key}: {}", abridged(value)).unwrap();
        }
        let plain = detail(&call, Stage::Done(&ToolResult { meta: Value::Null, ..result }));
        if plain != card {
            writeln!(cards, "  over plain ACP: {}", serde_json::to_string(&plain).unwrap()).unwrap();
        }
    }
    cards
}

#[test]
fn recorded_calls_give_their_cards() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/tools");
    let files = entries(&folder).flat_map(|version| entries(&version).collect::<Vec<_>>());
    let transcripts: Vec<_> = files.filter(|path| path.extension().is_some_and(|kind| kind == "jsonl")).collect();
    assert!(!transcripts.is_empty());
    for path in transcripts {
        let cards = snapshot(&std::fs::read_to_string(&path).unwrap());
        expect_test::expect_file![path.with_extension("cards")].assert_eq(&cards);
    }
}
