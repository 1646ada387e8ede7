//! The money on an account, decoded from either of DeepSeek's two ways of stating it.

use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::money::money;

pub(super) const TOO_LOW: &str = "Too low for requests. Top up at platform.deepseek.com.";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Funds {
    /// DeepSeek still takes requests.
    pub sufficient: bool,
    /// Funded currencies first, then by name: DeepSeek's own order changes between requests.
    pub wallets: Vec<Wallet>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wallet {
    pub currency: String,
    pub total: Decimal,
    pub granted: Option<Decimal>,
    pub topped_up: Option<Decimal>,
}

/// The reply of `GET /user/balance`.
#[derive(Deserialize)]
pub(super) struct KeyReply {
    is_available: bool,
    balance_infos: Option<Vec<KeyRow>>,
}

#[derive(Deserialize)]
struct KeyRow {
    currency: Option<Currency>,
    total_balance: Option<Amount>,
    granted_balance: Option<Amount>,
    topped_up_balance: Option<Amount>,
}

/// What dsh's account service gives.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AccountReply {
    value: Vec<AccountRow>,
    #[serde(default)]
    bonus_wallets: Vec<AccountRow>,
}

#[derive(Deserialize)]
struct AccountRow {
    currency: Currency,
    balance: Amount,
}

/// Three letters, so that no other text of the server's reaches the screen.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Currency(String);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Amount(Decimal);

impl Funds {
    fn new(sufficient: bool, mut wallets: Vec<Wallet>) -> Self {
        wallets.sort_by_key(|wallet| (!wallet.is_funded(), wallet.total.is_zero(), wallet.currency.clone()));
        Self { sufficient, wallets }
    }
}

impl Wallet {
    pub(super) fn is_funded(&self) -> bool {
        self.total > Decimal::ZERO
    }

    /// The labelled shares of the total, as far as DeepSeek states them. An empty wallet has none.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let parts = [("Granted", self.granted), ("Topped up", self.topped_up)].into_iter();
        parts.filter(|_| !self.total.is_zero()).filter_map(|(label, part)| Some((label, money(&self.currency, part?))))
    }
}

impl From<KeyReply> for Funds {
    fn from(reply: KeyReply) -> Self {
        let wallet = |row: KeyRow| {
            let amounts = [row.total_balance, row.granted_balance, row.topped_up_balance];
            let [total, granted, topped_up] = amounts.map(|amount| Some(amount?.0));
            let total = total.or_else(|| granted?.checked_add(topped_up?))?;
            Some(Wallet { currency: row.currency?.0, total, granted, topped_up })
        };
        Self::new(reply.is_available, reply.balance_infos.into_iter().flatten().filter_map(wallet).collect())
    }
}

impl From<AccountReply> for Funds {
    fn from(reply: AccountReply) -> Self {
        let mut sums = BTreeMap::<String, [Decimal; 2]>::new();
        for (kind, rows) in [reply.bonus_wallets, reply.value].into_iter().enumerate() {
            for row in rows {
                let sum = &mut sums.entry(row.currency.0).or_default()[kind];
                *sum = sum.saturating_add(row.balance.0).normalize();
            }
        }
        let wallet = |(currency, [granted, topped_up]): (String, [Decimal; 2])| {
            let total = granted.saturating_add(topped_up);
            Wallet { currency, total, granted: Some(granted), topped_up: Some(topped_up) }
        };
        let wallets: Vec<_> = sums.into_iter().map(wallet).collect();
        Self::new(wallets.iter().any(Wallet::is_funded), wallets)
    }
}

/// One line, without the empty currencies that many accounts have beside their own.
impl fmt::Display for Funds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(_, wallet): (usize, &Wallet)| {
            let total = money(&wallet.currency, wallet.total);
            let parts: Vec<_> =
                wallet.parts().map(|(label, part)| format!("{part} {}", label.to_lowercase())).collect();
            if parts.is_empty() { total } else { format!("{total} ({})", parts.join(", ")) }
        };
        let shown = self.wallets.iter().enumerate().filter(|(index, wallet)| *index == 0 || !wallet.total.is_zero());
        let amounts = shown.map(describe).collect::<Vec<_>>().join(" and ");
        f.write_str(if amounts.is_empty() { "No amount stated" } else { &amounts })?;
        if self.sufficient { Ok(()) } else { write!(f, ". {TOO_LOW}") }
    }
}

impl TryFrom<String> for Currency {
    type Error = &'static str;

    fn try_from(code: String) -> Result<Self, Self::Error> {
        let is_code = code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_code.then(|| Self(code.to_ascii_uppercase())).ok_or("not a currency")
    }
}

impl TryFrom<Value> for Amount {
    type Error = rust_decimal::Error;

    /// The account service writes zero as `0E-16`.
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Decimal::from_str_exact(&text).or_else(|_| Decimal::from_scientific(&text)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn line(is_available: bool, rows: Value) -> Option<String> {
        let reply = serde_json::from_value::<KeyReply>(json!({"is_available": is_available, "balance_infos": rows}));
        reply.ok().map(|reply| Funds::from(reply).to_string())
    }

    fn row(currency: &str, total: &str) -> Value {
        json!({"currency": currency, "total_balance": total})
    }

    #[test]
    fn a_funded_currency_comes_first_and_a_debt_is_shown() {
        for (rows, expected) in [
            ([row("CNY", "0.00"), row("USD", "5.10")], "$5.10"),
            ([row("USD", "1.00"), row("CNY", "2.00")], "¥2.00 and $1.00"),
            ([row("CNY", "-0.31"), row("USD", "1.00")], "$1.00 and -¥0.31"),
            ([row("USD", "0.00"), row("CNY", "0.00")], "¥0.00"),
        ] {
            assert_eq!(line(true, json!(rows)).unwrap(), expected);
            assert_eq!(line(true, json!([rows[1], rows[0]])).unwrap(), expected);
        }
    }

    #[test]
    fn missing_fields_are_borne_and_wrong_ones_are_not() {
        let no_total = json!([{"currency": "usd", "granted_balance": "0.10", "topped_up_balance": 0.2}, {}]);
        assert_eq!(line(true, no_total).unwrap(), "$0.30 ($0.10 granted, $0.20 topped up)");
        assert_eq!(line(false, json!(null)).unwrap(), format!("No amount stated. {TOO_LOW}"));
        for wrong in [row("CNY", "1,5"), row("CNY", ""), row("CNY", "1e99"), row("\x1b[m", "1")] {
            assert_eq!(line(true, json!([wrong])), None);
        }
    }

    #[test]
    fn an_accounts_wallets_add_up_by_currency() {
        let cny = |balance| json!({"currency": "CNY", "balance": balance});
        let reply = json!({"value": [cny("42.5000000000000000")], "bonusWallets": [cny("0E-16"), cny("1.25")]});
        let funds = Funds::from(serde_json::from_value::<AccountReply>(reply).unwrap());
        assert_eq!(funds.to_string(), "¥43.75 (¥1.25 granted, ¥42.50 topped up)");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_amount_is_shown_digit_for_digit(amount in "[1-9][0-9]{0,17}\\.[0-9]{1,8}[1-9]") {
            prop_assert_eq!(line(true, json!([row("CNY", &amount)])), Some(format!("¥{amount}")));
        }

        #[test]
        fn any_numeral_is_refused_or_shown(amount in "-?[0-9]{0,32}\\.?[0-9]{0,32}([eE][-+]?[0-9]{1,11})?") {
            prop_assert!(line(true, json!([row("USD", &amount)])).is_none_or(|line| line.contains('$')));
        }
    }
}
