//! The most users that meet one objective. A closed load keeps its own queue steady, so each
//! step's verdict tells more than at a rate, and the verdicts alone bound the answer.

use super::{Estimate, Point};

/// The value is the level that met the objective and that the fewest other steps speak against.
pub(super) fn load(points: &[Point<'_>]) -> Option<Estimate> {
    let levels = |met: bool| points.iter().filter(move |point| point.found.met == Some(met));
    let against = |level: f64| {
        let is_against = |point: &&Point<'_>| point.found.met == Some(point.level > level);
        points
            .iter()
            .filter(is_against)
            .map(|point| if point.found.confident == Some(true) { 3 } else { 1 })
            .sum::<u32>()
    };
    let value = levels(true).map(|point| point.level).min_by_key(|&level| (against(level), level as u64))?;
    let sure =
        |met: bool| levels(met).filter(|point| point.found.confident == Some(true)).map(|point| point.level);
    Some(Estimate {
        value,
        low: sure(true).filter(|&level| level <= value).fold(0.0, f64::max),
        high: sure(false).filter(|&level| level > value).reduce(f64::min),
    })
}
