//! Makes other programs' words safe to show.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Env;

pub(super) const MASK: &str = "***";
const EXCERPT_CHARS: usize = 1600;

/// A secret is known by its shape, by the name before it, or by its place in a URL.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?ix)
        \bsk-[\w*-]{6,}
        | (?<before>
            \bbearer\s+
            | (?:key|token|secret|password|cookie)["']?\s*[:=]\s*["']?
          ) [^\s"',;]{8,}
        | (?<scheme>://) [^\s/@]+ (?<at>@)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// `text` without the secrets of `env`, nor anything else that looks like one.
pub fn mask(text: &str, env: &Env) -> String {
    let secrets = env.iter().filter(|(name, value)| Env::is_secret(name) && value.trim().len() >= 6);
    let text = secrets.fold(text.to_owned(), |text, (_, value)| text.replace(value.trim(), MASK));
    SECRETS.replace_all(&text, format!("${{before}}${{scheme}}{MASK}${{at}}")).into_owned()
}

/// The cause in a failed program's output: its top, without colours, stack frames, quoted source or secrets.
pub fn excerpt(output: &str, env: &Env) -> String {
    let plain = anstream::adapter::strip_str(output).to_string();
    let mut lines: Vec<&str> = plain.lines().map(str::trim).collect();
    // Node opens a crash with the file, the line of code and a caret under it.
    if lines.get(2).is_some_and(|line| line.starts_with('^')) {
        lines.drain(..3);
    }
    let mut kept = Vec::new();
    for line in lines {
        let is_noise =
            line.starts_with("at ") || line.starts_with("Node.js v") || !line.contains(char::is_alphanumeric);
        if !is_noise && !kept.contains(&line) {
            kept.push(line);
        }
    }
    mask(&kept.join("\n"), env).chars().take(EXCERPT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_by_value_shape_name_and_place() {
        let env = Env::from_iter([("MY_TOKEN", " hunter22 "), ("HOME", "/home/me")]);
        let text = "hunter22 sk-0123456789 Bearer abcdefghi api_key: \"zyxwvutsr\" http://me:pw@proxy /home/me no API key for x";
        assert_eq!(mask(text, &env), "*** *** Bearer *** api_key: \"***\" http://***@proxy /home/me no API key for x");
    }

    #[test]
    fn an_excerpt_is_the_cause_alone() {
        let output =
            "file:///a.js:1\n throw x\n ^\n\n\x1b[31mError: no\x1b[0m\n    at f (a.js)\n}\nError: no\nNode.js v24";
        assert_eq!(excerpt(output, &Env::default()), "Error: no");
    }
}
