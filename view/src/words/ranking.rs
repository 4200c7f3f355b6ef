//! The wording of a ranking of servers.

use loadline_shared::base::format::{count, number};
use loadline_shared::base::units::Currency;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::By;
use loadline_shared::report::ranking::{CostBasis, Place, Ranking};

use super::{Headline, Tone, listed};

/// The recommendation names at most this many tied servers, and otherwise counts them.
const MAX_TIES_NAMED: usize = 2;

/// The unit of a load: `req/s` or `users`.
pub(crate) fn load_unit(ranking: &Ranking) -> &'static str {
    if ranking.by == By::Rate { "req/s" } else { "users" }
}

/// The unit of a score, such as `req/s per GPU`.
pub(crate) fn score_unit(ranking: &Ranking) -> String {
    let divisor = match ranking.basis {
        CostBasis::Price => {
            let currency = ranking.standings.iter().find_map(|standing| standing.cost.currency());
            format!(" per {} an hour", Currency::write(currency, 1.0))
        }
        CostBasis::Gpus => " per GPU".into(),
        CostBasis::None => String::new(),
    };
    format!("{}{divisor}", load_unit(ranking))
}

/// The change that `factor` makes, in whole percent with a sign: `−18%`.
pub(crate) fn change(factor: f64) -> String {
    let percent = ((factor - 1.0) * 100.0).round();
    format!("{}{}%", if percent > 0.0 { "+" } else { "" }, number(percent + 0.0))
}

/// The word for a server's place.
pub(crate) fn place(status: Place) -> &'static str {
    match status {
        Place::Best => "Best",
        Place::Tied => "Tied",
        Place::Worse => "Worse",
        Place::Failed => "Failed",
    }
}

/// The best server, its score, and how it stands against the next. If the ranking `is_final`, no sweep is still to come.
pub fn recommendation(ranking: &Ranking, is_final: bool) -> Option<Headline> {
    let best = ranking.best()?;
    let (opening, tone) = match (is_final, ranking.is_unsure()) {
        (false, _) => ("The best so far is", Tone::Plain),
        (true, true) => ("The sweeps are too short to choose. The best may be", Tone::Plain),
        (true, false) => ("Use", Tone::Pass),
    };
    let about = if best.is_vague() { "very roughly " } else { "" };
    let measure = if ranking.has_slo { "within the SLO" } else { "at capacity" };
    let tied: Vec<String> = ranking.with(Place::Tied).map(|standing| standing.name.clone()).collect();
    let lead = match (tied.len(), ranking.with(Place::Worse).next()) {
        (0, None) => String::new(),
        (0, Some(next)) => match ranking.share_of_best(next) {
            Some(share) => format!(", {} more than the next", change(1.0 / share).trim_start_matches('+')),
            None => ", clearly more than the next".into(),
        },
        (1..=MAX_TIES_NAMED, _) => {
            format!(
                ". It is tied with {}",
                listed(&tied.iter().map(|name| format!("“{name}”")).collect::<Vec<_>>())
            )
        }
        (ties, _) => format!(". It is tied with {}", count(ties as u64, "other")),
    };
    Some(Headline {
        before: format!("{opening} "),
        stress: best.name.clone(),
        tone,
        after: format!(": {about}{} {} {measure}{lead}.", number(best.score?.value), score_unit(ranking)),
    })
}

/// How the servers are ranked, and what the statuses mean.
pub(crate) fn method(ranking: &Ranking) -> String {
    let load = if ranking.has_slo { "the highest load that meets the SLO" } else { "the capacity" };
    let divisor = match ranking.basis {
        CostBasis::Price => ", divided by the server’s price",
        CostBasis::Gpus => ", divided by the server’s GPUs",
        CostBasis::None => "",
    };
    format!("The order is by {load}{divisor}. Tied means that the 95% interval overlaps that of the best.")
}

/// Reasons to doubt the ranking itself.
pub(crate) fn warnings(ranking: &Ranking) -> impl Iterator<Item = WarningText> + use<> {
    let wide = ranking.best().filter(|best| best.is_vague()).map(|_| {
        WarningText::new(
            "ranking_unsure",
            "The interval of the best server is wider than half of its load.",
            "Measure with a higher `--effort`, or a longer `--max-time`. Or judge the same sweeps by p90 objectives, with `--slo`: they need a tenth of the requests that p99 needs.",
        )
    });
    wide.into_iter().chain(cost_warning(ranking))
}

/// A warning if the ranking may not count cost as the user meant it to.
fn cost_warning(ranking: &Ranking) -> Option<WarningText> {
    let costs = || ranking.standings.iter().map(|standing| standing.cost);
    let first = costs().next()?;
    let has_one_price = costs().all(|cost| cost.cost_per_hour == first.cost_per_hour);
    let (observation, remedy) = match ranking.basis {
        CostBasis::Price if has_one_price && costs().any(|cost| cost.gpus != first.gpus) => (
            "Servers with different numbers of GPUs have the same price, so the ranking ignores their GPUs.",
            "The price is that of a whole server. Give each server its own price, or give none.",
        ),
        CostBasis::Gpus | CostBasis::None if costs().any(|cost| cost.cost_per_hour.is_some()) => {
            ("The ranking ignores the prices.", "Give every server a price above zero, all in one currency.")
        }
        CostBasis::None if costs().any(|cost| cost.gpus.is_some()) => {
            ("The ranking ignores the GPUs.", "Give the number of GPUs of every server.")
        }
        _ => return None,
    };
    Some(WarningText::new("ranking_cost", observation, remedy))
}
