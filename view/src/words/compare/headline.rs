//! The headline of a comparison: its outcome, and the figures behind it.

use loadline_shared::base::format::{count, number, percent};
use loadline_shared::base::units::Currency;
use loadline_shared::report::compare::{Cell, Change, Comparison, Finding, Member, Outcome, Row, Subject};
use loadline_shared::report::prediction::CheckedFigure;

use super::{difference, interval, row_name};
use crate::words::{Headline, Tone, sentence};

/// The most differing workload settings that the headline names.
const MAX_NAMED_SETTINGS: usize = 4;

/// The outcome of a comparison, and the figures that decide the outcome.
pub fn headline(comparison: &Comparison) -> Headline {
    if let Some(headline) = of_prediction(comparison).filter(|_| !comparison.is_gate) {
        return headline;
    }
    let (stress, tone) = match comparison.outcome {
        Outcome::DifferentWorkloads => ("The workloads differ", Tone::Fail),
        Outcome::NoVerdict => ("No verdict", Tone::Plain),
        Outcome::TooShort => ("Too short to tell", Tone::Plain),
        Outcome::Regression => ("Regression", Tone::Fail),
        Outcome::NoRegression => ("No regression", Tone::Pass),
        Outcome::NeitherMeetsSlo => ("No run meets the objectives", Tone::Fail),
        Outcome::Worse => ("Worse", Tone::Fail),
        Outcome::Trade => ("A trade-off", Tone::Plain),
        Outcome::Better => ("Better", Tone::Pass),
        Outcome::Tied => ("About the same", Tone::Plain),
    };
    let (rest, further) = match comparison.finding {
        Finding::DifferentWorkloads => (different_workloads(comparison), Vec::new()),
        Finding::CouldNotJudge => (
            after_colon(super::findings::obstacle(comparison).into_iter().map(|obstacle| obstacle.cause)),
            Vec::new(),
        ),
        _ if comparison.has_worse_replies() => worse_replies_wording(comparison),
        _ if comparison.is_gate => gate_wording(comparison),
        _ if comparison.leading_cells().is_empty() => all_figures_wording(comparison),
        _ => slo_load_wording(comparison),
    };
    let further: String = further.iter().map(|text| format!(" {}", sentence(text))).collect();
    Headline { before: String::new(), stress: stress.into(), tone, after: format!("{rest}.{further}") }
}

/// The rest of the headline's first sentence, and any further sentences.
type Wording = (String, Vec<String>);

fn after_colon(clauses: impl IntoIterator<Item = String>) -> String {
    format!(": {}", clauses.into_iter().collect::<Vec<_>>().join("; "))
}

fn different_workloads(comparison: &Comparison) -> String {
    let keys =
        comparison.settings.iter().filter(|setting| setting.is_workload).map(|setting| setting.key.as_str());
    let keys: Vec<&str> = keys.take(MAX_NAMED_SETTINGS).collect();
    format!(" ({}), so these runs cannot be compared fairly", keys.join("; "))
}

/// Whether the runs agree with what the base predicts for their workloads. `None` unless that can be said of every run.
fn of_prediction(comparison: &Comparison) -> Option<Headline> {
    let of_run = |run: &Member| run.predicted.iter().filter_map(CheckedFigure::agrees).reduce(|a, b| a && b);
    let agrees =
        comparison.runs.iter().map(of_run).collect::<Option<Vec<bool>>>()?.into_iter().all(|agrees| agrees);
    let (stress, tone) =
        if agrees { ("The prediction holds", Tone::Pass) } else { ("The prediction misses", Tone::Fail) };
    let verb = if agrees { "agree with" } else { "differ from" };
    let after = format!(
        ": the measured figures {verb} what the base’s model predicts for them. The workloads differ{}.",
        different_workloads(comparison)
    );
    Some(Headline { before: String::new(), stress: stress.into(), tone, after })
}

/// The wording for a comparison in which the text of the replies has regressed.
fn worse_replies_wording(comparison: &Comparison) -> Wording {
    let worst = comparison.cells().filter(|cell| cell.row.gated && cell.is(Change::Worse)).max_by_key(rank);
    let meaning = worst.and_then(|cell| match cell.row.figure.subject {
        Subject::Degenerate => Some("Such a reply is empty, one short piece repeated, or broken characters"),
        Subject::Leaked => Some("Such a reply holds the code of another request"),
        _ => None,
    });
    let is_faster =
        comparison.cells().any(|cell| !cell.row.figure.subject.is_share() && cell.is(Change::Better));
    let speed = is_faster.then_some("A gain in speed does not make up for that");
    (
        after_colon(clearest_change(comparison, Change::Worse)),
        meaning.into_iter().chain(speed).map(Into::into).collect(),
    )
}

/// The wording for a comparison that is a regression gate.
fn gate_wording(comparison: &Comparison) -> Wording {
    let passes = format!("no checked figure is clearly more than {} worse", percent(comparison.threshold));
    let leading = comparison.leading_cells();
    let (rest, mut further) = match (comparison.outcome, comparison.most_doubtful()) {
        (Outcome::Regression, _) => (after_colon(clearest_change(comparison, Change::Worse)), Vec::new()),
        (Outcome::TooShort, Some(doubtful)) => {
            (after_colon([in_run(comparison, doubtful)]), vec![format!("The gate passes, because {passes}")])
        }
        _ if leading.is_empty() => {
            let better =
                clearest_change(comparison, Change::Better).map(|better| format!("Better: {better}"));
            let has_doubt = comparison.miss().is_some() || comparison.unjudged().is_some();
            let is_plain = !has_doubt && clearest_change(comparison, Change::Worse).is_none();
            (after_colon([passes]), better.filter(|_| is_plain).into_iter().collect())
        }
        _ => (after_colon([passes]), leading_clauses(comparison, &leading)),
    };
    if comparison.outcome != Outcome::Regression {
        further.extend(
            clearest_change(comparison, Change::Worse)
                .map(|worse| format!("Worse, but not checked by the gate: {worse}")),
        );
    }
    further.extend(
        miss(comparison).or_else(|| unjudged(comparison)).map(|clause| format!("Note that {clause}")),
    );
    (rest, further)
}

/// The wording for a comparison in which no figure leads, so that all count alike.
fn all_figures_wording(comparison: &Comparison) -> Wording {
    let (better, worse) =
        (clearest_change(comparison, Change::Better), clearest_change(comparison, Change::Worse));
    let doubtful = comparison.most_doubtful();
    let is_about_the_slo = comparison.miss().is_some_and(|(.., base_meets)| base_meets);
    let rest = match comparison.outcome {
        Outcome::NoVerdict => return (after_colon(unjudged(comparison)), Vec::new()),
        Outcome::NeitherMeetsSlo => return (" at any of these loads".into(), Vec::new()),
        Outcome::Worse if is_about_the_slo => return (after_colon(miss(comparison)), Vec::new()),
        Outcome::Trade => after_colon(better.into_iter().chain(worse.map(|worse| format!("but {worse}")))),
        Outcome::Better => after_colon(better),
        Outcome::Regression | Outcome::Worse => after_colon(worse),
        Outcome::TooShort => after_colon(doubtful.map(|cell| in_run(comparison, cell))),
        _ => format!(": every figure is within {} of the base", percent(comparison.threshold)),
    };
    let may_be_worse =
        doubtful.filter(|cell| comparison.outcome == Outcome::Better && cell.is(Change::Unsettled));
    let caveats = may_be_worse.map(|cell| in_run(comparison, cell)).into_iter().chain(miss(comparison));
    (rest, caveats.map(|clause| format!("Note that {clause}")).collect())
}

/// The wording for a comparison that the SLO load and the cost decide.
fn slo_load_wording(comparison: &Comparison) -> Wording {
    if comparison.outcome == Outcome::NeitherMeetsSlo {
        return (" at any load".into(), Vec::new());
    }
    let leading = comparison.leading_cells();
    let is_in_headline = |cell: &Cell<'_>| cell.run == leading[0].run && follows_from_the_slo_load(cell);
    let worse = comparison.cells().filter(|cell| cell.is(Change::Worse) && !is_in_headline(cell));
    let worse = worse.max_by_key(rank).map(|cell| format!("Worse: {}", in_run(comparison, cell)));
    let mut clauses = leading_clauses(comparison, &leading).into_iter();
    (after_colon(clauses.next()), clauses.chain(worse).collect())
}

fn follows_from_the_slo_load(cell: &Cell<'_>) -> bool {
    matches!(cell.row.figure.subject, Subject::SloLoad | Subject::Cost | Subject::PerGpu)
}

fn leading_clauses(comparison: &Comparison, leading: &[Cell<'_>]) -> Vec<String> {
    let clause = |(index, &cell): (usize, &Cell<'_>)| match index {
        0 => in_run(comparison, cell),
        _ => change(comparison, cell),
    };
    leading.iter().enumerate().map(clause).collect()
}

fn miss(comparison: &Comparison) -> Option<String> {
    let (run, load, base_meets) = comparison.miss()?;
    let base = if base_meets { "but the base meets them" } else { "and so does the base" };
    Some(format!("{} misses the objectives at {load}, {base}", run.name))
}

fn unjudged(comparison: &Comparison) -> Option<String> {
    let (run, load) = comparison.unjudged()?;
    Some(format!("{} could not be judged against the objectives at {load}", run.name))
}

/// How a figure has changed, with the run's name if there are several.
fn in_run(comparison: &Comparison, cell: Cell<'_>) -> String {
    match comparison.runs.len() {
        1 => change(comparison, cell),
        _ => format!("in {}, {}", comparison.runs[cell.run].name, change(comparison, cell)),
    }
}

fn change(comparison: &Comparison, cell: Cell<'_>) -> String {
    let Cell { row, reading, .. } = cell;
    let (name, base) = (name_in_sentence(row), row.base.unwrap_or_default());
    let (from, to) = (amount(row, base), amount(row, reading.value));
    let is_slo_load = row.figure.subject == Subject::SloLoad;
    let is_higher = reading.difference.map_or(reading.value > base, |difference| difference > 0.0);
    let size = difference(row, reading).replace(['+', '−'], "");
    let range = reading.low.or(reading.high).map(|_| format!(" (likely range {})", interval(row, reading)));
    let range = range.unwrap_or_default();
    match (row.base == Some(0.0), reading.value == 0.0) {
        (true, true) if is_slo_load => "no load meets the objectives, as in the base".into(),
        (true, false) if is_slo_load => {
            format!("the server meets the objectives up to {to}, and the base meets them at no load")
        }
        (false, true) if is_slo_load => {
            format!("no load meets the objectives, but the base meets them up to {from}")
        }
        _ if row.base.is_none() => format!("{name} is {to}, and the base has no such figure"),
        _ if cell.is_tied(comparison.threshold) => format!("{name} is {to}, against {from} in the base"),
        _ if cell.is(Change::Within) => format!("{name} looks the same, but is uncertain{range}"),
        _ if cell.is_unsettled() => {
            format!("{name} may be {size} {}{range}", if is_higher { "higher" } else { "lower" })
        }
        _ if row.figure.subject == Subject::Leaked => format!("{name} is {to}"),
        _ if row.figure.subject == Subject::Agreement => format!("{name} is {to}"),
        // The change in correct replies is that on the questions which both runs have, and need not be the difference.
        _ if row.figure.subject.is_quality() => {
            format!("{name} {} from {from} to {to}", if is_higher { "rose" } else { "fell" })
        }
        _ => format!("{name} {} by {size}, from {from} to {to}", if is_higher { "rose" } else { "fell" }),
    }
}

/// The name of a row as the subject of a clause.
fn name_in_sentence(row: &Row) -> String {
    match row.figure.subject {
        Subject::Cost => "the cost per million output tokens".into(),
        Subject::Errors if row.at.is_empty() => "the error rate".into(),
        Subject::Errors => format!("the error rate at {}", row.at),
        subject if subject.metric().is_some() => row_name(row),
        Subject::Agreement => "the agreement with the base".into(),
        Subject::WordErrors => "the word error rate".into(),
        subject if subject.is_quality() => format!("the share of {}", with_lower_initial(&row_name(row))),
        _ => format!("the {}", with_lower_initial(&row_name(row))),
    }
}

fn with_lower_initial(name: &str) -> String {
    let (initial, rest) = name.split_at(1);
    initial.to_lowercase() + rest
}

/// A value of a row, with its unit.
fn amount(row: &Row, value: f64) -> String {
    match row.figure.subject {
        Subject::Cost => Currency::write(row.currency, value),
        subject if subject.is_share() => percent(value),
        _ => format!("{} {}", number(value), row.unit),
    }
}

/// The sort key for importance: the figure's subject, whether its percentile is a usual one, and then the distance of
/// its interval from zero.
fn rank(&Cell { row, reading, .. }: &Cell<'_>) -> (usize, bool, u64) {
    let rising = [
        Subject::Capacity,
        Subject::Errors,
        Subject::Cost,
        Subject::SloLoad,
        Subject::Agreement,
        Subject::OutOfTokens,
        Subject::Degenerate,
        Subject::Correct,
        Subject::Leaked,
    ];
    let subject =
        rising.iter().position(|&subject| subject == row.figure.subject).map_or(0, |index| index + 1);
    let nearest =
        [reading.low, reading.high].into_iter().flatten().map(f64::abs).fold(f64::INFINITY, f64::min);
    (subject, row.figure.is_usual(), (nearest * 1e6) as u64)
}

/// Names the figure that shows `change` most clearly, and counts the others. If any such figure is gated, only gated
/// figures count.
fn clearest_change(comparison: &Comparison, change: Change) -> Option<String> {
    let is_in_gate = comparison.cells().any(|cell| cell.row.gated && cell.is(change));
    let all: Vec<Cell<'_>> =
        comparison.cells().filter(|cell| cell.row.gated == is_in_gate && cell.is(change)).collect();
    let best = in_run(comparison, all.iter().copied().max_by_key(rank)?);
    Some(match all.len() as u64 - 1 {
        0 => best,
        1 => format!("{best} (1 more figure is {change})"),
        others => format!("{best} ({} are {change}, counting all percentiles)", count(others, "more figure")),
    })
}
