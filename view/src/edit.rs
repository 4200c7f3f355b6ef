//! What the editors of a result and of a comparison accept, and what follows from their text.

mod check;
mod pairing;
mod reproduce;
mod tune;
mod what_if;

use loadline_shared::base::text::{Invalid, List};
use loadline_shared::base::units::{Margin, without_separators};
use loadline_shared::plan::Cost;
use loadline_shared::plan::settings::setting;
use loadline_shared::report::compare::Figure;

pub use self::check::{Check, PLAN_FILE};
pub use self::pairing::{Classes, Role, chosen_slo, is_match};
pub use self::reproduce::{Reproduction, has_https_url};
pub use self::what_if::{Slider, TypedQuestion};
use crate::form;

/// The name of the setting for the GPUs of a server.
pub const GPUS: &str = "gpus";
/// The name of the setting for the price of a server.
pub const PRICE: &str = "cost-per-hour";
/// The name of the setting for the demand.
pub const DEMAND: &str = "demand";

/// Parses sizing fields, each given by the name of its setting. Numbers may be typed as a page prints them.
pub fn cost<'a>(typed: impl IntoIterator<Item = (&'static str, &'a str)>) -> Result<Cost, Invalid> {
    let bare = |(name, text): (&'static str, &str)| {
        let number = text.trim().strip_suffix(" GPUs").filter(|_| name == GPUS).unwrap_or(text);
        (setting(name), without_separators(number))
    };
    let first = |errors: form::Errors| errors.into_values().next().expect("a refusal has an error");
    form::cost(typed.into_iter().map(bare)).map_err(first)
}

/// Parses a percentage, with or without its sign.
pub fn percentage(text: &str) -> Result<Margin, Invalid> {
    let remedy = "Give one from 0 to 1000, with a point for decimals, such as 5 or 2.5";
    let signed = format!("{}%", without_separators(text).trim().trim_end_matches('%'));
    signed.parse().map_err(|_| Invalid::value(text, "a percentage", remedy))
}

/// Parses the largest regression that a gate allows. Without one, the comparison is no gate.
pub fn max_regression(text: &str) -> Result<Option<Margin>, Invalid> {
    unless_blank(text).map(percentage).transpose()
}

/// Parses the figures that a gate checks.
pub fn gates(text: &str) -> Result<Vec<Figure>, Invalid> {
    Ok(unless_blank(text).map(str::parse).transpose()?.map_or(Vec::new(), |List(gates)| gates))
}

fn unless_blank(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizing_fields_take_numbers_as_a_page_prints_them() {
        let printed = cost([(GPUS, "1,024 GPUs"), (PRICE, "$1,200 per hour"), (DEMAND, "2,500 req/s")]);
        assert_eq!(printed.unwrap(), cost([(GPUS, "1024"), (PRICE, "$1200"), (DEMAND, "2500")]).unwrap());
    }

    #[test]
    fn a_decimal_comma_is_refused_in_every_field() {
        assert!([GPUS, PRICE, DEMAND].iter().all(|&name| cost([(name, "1,5")]).is_err()));
        assert!(percentage("1,5").is_err());
    }
}
