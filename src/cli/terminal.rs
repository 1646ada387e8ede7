//! All that the commands write. Text from a model, a file or a server cannot drive the terminal.

use std::io::{self, Write};

/// A line of the result, on stdout.
pub fn print(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert(text.as_ref()))
}

/// A line of progress, on stderr.
pub fn say(text: impl AsRef<str>) {
    writeln!(io::stderr(), "{}", inert(text.as_ref())).ok();
}

/// JSON escapes only the first block of control characters, and some terminals obey the second too.
pub fn print_json(value: &serde_json::Value) -> io::Result<()> {
    let escape = |c: char| if drives_a_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(value.to_string().chars().map(escape).collect::<String>())
}

fn inert(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string().replace(drives_a_terminal, "")
}

/// Direction overrides can make a command that awaits approval read as another.
fn drives_a_terminal(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_layout_and_loses_its_power() {
        assert_eq!(inert("a\x1b[2J\tb\x1b]0;title\x07\r\n\u{9b}é\u{202e}\x08"), "a\tb\né");
    }
}
