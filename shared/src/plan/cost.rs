//! The figures that sizing needs.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::api_prices::ApiPrices;
use crate::base::text::{Invalid, some_number};
use crate::base::units::{Count, Currency, Demand, Price};

/// The size and the price of the measured server, and the load to size for.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(try_from = "WrittenCost", into = "WrittenCost")]
pub struct Cost {
    /// The number of GPUs in the measured server.
    pub gpus: Option<Count>,
    /// What the whole server costs for an hour, with all its GPUs.
    pub cost_per_hour: Option<Price>,
    /// The requests a second that must be served within the SLO.
    pub demand: Option<Demand>,
    /// The replicas to keep beyond those that the demand needs.
    pub spare: Option<u32>,
    /// What a hosted API would charge for the same requests.
    pub price: Option<ApiPrices>,
}

/// The size and the price of the measured server, and the load to size for. These keys do not change what is sent.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename = "Cost")]
struct WrittenCost {
    /// The number of GPUs in the measured server.
    gpus: Option<Count>,
    /// What the whole server costs for an hour, with all its GPUs.
    cost_per_hour: Option<Price>,
    /// The currency of `cost_per_hour` and of every cost that follows from it.
    currency: Option<Currency>,
    /// The requests a second that must be served within the SLO.
    demand: Option<Demand>,
    /// The replicas to keep beyond those that the demand needs.
    #[serde(deserialize_with = "some_number")]
    spare: Option<u32>,
    /// What a hosted API charges for a million tokens: `input=0.5,cached=0.05,output=1.5`.
    price: Option<ApiPrices>,
}

impl From<Cost> for WrittenCost {
    fn from(cost: Cost) -> Self {
        let Cost { gpus, cost_per_hour, demand, spare, price } = cost;
        Self { gpus, cost_per_hour, currency: cost.currency(), demand, spare, price }
    }
}

impl TryFrom<WrittenCost> for Cost {
    type Error = Invalid;

    fn try_from(written: WrittenCost) -> Result<Self, Invalid> {
        let WrittenCost { gpus, mut cost_per_hour, currency, demand, spare, price } = written;
        if let Some(currency) = currency {
            let price = cost_per_hour.as_mut().ok_or_else(|| {
                Invalid::new("currency is given without a price", "Add cost_per_hour, or leave out currency")
            })?;
            if *price.currency.get_or_insert(currency) != currency {
                let cause = format!("cost_per_hour is {price}, but currency is {currency}");
                return Err(Invalid::new(cause, "Give the currency only once"));
            }
        }
        Ok(Self { gpus, cost_per_hour, demand, spare, price })
    }
}

impl JsonSchema for Cost {
    fn schema_name() -> Cow<'static, str> {
        WrittenCost::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        WrittenCost::json_schema(generator)
    }
}

impl Cost {
    /// Takes each figure that `self` lacks from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.or(other.gpus),
            cost_per_hour: self.cost_per_hour.or(other.cost_per_hour),
            demand: self.demand.or(other.demand),
            spare: self.spare.or(other.spare),
            price: self.price.or(other.price),
        }
    }

    /// Whether no figure is given.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether any figure is given that only sizing uses. The API's prices also give the cost of any run.
    pub fn asks_for_sizing(self) -> bool {
        !Self { price: None, ..self }.is_empty()
    }

    /// The currency of the server's price, if one was typed.
    pub fn currency(self) -> Option<Currency> {
        self.cost_per_hour?.currency
    }

    /// Whether the prices of the server and of the API are in different currencies, so that they cannot be compared.
    pub fn mixes_currencies(self) -> bool {
        self.currency()
            .zip(self.price.and_then(ApiPrices::currency))
            .is_some_and(|(server, api)| server != api)
    }

    /// Writes an amount in the currency of the price, such as `$144`.
    pub fn money(self, amount: f64) -> String {
        Currency::write(self.currency().or(self.price.and_then(ApiPrices::currency)), amount)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_price_is_saved_as_a_number_beside_its_currency() {
        let cost: Cost = toml::from_str("cost_per_hour = '€12.50'").unwrap();
        let saved = toml::to_string(&cost).unwrap();
        assert_eq!(saved, "cost_per_hour = 12.5\ncurrency = \"€\"\n");
        assert_eq!(toml::from_str(&saved), Ok(cost));
    }

    #[test]
    fn a_currency_must_go_with_a_price_and_agree_with_it() {
        for text in ["currency = '$'", "cost_per_hour = '€2'\ncurrency = '$'"] {
            assert!(toml::from_str::<Cost>(text).is_err(), "{text}");
        }
    }
}
