//! One step as the flat file of `vllm bench serve --save-result`, which existing dashboards read.

use loadline_shared::base::stats::Gaps;
use loadline_shared::base::units::{Count, to_ms};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::summary::{SampleOutcome, StepSummary};
use loadline_shared::verdict::Verdict;
use serde_json::{Map, Value, json};
use statrs::statistics::Statistics;

/// The index of the step that represents a run: the passing step with the highest throughput, or, if no step passes,
/// the best complete step.
pub fn chosen_step(report: &Report) -> Option<usize> {
    let rank = |index: &usize| {
        let step = &report.steps[*index];
        let is_complete = step.whole && step.figures.requests.ok > 0;
        // A pass above a sweep's SLO load was chance.
        let is_within = report.analysis().slo_level().is_none_or(|level| step.level() <= level);
        let has_passed = step.kind.is_judged() && step.figures.verdict == Some(Verdict::Pass) && is_within;
        (
            (has_passed, is_complete, !step.lost_task, step.kind.is_judged()),
            step.figures.achieved_rps.unwrap_or(0.0),
        )
    };
    (0..report.steps.len()).max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
}

pub(super) fn write(run: &Snapshot, report: &Report, index: Option<usize>) -> String {
    let Some(index) = index.or_else(|| chosen_step(report)) else { return "{}\n".into() };
    let (step, measured) = (&report.steps[index], &run.summary.steps[index]);
    let (figures, meta) = (&step.figures, &report.meta);
    let served = figures.requests.ok as f64;
    let measured_means = || [figures.input_tokens, figures.output_tokens].map(|tokens| Some(tokens?.mean));
    let means = measured.given.as_ref().map_or_else(measured_means, |given| given.mean_lengths());
    let [input, output] = means.map(|mean| Some((mean? * served).round() as u64));
    let input_tps = means[0].zip(figures.achieved_rps).map(|(tokens, rps)| tokens * rps);
    let backend = match run.plan.api() {
        Api::Completions => "openai".into(),
        Api::Messages => "anthropic-messages".into(),
        api => format!("openai-{api}"),
    };
    let digits: String = step.started_at.chars().filter(char::is_ascii_digit).collect();
    let flat = json!({
        "date": digits.get(..8).zip(digits.get(8..14)).map(|(day, time)| format!("{day}-{time}")),
        "endpoint_type": backend,
        "backend": backend,
        "label": meta.labels.get("label").map(|label| &label.0).or(report.is_batch().then_some(&step.name)),
        "model_id": meta.model,
        "tokenizer_id": meta.lengths.tokenizer.as_ref().or(meta.model.as_ref()),
        "num_prompts": figures.requests.total(),
        "request_rate": figures.offered_rps.map(Value::from).or((step.kind != StepKind::Trace).then(|| "inf".into())),
        "burstiness": match meta.arrival {
            Arrival::Poisson => json!(1.0),
            Arrival::Gamma(shape) => json!(shape),
            Arrival::Constant => json!("inf"),
        },
        "max_concurrency": step.concurrency.or(run.plan.limits.max_concurrency.map(Count::get)),
        "duration": step.seconds,
        "completed": figures.requests.ok,
        "failed": figures.requests.error,
        "total_input_tokens": input,
        "total_output_tokens": output,
        "request_throughput": figures.achieved_rps,
        // vLLM defines goodput as attainment × throughput.
        "request_goodput": figures.attainment.zip(figures.achieved_rps).map(|(share, rps)| share * rps),
        "output_throughput": figures.output_tps,
        "total_token_throughput": input_tps.zip(figures.output_tps).map(|(input, output)| input + output),
    });
    let mut flat: Map<String, Value> = flat.as_object().cloned().unwrap_or_default();
    for metric in [Metric::Ttft, Metric::Tpot, Metric::Itl, Metric::E2el] {
        // Dashboards divide by every key with `tpot` in it, so what was not measured is left out.
        let Some(latency) = figures.latency[metric].filter(|latency| latency.p50 > 0.0) else { continue };
        let deviation = deviation(measured, metric).filter(|&ms| ms > 0.0);
        let values = [
            ("mean", Some(latency.mean)),
            ("median", Some(latency.p50)),
            ("std", deviation),
            ("p90", latency.p90),
            ("p95", latency.p95),
            ("p99", latency.p99),
        ];
        flat.extend(
            values
                .into_iter()
                .filter_map(|(name, value)| Some((format!("{name}_{metric}_ms"), value?.into()))),
        );
    }
    // Labels become top-level keys, as vLLM's `--metadata` does.
    for (key, value) in meta.labels.iter().filter(|(key, _)| !key.contains("tpot") && !key.ends_with("_ms")) {
        flat.entry(key).or_insert(value.0.clone().into());
    }
    Value::Object(flat).to_string() + "\n"
}

/// The population standard deviation of a metric in milliseconds, which is NumPy's default.
fn deviation(step: &StepSummary, metric: Metric) -> Option<f64> {
    if metric == Metric::Itl {
        return Some(
            step.classes.values().map(|class| &class.gaps).fold(Gaps::default(), Gaps::merge).deviation(),
        );
    }
    let values = step
        .samples()
        .filter(|sample| sample.outcome == SampleOutcome::Ok)
        .filter_map(|sample| sample.figure(metric));
    Some(values.map(to_ms).population_std_dev()).filter(|ms| ms.is_finite())
}
