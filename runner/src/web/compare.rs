//! Compares runs of the results folder, for the app.

use std::path::PathBuf;
use std::str::FromStr;

use loadline_shared::base::text::{Invalid, List};
use loadline_shared::report::compare::{Comparison, Costs, Rules};
use loadline_view::protocol::Pairing;

use super::ApiResult;
use crate::modes::compare::{self, Base};
use crate::store::Results;

fn unless_blank<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>, Invalid> {
    Some(text).filter(|text| !text.trim().is_empty()).map(str::parse).transpose()
}

/// Parses the compare form, and compares the runs that it names.
pub(super) fn of(results: &Results, form: &Pairing) -> ApiResult<Comparison> {
    let find = |name: &String| {
        let path = results.find(name).map(|run| run.path);
        path.ok_or_else(|| {
            Invalid::value(name, "a run in the results folder", "It may have been deleted; choose another")
        })
    };
    let paths = |names: &[String]| names.iter().map(find).collect::<Result<Vec<PathBuf>, Invalid>>();
    let gates = unless_blank(&form.gate)?.map_or(Vec::new(), |List(gates)| gates);
    let rules = Rules { max_regression: unless_blank(&form.max_regression)?, gates };
    let costs = Costs {
        gpus: form.gpus.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        cost_per_hour: form.cost_per_hour.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        demand: unless_blank(&form.demand)?,
    };
    Ok(compare::compare(
        Base::Runs(paths(&form.base)?),
        &paths(&form.runs)?,
        unless_blank(&form.slo)?,
        &costs,
        &rules,
    )?)
}
