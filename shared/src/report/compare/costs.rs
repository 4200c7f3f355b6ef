//! What each of the compared servers costs, where that is said after the runs.

use crate::base::text::Invalid;
use crate::base::units::{Count, Demand, Price};
use crate::plan::Cost;

/// Each list has one value for all the runs, or one for the base and one for each other run.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Costs {
    pub gpus: Vec<Count>,
    pub cost_per_hour: Vec<Price>,
    pub demand: Option<Demand>,
}

impl Costs {
    /// `runs` is how many are set beside the base.
    pub fn check(&self, runs: usize) -> Result<(), Invalid> {
        let lists = [("counts of GPUs", self.gpus.len()), ("prices", self.cost_per_hour.len())];
        match lists.into_iter().find(|&(_, length)| length > 1 && length != runs + 1) {
            None => Ok(()),
            Some((what, length)) => Err(Invalid::new(
                format!("there are {length} {what} for {} servers", runs + 1),
                "Give one for all, or one for each, the base’s first",
            )),
        }
    }

    /// The `own` cost of the `nth` server, with what is said here in its place. The base is the first.
    pub fn over(&self, nth: usize, own: Cost) -> Cost {
        fn of<T: Copy>(list: &[T], nth: usize) -> Option<T> {
            list.get(nth).or(list.first()).copied()
        }
        Cost { gpus: of(&self.gpus, nth), cost_per_hour: of(&self.cost_per_hour, nth), demand: self.demand }
            .or(own)
    }
}
