//! Attachments as prose for the model. The first line of each is its title.

use crate::paseo::{ExternalResource, ForgeItem, LineChange, Review, ReviewComment, ReviewMode, ReviewSide};

pub fn title(prose: &str) -> &str {
    prose.lines().next().unwrap_or_default()
}

pub fn text(title: Option<&str>, untitled: &str, resource: Option<&ExternalResource>, text: &str) -> String {
    let title = title.filter(|title| !title.trim().is_empty()).or(resource.map(|resource| resource.title.as_str()));
    let source = resource.map(|from| format!("From {} {}: {}", from.provider_label, from.identifier, from.url));
    document(title.unwrap_or(untitled), [source], text)
}

pub fn upload(name: &str, mime_type: &str, size: u64, path: &str) -> String {
    let facts = [
        format!("The user uploaded this file ({mime_type}, {size} bytes). Read it from its path."),
        format!("Path: {path}"),
    ];
    document(&format!("File {name}"), facts.map(Some), "")
}

pub fn issue(issue: &ForgeItem) -> String {
    forge_item("Issue #", issue)
}

pub fn change_request(request: &ForgeItem) -> String {
    forge_item(if request.forge.as_deref() == Some("gitlab") { "Merge request !" } else { "Pull request #" }, request)
}

pub fn review(review: &Review) -> String {
    let changes = match (review.mode, &review.base_ref) {
        (ReviewMode::Uncommitted, _) => "the uncommitted changes".into(),
        (ReviewMode::Base, Some(base)) => format!("the changes against {base}"),
        (ReviewMode::Base, None) => "the changes against the base branch".to_owned(),
    };
    let scope = format!("The user reviewed {changes} in {}. In each excerpt, > marks the line meant.", review.cwd);
    let comments: Vec<_> = review.comments.iter().map(comment).collect();
    document("Review comments", [Some(scope)], &comments.join("\n\n"))
}

fn comment(comment: &ReviewComment) -> String {
    let side = match comment.side {
        ReviewSide::Old => "before",
        ReviewSide::New => "after",
    };
    let ReviewComment { file_path, line_number, body, context, .. } = comment;
    let mut text = format!("{file_path}, line {line_number} {side} the change:\n{body}\n{}", context.hunk_header);
    let target = std::slice::from_ref(&context.target_line);
    for line in if context.lines.is_empty() { target } else { &context.lines } {
        let pointer = if *line == context.target_line { "\n> " } else { "\n  " };
        let sign = match line.change {
            LineChange::Add => "+",
            LineChange::Remove => "-",
            LineChange::Context => " ",
        };
        text.extend([pointer, sign, &line.content]);
    }
    text
}

fn forge_item(kind: &str, item: &ForgeItem) -> String {
    let fact = |name: &str, value: &Option<String>| value.as_ref().map(|value| format!("{name}: {value}"));
    let facts = [
        Some(item.url.clone()),
        fact("Project", &item.project_path),
        fact("From branch", &item.head_ref_name),
        fact("Into branch", &item.base_ref_name),
    ];
    document(&format!("{kind}{}: {}", item.number, item.title), facts, item.body.as_deref().unwrap_or_default())
}

fn document(title: &str, facts: impl IntoIterator<Item = Option<String>>, body: &str) -> String {
    let mut text = title.split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in facts.into_iter().flatten() {
        text.extend(["\n", &fact]);
    }
    if !body.is_empty() {
        text.extend(["\n\n", body]);
    }
    text
}
