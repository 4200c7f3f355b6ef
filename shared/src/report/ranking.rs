//! Ranks servers by the load that each takes for its cost. A tune ranks its candidates so, and a comparison its sweeps.
//! `docs/methods/tuning.md` has the method.

mod effects;
mod result;

use serde::{Deserialize, Serialize};

pub use self::effects::Effect;
pub use self::result::{OperatingPoint, SweepResult};
use crate::analysis::slo_load::Estimate;
use crate::control::cutoff::MAX_USEFUL_WIDTH;
use crate::plan::tune::Settings;
use crate::plan::{By, Cost};

keywords! {
    /// What a server's load is divided by.
    pub enum CostBasis: "a basis of cost" {
        /// The server's price for an hour.
        Price = "cost_per_hour",
        /// The server's GPUs.
        Gpus = "gpus",
        /// Nothing, so that the highest load wins.
        None = "none",
    }
}

keywords! {
    /// Where a server stands against the others.
    pub enum Place: "a place in a ranking" {
        /// It has the highest score.
        Best = "best",
        /// Its interval overlaps that of the best.
        Tied = "tied",
        /// Its interval lies below that of the best, or no load met the objectives.
        Worse = "worse",
        /// It could not be measured, or has not been yet.
        Failed = "failed",
    }
}

/// A server to be ranked.
#[derive(Debug, Clone)]
pub struct Entrant<'a> {
    /// What the server is called.
    pub name: String,
    /// The settings that set the server apart.
    pub settings: Settings,
    /// The server's GPUs and price.
    pub cost: Cost,
    /// The result of each of its sweeps. There are none for a server that failed.
    pub results: Vec<&'a SweepResult>,
}

/// One server in a ranking.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The position of the server among those that were given.
    pub index: usize,
    /// What the server is called.
    pub name: String,
    /// The settings that set the server apart.
    pub settings: Settings,
    /// Where the server stands.
    pub status: Place,
    /// The server's GPUs and price.
    pub cost: Cost,
    /// The SLO load from all the server's sweeps, or without objectives the capacity. It is null if no load passed.
    pub load: Option<Estimate>,
    /// `load`, divided by the ranking's basis.
    pub score: Option<Estimate>,
    /// The lowest load that was seen to miss the objectives.
    pub lowest_miss: Option<f64>,
    /// The throughput and the speed at each measured load, by rising throughput.
    pub points: Vec<OperatingPoint>,
}

/// Servers in order, from the best down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// What each load is divided by.
    pub basis: CostBasis,
    /// Whether the loads are rates or numbers of users.
    pub by: By,
    /// Whether the loads are SLO loads. If not, they are capacities.
    pub has_slo: bool,
    /// The servers: those with a score by falling score, then those that missed the objectives, and then those that failed.
    pub standings: Vec<Standing>,
}

/// A measured load that no other beats in both throughput and speed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FrontierPoint {
    /// The position of the server in the ranking.
    pub rank: usize,
    /// The output tokens a second that one user gets.
    pub per_user: f64,
    /// The output tokens a second, as [`Ranking::throughput`] gives them.
    pub throughput: f64,
}

impl Standing {
    /// Whether the load's interval is so wide that the load cannot be compared with another.
    pub fn is_vague(&self) -> bool {
        self.load.is_some_and(|load| load.width() > MAX_USEFUL_WIDTH)
    }
}

impl CostBasis {
    /// The first basis that all the `costs` have. Prices in different currencies cannot be compared.
    fn of(costs: &[Cost]) -> Self {
        let currency = costs.iter().find_map(|cost| cost.currency());
        let has_one_currency =
            costs.iter().all(|cost| cost.currency().is_none_or(|each| Some(each) == currency));
        let is_known = |basis: Self| costs.iter().all(|&cost| basis.divisor(cost).is_some());
        match (has_one_currency && is_known(Self::Price), is_known(Self::Gpus)) {
            (true, _) => Self::Price,
            (false, true) => Self::Gpus,
            (false, false) => Self::None,
        }
    }

    /// What the load of a server with this `cost` is divided by.
    pub fn divisor(self, cost: Cost) -> Option<f64> {
        match self {
            Self::Price => cost.cost_per_hour.map(|price| price.get()).filter(|&price| price > 0.0),
            Self::Gpus => cost.gpus.map(|gpus| gpus.get() as f64),
            Self::None => Some(1.0),
        }
    }
}

impl Ranking {
    /// Ranks the `entrants`, whose sweeps must have had the same objectives.
    pub fn new(entrants: Vec<Entrant<'_>>) -> Self {
        let basis = CostBasis::of(&entrants.iter().map(|entrant| entrant.cost).collect::<Vec<_>>());
        let any_result =
            entrants.iter().find_map(|entrant| entrant.results.iter().find(|result| result.is_informative()));
        let (by, has_slo) = any_result.map_or((By::Rate, true), |result| (result.by, result.has_slo));
        let standing = |(index, Entrant { name, settings, cost, results }): (usize, Entrant<'_>)| {
            let load = result::pooled(&results);
            let mut points: Vec<OperatingPoint> =
                results.iter().flat_map(|result| result.points.clone()).collect();
            points.sort_by(|a, b| a.output_tps.total_cmp(&b.output_tps));
            Standing {
                index,
                name,
                settings,
                status: if results.iter().any(|result| result.is_informative()) {
                    Place::Worse
                } else {
                    Place::Failed
                },
                cost,
                load,
                score: load.zip(basis.divisor(cost)).map(|(load, divisor)| load.scaled(1.0 / divisor)),
                lowest_miss: results.iter().filter_map(|result| result.lowest_miss).reduce(f64::min),
                points,
            }
        };
        let mut standings: Vec<Standing> = entrants.into_iter().enumerate().map(standing).collect();
        let value = |standing: &Standing| standing.score.map_or(0.0, |score| score.value);
        standings.sort_by(|a, b| a.status.cmp(&b.status).then(value(b).total_cmp(&value(a))));
        if let Some(best) = standings.first().and_then(|first| first.score) {
            let overlaps = |score: Estimate| score.high.is_none_or(|high| high >= best.low);
            let tied = standings.iter_mut().filter(|standing| standing.score.is_some_and(overlaps));
            tied.for_each(|standing| standing.status = Place::Tied);
            standings[0].status = Place::Best;
        }
        Self { basis, by, has_slo, standings }
    }

    /// The server with the highest score, if any has a score.
    pub fn best(&self) -> Option<&Standing> {
        self.with(Place::Best).next()
    }

    /// Whether the best server is tied with another, and its load is too vague to choose by.
    pub fn is_unsure(&self) -> bool {
        self.best().is_some_and(Standing::is_vague) && self.with(Place::Tied).next().is_some()
    }

    /// The servers that have this status, from the best down.
    pub fn with(&self, status: Place) -> impl Iterator<Item = &Standing> {
        self.standings.iter().filter(move |standing| standing.status == status)
    }

    /// A server's score as a multiple of the best score. `None` if either load is too vague for that.
    pub fn share_of_best(&self, standing: &Standing) -> Option<f64> {
        let value = |standing: &Standing| Some(standing.score.filter(|_| !standing.is_vague())?.value);
        Some(value(standing)? / value(self.best()?)?)
    }

    /// Whether the GPUs of every server are known.
    pub fn has_gpus(&self) -> bool {
        self.standings.iter().all(|standing| standing.cost.gpus.is_some())
    }

    /// The output tokens a second at `point`, for each GPU if the GPUs of every server are known.
    pub fn throughput(&self, standing: &Standing, point: OperatingPoint) -> f64 {
        point.output_tps / CostBasis::Gpus.divisor(standing.cost).filter(|_| self.has_gpus()).unwrap_or(1.0)
    }

    /// The frontier of throughput against the speed for one user, from the highest speed to the highest throughput.
    pub fn frontier(&self) -> Vec<FrontierPoint> {
        let of_server = |(rank, standing): (usize, &Standing)| {
            let each = standing.points.iter();
            each.map(|&point| FrontierPoint {
                rank,
                per_user: point.per_user,
                throughput: self.throughput(standing, point),
            })
            .collect::<Vec<_>>()
        };
        let mut points: Vec<FrontierPoint> = self.standings.iter().enumerate().flat_map(of_server).collect();
        points.sort_by(|a, b| b.per_user.total_cmp(&a.per_user).then(b.throughput.total_cmp(&a.throughput)));
        let mut highest = 0.0;
        points.retain(|point| {
            let is_higher = point.throughput > highest;
            highest = point.throughput.max(highest);
            is_higher
        });
        points
    }

    /// What each value of each setting does. Settings with only one value are left out.
    pub fn effects(&self) -> Vec<Effect> {
        let mut scores: Vec<_> = self
            .standings
            .iter()
            .map(|each| (each.index, &each.settings, self.share_of_best(each)))
            .collect();
        scores.sort_by_key(|&(index, ..)| index);
        effects::of(&scores.into_iter().map(|(_, settings, share)| (settings, share)).collect::<Vec<_>>())
    }
}
