//! A `.env` file as dsh sees it.
//!
//! dsh uses Node's parser, whose dialect is not dotenvy's. So dotenvy gets one assignment at a time, and only one that
//! means the same in both. Any other is reported: a guess could pick a key that dsh does not use.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::user_file::{self, FileProblem};

/// How far an assignment reaches for Node: across lines inside quotes, and after an `=` with only blanks behind it.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"(?m)^[ \t]*(?:export +)?(?<name>[^\s=#][^\n=]*?)[ \t]*=(?<value>$|\s*(?:"[^"]*"|'[^']*'|`[^`]*`)?.*)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// One word, bare or quoted, with nothing to expand or unescape, and perhaps a comment.
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^[ \t]*(?:"[^"$\\\n]*"|'[^'\\\n]*'|[^\s"'`$\\#]*)(?:[ \t]+#.*|\s*)$"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The names that dsh takes only from the environment that starts it.
static RESERVED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)^(?:
        (?:DSH|XDG|DYLD|BASH_FUNC)_\w* | DEEPSEEK_(?:SEARCH_)?BASE_URL
        | PATH | HOME | USERPROFILE | SHELL | ENV | BASH_ENV | (?:SHELL|BASH)OPTS | EDITOR | VISUAL | PAGER | BROWSER
        | NODE_(?:OPTIONS|PATH|EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED) | LD_(?:PRELOAD|LIBRARY_PATH|AUDIT)
        | (?:PERL5|RUBY)(?:OPT|LIB) | PYTHON(?:STARTUP|PATH|HOME) | (?:JAVA_TOOL|_JAVA|JDK_JAVA)_OPTIONS
        | GIT_(?:SSH|SSH_COMMAND|EXTERNAL_DIFF|PAGER|EDITOR|ASKPASS|CONFIG_(?:GLOBAL|SYSTEM|COUNT)) | SSH_ASKPASS
        | SSL_CERT_(?:FILE|DIR) | (?:REQUESTS|CURL)_CA_BUNDLE | (?:HTTPS?|ALL|NO)_PROXY
    )$";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) struct Dotenv {
    pub path: PathBuf,
    text: String,
    /// dsh drops every CR, which joins lines that end with nothing else.
    has_cr_endings: bool,
}

impl Dotenv {
    pub fn read(folder: &Path) -> Result<Self, FileProblem> {
        let path = folder.join(".env");
        Ok(Self::new(&user_file::text(&path)?, path))
    }

    fn new(text: &str, path: PathBuf) -> Self {
        Self { path, text: text.replace('\r', ""), has_cr_endings: user_file::has_cr_endings(text) }
    }

    /// Why dsh would not start with this file. Only the one in its own home may name a proxy.
    pub fn refusal(&self, is_in_home: bool) -> Option<FileProblem> {
        let mut names = ASSIGNMENT.captures_iter(&self.text).filter_map(|assignment| assignment.name("name"));
        let is_allowed = |name: &str| is_in_home && name.to_ascii_uppercase().ends_with("_PROXY");
        let name = names.find(|name| RESERVED.is_match(name.as_str()) && !is_allowed(name.as_str()))?.as_str();
        Some(self.problem(format!("sets {name}, so dsh refuses the whole file. Set that in the environment instead.")))
    }

    pub fn get(&self, name: &str) -> Result<Option<String>, FileProblem> {
        if self.has_cr_endings && self.text.contains(name) {
            return Err(self.problem(user_file::CR_ENDINGS.into()));
        }
        let Some(value) = self.last(name).and_then(|assignment| assignment.name("value")) else { return Ok(None) };
        if let Some(value) = plain(value.as_str()) {
            return Ok(Some(value));
        }
        let line = self.line_at(value.start());
        Err(self.problem(format!(
            "has a value on line {line} that programs read in different ways (a space, `$`, `#`, `\\` or a stray \
             quote). Write it as {name}='<value>' with nothing else on the line."
        )))
    }

    /// Why dsh finds no `name` here although the file mentions it.
    pub fn overlooked(&self, name: &str) -> Option<FileProblem> {
        if !self.text.contains(name) {
            let is_there = self.text.replace('\0', "").contains(name);
            return user_file::wrong_encoding(&self.path, &self.text).filter(|_| is_there);
        }
        let names_it =
            |line: &str| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name);
        let is_comment = |line: &str| line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with('#');
        let is_attempt = |line: &str| !is_comment(line) && line.split('=').next().is_some_and(names_it);
        let (line, number) = self.text.lines().zip(1..).find(|(line, _)| is_attempt(line))?;
        Some(self.problem(if line.starts_with('\u{feff}') {
            "begins with a byte order mark (BOM), which hides its first line from dsh. Save it as UTF-8 without BOM."
                .to_owned()
        } else {
            format!(
                "names it on line {number}, where dsh does not see it. Write {name}=<value> on a line of its own, and \
                 check the lines above for an open quote or a space after an empty `=`."
            )
        }))
    }

    /// All that may be the value of a wanted variable, in any dialect.
    pub fn likely_values(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let wanted = ASSIGNMENT.captures_iter(&self.text).filter(|found| is_wanted(&found["name"]));
        let values = |found: Captures| [plain(&found["value"]), words(&found["value"]).next()];
        wanted.flat_map(values).flatten().collect()
    }

    /// A value that lists things, with commas between them.
    pub fn list(&self, name: &str) -> Option<String> {
        Some(words(&self.last(name)?["value"]).collect::<Vec<_>>().join(","))
    }

    fn last(&self, name: &str) -> Option<Captures<'_>> {
        let assignments = self.text.contains(name).then(|| ASSIGNMENT.captures_iter(&self.text))?;
        assignments.filter(|assignment| &assignment["name"] == name).last()
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    fn problem(&self, problem: String) -> FileProblem {
        FileProblem::new(&self.path, problem)
    }
}

/// A value that means the same to Node and to dotenvy.
fn plain(value: &str) -> Option<String> {
    let line = PLAIN_VALUE.is_match(value).then(|| format!("NAME={}", value.trim()))?;
    Some(dotenvy::from_read_iter(line.as_bytes()).next()?.ok()?.1)
}

/// What is left of a value without its comment, its quotes and its spaces.
fn words(value: &str) -> impl Iterator<Item = String> {
    let value = value.split('#').next().unwrap_or_default();
    value.split(|c: char| c.is_whitespace() || "\"'`;".contains(c)).filter(|word| !word.is_empty()).map(String::from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn outcome(text: &str) -> Result<Option<String>, String> {
        let file = Dotenv::new(text, ".env".into());
        match file.get("K") {
            Ok(None) => file.overlooked("K").map_or(Ok(None), Err),
            other => other,
        }
        .map_err(|problem| problem.to_string())
    }

    #[test]
    fn ordinary_forms_give_the_key() {
        for text in [
            "K=sk",
            "  export K = \"sk\" # mine\n",
            "K=old\nK='sk'\t\n\n",
            "N=Bob's\nP=\"C:\\dir\\\"\nK=sk",
            "\u{feff}# keys\nno equals sign\nE=\nK=sk\n#K=old\nKK=other",
            "K=sk\nNOTE=\"first\nK=quoted\nlast\"",
        ] {
            assert_eq!(outcome(text), Ok(Some("sk".into())), "{text:?}");
        }
        assert_eq!(outcome("K=\nB=2"), Ok(Some(String::new())));
        assert_eq!(outcome("# K=old\nB=$K\nMY_K=1"), Ok(None));
    }

    #[test]
    fn other_forms_name_their_cause() {
        for (text, cause) in [
            ("A=1\nK=$A", "line 2 that programs read in different ways"),
            ("K=sk#work", "different ways"),
            ("K=`sk`", "different ways"),
            ("K=\"sk\";", "different ways"),
            ("K= \nB=2", "different ways"),
            ("\u{feff}K=sk", "byte order mark"),
            ("A= \nK=sk", "line 2, where dsh does not see it"),
            ("# keys\rK=sk\r", "with CR"),
            ("K: sk", "line 1, where dsh does not see it"),
        ] {
            assert!(outcome(text).is_err_and(|message| message.contains(cause)), "{text:?}");
        }
    }

    #[test]
    fn a_key_in_a_doubtful_form_is_still_known_for_masking() {
        for text in ["K=sk-1#work", "K=`sk-1`", "K=\"sk-1\";", "K=sk-1\nK=sk-2"] {
            let values = Dotenv::new(text, ".env".into()).likely_values(|name| name == "K");
            assert!(values.contains(&"sk-1".to_owned()), "{text:?}");
        }
    }

    #[test]
    fn a_reserved_name_spoils_the_file() {
        let is_refused = |text: &str, is_in_home| Dotenv::new(text, ".env".into()).refusal(is_in_home).is_some();
        assert!(is_refused("K=sk\nexport dsh_home=x", true) && is_refused("HTTPS_PROXY=x", false));
        assert!(!is_refused("HTTPS_PROXY=x", true) && !is_refused("NODE_ENV=x\n# PATH=x\nA='\nPATH=x'", false));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_message_quotes_the_file(before in "[K=#'\" \n$é]{0,8}", after in "[K=#'\" \n$é]{0,8}") {
            let message = outcome(&format!("{before}K=sk-secret{after}")).err().unwrap_or_default();
            prop_assert!(!message.contains("secret"));
        }
    }
}
