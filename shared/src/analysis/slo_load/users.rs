//! Estimates the most users that meet one objective. A closed load keeps its own queue steady, so a verdict is more
//! reliable than at a rate, and the verdicts alone bound the answer.

use super::{Estimate, Point};

/// The estimate is the number of users that met the objective and that the fewest other steps contradict. A confident
/// verdict counts three times.
pub(super) fn load(points: &[Point<'_>]) -> Option<Estimate> {
    let levels = |met: bool| points.iter().filter(move |point| point.result.met == Some(met));
    let against = |level: f64| {
        let is_against = |point: &&Point<'_>| point.result.met == Some(point.level > level);
        points
            .iter()
            .filter(is_against)
            .map(|point| if point.result.confident == Some(true) { 3 } else { 1 })
            .sum::<u32>()
    };
    let value = levels(true).map(|point| point.level).min_by_key(|&level| (against(level), level as u64))?;
    let confident =
        |met: bool| levels(met).filter(|point| point.result.confident == Some(true)).map(|point| point.level);
    Some(Estimate {
        value,
        low: confident(true).filter(|&level| level <= value).fold(0.0, f64::max),
        high: confident(false).filter(|&level| level > value).reduce(f64::min),
    })
}
