//! Amounts as people read them.

use rust_decimal::Decimal;

/// Every digit that counts, and at least two decimals.
pub(super) fn money(currency: &str, amount: Decimal) -> String {
    let sign = if amount < Decimal::ZERO { "-" } else { "" };
    let mut digits = amount.abs().normalize();
    digits.rescale(digits.scale().max(2));
    match currency {
        "CNY" => format!("{sign}¥{digits}"),
        "USD" => format!("{sign}${digits}"),
        _ => format!("{sign}{digits} {currency}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact() {
        for (currency, amount, text) in [
            ("CNY", "110", "¥110.00"),
            ("CNY", "42.5000000000000000", "¥42.50"),
            ("USD", "-0.0049", "-$0.0049"),
            ("USD", "-0.00", "$0.00"),
            ("EUR", "9007199254740993.1", "9007199254740993.10 EUR"),
        ] {
            assert_eq!(money(currency, amount.parse().unwrap()), text);
        }
    }
}
