//! Every key of a plan as a field, under the name of its flag.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use loadline_shared::base::text::{Invalid, List, whole};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{self, By, Effort, Engine, Peak, Plan};

use super::Mode;
use crate::words;

#[derive(Debug, Clone, Copy)]
pub struct Field {
    /// Its flag, without the dashes.
    pub name: &'static str,
    pub label: &'static str,
    /// What a blank means, or an example.
    pub hint: &'static str,
    pub group: Group,
    pub control: Control,
    pub(super) get: fn(&Plan) -> String,
    pub(super) set: fn(&mut Plan, &str) -> Result<(), Invalid>,
}

impl Field {
    pub fn text_in(&self, plan: &Plan) -> String {
        (self.get)(plan)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Text,
    Choice(&'static [&'static str]),
    /// A flag without a value: on unless blank.
    Switch,
    /// A flag that is repeated, once for each line.
    Lines,
    /// A path on the runner's machine, to which a file can be uploaded.
    File,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Target,
    Model,
    /// What a batch has in place of a target.
    Engines,
    /// What sets a class apart from others. No flag does.
    Class,
    /// Where a class's prompts come from: its lengths, or a file.
    Lengths,
    Data,
    Workload,
    /// A trace, to be replayed or swept.
    Trace,
    /// What this kind of load needs.
    Load(Mode),
    /// How long each step lasts.
    Length,
    Objectives,
    // The rest are folded away.
    Server,
    Retries,
    Insight,
    Budget,
    Conversations,
    Requests,
    Text,
    Steps,
    Search,
    Limits,
    Job,
    Sizing,
    Notes,
}

impl Group {
    pub(crate) fn counts_in(self, mode: Mode) -> bool {
        match self {
            Self::Load(own) => own == mode,
            Self::Search | Self::Sizing => mode == Mode::Sweep,
            Self::Length => !matches!(mode, Mode::Pattern | Mode::Batch),
            Self::Engines => mode == Mode::Batch,
            Self::Target | Self::Objectives | Self::Retries | Self::Budget | Self::Job => mode != Mode::Batch,
            Self::Trace => matches!(mode, Mode::Sweep | Mode::Trace),
            _ => true,
        }
    }

    /// Whether each class has its own values of these fields.
    pub fn is_of_a_class(self) -> bool {
        use Group::{Budget, Class, Conversations, Data, Lengths, Objectives, Requests, Workload};
        matches!(self, Class | Lengths | Data | Workload | Objectives | Conversations | Requests | Budget)
    }
}

/// The field of this name, which must be one of [`FIELDS`].
pub fn field(name: &str) -> &'static Field {
    FIELDS.iter().find(|field| field.name == name).expect("fields are named in code, not by users")
}

fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn name(text: &str) -> Result<String, Invalid> {
    Ok(text.into())
}

fn weight(text: &str) -> Result<f64, Invalid> {
    text.parse().map_err(|_| Invalid::value(text, "a weight", "Give a number above zero, such as 1 or 0.25"))
}

fn headers(headers: &BTreeMap<String, plan::Text>) -> String {
    headers.iter().map(|(name, value)| format!("{name}: {}\n", value.0)).collect()
}

fn each(values: &[impl Display]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// A value on each line.
fn list<T: FromStr<Err = Invalid>>(text: &str) -> Result<List<T>, Invalid> {
    text.lines().filter(|line| !line.trim().is_empty()).map(str::parse).collect::<Result<_, _>>().map(List)
}

const fn file(field: Field) -> Field {
    Field { control: Control::File, ..field }
}

fn lines<'a>(text: &'a str, add: impl FnMut(&'a str) -> Result<(), Invalid>) -> Result<(), Invalid> {
    text.lines().filter(|line| !line.trim().is_empty()).try_for_each(add)
}

/// A field for a key that is `optional`, `plain`, or that a switch `turns` on or off.
macro_rules! key {
    ($name:literal, $label:literal, $hint:literal, $group:expr, $control:expr, $get:expr, $set:expr) => {
        Field { name: $name, label: $label, hint: $hint, group: $group, control: $control, get: $get, set: $set }
    };
    ($name:literal, $label:literal, $hint:literal, $group:expr, optional($($key:tt)+) by $parse:expr) => {
        key!($name, $label, $hint, $group, Control::Text, |plan| text(plan.$($key)+.as_ref()), |plan, text| {
            $parse(text).map(|value| plan.$($key)+ = Some(value))
        })
    };
    ($name:literal, $label:literal, $hint:literal, $group:expr, optional($($key:tt)+) of $words:expr) => {
        Field { control: Control::Choice($words), ..key!($name, $label, $hint, $group, optional($($key)+)) }
    };
    ($name:literal, $label:literal, $hint:literal, $group:expr, optional($($key:tt)+)) => {
        key!($name, $label, $hint, $group, optional($($key)+) by str::parse)
    };
    ($name:literal, $label:literal, $hint:literal, $group:expr, plain($($key:tt)+) by $parse:expr) => {
        key!($name, $label, $hint, $group, Control::Text, |plan| plan.$($key)+.to_string(), |plan, text| {
            $parse(text).map(|value| plan.$($key)+ = value)
        })
    };
    ($name:literal, $label:literal, $group:expr, turns($($key:tt)+) $to:literal) => {
        key!($name, $label, "", $group, Control::Switch, |plan| text((plan.$($key)+ == $to).then_some("on")), |plan, _| {
            plan.$($key)+ = $to;
            Ok(())
        })
    };
}

/// In the order of the command. Those of a class reach the plan's first.
#[rustfmt::skip]
pub static FIELDS: &[Field] = {
    use Group::*;
    &[
        key!("target", "Server URL", "http://localhost:8000", Target, optional(target.url)),
        key!("model", "Model", "The one that it lists", Model, optional(target.model) by name),
        key!("engine", "Engines, one a line", "a=localhost:8000", Engines, Control::Lines,
            |plan| each(&plan.engines),
            |plan, text| list(text).map(|engines| plan.engines = engines.0)),
        key!("engine-option", "Their options, one a line", "vllm.max_num_seqs=16,64", Engines, Control::Lines,
            |plan| each(&plan.engines.iter().flat_map(Engine::typed_options).collect::<Vec<_>>()),
            |plan, text| lines(text, |line| plan.add_engine_option(line))),
        key!("class-name", "Name", "default", Class, plain(classes[0].name) by name),
        key!("class-weight", "Weight", "1", Class, plain(classes[0].weight) by weight),
        key!("class-model", "Model or adapter", "The server’s", Class, optional(classes[0].model) by name),
        key!("class-header", "Its own headers, one a line", "X-Priority: low", Class, Control::Lines,
            |plan| headers(&plan.classes[0].headers),
            |plan, text| lines(text, |line| plan.classes[0].add_header(line))),
        key!("input-tokens", "Input tokens", "256", Lengths, optional(classes[0].input_tokens)),
        file(key!("data", "Dataset", "JSON Lines, JSON, CSV, Parquet or text", Data, optional(classes[0].data) by name)),
        key!("prompt-field", "Field with the prompt", "Automatic", Data, optional(classes[0].prompt_field) by name),
        key!("shuffle", "Shuffle the rows", Data, turns(classes[0].shuffle) true),
        key!("output-tokens", "Output tokens", "Automatic", Workload, optional(classes[0].output_tokens)),
        key!("turns", "Turns", "1, or the file’s", Conversations, optional(classes[0].turns)),
        key!("think", "Think time", "2s, or 1s..5s", Conversations, optional(classes[0].think)),
        key!("prefix-tokens", "Shared prefix, tokens", "None", Conversations, optional(classes[0].prefix_tokens) by whole),
        key!("prefixes", "Different prefixes", "1", Conversations, optional(classes[0].prefixes)),
        file(key!("trace", "Trace", "Azure, Mooncake, BurstGPT or requests.jsonl", Trace, optional(load.trace) by name)),
        key!("speed", "Speed", "1", Load(Mode::Trace), optional(load.speed)),
        key!("rate", "Requests a second", "5,10", Load(Mode::Rate), optional(load.rate)),
        key!("concurrency", "Users", "1,8", Load(Mode::Concurrency), optional(load.concurrency)),
        key!("pattern", "Requests a second, and for how long", "20:10s,200:5s,20:30s", Load(Mode::Pattern), optional(load.pattern)),
        key!("batch-size", "Batch sizes", "1,4,16", Load(Mode::Batch), optional(load.batch_size)),
        key!("repeats", "Repeats", "3", Load(Mode::Batch), optional(load.repeats)),
        key!("steps", "Steps", "8", Load(Mode::Sweep), optional(load.steps) by whole),
        key!("effort", "Effort", "Automatic", Load(Mode::Sweep), optional(load.effort) of Effort::WORDS),
        key!("duration", "Each step lasts", "Automatic", Length, optional(load.duration)),
        key!("slo", "Objectives", "", Objectives, optional(classes[0].slo)),
        key!("budget", "Ceilings within the TTFT objective", "auth=100ms,route=100ms,queue=200ms", Budget, Control::Text,
            |plan| plan.classes[0].budget.ceilings().to_string(),
            |plan, text| text.parse().map(|ceilings| plan.classes[0].budget.set_ceilings(ceilings))),
        key!("budget-note", "Owners and actions, one a line", "queue=Serving|Shed load with 429", Budget, Control::Lines,
            |plan| plan.classes[0].budget.notes().collect::<Vec<_>>().join("\n"),
            |plan, text| lines(text, |line| plan.classes[0].budget.add_note(line))),

        key!("api", "API", "Automatic", Server, optional(target.api) of Api::WORDS),
        key!("timeout", "Time-out", "10m", Server, plain(target.timeout) by str::parse),
        key!("wait", "Wait for it to load", "Not at all", Server, optional(target.wait)),
        key!("ca-cert", "CA certificate’s path", "The system’s roots", Server, optional(target.ca_cert) by name),
        key!("no-stream", "Ask for whole replies", Server, turns(target.stream) false),
        key!("no-probe", "Send no trial request", Server, turns(target.probe) false),
        key!("http2", "Use HTTP/2", Server, turns(target.http2) true),
        key!("insecure", "Trust any certificate", Server, turns(target.insecure) true),
        key!("no-ignore-eos", "Let replies end early", Server, turns(target.ignore_eos) false),
        key!("no-stream-options", "Send no stream_options", Server, turns(target.stream_options) false),
        key!("use-max-completion-tokens", "Send max_completion_tokens", Server, turns(target.use_max_completion_tokens) true),
        key!("header", "Headers, one a line", "X-Tenant: acme", Server, Control::Lines,
            |plan| headers(&plan.target.headers),
            |plan, text| lines(text, |line| plan.add_header(line))),

        key!("retries", "Retries of a request", "None", Retries, optional(target.retries) by whole),
        key!("backoff", "First back-off", "500ms", Retries, optional(target.backoff)),
        key!("no-retry-jitter", "Retry without jitter", Retries, turns(target.retry_jitter) false),
        key!("metrics-url", "Metrics URLs, one a line", "The target’s /metrics", Insight, Control::Lines,
            |plan| each(plan.target.metrics_urls()),
            |plan, text| list(text).map(|urls| plan.target.metrics_url = Some(urls))),
        key!("record-header", "Reply headers to split by", "x-replica", Insight, optional(target.record_header)),
        key!("no-metrics", "Read no metrics", Insight, turns(target.metrics) false),
        key!("no-request-ids", "Send no trace headers", Insight, turns(target.request_ids) false),

        key!("extra-body", "Extra body, as JSON", "{\"temperature\": 0}", Requests, optional(classes[0].extra_body)),
        key!("images", "Images in each", "None", Requests, optional(classes[0].images) by whole),
        key!("image-size", "Image size", "512x512", Requests, optional(classes[0].image_size)),
        file(key!("tokenizer", "Tokenizer, for exact lengths", "A hub name, or tokenizer.json", Text, optional(target.tokenizer) by name)),
        key!("seed", "Seed", "0", Text, plain(seed) by whole),
        key!("salt", "Salt", "New for each run", Text, optional(salt)),

        key!("arrival", "Arrivals", "poisson", Steps, plain(load.arrival) by str::parse),
        key!("requests", "Requests in each step", "In place of a time", Steps, optional(load.requests)),
        key!("warmup", "Warm-up", "A few latencies", Steps, optional(load.warmup)),
        key!("threads", "Threads", "One a core", Steps, optional(threads)),

        key!("by", "Find the SLO load by", "Default (rate)", Search, optional(load.by) of By::WORDS),
        key!("peak", "Find capacity by", "Default (hold)", Search, optional(load.peak) of Peak::WORDS),
        key!("doubling", "The ramp doubles every", "Automatic", Search, optional(load.doubling)),
        key!("shortfall", "Shortfall that ends a ramp", "25%", Search, optional(load.shortfall)),

        key!("max-time", "Time", "No limit", Limits, optional(limits.max_time)),
        key!("max-rate", "Requests a second", "No limit", Limits, optional(limits.max_rate)),
        key!("max-concurrency", "Requests in flight", "No limit", Limits, optional(limits.max_concurrency)),
        key!("max-requests", "Requests in all", "No limit", Limits, optional(limits.max_requests)),
        key!("max-total-tokens", "Tokens in all", "Such as 2M, or none", Limits, Control::Text,
            |plan| text(plan.limits.token_limit()),
            |plan, text| text.parse().map(|limit| plan.limits.set_token_limit(Some(limit)))),
        key!("max-errors", "Errors", "No limit", Limits, optional(limits.max_errors) by whole),

        key!("distributed", "Run as the tasks of a job", Job, turns(distributed) true),
        key!("join-timeout", "They wait for each other", "1m", Job, optional(join_timeout)),

        key!("gpus", "GPUs in the server", "Not given", Sizing, optional(cost.gpus)),
        key!("cost-per-hour", "Its cost an hour", "Not given", Sizing, optional(cost.cost_per_hour)),
        key!("demand", "Requests a second to serve", "Not given", Sizing, optional(cost.demand)),

        key!("label", "Labels, one a line", "tp=4", Notes, Control::Lines,
            |plan| words::labels(&plan.labels).join("\n"),
            |plan, text| lines(text, |line| plan.add_label(line))),
    ]
};
