//! What a hosted API charges for tokens, as it is written: `input=0.5,cached=0.05,output=1.5`.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::base::text::Invalid;
use crate::base::units::{Currency, Price};

const KINDS: [&str; 3] = ["input", "cached", "output"];
const EXAMPLE: &str =
    "Give the prices of a million tokens, such as input=0.5,cached=0.05,output=1.5. cached may be left out";

/// The prices of a million tokens of each kind, all in one currency.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ApiPrices {
    input: Price,
    cached: Option<Price>,
    output: Price,
}

impl ApiPrices {
    fn each(self) -> [Option<Price>; 3] {
        [Some(self.input), self.cached, Some(self.output)]
    }

    /// The currency, if one was typed.
    pub fn currency(self) -> Option<Currency> {
        self.each().into_iter().find_map(|price| price?.currency)
    }

    /// The price of a request with these tokens. The `cached` tokens are a part of `input`.
    pub fn of_request(self, input: f64, cached: f64, output: f64) -> f64 {
        let of_prompt =
            (input - cached) * self.input.get() + cached * self.cached.unwrap_or(self.input).get();
        (of_prompt + output * self.output.get()) / 1e6
    }
}

impl FromStr for ApiPrices {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut prices: [Option<Price>; 3] = [None; 3];
        for item in text.split([',', ';']).filter(|item| !item.trim().is_empty()) {
            let unknown = || Invalid::value(item, "the price of a kind of token", EXAMPLE);
            let (kind, price) = item.split_once('=').ok_or_else(unknown)?;
            let index =
                KINDS.iter().position(|known| known.eq_ignore_ascii_case(kind.trim())).ok_or_else(unknown)?;
            if prices[index].replace(price.parse()?).is_some() {
                return Err(Invalid::new(format!("{} has two prices", KINDS[index]), "Keep one of the two"));
            }
        }
        let [Some(input), cached, Some(output)] = prices else {
            let remedy = format!("{EXAMPLE}. For embeddings and reranking, write output=0");
            return Err(Invalid::new("the prices of both input and output are needed", &remedy));
        };
        let all = Self { input, cached, output };
        match prices.into_iter().filter_map(|price| price?.currency).all(|each| Some(each) == all.currency())
        {
            true => Ok(all),
            false => Err(Invalid::new("the prices are in different currencies", "Give them all in one")),
        }
    }
}

impl Display for ApiPrices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each =
            KINDS.iter().zip(self.each()).filter_map(|(kind, price)| Some(format!("{kind}={}", price?)));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

stored_as_text!(ApiPrices);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_cost_as_much_as_others_unless_they_have_a_price() {
        let price = |text: &str| text.parse::<ApiPrices>().unwrap().of_request(3e6, 2e6, 1e6);
        assert_eq!([price("input=1,output=4"), price("Output=$4, cached=0.25, input=$1")], [7.0, 5.5]);
    }

    #[test]
    fn incomplete_or_contradictory_prices_are_refused() {
        for text in
            ["", "input=1", "input=1,input=2,output=3", "input=$1,output=€2", "input=0,5,output=1", "in=1"]
        {
            assert!(text.parse::<ApiPrices>().is_err(), "{text}");
        }
    }
}
