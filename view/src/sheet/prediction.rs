//! The tables of a prediction, and of the run that checks one.

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::base::format::{DASH, milliseconds, number, per_second, percent};
use loadline_shared::plan::Plan;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::compare::Member;
use loadline_shared::report::prediction::{
    Answer, CheckedFigure, Hour, LatencyInterval, PredictedLoad, Prediction,
};

use super::{Entry, Head, Line, Sheet, Standing};
use crate::words::prediction::{bottleneck, rate_with_interval};
use crate::words::{self, in_class};

const NO_LOAD: &str = "none meets the objectives";

fn line(name: impl Into<String>, cells: Vec<Entry>) -> Line {
    Line { name: name.into(), is_total: false, cells }
}

/// The predicted SLO load, capacity and bottleneck, beside the measured ones. `plan` is that of the question.
pub fn answer(prediction: &Prediction, plan: &Plan) -> Sheet {
    let row = |name: &str, text: &dyn Fn(&Answer) -> String| {
        line(name, vec![Entry::Words(text(&prediction.answer)), Entry::Aside(text(&prediction.measured))])
    };
    let slo_load = |answer: &Answer| {
        answer.slo_load.as_ref().map_or(DASH.into(), |slo_load| rate_with_interval(slo_load.load))
    };
    let mut rows = Vec::from_iter((!plan.objectives().is_empty()).then(|| row("Within SLO", &slo_load)));
    rows.push(row("Capacity", &|answer| rate_with_interval(answer.capacity.estimate())));
    rows.push(row("Bottleneck", &|answer| bottleneck(answer.bottleneck)));
    let note = "The measured figures are those of one replica, with the run’s own workload and objectives.";
    let columns = vec![Head::words("Figure"), Head::words("Predicted"), Head::words("Measured")];
    Sheet::new("Predicted and measured".into(), note, columns, rows)
}

/// A figure with the ends of its interval, such as `212 (190 to 251)`.
fn with_range(Estimate { value, low, high }: Estimate) -> String {
    let range = high
        .map_or(format!("{} or more", number(low)), |high| format!("{} to {}", number(low), number(high)));
    format!("{} ({range})", number(value))
}

fn latency_name(metric: Metric, percentile: f64) -> String {
    format!("{} p{percentile}", metric.short_name())
}

/// The verdict and the latencies of each load of the question. `None` if it has no load.
pub fn loads(prediction: &Prediction, plan: &Plan) -> Option<Sheet> {
    let objectives = plan.objectives();
    let is_shown = |latency: &&LatencyInterval| match objectives.get(&latency.class) {
        Some(slo) => slo.limit_on(latency.metric).is_some_and(|(share, _)| share.as_percent() == latency.percentile),
        None => latency.percentile > 50.0 && latency.metric != Metric::Stall,
    } || (latency.percentile == 50.0 && latency.metric == Metric::Ttft);
    let name = |latency: &LatencyInterval| {
        in_class(latency_name(latency.metric, latency.percentile), &latency.class, plan.classes.len() > 1)
    };
    let fullest = prediction.loads.iter().max_by_key(|load| load.latencies.len())?;
    let names: Vec<String> = fullest.latencies.iter().filter(is_shown).map(name).collect();
    let row = |load: &PredictedLoad| {
        let verdict = load.verdict.map(|verdict| match (words::verdict(Some(verdict)), load.confident) {
            (name, Some(false)) => format!("Probably {}", name.to_lowercase()),
            (name, _) => name.into(),
        });
        let mut cells = vec![
            Entry::figure(load.seconds),
            Entry::Words(verdict.unwrap_or_default()),
            Entry::Figure(if load.refused > 0.0 { percent(load.refused) } else { String::new() }),
        ];
        cells.extend(names.iter().map(|wanted| {
            let latency = load.latencies.iter().find(|latency| name(latency) == *wanted);
            let range = |latency: &LatencyInterval| Estimate {
                value: latency.ms,
                low: latency.low_ms,
                high: latency.high_ms,
            };
            Entry::Figure(latency.map_or(DASH.into(), |latency| with_range(range(latency))))
        }));
        line(load.rps.map_or("all at once".into(), per_second), cells)
    };
    let mut columns = vec![
        Head::words("Load"),
        Head::figures("Time", "s"),
        Head::words("Verdict"),
        Head::figures("Refused", ""),
    ];
    columns.extend(names.iter().map(|name| Head::figures(name, "ms")));
    let is_overloaded =
        prediction.loads.iter().any(|load| load.seconds.is_none() && load.latencies.is_empty());
    let overload = if is_overloaded {
        " A rate above the capacity has no latencies, because its queue grows without end."
    } else {
        ""
    };
    let title = format!("Predicted latencies on {}", words::prediction::fleet(prediction));
    Some(Sheet::new(
        title,
        format!("The brackets hold the 95% interval.{overload}"),
        columns,
        prediction.loads.iter().map(row).collect(),
    ))
}

/// The replicas for each hour. `None` unless there are several hours.
pub fn hours(prediction: &Prediction) -> Option<Sheet> {
    let hours = prediction.hours.as_ref().filter(|hours| hours.each.len() > 1)?;
    let count = |replicas: Option<u64>| {
        Entry::Figure(replicas.map_or(DASH.into(), |replicas| number(replicas as f64)))
    };
    let row = |hour: &Hour| {
        let cost = hour.replicas.zip(prediction.cost.cost_per_hour);
        let cost =
            cost.map(|(replicas, price)| prediction.cost.money(replicas as f64 * hour.hours * price.get()));
        let cells = [
            Entry::figure(Some(hour.rps)),
            count(hour.replicas),
            count(hour.likely_replicas),
            Entry::Figure(cost.unwrap_or_default()),
        ];
        line(&hour.name, cells.into())
    };
    let columns = vec![
        Head::words("Hour"),
        Head::figures("Demand", "req/s"),
        Head::figures("Replicas", ""),
        Head::figures("Replicas", "no margin"),
        Head::figures("Cost", ""),
    ];
    let note =
        "Both counts include any spare replicas. The time that a replica takes to start is not included.";
    Some(Sheet::new(
        "Predicted replicas for each hour".into(),
        note,
        columns,
        hours.each.iter().map(row).collect(),
    ))
}

/// What the base of a comparison predicts for a run, beside what that run measured. `None` if it predicts nothing.
pub fn check(base: &Member, run: &Member) -> Option<Sheet> {
    let load = |load: Option<Estimate>| load.map_or(NO_LOAD.into(), rate_with_interval);
    let recovery = |seconds: Option<f64>| {
        seconds.map_or("not recovered".into(), |seconds| format!("{} s", number(seconds)))
    };
    let row = |figure: &CheckedFigure| {
        let (name, predicted, measured) = match *figure {
            CheckedFigure::Capacity { predicted, measured } => {
                ("Capacity".into(), load(Some(predicted)), load(Some(measured)))
            }
            CheckedFigure::SloLoad { predicted, measured } => {
                ("Within SLO".into(), load(predicted), load(measured))
            }
            CheckedFigure::Verdict { ref at, predicted, measured, .. } => (
                format!("Verdict at {at}"),
                words::verdict(Some(predicted)).into(),
                words::verdict(Some(measured)).into(),
            ),
            CheckedFigure::Latency { ref at, ref class, metric, percentile, predicted_ms, measured_ms } => (
                in_class(
                    format!("{} at {at}", latency_name(metric, percentile)),
                    class,
                    run.workload.len() > 1,
                ),
                format!("{} ms", with_range(predicted_ms)),
                milliseconds(Some(measured_ms)),
            ),
            CheckedFigure::Recovery { predicted_s, measured_s } => {
                ("Recovery".into(), recovery(predicted_s), recovery(measured_s))
            }
        };
        let agreement = match figure.agrees() {
            Some(true) => Entry::Mark("Agrees".into(), Standing::Within),
            Some(false) => Entry::Mark("Differs".into(), Standing::Over),
            None => Entry::Words(String::new()),
        };
        line(name, vec![Entry::Words(predicted), Entry::Words(measured), agreement])
    };
    let columns =
        vec![Head::words("Figure"), Head::words("Predicted"), Head::words("Measured"), Head::words("Result")];
    let title = format!("Predicted from {}, and measured in {}", base.name, run.name);
    let note = "Two loads agree if their intervals overlap. A latency or a recovery varies too much in one short run to be judged.";
    (!run.predicted.is_empty())
        .then(|| Sheet::new(title, note, columns, run.predicted.iter().map(row).collect()))
}
