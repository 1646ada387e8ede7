//! Keeps known API keys out of what a child says, even when a tool prints one or the model repeats it.

use std::collections::{HashMap, HashSet};

use super::mask::MASK;
use super::{Entry, Logged};

/// Shorter values would also match innocent text.
const SHORTEST_KEY: usize = 16;

#[derive(Default)]
pub(super) struct Redactor {
    keys: HashSet<String>,
    /// For each agent, the end of its streamed text that may be the start of a key.
    held: HashMap<Option<String>, Logged>,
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

    /// The entries to pass on for this one. A streamed key comes in pieces, none of which [`Self::text`] would catch.
    pub fn stream(&mut self, mut logged: Logged) -> impl Iterator<Item = Logged> + use<> {
        let mut earlier = self.held.remove(&logged.subagent);
        if let Entry::Delta { kind, text } = &mut logged.entry {
            let joins = |held: &mut Logged| matches!(held.entry, Entry::Delta { kind: held, .. } if held == *kind);
            if let Some(Logged { entry: Entry::Delta { text: start, .. }, .. }) = earlier.take_if(joins) {
                *text = self.text(start + text);
            }
            let starts =
                self.keys.iter().filter_map(|key| (1..key.len()).rev().find(|&length| text.ends_with(&key[..length])));
            if let Some(length) = starts.max() {
                let entry = Entry::Delta { kind: *kind, text: text.split_off(text.len() - length) };
                self.held.insert(
                    logged.subagent.clone(),
                    Logged { subagent: logged.subagent.clone(), time: logged.time, entry },
                );
            }
        }
        earlier.into_iter().chain([logged])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::dsh::TextKind;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn however_it_is_cut_only_the_key_is_lost(size in 1..40_usize, before in "[sk é-]{0,6}", after in "[sk é-]{0,6}") {
            const KEY: &str = "sk-0123456789abcdef";
            let mut redactor = Redactor::default();
            redactor.hide(vec![KEY.to_owned()]);
            let chars: Vec<_> = format!("{before}{KEY}{after}").chars().collect();
            let delta = |piece: &[char]| Entry::Delta { kind: TextKind::Answer, text: redactor.text(piece.iter().collect()) };
            let entries: Vec<_> = chars.chunks(size).map(delta).chain([Entry::Requested {}]).collect();
            let passed = entries.into_iter().flat_map(|entry| redactor.stream(Logged { subagent: None, time: 0, entry }));
            let shown = passed.filter_map(|logged| if let Entry::Delta { text, .. } = logged.entry { Some(text) } else { None });
            prop_assert_eq!(shown.collect::<String>(), format!("{before}***{after}"));
        }
    }
}
