//! Prices and their currencies. No price is ever converted from one currency to another.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::without_separators;
use crate::base::format;
use crate::base::text::Invalid;

const MAX_AMOUNT: f64 = 1e9;
/// The length of an ISO 4217 code, and of the longest sign, such as `US$`.
const MAX_CHARS: usize = 3;
/// The ways in which a price may say that it is for an hour.
const PER_HOUR: [&str; 5] = ["/h", "/hr", "/hour", "per hour", "an hour"];

/// A currency as it was typed: a sign such as `$`, `€` or `R$`, or a code such as `CHF`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Currency([Option<char>; MAX_CHARS]);

/// Whether `c` is a currency sign of Latin-1, of Unicode's block of currency symbols, or the baht or a full-width yen.
fn is_sign(c: char) -> bool {
    matches!(c, '$' | '£' | '¥' | '฿' | '￥' | '\u{20a0}'..='\u{20c0}')
}

impl Currency {
    /// Writes an amount of money, such as `$12.50` or `CHF 1,200`, or `12.50` without a currency.
    pub fn write(currency: Option<Self>, amount: f64) -> String {
        Self::before(currency, format::price(amount))
    }

    fn before(currency: Option<Self>, amount: impl Display) -> String {
        let currency = currency.map(|currency| currency.to_string()).unwrap_or_default();
        let gap = if currency.ends_with(char::is_alphabetic) { " " } else { "" };
        format!("{currency}{gap}{amount}")
    }
}

impl FromStr for Currency {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let chars: Vec<char> = text.trim().chars().collect();
        let is_currency = chars.split_last().is_some_and(|(&last, first)| {
            let is_code = chars.len() == MAX_CHARS && last.is_ascii_uppercase();
            let has_sign = chars.len() <= MAX_CHARS && is_sign(last);
            (is_code || has_sign) && first.iter().all(char::is_ascii_uppercase)
        });
        let remedy = "Give a sign such as $ or €, or three capital letters such as CHF";
        is_currency
            .then(|| Self(std::array::from_fn(|nth| chars.get(nth).copied())))
            .ok_or_else(|| Invalid::value(text, "a currency", remedy))
    }
}

impl Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().flatten().collect::<String>())
    }
}

stored_as_text!(Currency, {"type": "string", "examples": ["$", "€", "CHF"]});

/// An amount of money, with its currency if one was typed. It is serialized as the bare amount.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    amount: f64,
    /// The currency that was typed before or after the amount.
    pub currency: Option<Currency>,
}

impl Price {
    /// The bare amount.
    pub fn get(self) -> f64 {
        self.amount
    }

    /// The price of so many such things.
    pub fn times(self, count: f64) -> Self {
        Self { amount: (self.amount * count).min(MAX_AMOUNT), ..self }
    }

    /// What is left after spending `amount`, which is at least zero.
    pub fn minus(self, amount: f64) -> Self {
        Self { amount: (self.amount - amount).max(0.0), ..self }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = PER_HOUR.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text).trim();
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (start, last) = (text.find(is_numeric)?, text.rfind(is_numeric)?);
        let digits = &text[start..=last];
        let currency = match (&text[..start], &text[last + 1..]) {
            ("", "") => None,
            (currency, "") | ("", currency) => Some(currency.parse().ok()?),
            _ => return None,
        };
        // Without a currency, `120,180` may be meant as two prices.
        let digits = if currency.is_some() { without_separators(digits) } else { digits.into() };
        let amount = digits.parse().ok().filter(|amount| (0.0..=MAX_AMOUNT).contains(amount))?;
        Some(Self { amount, currency })
    }
}

impl FromStr for Price {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let remedy =
            "Give one number up to 1000000000, with a point for decimals, such as 12.50, $12.50 or CHF 12.50";
        Self::parse(text.trim()).ok_or_else(|| Invalid::value(text, "a price", remedy))
    }
}

impl Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Currency::before(self.currency, self.amount))
    }
}

impl Serialize for Price {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(self.amount)
    }
}

read_as_text!(Price, {"type": "number", "minimum": 0});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_keeps_the_currency_that_was_typed() {
        for (typed, kept) in [
            ("12.50", "12.5"),
            (" $12 ", "$12"),
            ("12 €", "€12"),
            ("R$ 3.5/h", "R$3.5"),
            ("¥1,200 per hour", "¥1200"),
            ("12 CHF", "CHF 12"),
        ] {
            let price: Price = typed.parse().unwrap();
            assert_eq!(price.to_string(), kept);
            assert_eq!(kept.parse(), Ok(price));
        }
    }

    #[test]
    fn an_ambiguous_price_is_refused() {
        for text in ["12,50", "€12,50", "120,180", "$12€", "$", "-1", "$-1", "12k", "6 9", "nan", "1e10"]
        {
            assert!(text.parse::<Price>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_amount_is_written_after_its_currency() {
        let written = [("$", 0.5), ("€", 12.0), ("CHF", 1200.0), ("", 0.0123)]
            .map(|(currency, amount)| Currency::write(currency.parse().ok(), amount));
        assert_eq!(written, ["$0.50", "€12.00", "CHF 1,200", "0.0123"]);
    }
}
