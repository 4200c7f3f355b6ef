//! The wording of a tune.

use loadline_shared::base::format::{about, count};
use loadline_shared::base::text::excerpt;
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::ranking::{Place, Ranking};
use loadline_shared::tune::{Activity, Candidate, Ending, Purpose, Stage, Tune, race};

use super::{Fact, Headline, Tone, compare, listed, ranking, sentence};

const MAX_SETTINGS_CHARS: usize = 120;
const RESUME: &str = "Run the same command with the same `--out` to go on.";

/// The title of a tune: `Tune of tp and seqs`.
pub fn title(tune: &Tune) -> String {
    let first = tune.candidates.first().into_iter().flat_map(|candidate| candidate.settings.iter());
    let names: Vec<String> = first.map(|(name, _)| name.into()).collect();
    format!("Tune of {}", excerpt(&listed(&names), MAX_SETTINGS_CHARS))
}

/// The answer of a tune. `ranking` must be the tune's.
pub fn headline(tune: &Tune, ranking: &Ranking) -> Headline {
    let is_complete = tune.ending.is_some() && !tune.candidates.iter().any(Candidate::is_untried);
    let is_final = is_complete && matches!(tune.ending, Some(Ending::Done | Ending::Limit));
    ranking::recommendation(ranking, is_final).unwrap_or_else(|| {
        let stress = match (ranking.with(Place::Worse).next().is_some(), is_complete) {
            (true, true) => "meets the SLO at any measured load",
            (true, false) => "has met the SLO so far",
            (false, true) => "could be measured",
            (false, false) => "has been measured yet",
        };
        let tone = if is_complete { Tone::Fail } else { Tone::Plain };
        Headline { before: "No candidate ".into(), stress: stress.into(), tone, after: ".".into() }
    })
}

/// The command that starts the best candidate's server.
pub fn command<'a>(tune: &'a Tune, ranking: &Ranking) -> Option<&'a str> {
    tune.candidates[ranking.best()?.index].command.as_deref()
}

/// Lines on the workload, the objectives and the work that was done.
pub fn conditions(tune: &Tune) -> Vec<Fact> {
    let of_class = |(name, slo): &(String, Option<_>)| {
        let limits = compare::limits(slo.as_ref()?);
        Some(if tune.classes.len() > 1 { format!("{name}: {limits}") } else { limits })
    };
    let objectives: Vec<String> = tune.classes.iter().filter_map(of_class).collect();
    let objectives = if objectives.is_empty() { "None".into() } else { objectives.join("; ") };
    let mut facts = vec![("Workload", tune.workload.join("; ")), ("Objectives", objectives)];
    let (sweeps, time) = (tune.sweeps().count() as u64, tune.sweeps().map(|sweep| sweep.time).sum());
    facts
        .extend((sweeps > 0).then(|| ("Measured", format!("{} in {}", count(sweeps, "sweep"), about(time)))));
    facts
}

/// Which candidate is being worked on, and why: `Candidate 2 of 6 (tp=1, seqs=128), a first look`.
pub fn assignment(tune: &Tune, Activity { candidate, purpose, .. }: &Activity) -> String {
    let why = match purpose {
        Purpose::Screen => "a first look",
        Purpose::Refine => "a closer look",
        Purpose::Confirm => "the leader once more",
    };
    let settings = &tune.candidates[*candidate].settings;
    format!("Candidate {} of {} ({settings}), {why}", candidate + 1, tune.candidates.len())
}

/// What a tune is doing, and how long it has left.
pub fn activity(tune: &Tune) -> Option<String> {
    let activity = tune.activity.as_ref()?;
    let stage = match activity.stage {
        Stage::Starting => "waiting for the server to start",
        Stage::Sweeping => "sweeping",
        Stage::Stopping => "stopping the server",
    };
    let left = tune.time_left.map(|left| format!(" From this candidate on, the tune takes {}.", about(left)));
    Some(format!("{}: {stage}.{}", assignment(tune, activity), left.unwrap_or_default()))
}

/// Why a candidate whose status is `failed` has no figures, as a sentence.
pub fn problem(candidate: &Candidate) -> String {
    match (&candidate.failure, candidate.sweeps.last()) {
        (Some(failure), _) => sentence(&failure.cause),
        (None, Some(sweep)) => sweep.headline.clone(),
        (None, None) => "It has not been measured.".into(),
    }
}

/// The candidates that were tried and could not be measured.
pub fn failed<'a>(tune: &'a Tune, ranking: &'a Ranking) -> impl Iterator<Item = &'a Candidate> {
    let candidates = ranking.with(Place::Failed).map(|standing| &tune.candidates[standing.index]);
    candidates.filter(|candidate| !candidate.is_untried())
}

/// Reasons to doubt the ranking. `is_running` says whether the tune is still going.
pub fn warnings(tune: &Tune, ranking: &Ranking, is_running: bool) -> Vec<WarningText> {
    let mut warnings = Vec::from_iter((!is_running).then(|| incomplete(tune)).flatten());
    if !tune.varied_workload.is_empty() {
        let flags: Vec<String> = tune.varied_workload.iter().map(|flag| format!("`--{flag}`")).collect();
        warnings.push(WarningText::new(
            "workloads_differ",
            &format!("The candidates do different work, because they differ in {}.", listed(&flags)),
            "A candidate with lighter requests ranks higher for that reason alone.",
        ));
    }
    warnings.extend(ranking::warnings(ranking));
    // A doubt about a candidate matters even if it lost, since the doubt may be why it lost.
    for candidate in tune.candidates.iter().filter(|candidate| candidate.failure.is_none()) {
        let of_run = candidate.sweeps.last().into_iter().flat_map(|sweep| &sweep.warnings);
        let named = |warning: &WarningText| WarningText {
            code: warning.code.clone(),
            message: format!("{}: {}", candidate.settings, warning.message),
        };
        warnings.extend(of_run.map(named));
    }
    warnings
}

/// A warning if the tune ended before it had done all that its ranking needs.
fn incomplete(tune: &Tune) -> Option<WarningText> {
    let how = match tune.ending {
        Some(Ending::Done) => {
            return race::next(tune).map(|_| {
                WarningText::new(
                    "leader_unconfirmed",
                    "The tune spent its time on other candidates, because it had other objectives or prices.",
                    "Tune again with these, to measure the new leader and its rivals closely.",
                )
            });
        }
        Some(Ending::Limit) => "used up its limits",
        Some(Ending::Interrupted) => "was interrupted",
        Some(Ending::Error) => "was ended by an error",
        None => "did not finish",
    };
    let left = match tune.candidates.iter().filter(|candidate| candidate.is_untried()).count() {
        0 => "before it had measured the leader and its rivals again".into(),
        untried => format!("with {} still to measure", count(untried as u64, "candidate")),
    };
    Some(WarningText::new("tune_unfinished", &format!("The tune {how}, {left}."), RESUME))
}
