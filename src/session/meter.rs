//! Counts what a session has used, and how fast the model has been.

use std::fmt::Write;

use crate::balance::Ledger;
use crate::dsh::{Entry, Logged, Tokens};
use crate::paseo::Usage;

#[derive(Debug, Default)]
pub(super) struct Meter {
    /// For the whole conversation, subagents included.
    tokens: Tokens,
    ledger: Ledger,
    context_used: Option<u64>,
    context_size: Option<u64>,
    /// When the root agent's current request was made, and when its first token came.
    request: Option<(i64, Option<i64>)>,
    /// Over the requests seen live.
    speed: Speed,
}

#[derive(Debug, Default)]
struct Speed {
    requests: i64,
    waiting_ms: i64,
    writing_ms: i64,
    written: u64,
}

impl Meter {
    pub fn count(&mut self, Logged { subagent, time, entry }: &Logged) {
        if let Entry::Spent { route, model, tokens } = entry {
            self.tokens.input += tokens.input;
            self.tokens.cached += tokens.cached;
            self.tokens.output += tokens.output;
            self.ledger.add(*time, route, model, *tokens);
        }
        match (entry, &mut self.request) {
            _ if subagent.is_some() => {}
            (Entry::Context { used, size }, _) => {
                (self.context_used, self.context_size) = (used.or(self.context_used), size.or(self.context_size));
            }
            (Entry::Requested {}, request) => *request = Some((*time, None)),
            (Entry::Delta { .. } | Entry::Writing {}, Some((_, first_token @ None))) => *first_token = Some(*time),
            (Entry::Spent { tokens, .. }, request) => {
                if let Some((asked, Some(first_token))) = request.take() {
                    self.speed.requests += 1;
                    self.speed.waiting_ms += first_token - asked;
                    self.speed.writing_ms += time - first_token;
                    self.speed.written += tokens.output;
                }
            }
            _ => {}
        }
    }

    /// `window` is the chosen model's, which may not have answered yet. `None` until there is something to show.
    pub fn usage(&self, window: Option<u64>) -> Option<Usage> {
        let size = window.or(self.context_size);
        Some(Usage {
            input_tokens: self.tokens.input,
            cached_input_tokens: self.tokens.cached,
            output_tokens: self.tokens.output,
            context_window_max_tokens: size,
            // dsh takes a prompt that is larger than the window.
            context_window_used_tokens: self.context_used?.min(size.unwrap_or(u64::MAX)),
        })
    }

    /// The answer to `/usage`, in Markdown.
    pub fn report(&self, window: Option<u64>, balance: &str) -> String {
        let Tokens { input, cached, output } = self.tokens;
        let Speed { requests, waiting_ms, writing_ms, written } = self.speed;
        let context = self
            .usage(window)
            .and_then(|usage| Some((usage.context_window_used_tokens, usage.context_window_max_tokens?)));
        let rows = [
            ("Tokens", Some(format!("{input} in, {cached} in from the cache, {output} out"))),
            ("Cache hit rate", (100 * cached).checked_div(input + cached).map(|rate| format!("{rate}%"))),
            ("Context", context.map(|(used, size)| format!("{used} of {size} tokens"))),
            ("Time to first token", waiting_ms.checked_div(requests).map(|ms| format!("{ms} ms on average"))),
            (
                "Tokens per second",
                (requests > 0).then(|| (written * 1000 / writing_ms.max(1).unsigned_abs()).to_string()),
            ),
            ("Cost", self.ledger.estimate()),
            ("Balance", Some(balance.to_owned())),
        ];
        let mut report = "**Usage of this conversation**\n".to_owned();
        for (label, value) in rows {
            value.inspect(|value| write!(report, "\n- {label}: {value}").unwrap_or_default());
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_adds_subagents_tokens_but_times_only_the_root() {
        let spent = || {
            let tokens = Tokens { input: 400, cached: 600, output: 50 };
            Entry::Spent { route: "mine".into(), model: "m".into(), tokens }
        };
        let mut meter = Meter::default();
        for (subagent, time, entry) in [
            (None, 1000, Entry::Requested {}),
            (Some("child"), 1100, Entry::Writing {}),
            (None, 1300, Entry::Writing {}),
            (Some("child"), 1400, spent()),
            (None, 1800, spent()),
            (None, 1800, Entry::Context { used: Some(1050), size: Some(1000) }),
        ] {
            meter.count(&Logged { subagent: subagent.map(String::from), time, entry });
        }
        let expected = "**Usage of this conversation**\n\n- Tokens: 800 in, 1200 in from the cache, 100 out\n\
                        - Cache hit rate: 60%\n- Context: 1000 of 1000 tokens\n- Time to first token: 300 ms on average\n\
                        - Tokens per second: 100\n- Balance: ¥1";
        assert_eq!(meter.report(None, "¥1"), expected);
    }
}
