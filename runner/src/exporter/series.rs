//! The series that a run serves. Those that begin with `gen_ai` follow version 1.41 of OpenTelemetry's semantic
//! conventions for generative AI.

use std::collections::HashMap;

use loadline_shared::control::conductor::Progress;
use loadline_shared::load::step::Load;
use loadline_shared::log::record::{Outcome, Record};
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::Sample;
use prometheus::core::Collector;
use prometheus::{CounterVec, Gauge, HistogramOpts, HistogramVec, Opts, Registry};

/// The labels that say what kind of request a series counts, and where it went.
const REQUEST_LABELS: [&str; 6] = [
    "gen_ai_operation_name",
    "gen_ai_provider_name",
    "gen_ai_request_model",
    "server_address",
    "server_port",
    "class",
];
const VALID: &str = "the names are valid and differ from each other";

pub struct Series {
    pub registry: Registry,
    /// The values of `REQUEST_LABELS`, by the name of the class and then of the replica.
    label_values: HashMap<String, HashMap<Option<String>, Vec<String>>>,
    requests: CounterVec,
    retries: CounterVec,
    items: CounterVec,
    audio: CounterVec,
    duration: HistogramVec,
    first_chunk: HistogramVec,
    chunk_gaps: HistogramVec,
    tpot: HistogramVec,
    tokens: HistogramVec,
    in_flight: Gauge,
    rate: Gauge,
    users: Gauge,
}

/// The bounds from 1.25 ms to 655 s. They are those that the conventions advise, with more beyond and between them.
fn seconds_buckets() -> Vec<f64> {
    (-3..17)
        .map(|power| 2f64.powi(power))
        .flat_map(|factor| [factor / 100.0, factor * 1.5 / 100.0])
        .take(39)
        .collect()
}

/// The name of an API's operation. The conventions have none for reranking or for audio.
fn operation(api: Api) -> String {
    match api {
        Api::Chat | Api::Responses | Api::Messages => "chat".into(),
        Api::Completions => "text_completion".into(),
        other => other.to_string(),
    }
}

fn label_values(plan: &Plan) -> HashMap<String, HashMap<Option<String>, Vec<String>>> {
    let target = &plan.target;
    let names = target.replica_names().into_iter().map(Some).chain([None]);
    // The simulated server has no URL.
    let urls = target
        .replicas(target.endpoint())
        .into_iter()
        .map(|endpoint| Some(endpoint.models_url()))
        .chain([None]);
    let replicas: Vec<_> = names.zip(urls).take(target.other_replicas.len() + 1).collect();
    let provider = if plan.api() == Api::Messages { "anthropic" } else { "openai" };
    let classes = plan.classes.iter().map(|class| {
        let model = class.model.clone().or(target.model.clone()).unwrap_or_default();
        let each = replicas.iter().map(|(name, url)| {
            let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
            let port = url.as_ref().and_then(|url| url.port_or_known_default()).map(|port| port.to_string());
            let values = [
                operation(plan.api()),
                provider.into(),
                model.clone(),
                host.into(),
                port.unwrap_or_default(),
                class.name.clone(),
            ];
            (name.clone(), values.into())
        });
        (class.name.clone(), each.collect())
    });
    classes.collect()
}

/// The run's version and its labels, as labels of Prometheus.
fn run_labels(plan: &Plan) -> HashMap<String, String> {
    let name = |key: &str| format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let labels = plan.labels.iter().map(|(key, value)| (name(key), value.0.clone()));
    labels.chain([("version".into(), env!("CARGO_PKG_VERSION").into())]).collect()
}

fn registered<T: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<T>) -> T {
    let collector = collector.expect(VALID);
    registry.register(Box::new(collector.clone())).expect(VALID);
    collector
}

/// The `values` of `REQUEST_LABELS`, followed by the values of `more` labels that only one series has.
fn with_more_labels<'a>(values: &'a [String], more: &[&'a str]) -> Vec<&'a str> {
    values.iter().map(String::as_str).chain(more.iter().copied()).collect()
}

impl Series {
    pub fn new(plan: &Plan) -> Self {
        let registry = Registry::new();
        let labels = |more: &[&'static str]| [&REQUEST_LABELS, more].concat();
        let counter = |name: &str, help: &str, more| {
            registered(&registry, CounterVec::new(Opts::new(name, help), &labels(more)))
        };
        let histogram = |name: &str, help: &str, buckets: Vec<f64>, more| {
            registered(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), &labels(more)),
            )
        };
        let seconds = |name: &str, help: &str, more| histogram(name, help, seconds_buckets(), more);
        let gauge = |name: &str, help: &str| registered(&registry, Gauge::new(name, help));
        let info = Opts::new("loadline_run_info", "Always 1. The labels are those of the run.")
            .const_labels(run_labels(plan));
        registered(&registry, Gauge::with_opts(info)).set(1.0);
        let series = Self {
            label_values: label_values(plan),
            requests: counter(
                "loadline_requests_total",
                "The requests that have ended.",
                &["outcome", "measured"],
            ),
            retries: counter("loadline_retries_total", "The attempts that failed and were made again.", &[]),
            items: counter("loadline_items_total", "The texts that were embedded or reranked.", &[]),
            audio: counter("loadline_audio_seconds_total", "The audio that was transcribed or spoken.", &[]),
            duration: seconds(
                "gen_ai_client_operation_duration_seconds",
                "The time from writing a request to the end of its reply, or to its failure.",
                &["error_type"],
            ),
            first_chunk: seconds(
                "gen_ai_client_operation_time_to_first_chunk_seconds",
                "The time from writing a request to its first token or its first audio.",
                &[],
            ),
            chunk_gaps: seconds(
                "gen_ai_client_operation_time_per_output_chunk_seconds",
                "The gaps between the chunks of a reply.",
                &[],
            ),
            tpot: seconds(
                "loadline_time_per_output_token_seconds",
                "The time per output token of a reply, after its first.",
                &[],
            ),
            tokens: histogram(
                "gen_ai_client_token_usage",
                "The input or the output tokens of a request.",
                (0..14).map(|power| 4f64.powi(power)).collect(),
                &["gen_ai_token_type"],
            ),
            in_flight: gauge("loadline_requests_in_flight", "The requests that have started and not ended."),
            rate: gauge("loadline_offered_requests_per_second", "The rate of an open load, or 0."),
            users: gauge("loadline_users", "The users of a closed load, or 0."),
            registry: registry.clone(),
        };
        // A counter that is first scraped above zero would lose its first requests to `increase`.
        for values in series.label_values.values().flat_map(HashMap::values) {
            series.retries.with_label_values(values);
            for outcome in [Outcome::Ok, Outcome::Error, Outcome::Cancelled, Outcome::Abandoned] {
                for measured in ["true", "false"] {
                    let labels = [&outcome.to_string(), measured];
                    series.requests.with_label_values(&with_more_labels(values, &labels));
                }
            }
        }
        series
    }

    pub fn set_load(&self, progress: Option<Progress>) {
        let (rate, users) = match progress.as_ref().map(|progress| (progress.step.load, progress.elapsed)) {
            Some((Load::Open(pace), elapsed)) => (pace.rate_at(elapsed), 0),
            Some((Load::Closed(users), _)) => (0.0, users.count),
            None => (0.0, 0),
        };
        self.rate.set(rate);
        self.users.set(users as f64);
        self.in_flight.set(progress.map_or(0, |progress| progress.in_flight) as f64);
    }

    /// Counts an attempt. Only the last attempt at a request has its latencies counted, as in a report.
    pub fn add(&self, record: &Record) {
        let Some(values) =
            self.label_values.get(&record.class).and_then(|of_class| of_class.get(&record.replica))
        else {
            return;
        };
        if !record.is_last() {
            return self.retries.with_label_values(values).inc();
        }
        self.requests
            .with_label_values(&with_more_labels(
                values,
                &[&record.outcome.to_string(), &record.measured.to_string()],
            ))
            .inc();
        let sample = Sample::from(record);
        let duration = match record.outcome {
            Outcome::Ok => sample.figure(Metric::E2el),
            Outcome::Error => sample.served(),
            Outcome::Cancelled | Outcome::Abandoned => None,
        };
        if let Some(duration) = duration {
            let error = record.error.as_ref().map(|failure| failure.kind.to_string()).unwrap_or_default();
            self.duration
                .with_label_values(&with_more_labels(values, &[&error]))
                .observe(duration.as_secs_f64());
        }
        if record.is_ok() {
            self.add_success(record, &sample, values);
        }
    }

    fn add_success(&self, record: &Record, sample: &Sample, values: &[String]) {
        let first_chunk = sample.figure(Metric::Ttft).or(sample.figure(Metric::Ttfa));
        for (histogram, time) in [(&self.first_chunk, first_chunk), (&self.tpot, sample.figure(Metric::Tpot))]
        {
            time.into_iter().for_each(|time| histogram.with_label_values(values).observe(time.as_secs_f64()));
        }
        if !record.gaps.is_empty() {
            // A local histogram adds its values all at once, when it is dropped.
            let gaps = self.chunk_gaps.with_label_values(values).local();
            record.token_gaps().for_each(|gap| gaps.observe(gap.as_secs_f64()));
        }
        for (kind, tokens) in [("input", record.input_tokens), ("output", record.output_tokens)] {
            tokens.into_iter().for_each(|tokens| {
                self.tokens.with_label_values(&with_more_labels(values, &[kind])).observe(tokens.into())
            });
        }
        let amounts = [
            (&self.items, record.items.map(f64::from)),
            (&self.audio, record.audio.map(|audio| audio.as_secs_f64())),
        ];
        for (counter, amount) in amounts {
            amount.into_iter().for_each(|amount| counter.with_label_values(values).inc_by(amount));
        }
    }
}
