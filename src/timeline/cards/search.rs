//! Searching files and the web. The result text has all that these cards show, with or without the companion.

use super::{Call, between, cap, cut};
use crate::paseo::{Search, SearchTool, ToolDetail, WebResult};

/// What dsh tells the model before and after anything from the web.
const WEB_ADVICE: [&str; 2] = ["External web content follows.", "Cite the relevant URLs above"];

pub fn grep(call: Call) -> Option<ToolDetail> {
    let mut search = search(SearchTool::Grep, call.label("pattern")?);
    if let Some(text) = call.answer() {
        let found = text.split_once("\n\n").and_then(|(heading, files)| Some((heading.strip_prefix("Found ")?, files)));
        search.content = Some(cap(found.map_or(text, |(_, files)| files)));
        if let Some((count, files)) = found {
            // The count is "2 matches" or "250 of 900 matches".
            search.num_matches = count.rsplit(' ').nth(1).and_then(|total| total.parse().ok());
            search.num_files = Some(files.split("\n\n").filter(|file| file.contains("\nLine ")).count() as u64);
            search.truncated = count.contains(" of ").then_some(true);
        } else if text == "No matches found" {
            search.num_matches = Some(0);
        }
    }
    Some(ToolDetail::Search(search))
}

pub fn glob(call: Call) -> Option<ToolDetail> {
    let mut search = search(SearchTool::Glob, call.label("pattern")?);
    match call.answer() {
        None => {}
        Some(text @ "No files found") => (search.content, search.num_files) = (Some(text.into()), Some(0)),
        Some(text) => {
            let (paths, footer) = text.split_once("\n\n").unwrap_or((text, ""));
            let shown = within_cap(paths.lines().map(cut::label), |path| cut::size(path));
            let listed = paths.lines().count();
            let total = footer.strip_prefix("(Showing ").and_then(|counts| counts.split(' ').nth(2)?.parse().ok());
            let total = total.unwrap_or(listed);
            if shown.len() < total {
                search.content = Some(format!("[cut here: {} of {total} paths are shown]", shown.len()));
                search.truncated = Some(true);
            }
            (search.file_paths, search.num_files) = (Some(shown), Some(total as u64));
        }
    }
    Some(ToolDetail::Search(search))
}

pub fn web(call: Call) -> Option<ToolDetail> {
    let queries: Vec<_> = call.arguments["queries"].as_array()?.iter().filter_map(|query| query.as_str()).collect();
    let mut search = search(SearchTool::WebSearch, cut::label(&queries.join(" | ")));
    if let Some(text) = call.answer() {
        let sources = text.rsplit_once("\nSources:\n").map_or("", |(_, sources)| sources);
        let sources = within_cap(sources.lines().filter_map(source), |hit| cut::size(&hit.title) + cut::size(&hit.url));
        search.web_results = Some(sources).filter(|sources| !sources.is_empty());
        search.content = Some(cap(without_advice(text)));
    }
    Some(ToolDetail::Search(search))
}

pub fn fetch(call: Call) -> Option<ToolDetail> {
    let url = call.label("url")?;
    let Some(text) = call.answer() else { return Some(ToolDetail::Fetch { url, result: None, code: None }) };
    let fetched = text.split_once("\n\n").and_then(|(heading, page)| {
        let (_, code) = between(heading, "Fetched ", ")")?.rsplit_once(" (HTTP ")?;
        Some((code.parse().ok(), without_advice(page)))
    });
    let (code, page) = fetched.unwrap_or((None, text));
    Some(ToolDetail::Fetch { url, result: Some(cap(page)), code })
}

fn search(tool_name: SearchTool, query: String) -> Box<Search> {
    Box::new(Search {
        query,
        tool_name,
        content: None,
        file_paths: None,
        web_results: None,
        num_files: None,
        num_matches: None,
        truncated: None,
    })
}

/// A line such as `- [title](url) — snippet`.
fn source(line: &str) -> Option<WebResult> {
    let (title, rest) = line.strip_prefix("- [")?.split_once("](")?;
    let url = rest.split(' ').next()?.strip_suffix(')')?;
    Some(WebResult { title: cut::label(title), url: cut::label(url) })
}

fn without_advice(text: &str) -> &str {
    let [before, after] = WEB_ADVICE;
    let text = text.split_once("\n\n").filter(|(first, _)| first.starts_with(before)).map_or(text, |(_, rest)| rest);
    text.rsplit_once("\n\n").filter(|(_, last)| last.starts_with(after)).map_or(text, |(rest, _)| rest)
}

/// The first items of a list, which together count as one text.
fn within_cap<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    const KEYS_AND_QUOTES: usize = 24;
    let mut used = 0;
    let fits = |item: &T| {
        used += size(item) + KEYS_AND_QUOTES;
        used <= cut::TEXT_BYTES
    };
    items.take_while(fits).collect()
}
