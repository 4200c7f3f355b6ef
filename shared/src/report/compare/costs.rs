//! The costs of the compared servers, when they are given after the runs.

use crate::base::text::Invalid;
use crate::base::units::{Count, Demand, Price};
use crate::plan::Cost;

/// The sizing flags of a comparison. Each list has one value for all the runs, or one for the base and one for each
/// other run.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Costs {
    /// The GPUs of each server.
    pub gpus: Vec<Count>,
    /// The price of each server for an hour.
    pub cost_per_hour: Vec<Price>,
    /// The requests a second to size for.
    pub demand: Option<Demand>,
}

impl Costs {
    /// Refuses lists whose length does not fit the number of `runs` beside the base.
    pub fn check(&self, runs: usize) -> Result<(), Invalid> {
        let lists = [("GPU counts", self.gpus.len()), ("prices", self.cost_per_hour.len())];
        match lists.into_iter().find(|&(_, length)| length > 1 && length != runs + 1) {
            None => Ok(()),
            Some((what, length)) => Err(Invalid::new(
                format!("there are {length} {what} for {} servers", runs + 1),
                "Give one value for all the servers, or one for each server with the base first",
            )),
        }
    }

    /// The cost of the base, and then that of each of the other `runs`.
    pub fn of_each(&self, runs: usize) -> Vec<Cost> {
        fn of<T: Copy>(list: &[T], nth: usize) -> Option<T> {
            list.get(nth).or(list.first()).copied()
        }
        let cost = |nth| Cost {
            gpus: of(&self.gpus, nth),
            cost_per_hour: of(&self.cost_per_hour, nth),
            demand: self.demand,
            ..Cost::default()
        };
        (0..=runs).map(cost).collect()
    }
}
