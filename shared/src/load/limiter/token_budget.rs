//! What is left of `max_total_tokens` or of `max_cost`, as the server counts tokens.
//!
//! A request reserves the lengths that it asks for when it is sent, and is settled by its usage when it ends. A server
//! counts more than was asked for, such as its chat template. So the largest overhead seen so far is kept free for
//! each request in flight.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::load::workload::Turn;
use crate::log::record::Record;
use crate::log::tokens::Tokens;
use crate::plan::ApiPrices;

/// The budget of a run without a limit. It is far above any limit, and far below an overflow.
const UNLIMITED: u64 = 1 << 62;

/// A budget of money counts in these parts of its currency, so that a single token has a whole price.
pub const PARTS_OF_CURRENCY: f64 = 1e11;

#[derive(Debug, Default)]
pub struct TokenBudget {
    /// The prices of the tokens, if the budget is one of money.
    prices: Option<ApiPrices>,
    /// The amount that is left. It is negative if the server has counted more than was kept free.
    left: AtomicI64,
    /// The largest amount that the server has added to a request, divided by the turns in that request. A template grows
    /// with the number of messages.
    template_overhead: AtomicU64,
    /// The turns in all the requests that are not yet settled.
    open_turns: AtomicU64,
}

/// The number of turns in a request, counting the earlier turns that it repeats.
fn turns_through(turn: u32) -> u64 {
    u64::from(turn) + 1
}

impl TokenBudget {
    /// An empty budget of money. Without `prices`, it is one of tokens.
    pub fn at_prices(prices: Option<ApiPrices>) -> Self {
        Self { prices, ..Self::default() }
    }

    /// The amount of the budget that `tokens` take.
    fn amount(&self, tokens: Tokens) -> u64 {
        let cost = |prices: ApiPrices| (tokens.cost(prices) * PARTS_OF_CURRENCY).round() as u64;
        self.prices.map_or(tokens.total(), cost).min(UNLIMITED / 4)
    }

    /// Resets the budget to `amount`.
    pub fn fill(&self, amount: u64, template_overhead: u64) {
        self.left.store(amount.min(UNLIMITED) as i64, Relaxed);
        self.template_overhead.fetch_max(template_overhead, Relaxed);
    }

    pub fn left(&self) -> u64 {
        self.left.load(Relaxed).max(0) as u64
    }

    pub fn template_overhead(&self) -> u64 {
        self.template_overhead.load(Relaxed)
    }

    /// Reserves what a request has `asked` for, if that fits. `turn` counts from zero. A request that gets its reservation must
    /// be [settled](Self::settle).
    pub fn reserve(&self, asked: Turn, turn: u32) -> bool {
        let (amount, turns) = (self.amount(asked.into()), turns_through(turn));
        let open = self.open_turns.fetch_add(turns, Relaxed) + turns;
        let kept_free = open.saturating_mul(self.template_overhead()).min(UNLIMITED) as i64;
        let take = |left: i64| Some(left - amount as i64).filter(|&left| left >= kept_free);
        let fits = self.left.fetch_update(Relaxed, Relaxed, take).is_ok();
        if !fits {
            self.open_turns.fetch_sub(turns, Relaxed);
        }
        fits
    }

    pub fn settle(&self, record: &Record) {
        let [asked, used] =
            [Turn::of(record).into(), record.billed_tokens()].map(|tokens| self.amount(tokens));
        let turns = turns_through(record.turn);
        // The prompt and the reply are compared separately, so that a short reply does not hide a long template.
        let added = |counted: Option<u32>, asked: u32| u64::from(counted.unwrap_or(0).saturating_sub(asked));
        let added = self.amount(Tokens {
            input: added(record.input_tokens, record.planned_input_tokens),
            cached: 0,
            output: added(record.output_tokens, record.max_tokens),
        });
        self.template_overhead.fetch_max(added.div_ceil(turns), Relaxed);
        let unseen =
            if used > 0 && record.input_tokens.is_none() { self.template_overhead() * turns } else { 0 };
        self.left.fetch_add(asked as i64 - (used + unseen) as i64, Relaxed);
        self.open_turns.fetch_sub(turns, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;
    use crate::base::units::Time;
    use crate::log::record::{ErrorKind, Failure, Outcome, TokenSource};

    /// The record of a success that asked for 50 input tokens and 20 output tokens.
    const ASKED: Turn = Turn { input_tokens: 50, output_tokens: 20 };

    fn served(turn: u32, input: u32, output: u32) -> Record {
        Record {
            turn,
            outcome: Outcome::Ok,
            sent: Some(Time::ZERO),
            planned_input_tokens: 50,
            max_tokens: 20,
            input_tokens: Some(input),
            output_tokens: Some(output),
            token_source: Some(TokenSource::Usage),
            ..Record::default()
        }
    }

    fn token_budget(tokens: u64) -> TokenBudget {
        let token_budget = TokenBudget::default();
        token_budget.fill(tokens, 0);
        token_budget
    }

    #[test]
    fn a_refusal_costs_nothing_and_a_reply_that_broke_off_all_that_it_might() {
        let left_after = |kind: ErrorKind, status: Option<u16>| {
            let token_budget = token_budget(1000);
            let error = Some(Failure { status, ..Failure::new(kind, "no") });
            let counts =
                Record { input_tokens: None, output_tokens: None, token_source: None, ..served(0, 0, 0) };
            for record in [served(0, 57, 20), Record { outcome: Outcome::Error, error, ..counts }] {
                assert!(token_budget.reserve(ASKED, 0));
                token_budget.settle(&record);
            }
            token_budget.left()
        };
        assert_eq!(
            [left_after(ErrorKind::Overload, Some(429)), left_after(ErrorKind::Http, Some(400))],
            [923; 2]
        );
        assert_eq!(
            [left_after(ErrorKind::Truncated, None), left_after(ErrorKind::Http, Some(504))],
            [846; 2]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn after_one_trial_the_servers_count_stays_within_the_limit_and_leaves_little(
            limit in 2000..20_000u64,
            template in 0..300u32,
            in_flight in 1..6usize,
            replies in prop::collection::vec((0..3u32, 1..=20u32), 400),
        ) {
            let (token_budget, mut in_flight_records, mut counted) = (token_budget(limit), VecDeque::new(), 0);
            for (nth, (turn, output)) in [(0, 20)].into_iter().chain(replies).enumerate() {
                if !token_budget.reserve(ASKED, turn) {
                    break;
                }
                in_flight_records.push_back(served(turn, 50 + template * (turn + 1), output));
                counted += in_flight_records.back().unwrap().used_tokens();
                if nth == 0 || in_flight_records.len() == in_flight {
                    token_budget.settle(&in_flight_records.pop_front().unwrap());
                }
            }
            let slack = u64::from(70 + 3 * template) + 20 * in_flight as u64;
            prop_assert!(counted <= limit && counted + slack >= limit, "{counted} of {limit}");
        }
    }
}
