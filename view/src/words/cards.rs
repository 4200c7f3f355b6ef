//! The top of a result page, as cards. A reader who knows none of loadline's terms should understand them.

use loadline_shared::analysis::{StepReport, Throughput};
use loadline_shared::base::format::{DASH, count, interval, milliseconds, number, per_second};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::By;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::{PerUser, Report};
use loadline_shared::verdict::Verdict;

use super::answer::{BOTTLENECK, NEXT_STEP, capacity_interval, replicas, speed_at_lowest_load};
use super::diagnosis::diagnosis;
use super::limit::{self, steps_with_verdict};
use super::model::{MODEL, model};
use super::next_step::next_step;
use super::throughput::delivered;
use super::{Card, Fact, at_load, load, load_by, naming_fields, quality, sentence, sizing, total_cost};

/// The key figures of a run, as one to three cards.
pub fn cards(report: &Report) -> Vec<Card> {
    if report.is_batch() {
        return vec![super::batch::card(report)];
    }
    let load = if report.meta.sweep { capacity_card(report) } else { throughput_card(report) };
    let mut cards = match report.meta.slo.is_empty() {
        true => [load].into_iter().chain(latency_card(report)).collect(),
        false => vec![slo_card(report), load],
    };
    cards.extend(report.per_user.map(|speed| per_user_card(report, speed)));
    cards
}

/// The cards for the replies, the sizing, the cost, the bottleneck, the model and what to do next, as far as the run shows them.
pub fn conclusions(report: &Report) -> Vec<Card> {
    let first_to_fail = limit::first_to_fail(report).map(|text| format!("First to fail: {text}."));
    let bottleneck = match (diagnosis(report), first_to_fail) {
        (Some(diagnosis), first) => {
            let detail: Vec<String> = first.into_iter().chain([diagnosis.evidence]).collect();
            Some(Card::new(BOTTLENECK, sentence(&diagnosis.title), "", detail.join(" ")))
        }
        (None, first) => first.map(|first| Card::new(BOTTLENECK, "Not known.", "", first)),
    };
    let next_step = next_step(report).map(|text| Card::new(NEXT_STEP, "", "", naming_fields(&text)));
    let model = model(report).map(|text| Card::new(MODEL, "", "", text));
    let of_facts = |title: &'static str, facts: Vec<Fact>| {
        let lines: Vec<String> = facts.into_iter().map(|(label, text)| format!("{label}: {text}.")).collect();
        (!lines.is_empty()).then(|| Card::new(title, "", "", lines.join(" ")))
    };
    let quality = of_facts("Quality of the replies", quality::findings(report));
    let sizing = of_facts("Sizing", sizing(report));
    let cost = total_cost(report).map(|(label, text)| Card::new(label, "", "", sentence(&text)));
    let replicas = replicas(report).map(|(label, text)| Card::new(label, "", "", sentence(&text)));
    [replicas, quality, sizing, cost, bottleneck, model, next_step].into_iter().flatten().collect()
}

/// The card for the SLO load, or else for the steps that pass.
fn slo_card(report: &Report) -> Card {
    let passed = steps_with_verdict(report, Verdict::Pass);
    let (figure, aside, lead) = match &report.slo_load {
        Some(slo_load) => {
            let estimate = slo_load.load;
            let is_lower_bound = estimate.high.is_none() && slo_load.first_to_give_way().is_none();
            let bound = if is_lower_bound { "at least " } else { "" };
            let figure = format!("{bound}{}", load_by(slo_load.by, estimate.value));
            (figure, interval(estimate.low, estimate.high), throughput_at_slo_load(report, slo_load.by))
        }
        None if report.leaks() > 0 => ("None".into(), String::new(), Some(quality::leaked(report.leaks()))),
        None if !report.meta.sweep && !passed.is_empty() => {
            let planned = report.steps.judged().count() + report.steps_not_run;
            let tried = count(planned as u64, if limit::needs_step_names(report) { "step" } else { "load" });
            let (met_at, _) = limit::met_and_missed_at(report);
            (
                format!("{} of {tried}", passed.len()),
                String::new(),
                Some(format!("the server passes {met_at}")),
            )
        }
        None if limit::has_only_chance_passes(report) => (
            "No reliable load".into(),
            String::new(),
            Some("a few steps passed, but probably by chance".into()),
        ),
        None if report.analysis().first_failure().is_some() => {
            ("None of the tested loads".into(), String::new(), None)
        }
        None => (DASH.into(), String::new(), Some("no step has a verdict".into())),
    };
    let stray = limit::stray_failures(report).map(|text| format!("it also fails {text}"));
    let clauses = lead.into_iter().chain(stray).chain(objectives_in_plain_words(report));
    let detail: Vec<String> = clauses.map(|clause| sentence(&clause)).collect();
    Card::new("Load within the objectives", figure, aside, detail.join(" "))
}

/// The objectives, except on errors, without their abbreviations. `None` for a run of several classes, which has too many.
fn objectives_in_plain_words(report: &Report) -> Option<String> {
    let slo = report.meta.slo.values().next().filter(|_| !report.steps.has_several_classes())?;
    let in_words = |&objective: &Objective| match objective {
        Objective::Latency { metric, percentile, limit } => Some(format!(
            "{} within {} ms for {percentile} of {}s",
            metric.long_name().to_lowercase(),
            to_ms(limit),
            objective.counts()
        )),
        Objective::Correct(share) => Some(super::at_least_correct(share)),
        Objective::Errors(_) => None,
    };
    let limits: Vec<String> = slo.objectives().iter().filter_map(in_words).collect();
    (!limits.is_empty()).then(|| format!("objectives: {}", limits.join("; ")))
}

/// What the server delivers at its SLO load: `that is 80% of capacity, 1,200 output tokens/s in total`.
fn throughput_at_slo_load(report: &Report, by: By) -> Option<String> {
    let supply = report.supply()?;
    let rate = (by == By::Concurrency).then(|| per_second(supply.rps));
    let capacity = report.capacity.filter(|capacity| capacity.saturated);
    let share = capacity.map(|capacity| format!("{:.0}% of capacity", 100.0 * supply.rps / capacity.rps));
    let tokens = delivered(report.meta.api, supply.output_tps, report.steps.throughput_at(supply.rps));
    let figures: Vec<String> = [rate, share, tokens].into_iter().flatten().collect();
    (!figures.is_empty()).then(|| format!("that is {}", figures.join(", or ")))
}

fn delivered_sentence(report: &Report, output_tps: Option<f64>, throughput: Throughput) -> String {
    delivered(report.meta.api, output_tps, throughput)
        .map(|text| format!(" That is {text}."))
        .unwrap_or_default()
}

fn capacity_card(report: &Report) -> Card {
    let Some(capacity) = report.capacity else { return Card::new("Capacity", DASH, "", "Not measured.") };
    let (bound, meaning) = match capacity.saturated {
        true => ("", "The most that the server can complete, with no limit on latency."),
        false => ("at least ", "The test ended before the server was full, so it may complete more."),
    };
    Card::new(
        "Capacity",
        format!("{bound}{}", per_second(capacity.rps)),
        capacity_interval(capacity).unwrap_or_default(),
        meaning.to_owned() + &delivered_sentence(report, capacity.output_tps, capacity.throughput),
    )
}

fn throughput_card(report: &Report) -> Card {
    let Some((rps, step)) = report.steps.busiest() else {
        return Card::new("Throughput", DASH, "", "Not measured.");
    };
    let is_highest = report.steps.iter().all(|other| other.figures.achieved_rps <= Some(rps));
    let among = if is_highest { "any step" } else { "a step that ran to its end" };
    let detail = format!(
        "The most that the server completed in {among}.{}",
        delivered_sentence(report, step.figures.output_tps, step.figures.throughput)
    );
    Card::new("Throughput", per_second(rps), format!("load: {}", load(step)), detail)
}

/// The card for the median latencies at the lowest load that was measured.
fn latency_card(report: &Report) -> Option<Card> {
    let has_latency = |step: &StepReport| step.shows_its_load() && step.figures.requests.ok > 0;
    let (_, lightest) = report.steps.by_load().into_iter().find(|(_, step)| has_latency(step))?;
    let median = |metric: Metric| lightest.figures.latency[metric].map(|spread| spread.p50);
    let first = |what: &str, metric: Metric| {
        median(metric).map(|ms| format!(" Its first {what} comes after {}.", milliseconds(Some(ms))))
    };
    let first_token = first("token", Metric::Ttft).or_else(|| first("audio", Metric::Ttfa));
    let detail =
        format!("The median time for a whole reply at the lowest load.{}", first_token.unwrap_or_default());
    Some(Card::new("Reply time", milliseconds(median(Metric::E2el)), at_load(lightest), detail))
}

fn per_user_card(report: &Report, speed: PerUser) -> Card {
    let lowest =
        speed_at_lowest_load(report, speed).map(|text| format!(" It is {text}.")).unwrap_or_default();
    Card::new(
        "Speed for each user",
        format!("{} tokens/s", number(speed.output_tps)),
        at_load(&report.steps[speed.step]),
        format!("How fast the median reply is written, after its first token.{lowest}"),
    )
}
