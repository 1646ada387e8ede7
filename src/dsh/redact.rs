//! Keeps known API keys out of what a child says, even when a tool prints one or the model repeats it.

use std::collections::{HashMap, HashSet};

use super::mask::MASK;
use super::{Entry, Logged, TextKind};

/// Shorter values would also match innocent text.
const SHORTEST_KEY: usize = 16;
/// As long as `sk-`. Holding back less than that would delay the end of every word like "yes".
const HARMLESS: usize = 3;

#[derive(Default)]
pub(super) struct Redactor {
    keys: HashSet<String>,
    /// By agent.
    tails: HashMap<Option<String>, Tail>,
}

/// The end of streamed text that may be the start of a key. All but its harmless start is held back.
struct Tail {
    kind: TextKind,
    text: String,
}

impl Redactor {
    pub fn hide(&mut self, keys: Vec<String>) {
        // Lines are searched as JSON text, where other characters would be escaped.
        let is_plain = |key: &str| key.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'));
        self.keys.extend(keys.into_iter().filter(|key| key.len() >= SHORTEST_KEY && is_plain(key)));
    }

    pub fn text(&self, text: String) -> String {
        self.keys.iter().fold(text, |text, key| if text.contains(key) { text.replace(key, MASK) } else { text })
    }

    /// dsh makes a title by cutting the first prompt short, which may leave most of a key.
    pub fn title(&self, title: &mut String) {
        if let Some(at) = self.start_of_a_cut_key(title).filter(|at| title.len() - at > HARMLESS) {
            title.replace_range(at.., MASK);
        }
    }

    /// Where the longest end of `text` begins that is also the start of a key.
    fn start_of_a_cut_key(&self, text: &str) -> Option<usize> {
        let start = |key: &String| (1..key.len()).rev().find(|&length| text.ends_with(&key[..length]));
        self.keys.iter().filter_map(start).max().map(|length| text.len() - length)
    }

    /// The entries to pass on for this one. A streamed key comes in pieces, none of which [`Self::text`] would catch.
    pub fn stream(&mut self, mut logged: Logged) -> impl Iterator<Item = Logged> + use<> {
        let mut tail = self.tails.remove(&logged.subagent);
        if let Entry::Delta { kind, text } = &mut logged.entry {
            let mut shown = 0;
            if let Some(start) = tail.take_if(|tail| tail.kind == *kind) {
                *text = self.text(start.text.clone() + text);
                shown = if text.starts_with(&start.text) { start.text.len().min(HARMLESS) } else { 0 };
            }
            if let Some(at) = self.start_of_a_cut_key(text) {
                self.tails.insert(logged.subagent.clone(), Tail { kind: *kind, text: text[at..].to_owned() });
                text.truncate(text.len().min(at + HARMLESS));
            }
            text.drain(..shown.min(text.len()));
        }
        let rest =
            tail.and_then(|Tail { kind, text }| Some(Entry::Delta { kind, text: text.get(HARMLESS..)?.to_owned() }));
        rest.map(|entry| Logged { subagent: logged.subagent.clone(), time: logged.time, entry })
            .into_iter()
            .chain([logged])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_title_loses_a_cut_key_and_no_word() {
        let mut redactor = Redactor::default();
        redactor.hide(vec!["sk-0123456789abcdef".to_owned()]);
        for (title, expected) in [("Clé sk-012345", "Clé ***"), ("Fix the task", "Fix the task"), ("", "")] {
            let mut title = title.to_owned();
            redactor.title(&mut title);
            assert_eq!(title, expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn however_it_is_cut_only_the_key_is_lost(size in 1..40_usize, before in "[sk é-]{0,6}", after in "[sk é-]{0,6}(sk-01)?") {
            const KEY: &str = "sk-0123456789abcdef";
            let mut redactor = Redactor::default();
            redactor.hide(vec![KEY.to_owned()]);
            let chars: Vec<_> = format!("{before}{KEY}{after}").chars().collect();
            let delta = |piece: &[char]| Entry::Delta { kind: TextKind::Answer, text: redactor.text(piece.iter().collect()) };
            let entries: Vec<_> = chars.chunks(size).map(delta).chain([Entry::Requested {}]).collect();
            let passed = entries.into_iter().flat_map(|entry| redactor.stream(Logged { subagent: None, time: 0, entry }));
            let shown = passed.filter_map(|logged| if let Entry::Delta { text, .. } = logged.entry { Some(text) } else { None });
            let shown: String = shown.collect();
            prop_assert!(["", "s", "sk", "sk-"].iter().any(|start| shown == format!("{before}{start}***{after}")), "{}", shown);
        }
    }
}
