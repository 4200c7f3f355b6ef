//! What each setting does to the score.

use crate::base::stats::average;
use crate::plan::tune::Settings;

/// What one value of one setting does.
#[derive(Debug, Clone, PartialEq)]
pub struct Effect {
    /// The name of the setting.
    pub setting: String,
    /// The value.
    pub value: String,
    /// The highest score of any server with this value, as a multiple of the best score.
    pub best_share: Option<f64>,
    /// The value that `factor` compares with: the setting's first one that has a score.
    pub baseline: String,
    /// The factor on the score when the baseline is changed to this value and nothing else changes. It is the geometric
    /// mean over all such pairs of servers, and `None` if there is none.
    pub factor: Option<f64>,
}

/// The effects among `servers`, each of which has its settings and its score as a multiple of the best.
pub(super) fn of(servers: &[(&Settings, Option<f64>)]) -> Vec<Effect> {
    let score_of = |wanted: &Settings| servers.iter().find(|(settings, _)| *settings == wanted)?.1;
    let mut effects = Vec::new();
    for (name, _) in servers.first().into_iter().flat_map(|(settings, _)| settings.iter()) {
        let scores_with = |value: &'_ str| -> Vec<(&Settings, f64)> {
            let with_value = servers.iter().filter(|(settings, _)| settings.get(name) == Some(value));
            with_value.filter_map(|&(settings, score)| Some((settings, score?))).collect()
        };
        let mut values: Vec<&str> = Vec::new();
        for value in servers.iter().filter_map(|(settings, _)| settings.get(name)) {
            values.extend((!values.contains(&value)).then_some(value));
        }
        let baseline = values.iter().find(|value| !scores_with(value).is_empty());
        let Some(&baseline) = baseline.filter(|_| values.len() > 1) else { continue };
        let log_factor = |&(settings, score): &(&Settings, f64)| {
            Some((score / score_of(&settings.clone().with(name, baseline))?).ln())
        };
        effects.extend(values.iter().map(|&value| Effect {
            setting: name.into(),
            value: value.into(),
            best_share: scores_with(value).iter().map(|&(_, score)| score).reduce(f64::max),
            baseline: baseline.into(),
            factor: average(scores_with(value).iter().filter_map(log_factor)).map(f64::exp),
        }));
    }
    effects
}
