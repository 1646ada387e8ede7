//! Reading, writing and editing files.

use std::fmt::Write;

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use super::{Call, cap, cut};
use crate::paseo::ToolDetail;

const CONTEXT_LINES: usize = 3;

pub fn read(call: Call) -> Option<ToolDetail> {
    let file_path = call.label("file_path")?;
    let (mut offset, mut limit) = (call.arguments["offset"].as_u64(), call.arguments["limit"].as_u64());
    let content = call.answer().map(|text| {
        let inside = text.split_once("\n<content>\n").and_then(|(_, rest)| rest.strip_suffix("\n</content>"));
        let Some(inside) = inside else { return cap(text) };
        let (numbered, footer) = inside.rsplit_once("\n\n").unwrap_or(("", inside));
        if !footer.starts_with('(') {
            // An image has a description in place of lines.
            return cap(inside);
        }
        if !footer.starts_with("(End of file") {
            offset = offset.or(Some(1));
            limit = Some(numbered.lines().count() as u64);
        }
        without_numbers(numbered, ": ")
    });
    Some(ToolDetail::Read { file_path, content, offset, limit })
}

pub fn write(call: Call, path: &str, content: &str) -> Option<ToolDetail> {
    Some(ToolDetail::Write { file_path: call.label(path)?, content: call.text(content).map(cap) })
}

pub fn edit(call: Call, path: &str, old: &str, new: &str) -> Option<ToolDetail> {
    let file_path = call.label(path)?;
    let asked = (call.text(old).unwrap_or_default(), call.text(new).unwrap_or_default());
    // dsh's hunks add the lines around each place that changed.
    let made = call.success().and_then(|result| result.meta["diffs"].as_array()).filter(|hunks| !hunks.is_empty());
    let made = made.and_then(|hunks| {
        unified_diff(
            hunks.iter().map(|hunk| ["oldText", "newText"].map(|side| hunk[side].as_str().unwrap_or_default()).into()),
        )
    });
    Some(match made.or_else(|| unified_diff([asked])) {
        Some(diff) => ToolDetail::Edit { file_path, old_string: None, new_string: None, unified_diff: Some(diff) },
        None => ToolDetail::Edit {
            file_path,
            old_string: Some(cap(asked.0)),
            new_string: Some(cap(asked.1)),
            unified_diff: None,
        },
    })
}

/// `str_replace_editor` is the other three tools under one name.
pub fn editor(call: Call) -> Option<ToolDetail> {
    match call.text("command")? {
        "view" => view(call),
        "create" => write(call, "path", "file_text"),
        "str_replace" | "insert" => edit(call, "path", "old_str", "new_str"),
        _ => None,
    }
}

fn view(call: Call) -> Option<ToolDetail> {
    let [first, last] = [0, 1].map(|end| call.arguments["view_range"][end].as_u64());
    let limit = first.zip(last).and_then(|(first, last)| last.checked_sub(first)?.checked_add(1));
    let content = call.answer().map(|text| match text.split_once('\n') {
        Some((heading, lines)) if heading.starts_with("Here's the content of ") => without_numbers(lines, "  "),
        _ => cap(text),
    });
    Some(ToolDetail::Read { file_path: call.label("path")?, content, offset: first, limit })
}

/// Paseo numbers the lines itself, from the card's offset.
fn without_numbers(numbered: &str, separator: &str) -> String {
    let mut text = String::with_capacity(numbered.len());
    for line in numbered.split_inclusive('\n') {
        let after_number = line.trim_start_matches(' ').trim_start_matches(|c: char| c.is_ascii_digit());
        text.push_str(after_number.strip_prefix(separator).unwrap_or(line));
    }
    if cut::fits(&text, cut::TEXT_BYTES) { text } else { cap(&text) }
}

/// `None` when nothing differs, or a side is too long to compare quickly.
///
/// dsh does not say where in the file a hunk lies, so line numbers count from the start of each.
fn unified_diff<'a>(hunks: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let mut diff = String::new();
    for (old, new) in hunks {
        if old.len().max(new.len()) > cut::TEXT_BYTES {
            return None;
        }
        // Both sides are pieces of a file, so a missing last newline says nothing about the file's end.
        let [old, new] = [old, new].map(|side| side.lines().collect::<Vec<_>>());
        // `TextDiff` would link all the library's algorithms, and an idle plugin's memory is mostly its code.
        let mut ops = Compact::new(Replace::new(Capture::new()), &old, &new);
        myers::diff(&mut ops, &old, 0..old.len(), &new, 0..new.len()).ok()?;
        for group in similar::group_diff_ops(ops.into_inner().into_inner().into_ops(), CONTEXT_LINES) {
            writeln!(diff, "{}", UnifiedHunkHeader::new(&group)).ok()?;
            for change in group.iter().flat_map(|op| op.iter_changes(&old, &new)) {
                writeln!(diff, "{}{}", change.tag(), change.value()).ok()?;
            }
        }
    }
    (!diff.is_empty()).then(|| cap(&diff))
}
