//! The wording of a prediction. Every sentence and every heading says that its figures are predicted.

mod extrapolation;

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::base::format::{count, interval, number, per_second, percent};
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{Balancer, Plan};
use loadline_shared::report::prediction::{HourlySizing, PredictedRecovery, Prediction, Untrusted};

pub use self::extrapolation::{ExtrapolationText, extrapolations};
use super::diagnosis::bottleneck_title;
use super::{Fact, Headline, Tone, in_class, model, seconds, sizing, subject, workload};

/// Why a run gives no prediction, and what to do.
pub fn untrusted(untrusted: Untrusted) -> Invalid {
    let (cause, remedy): (String, &str) = match untrusted {
        Untrusted::Damaged => (
            "requests.jsonl does not have all the records that the run wrote".into(),
            "Restore the original file",
        ),
        Untrusted::NotASweep => (
            "the run is not a sweep, so it has no model of the server".into(),
            "Make one with `loadline sweep`",
        ),
        Untrusted::NoModel => (
            "the sweep did not fit a model of the server".into(),
            "Sweep again with the default method, and with objectives or with steps",
        ),
        Untrusted::Fallback(fallback) => (
            format!("the sweep has no model to trust, because {}", model::reason(fallback)),
            "Measure the other workload with a sweep of its own",
        ),
        Untrusted::SeveralReplicas => (
            "the sweep measured several replicas together, and a prediction starts from one".into(),
            "Sweep one of them, and ask about more replicas in the prediction",
        ),
        Untrusted::DifferentServers => (
            "no one model explains all the runs, so they do not seem to be of one server".into(),
            "Give only runs of one server with the same settings",
        ),
    };
    Invalid::new(cause, remedy)
}

/// The deployment that a prediction is for, such as `4 replicas behind a round-robin balancer`.
pub fn fleet(prediction: &Prediction) -> String {
    match prediction.replicas {
        1 => "one replica".into(),
        replicas => format!("{} behind {}", count(replicas.into(), "replica"), balancer(prediction.balancer)),
    }
}

fn balancer(balancer: Balancer) -> String {
    format!("a {balancer} balancer")
}

/// Whether nothing bounds the prediction from below.
fn is_open(prediction: &Prediction) -> bool {
    prediction.extrapolations.iter().any(|extrapolation| extrapolation.open_side().is_some())
}

/// A rate with its interval, such as `10.9 req/s (95% interval 10.2 to 11.6)`.
pub(crate) fn rate_with_interval(Estimate { value, low, high }: Estimate) -> String {
    format!("{} ({})", per_second(value), interval(low, high))
}

/// The answer in a sentence. `plan` is that of the question.
pub fn headline(prediction: &Prediction, plan: &Plan) -> Headline {
    let (fleet, answer) = (fleet(prediction), &prediction.answer);
    let would = |verb: &str| format!("Predicted: {fleet} would {verb} ");
    let range = |estimate: Estimate| match is_open(prediction) {
        true => ", or any amount less. The question is too far from what was measured.".into(),
        false => format!(" ({}).", interval(estimate.low, estimate.high)),
    };
    let (before, stress, tone, after) = match answer.slo_load.as_ref().map(|slo_load| slo_load.load) {
        Some(load) if load.value > 0.0 => {
            (would("meet the objectives up to"), per_second(load.value), Tone::Plain, range(load))
        }
        _ if plan.objectives().is_empty() => (
            would("complete at most"),
            per_second(answer.capacity.rps),
            Tone::Plain,
            range(answer.capacity.estimate()),
        ),
        unlikely => {
            let chance = unlikely
                .and_then(|load| load.high)
                .map(|high| format!(" It may meet them up to {}.", per_second(high)));
            (
                would("miss the objectives"),
                "at any load".into(),
                Tone::Fail,
                format!(".{}", chance.unwrap_or_default()),
            )
        }
    };
    Headline { before, stress, tone, after }
}

/// A bottleneck in a few words.
pub(crate) fn bottleneck(bottleneck: Option<Bottleneck>) -> String {
    bottleneck.map_or("not known", bottleneck_title).into()
}

/// What was asked: the workload, the arrivals and the objectives of `plan`.
pub fn question(plan: &Plan) -> Vec<Fact> {
    let mut lines: Vec<Fact> = workload(plan).into_iter().map(|line| ("Workload", line)).collect();
    if plan.kind.trace().is_none() {
        lines.push(("Arrivals", plan.kind.arrival().to_string()));
    }
    let objectives = plan.objectives().into_iter();
    lines.extend(
        objectives.map(|(class, slo)| ("Objectives", in_class(slo.brief(), &class, plan.classes.len() > 1))),
    );
    lines
}

/// The predicted findings that follow the table of figures: the first objective to fail, and the recovery.
pub fn findings(prediction: &Prediction, plan: &Plan) -> Vec<Fact> {
    let first = prediction.answer.slo_load.as_ref().and_then(|slo_load| slo_load.first_to_give_way());
    let first = first.map(|first| {
        (
            "First to fail",
            format!(
                "{} (predicted)",
                in_class(subject(first.objective), &first.class, plan.classes.len() > 1)
            ),
        )
    });
    first.into_iter().chain(prediction.recovery.map(|predicted| ("Recovery", recovery(predicted)))).collect()
}

fn recovery(PredictedRecovery { recovery_s, low_s, high_s, .. }: PredictedRecovery) -> String {
    let Some(median) = recovery_s else {
        let at_best = low_s.map(|low| format!("; at best it takes {}", seconds(low))).unwrap_or_default();
        return format!("predicted not to recover before the pattern ends{at_best}");
    };
    let high = high_s.map_or("the pattern’s end or longer".into(), seconds);
    format!(
        "predicted {} after the burst; one run may take from {} to {high}",
        seconds(median),
        seconds(low_s.unwrap_or(0.0))
    )
}

/// The predicted replicas and costs, as far as they were asked for.
pub fn deployment(prediction: &Prediction) -> Vec<Fact> {
    let cost = prediction.cost;
    let Some((figures, supply)) = prediction.sizing.zip(prediction.supply) else {
        let is_asked = cost.demand.is_some() || prediction.hours.is_some();
        return Vec::from_iter(
            is_asked
                .then(|| ("Replicas", "no number of replicas is predicted to meet the objectives".into())),
        );
    };
    let purpose = match (&prediction.hours, cost.demand) {
        (Some(_), _) => Some("in the busiest hour".to_owned()),
        (None, demand) => demand.map(|demand| format!("to serve {}", per_second(demand.get()))),
    };
    let replicas = purpose.map(|purpose| {
        let (spares, behind) = (sizing::spares(cost), balancer(prediction.balancer));
        match (figures.replicas, figures.likely_replicas) {
            (Some(safe), likely) => {
                let fewer = likely.filter(|&likely| likely < safe);
                let fewer = fewer
                    .map(|likely| format!(" With no safety margin, it takes {}.", number(likely as f64)));
                format!(
                    "{}{spares} {purpose} behind {behind}, predicted.{}{}",
                    number(safe as f64),
                    fewer.unwrap_or_default(),
                    gain_from_balancing(prediction, safe).unwrap_or_default()
                )
            }
            (None, Some(likely)) => {
                format!(
                    "no number is sure to be enough {purpose}. The most likely prediction is {}{spares}.",
                    number(likely as f64)
                )
            }
            (None, None) => format!("no number is predicted to meet the objectives {purpose}"),
        }
    });
    let mut lines = Vec::from_iter(replicas.map(|text| ("Replicas", text)));
    let costs = sizing::costs(cost, &figures, supply).into_iter();
    lines.extend(
        costs
            .chain(prediction.hours.iter().flat_map(|hours| scaling(hours, prediction)))
            .map(|(label, text)| (label, format!("{text} (predicted)"))),
    );
    lines
}

/// A sentence on why each of so many `replicas` takes more than the SLO load in the headline, if it does.
fn gain_from_balancing(prediction: &Prediction, replicas: u64) -> Option<String> {
    let working = replicas.saturating_sub(prediction.cost.spare.unwrap_or(0).into());
    let each = prediction.cost.demand?.get() / working as f64;
    let alone = prediction.answer.slo_load.as_ref()?.load.value;
    (prediction.replicas == 1 && prediction.hours.is_none() && each > alone).then(|| {
        format!(
            " Each takes {}, which is more than one replica alone could, because the balancer evens out the arrivals.",
            per_second(each)
        )
    })
}

/// What following the demand takes, against staying at the peak and against the API.
fn scaling(hours: &HourlySizing, Prediction { cost, .. }: &Prediction) -> Vec<Fact> {
    let amount = |replica_hours: f64, money: Option<f64>| {
        let money = money.map(|money| format!(" and {}", cost.money(money))).unwrap_or_default();
        format!("{} replica-hours{money}", number(replica_hours))
    };
    let totals = hours.replica_hours.zip(hours.replica_hours_at_peak).filter(|_| hours.each.len() > 1);
    let scaling = totals.map(|(scaled, at_peak)| {
        format!(
            "{} by the hour, against {} at the peak throughout, which saves {}",
            amount(scaled, hours.cost),
            amount(at_peak, hours.cost_at_peak),
            percent(1.0 - scaled / at_peak)
        )
    });
    let api =
        hours.api_cost.map(|money| ("API in total", format!("{} for all these requests", cost.money(money))));
    scaling.map(|text| ("Scaling", text)).into_iter().chain(api).collect()
}
