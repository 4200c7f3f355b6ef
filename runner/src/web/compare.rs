//! Compares runs of the results folder, for the app.

use std::path::PathBuf;

use loadline_shared::base::text::Invalid;
use loadline_view::protocol::Pairing;

use super::ApiResult;
use crate::modes::compare::{self, Base, Compared};
use crate::store::{Results, page};
use crate::terminal;

/// Reads the runs that `pairing` names, and judges them by its objectives.
pub(super) fn read(results: &Results, pairing: &Pairing) -> ApiResult<Compared> {
    let find = |name: &String| {
        let path = results.find(name).map(|run| run.path);
        path.ok_or_else(|| {
            Invalid::value(
                name,
                "a run in the results folder",
                "It may have been deleted. Untick it in the list",
            )
        })
    };
    let paths = |names: &[String]| names.iter().map(find).collect::<Result<Vec<PathBuf>, Invalid>>();
    Ok(compare::read(Base::Runs(paths(&pairing.base)?), &paths(&pairing.runs)?, pairing.chosen_slo()?)?)
}

/// The saved page of a comparison.
pub(super) fn saved_page(results: &Results, pairing: &Pairing) -> ApiResult<String> {
    let compared = read(results, pairing)?;
    let lineup = &compared.lineup;
    // The page is shared, so it has the runs' short names in place of their folders.
    let public = Pairing::of(lineup, &pairing.costs(lineup)?, &pairing.rules()?);
    Ok(page::comparison(lineup, &public, &compared.snapshots()?, terminal::comparison)?)
}
