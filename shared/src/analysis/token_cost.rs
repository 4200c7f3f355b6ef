//! What the steps of a run cost at a hosted API's prices.

use super::{Figures, StepCost, Steps};
use crate::base::stats::ratio;
use crate::log::tokens::Tokens;
use crate::plan::ApiPrices;

/// Sets the costs of every step, or without `prices` clears them. `total` is all that the run used.
pub(crate) fn set_costs(steps: &mut Steps, total: Option<Tokens>, prices: Option<ApiPrices>) {
    let prices = prices.filter(|_| total.is_some());
    // What the steps did not use, the probe did. Going backwards from the total takes that in.
    let mut running_total = total.zip(prices).map_or(0.0, |(tokens, prices)| tokens.cost(prices));
    for step in steps.iter_mut().rev() {
        step.cost = prices.map(|prices| StepCost { step: step.billed_tokens.cost(prices), running_total });
        running_total -= step.cost.map_or(0.0, |cost| cost.step);
        [&mut step.figures]
            .into_iter()
            .chain(step.classes.values_mut())
            .for_each(|figures| set_figures(figures, prices));
    }
}

fn set_figures(figures: &mut Figures, prices: Option<ApiPrices>) {
    let cost = prices.map(|prices| figures.measured_tokens.cost(prices));
    [figures.cost_per_request, figures.cost_per_conforming_request] =
        [Some(figures.requests.ok), figures.conforming].map(|requests| ratio(cost?, requests? as f64));
    if let Some(sessions) = figures.sessions.as_mut().filter(|sessions| sessions.turns.is_some()) {
        sessions.cost_per_session =
            prices.and_then(|prices| ratio(sessions.tokens.cost(prices), sessions.finished as f64));
    }
    let by_header = figures.by_header.values_mut().flatten();
    for split in figures.by_model.iter_mut().chain(&mut figures.by_replica).chain(by_header) {
        split.cost = prices.map(|prices| split.tokens.cost(prices));
    }
}
