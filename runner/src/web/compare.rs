//! A comparison of runs in the results folder.

use std::path::PathBuf;
use std::str::FromStr;

use loadline_shared::base::text::{Invalid, List};
use loadline_view::compare::{Comparison, Costs, Rules};
use loadline_view::protocol::Pairing;

use super::Answer;
use crate::modes::compare::{self, Base};
use crate::store::Results;

fn unless_blank<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>, Invalid> {
    Some(text).filter(|text| !text.trim().is_empty()).map(str::parse).transpose()
}

pub(super) fn of(results: &Results, asked: &Pairing) -> Answer<Comparison> {
    let find = |name: &String| {
        let found = results.find(name).map(|run| run.path);
        found.ok_or_else(|| {
            Invalid::value(name, "a run in the results folder", "It may have been deleted; choose another")
        })
    };
    let paths = |names: &[String]| names.iter().map(find).collect::<Result<Vec<PathBuf>, Invalid>>();
    let gates = unless_blank(&asked.gate)?.map_or(Vec::new(), |List(gates)| gates);
    let rules = Rules { max_regression: unless_blank(&asked.max_regression)?, gates };
    let costs = Costs {
        gpus: asked.gpus.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        cost_per_hour: asked.cost_per_hour.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        demand: unless_blank(&asked.demand)?,
    };
    Ok(compare::compare(
        Base::Runs(paths(&asked.base)?),
        &paths(&asked.runs)?,
        unless_blank(&asked.slo)?,
        &costs,
        &rules,
    )?)
}
