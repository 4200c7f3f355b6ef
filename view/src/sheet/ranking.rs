//! The tables of a ranking of servers.

use loadline_shared::base::format::{DASH, figure, number};
use loadline_shared::plan::By;
use loadline_shared::plan::tune::shown_value as shown;
use loadline_shared::report::ranking::{self, CostBasis, Effect, Place, Ranking};
use loadline_shared::tune::Tune;

use super::{Entry, Head, Line, Sheet, Standing};
use crate::words::ranking as words;

const EFFECTS_NOTE: &str = "“Best with it” is the best candidate that has this value, against the best of all. “Typical \
    change” is the mean over the pairs of candidates that differ only in this setting.";

/// The servers from the best down. `tune` is the tune whose candidates they are, if any.
pub fn standings(ranking: &Ranking, tune: Option<&Tune>) -> Sheet {
    let line = |(rank, standing): (usize, &ranking::Standing)| {
        let is_untried = tune.is_some_and(|tune| tune.candidates[standing.index].is_untried());
        let word = words::place(standing.status).to_owned();
        let status = match standing.status {
            _ if is_untried => Entry::Aside("Not measured".into()),
            Place::Best | Place::Tied => Entry::Mark(word, Standing::Within),
            Place::Worse => Entry::Words(word),
            Place::Failed => Entry::Mark(word, Standing::Over),
        };
        // A sweep that was dropped early may have only an upper bound, with a figure far below the truth.
        let has_figure = standing.status != Place::Worse || !standing.is_vague();
        let against_best = ranking.share_of_best(standing).filter(|_| rank > 0).map(words::change);
        let (load, interval) = match (standing.load, standing.lowest_miss) {
            (Some(load), _) => {
                let high = load.high.map_or("or more".into(), |high| format!("to {}", number(high)));
                let value = Some(load.value).filter(|_| has_figure);
                let load_entry = match ranking.by {
                    By::Rate => Entry::figure(value),
                    By::Concurrency => Entry::Figure(figure(value)),
                };
                (load_entry, format!("{} {high}", number(load.low)))
            }
            // The sweep may have been dropped before it tried a load low enough to pass.
            (None, Some(miss)) => (Entry::Miss("No load passed".into()), format!("below {}", number(miss))),
            (None, None) => (Entry::figure(None), DASH.into()),
        };
        let price = standing.cost.cost_per_hour.map(|price| standing.cost.money(price.get()));
        let cells = vec![
            status,
            Entry::figure(
                standing
                    .score
                    .filter(|_| ranking.basis != CostBasis::None && has_figure)
                    .map(|score| score.value),
            ),
            Entry::Figure(against_best.unwrap_or_default()),
            load,
            Entry::Figure(interval),
            Entry::Figure(standing.cost.gpus.map_or(DASH.into(), |gpus| number(gpus.get() as f64))),
            Entry::Figure(price.unwrap_or(DASH.into())),
        ];
        Line {
            name: format!("{}. {}", rank + 1, standing.name),
            is_total: standing.status == Place::Best,
            cells,
        }
    };
    let columns = vec![
        Head::words(if tune.is_some() { "Candidate" } else { "Run" }),
        Head::words("Status"),
        Head::figures("Score", words::score_unit(ranking)),
        Head::figures("Against best", ""),
        Head::figures(if ranking.has_slo { "SLO load" } else { "Capacity" }, words::load_unit(ranking)),
        Head::figures("95% interval", words::load_unit(ranking)),
        Head::figures("GPUs", ""),
        Head::figures("Price", "per hour"),
    ];
    Sheet::new(
        "Ranking".into(),
        words::method(ranking),
        columns,
        ranking.standings.iter().enumerate().map(line).collect(),
    )
}

/// What each value of each setting does. `None` until two values of some setting can be compared.
pub fn effects(ranking: &Ranking) -> Option<Sheet> {
    let effects = ranking.effects();
    let line = |effect: &Effect| {
        let typical = match effect.factor {
            _ if effect.value == effect.baseline => String::new(),
            Some(factor) => {
                format!("{} from {}={}", words::change(factor), effect.setting, shown(&effect.baseline))
            }
            None => DASH.into(),
        };
        let is_best = effect.best_share == Some(1.0);
        let best = effect
            .best_share
            .map_or(DASH.into(), |share| if is_best { "Best".into() } else { words::change(share) });
        let name = format!("{}={}", effect.setting, shown(&effect.value));
        Line { name, is_total: is_best, cells: vec![Entry::Figure(best), Entry::Words(typical)] }
    };
    let columns =
        vec![Head::words("Setting"), Head::figures("Best with it", ""), Head::words("Typical change")];
    let has_comparison =
        effects.iter().any(|effect| effect.value != effect.baseline && effect.best_share.is_some());
    has_comparison.then(|| {
        Sheet::new("What each setting does".into(), EFFECTS_NOTE, columns, effects.iter().map(line).collect())
    })
}
