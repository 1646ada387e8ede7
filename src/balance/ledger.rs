//! What a session's requests would cost at DeepSeek's list prices.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use rust_decimal::Decimal;
use serde::Deserialize;

use super::money::money;
use crate::dsh::Tokens;

static PRICES: LazyLock<Prices> =
    LazyLock::new(|| serde_json::from_str(include_str!("prices.json")).expect("prices.json is valid"));

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The same requests priced in each currency, since an account is billed in only one.
    costs: BTreeMap<&'static str, Decimal>,
    unpriced: u64,
}

impl Ledger {
    pub fn add(&mut self, time_ms: i64, route: &str, model: &str, tokens: Tokens) {
        let is_deepseeks = PRICES.routes.iter().any(|known| known == route);
        let listed = PRICES.models.iter().find(|known| is_deepseeks && known.ids.iter().any(|id| id == model));
        let Some(listed) = listed else {
            self.unpriced += 1;
            return;
        };
        let per_token = Decimal::new(PRICES.peak.factor_at(time_ms), 6);
        for (currency, rates) in &listed.off_peak_per_million {
            let parts = [(tokens.cached, rates.cached), (tokens.input, rates.input), (tokens.output, rates.output)];
            let cost: Decimal = parts.into_iter().map(|(count, rate)| Decimal::from(count) * rate * per_token).sum();
            let total = self.costs.entry(currency).or_default();
            *total = total.saturating_add(cost);
        }
    }

    /// `None` when no request had a known price.
    pub fn estimate(&self) -> Option<String> {
        let amounts: Vec<_> = self.costs.iter().map(|(currency, &cost)| money(currency, rounded(cost))).collect();
        let left_out = match self.unpriced {
            0 => String::new(),
            1 => "; leaves out 1 request with no known price".to_owned(),
            count => format!("; leaves out {count} requests with no known price"),
        };
        let (amounts, date) = (amounts.join(" or "), PRICES.date);
        (!amounts.is_empty()).then(|| format!("about {amounts} (an estimate at DeepSeek's prices of {date}{left_out})"))
    }
}

/// Cents, or two digits of an amount that cents would hide.
fn rounded(cost: Decimal) -> Decimal {
    if cost < Decimal::new(1, 1) { cost.round_sf(2).unwrap_or(cost) } else { cost.round_dp(2) }
}

#[derive(Deserialize)]
struct Prices {
    date: Date,
    routes: Vec<String>,
    peak: Peak,
    models: Vec<Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Peak {
    factor: i64,
    weekday_hours_utc: Vec<i8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Model {
    ids: Vec<String>,
    off_peak_per_million: BTreeMap<String, Rates>,
}

#[derive(Deserialize)]
struct Rates {
    cached: Decimal,
    input: Decimal,
    output: Decimal,
}

impl Peak {
    /// China's public holidays are off-peak too but move every year, so on those the estimate is high.
    fn factor_at(&self, time_ms: i64) -> i64 {
        let time = TimeZone::UTC.to_datetime(Timestamp::from_millisecond(time_ms).unwrap_or_default());
        let is_weekend = matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday);
        if !is_weekend && self.weekday_hours_utc.contains(&time.hour()) { self.factor } else { 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLIONS: Tokens = Tokens { input: 1_000_000, cached: 10_000_000, output: 2_000_000 };

    fn estimate(requests: &[(&str, &str, &str, Tokens)]) -> Option<String> {
        let mut ledger = Ledger::default();
        for &(time, route, model, tokens) in requests {
            ledger.add(time.parse::<Timestamp>().unwrap().as_millisecond(), route, model, tokens);
        }
        ledger.estimate()
    }

    #[test]
    fn weekday_peak_hours_cost_double() {
        for (time, amounts) in [
            ("2026-12-07T00:59:59Z", "¥9.20 or $1.38"),
            ("2026-12-07T01:00:00Z", "¥18.40 or $2.76"),
            ("2026-12-07T04:00:00Z", "¥9.20 or $1.38"),
            ("2026-12-11T09:59:59Z", "¥18.40 or $2.76"),
            ("2026-12-12T09:00:00Z", "¥9.20 or $1.38"),
        ] {
            let expected = format!("about {amounts} (an estimate at DeepSeek's prices of 2026-09-10)");
            assert_eq!(estimate(&[(time, "deepseek-official", "deepseek-v4-flash", MILLIONS)]), Some(expected));
        }
    }

    #[test]
    fn other_routes_and_unknown_models_are_left_out_aloud() {
        let time = "2026-12-12T00:00:00Z";
        let unpriced = [(time, "gateway", "deepseek-flash", MILLIONS), (time, "deepseek-official", "next", MILLIONS)];
        assert_eq!(estimate(&unpriced), None);
        let small = (time, "deepseek-account", "deepseek-v4-pro", Tokens { input: 1000, ..Tokens::default() });
        let text = estimate(&[unpriced[0], small, unpriced[1]]).unwrap();
        assert!(text.starts_with("about ¥0.0045 or $0.00066 (") && text.contains("leaves out 2 requests"), "{text}");
    }

    #[test]
    fn absurd_counts_and_times_still_give_an_estimate() {
        let mut ledger = Ledger::default();
        let tokens = Tokens { input: u64::MAX, cached: u64::MAX, output: u64::MAX };
        ledger.add(i64::MAX, "deepseek-official", "deepseek-v4-pro", tokens);
        assert!(ledger.estimate().is_some());
    }
}
