//! The wording of what the checks found in the text of a run's replies.

use loadline_shared::analysis::RunQuality;
use loadline_shared::analysis::warning::Warning;
use loadline_shared::analysis::warning::quality::{QualityWarning, Rise};
use loadline_shared::base::format::{attainment, count, number, percent};
use loadline_shared::log::check::Defect;
use loadline_shared::report::Report;
use loadline_shared::summary::Quality;
use loadline_shared::verdict::Tally;
use loadline_shared::verdict::confidence::{ShareEstimate, share_within};

use super::{Fact, listed, load};

pub(super) const AFTER_A_LEAK: &str = "Do not serve users with this server until the cause is found. Look at its prefix cache and its batching, and at any gateway or cache in front of it. --save-replies keeps the text of such replies.";

pub(super) const TO_GRADE: &str =
    "Run it again with --canaries 5%, or name the answers of a dataset with --expect-field.";
/// The headline mentions wrong replies if at most this share is right, among at least [`MIN_GRADED`].
const MAX_SHARE_FOR_CAVEAT: f64 = 0.1;
const MIN_GRADED: u64 = 10;

/// A number of replies: `1 reply`, or `1,200 replies`.
fn replies(count: u64) -> String {
    format!("{} {}", number(count as f64), if count == 1 { "reply" } else { "replies" })
}

/// The clause on replies that leaked: `2 replies held the code of another request`.
pub(super) fn leaked(count: u64) -> String {
    format!("{} held the code of another request", replies(count))
}

/// A share with its interval: `82% (likely 75% to 88%)`.
pub(super) fn with_interval(share: ShareEstimate) -> String {
    format!("{} (likely {} to {})", attainment(share.value), attainment(share.low), attainment(share.high))
}

/// The lines of the answer: leaks, grades, and replies that are nothing but one repeated piece.
pub(super) fn findings(report: &Report) -> Vec<Fact> {
    let Some(quality) = &report.quality else { return Vec::new() };
    let leak = quality.first_leak.map(|id| {
        ("Leak", format!("{}; the first is request {id} in requests.jsonl", leaked(quality.counts.leaked)))
    });
    let repeated = (quality.with(Defect::Repeated) > 0).then(|| ("Replies", defects(quality)));
    [
        leak,
        grades_by_load(report).or_else(|| grades(quality.counts, report)).map(|text| ("Correct", text)),
        quality.counts.word_error_rate().map(|rate| {
            (
                "Word errors",
                format!(
                    "{} of {} spoken in the whole run",
                    percent(rate),
                    count(quality.counts.spoken_words, "word")
                ),
            )
        }),
        repeated,
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The lines that matter less: the canaries by depth, and defects that a healthy model may also have.
pub(super) fn details(report: &Report) -> Vec<Fact> {
    let Some(quality) = &report.quality else { return Vec::new() };
    let ranges = quality.by_depth.iter().map(|range| {
        format!(
            "{} of {} at {}–{}%",
            number(range.correct as f64),
            number(range.graded as f64),
            range.from,
            range.to
        )
    });
    let by_depth = format!(
        "found in the whole run, by the code’s depth in the prompt: {}",
        ranges.collect::<Vec<_>>().join(", ")
    );
    let lines = [
        (!quality.by_depth.is_empty()).then_some(("Canaries", by_depth)),
        (quality.with(Defect::Repeated) == 0).then(|| ("Replies", defects(quality))),
    ];
    lines.into_iter().flatten().collect()
}

/// The sentence that a headline ends with if the figures are those of a server that writes nonsense.
pub(super) fn caveat(report: &Report) -> &'static str {
    match &report.quality {
        Some(quality) if quality.is_nearly_all_repeated() => {
            " But nearly all of its replies are nothing but one piece of text, repeated."
        }
        Some(RunQuality { counts, .. })
            if counts.graded >= MIN_GRADED
                && counts.correct_share() <= Some(MAX_SHARE_FOR_CAVEAT)
                && !judges_correctness(report) =>
        {
            " But nearly all of its graded replies are wrong."
        }
        _ => "",
    }
}

fn judges_correctness(report: &Report) -> bool {
    report.meta.slo.values().any(|slo| slo.on_correctness().is_some())
}

/// The shares of correct replies below and above the load from which they fall. One share of both would hide that.
fn grades_by_load(report: &Report) -> Option<String> {
    report.warnings.iter().find_map(|warning| {
        let Warning::Quality(QualityWarning::WrongUnderLoad(rise)) = warning else { return None };
        let [below, above] = [rise.below, rise.above].map(|wrong| attainment(1.0 - wrong));
        Some(format!("{above} of graded replies {}, and {below} at lighter loads", from_load(report, *rise)))
    })
}

/// Where a rise begins: `from 16 users up`.
pub(super) fn from_load(report: &Report, rise: Rise) -> String {
    let step = &report.steps[rise.step];
    if step.kind.is_judged() { format!("from {} up", load(step)) } else { "at full load".into() }
}

fn grades(
    quality @ Quality { graded, correct, out_of_tokens, .. }: Quality,
    report: &Report,
) -> Option<String> {
    let share = share_within(Tally { within: correct, missed: quality.wrong() }, 1.0)?;
    let apart =
        (out_of_tokens > 0).then(|| format!("; {} more ran out of tokens", number(out_of_tokens as f64)));
    // An objective gives an interval of its own, for each step.
    let share = if judges_correctness(report) { attainment(share.value) } else { with_interval(share) };
    Some(format!("{share} of {} graded in the whole run{}", replies(graded), apart.unwrap_or_default()))
}

fn defects(quality: &RunQuality) -> String {
    let Quality { checked, degenerate, .. } = quality.counts;
    if degenerate == 0 {
        return format!("none of the {} checked is empty, repeated or broken", number(checked as f64));
    }
    let each =
        quality.defects.iter().map(|(&kind, &count)| format!("{} {}", number(count as f64), defect(kind)));
    let advice = match quality.is_nearly_all_repeated() || quality.counts.spoken_words > 0 {
        true => "",
        false => ". Random prompts make healthy models write some such replies, so compare with another run",
    };
    format!(
        "{} of the {} checked are degenerate: {}{advice}",
        percent(quality.counts.degenerate_share().unwrap_or_default()),
        number(checked as f64),
        listed(&each.collect::<Vec<_>>())
    )
}

/// What a degenerate reply is like, as words that follow a number of replies.
pub fn defect(defect: Defect) -> &'static str {
    match defect {
        Defect::Empty => "empty",
        Defect::Repeated => "nothing but one repeated piece",
        Defect::Looping => "ending in a loop",
        Defect::Broken => "with broken characters",
    }
}
