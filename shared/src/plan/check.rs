//! The checks that the parser of a single value cannot make: keys that contradict each other, and sizes.

mod api;
mod batch;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::bounds::{MAX_IN_FLIGHT, MAX_STEPS, MAX_TASKS, MAX_TURNS};
use super::class::{self, Class};
use super::endpoint::{Address, Api};
use super::file::PlanFile;
use super::grading::Grader;
use super::hub_dataset::HubDataset;
use super::length::Length;
use super::parsed::Plan;
use super::target::Target;
use super::turns::Turns;
use super::values::By;
use crate::base::text::Invalid;
use crate::base::units::{Count, Share, Span};

const MAX_CLASSES: u64 = 64;
const MAX_PREFIXES: u64 = 1_000_000;
const MAX_IMAGES: u64 = 64;
/// Making a body cannot be interrupted, and this many pixels take a few tenths of a second.
const MAX_PIXELS: u64 = 1 << 26;
const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_NAME_CHARS: usize = 64;
const MAX_RETRIES: u64 = 100;
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MIN_DOUBLING: Duration = Duration::from_millis(500);
const WEIGHTS: RangeInclusive<f64> = 1e-6..=1e9;
const MAX_RECORDED_HEADERS: u64 = 8;
const MAX_METRICS_URLS: u64 = 64;
const MAX_REPLICAS: u64 = 64;
const MAX_THREADS: u64 = 1024;
/// The largest integer of TOML, so that the saved plan can hold the seed.
const MAX_SEED: u64 = i64::MAX as u64;

fn refuse(is_wrong: bool, cause: impl Into<String>, remedy: impl Into<String>) -> Result<(), Invalid> {
    if is_wrong { Err(Invalid::new(cause, remedy)) } else { Ok(()) }
}

/// The name of the first key that is set.
fn first_set(keys: &[(&'static str, bool)]) -> Option<&'static str> {
    keys.iter().find(|(_, is_set)| *is_set).map(|(name, _)| *name)
}

fn at_most(key: &str, value: Option<u64>, max: u64) -> Result<(), Invalid> {
    refuse(
        value.is_some_and(|value| value > max),
        format!("{key} is too large"),
        format!("Give at most {max}"),
    )
}

/// Returns the first fault of a plan whose defaults have been filled in.
pub(super) fn check(plan: &PlanFile) -> Result<(), Invalid> {
    match plan.is_batch() {
        true => batch::check(plan)?,
        false => check_load(plan)?,
    }
    check_limits(plan)?;
    check_max_cost(plan)?;
    check_job(plan)?;
    check_classes(plan)?;
    check_target(&plan.target)?;
    check_replicas(&plan.target)?;
    class::check_budgets(&plan.classes)?;
    let mut headers = plan.classes.iter().flat_map(|class| &class.headers).chain(&plan.target.headers);
    refuse(
        headers.any(|(name, value)| name.len() + value.0.len() > MAX_HEADER_BYTES),
        "a header is over 32 KiB",
        "Shorten it, or move its contents to --extra-body",
    )?;
    at_most("seed", Some(plan.seed), MAX_SEED)?;
    at_most("threads", plan.threads.map(Count::get), MAX_THREADS)?;
    refuse(
        plan.classes
            .iter()
            .flat_map(|class| &class.model)
            .chain(&plan.target.model)
            .any(|model| model.trim().is_empty()),
        "the model's name is empty",
        "Name the model, or leave it out to use the one that the server lists",
    )?;
    let spans = [
        ("timeout", Some(plan.target.timeout)),
        ("duration", plan.load.duration),
        ("max_time", plan.limits.max_time),
        ("join_timeout", plan.join_timeout),
    ];
    spans.into_iter().try_for_each(|(key, span)| {
        refuse(
            span == Some(Span(Duration::ZERO)),
            format!("{key} is zero"),
            "Give a time above zero, such as 30s",
        )
    })
}

fn check_job(plan: &PlanFile) -> Result<(), Invalid> {
    refuse(
        plan.distributed && plan.target.url == Some(Address::Sim),
        "the target sim cannot be used in a job, because each task would start a simulated server of its own",
        "Start one with `loadline sim`, and use its URL",
    )
}

impl Plan {
    /// Refuses a job of this many tasks if the job could not run the plan.
    pub fn check_tasks(&self, tasks: u64) -> Result<(), Invalid> {
        at_most("the number of tasks", Some(tasks), MAX_TASKS)?;
        refuse(
            self.limits.concurrency_cap() < tasks,
            format!(
                "the limit on requests in flight is below the job’s {tasks} tasks, so some tasks could send nothing"
            ),
            "Raise --max-concurrency, or start fewer tasks",
        )
    }
}

fn check_target(target: &Target) -> Result<(), Invalid> {
    at_most("retries", target.retries.map(u64::from), MAX_RETRIES)?;
    refuse(
        target.backoff > Some(Span(MAX_BACKOFF)),
        "the wait before the first retry is too long",
        "Give at most 1m",
    )?;
    let urls = target.metrics_urls();
    refuse(
        !target.metrics && !urls.is_empty(),
        "metrics are both turned off and given a URL",
        "Keep one of the two",
    )?;
    at_most("the number of metrics URLs", Some(urls.len() as u64), MAX_METRICS_URLS)?;
    refuse(
        has_duplicates(&urls.iter().map(|url| url.url()).collect::<Vec<_>>()),
        "a metrics URL is given twice, which would double its counts",
        "Keep one of the two",
    )?;
    at_most(
        "the number of recorded headers",
        Some(target.recorded_headers().len() as u64),
        MAX_RECORDED_HEADERS,
    )
}

fn check_replicas(target: &Target) -> Result<(), Invalid> {
    if target.other_replicas.is_empty() {
        return Ok(());
    }
    at_most("the number of replicas", Some(target.other_replicas.len() as u64 + 1), MAX_REPLICAS)?;
    let endpoints = target.replicas(target.endpoint());
    refuse(
        endpoints.len() <= target.other_replicas.len(),
        "only servers with URLs can be replicas, and sim has none",
        "Start each with `loadline sim`, and give their URLs",
    )?;
    let api = target.api();
    refuse(
        endpoints.iter().any(|endpoint| {
            endpoint.api().is_some_and(|named| named != api && Some(named) != endpoints[0].api())
        }),
        "the URLs of the replicas name different APIs",
        "Give each URL the same path, or choose one with --api and leave the paths out",
    )?;
    let urls: Vec<_> = endpoints.iter().map(|endpoint| endpoint.requests_url(api)).collect();
    refuse(has_duplicates(&urls), "a replica is given twice", "Give each replica once")
}

fn has_duplicates(values: &[impl Ord]) -> bool {
    values.iter().collect::<BTreeSet<_>>().len() < values.len()
}

fn check_load(PlanFile { load, limits, .. }: &PlanFile) -> Result<(), Invalid> {
    let listed = load.listed_steps();
    let kinds = [
        load.kind.is_some() || (load.trace.is_some() && load.concurrency.is_none()),
        load.rate.is_some(),
        load.concurrency.is_some(),
        load.pattern.is_some(),
    ];
    refuse(
        kinds.into_iter().filter(|&set| set).count() > 1,
        "the load is given in more than one way",
        "Keep one of kind, rate, concurrency, pattern and trace",
    )?;
    refuse(
        !load.is_sweep() && listed == 0,
        "there is no load to run",
        match limits.max_concurrency {
            Some(_) => "--max-concurrency is only an upper limit. To run that many users, give --concurrency",
            None => {
                "Set --rate (such as 5,10), --concurrency, --pattern or --trace. Or run a sweep, which chooses the loads itself"
            }
        },
    )?;
    refuse(
        load.duration.is_some() && load.requests.is_some(),
        "the steps have both a duration and a number of requests",
        "Keep --duration or --requests. To limit the whole run, use --max-time or --max-requests",
    )?;
    if load.rates().any(f64::is_infinite) {
        refuse(
            load.requests.is_none(),
            "a rate of inf sends all requests at once, so it needs a number of requests",
            "Set --requests",
        )?;
        refuse(
            load.warmup.is_some_and(|warmup| !warmup.0.is_zero()),
            "a rate of inf cannot have a warm-up",
            "Leave out --warmup",
        )?;
        at_most("requests, at a rate of inf,", load.requests.map(Count::get), MAX_IN_FLIGHT)?;
    }
    refuse(
        load.doubling.is_some_and(|span| span.0 < MIN_DOUBLING),
        "the ramp doubles too fast to be measured",
        "Set --doubling to 500ms or more",
    )?;
    refuse(load.shortfall == Some(Share::NONE), "a shortfall of 0% ends the ramp at once", "Try 25%")?;
    at_most("concurrency", load.concurrencies().max(), MAX_IN_FLIGHT)?;
    at_most("the number of steps", Some((listed as u64).max(load.sweep_steps().into())), MAX_STEPS.into())
}

fn check_limits(PlanFile { target, load, limits, .. }: &PlanFile) -> Result<(), Invalid> {
    let highest = load.rates().chain(load.segments().iter().map(|segment| segment.rate)).fold(0.0, f64::max);
    refuse(
        target.retries > Some(0) && limits.max_rate.is_some_and(|max| max.get() == highest),
        "a rate equals the rate limit, which leaves no room for retries",
        "Raise --max-rate, or leave out --retries",
    )?;
    refuse(
        highest > limits.rate_cap(),
        format!("a rate is above the rate limit of {} req/s", limits.rate_cap()),
        "Lower the rate, or raise --max-rate",
    )?;
    refuse(
        load.concurrencies().any(|users| users > limits.concurrency_cap()),
        format!("a concurrency is above the limit of {} requests in flight", limits.concurrency_cap()),
        "Lower the concurrency, or raise --max-concurrency",
    )?;
    refuse(
        load.is_sweep() && load.by == Some(By::Concurrency) && limits.max_rate.is_some(),
        "a sweep by concurrency cannot have a rate limit: users would wait for it, and the result would be too high",
        "Use --max-concurrency instead of --max-rate, or sweep by rate",
    )?;
    at_most("max_errors", limits.max_errors, Count::MAX)?;
    at_most("max_concurrency", limits.max_concurrency.map(Count::get), MAX_IN_FLIGHT)
}

fn check_max_cost(PlanFile { limits, cost, .. }: &PlanFile) -> Result<(), Invalid> {
    let Some(max_cost) = limits.max_cost else { return Ok(()) };
    let Some(prices) = cost.price else {
        let remedy = "Add --price, such as input=0.5,output=1.5";
        return Err(Invalid::new("a limit on cost needs the prices of tokens", remedy));
    };
    refuse(max_cost.get() == 0.0, "the limit on cost is zero", "Set --max-cost above zero")?;
    refuse(
        prices.of_request(1.0, 0.0, 1.0) == 0.0,
        "tokens cost nothing, so the limit on cost would never be reached",
        "Set --price above zero, or use --max-total-tokens",
    )?;
    refuse(
        max_cost.currency.zip(prices.currency()).is_some_and(|(limit, price)| limit != price),
        "the limit on cost and the prices are in different currencies",
        "Give --max-cost and --price in one currency",
    )
}

fn check_grading(class: &Class) -> Result<(), Invalid> {
    let Some(grader) = class.grader.filter(|&grader| grader != Grader::Json) else { return Ok(()) };
    refuse(
        class.data.is_none(),
        format!("the grader {grader} needs a dataset with answers"),
        "Add --data, or use --canaries, which needs none",
    )
}

fn check_classes(plan: &PlanFile) -> Result<(), Invalid> {
    let classes = &plan.classes;
    refuse(classes.is_empty(), "the plan has no class", "Add a [[class]], or leave the key out")?;
    at_most("the number of classes", Some(classes.len() as u64), MAX_CLASSES)?;
    for (nth, class) in classes.iter().enumerate() {
        check_name(&class.name)?;
        refuse(
            classes[..nth].iter().any(|earlier| earlier.name == class.name),
            format!("two classes are named {}", class.name),
            "Give each class a name of its own",
        )?;
        let checks = [
            check_source(plan, class),
            api::check(plan, class),
            check_grading(class),
            check_extra_body(plan.target.api(), class),
        ];
        checks
            .into_iter()
            .collect::<Result<(), _>>()
            .map_err(|invalid| class::with_class_name(classes, class, invalid))?;
    }
    Ok(())
}

/// A class name must not hold `:`, `=`, `,` or `|`, since `--slo` uses them as separators.
fn check_name(name: &str) -> Result<(), Invalid> {
    let is_plain = !name.contains(|c: char| c.is_control() || ":=,|".contains(c))
        && name.trim() == name
        && !name.eq_ignore_ascii_case("mlperf");
    if is_plain && (1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        return Ok(());
    }
    let remedy = format!("Give it 1 to {MAX_NAME_CHARS} characters, without : = , or |, and not mlperf");
    Err(Invalid::value(name, "a name for a class", remedy))
}

fn check_source(plan: &PlanFile, class: &Class) -> Result<(), Invalid> {
    refuse(
        !WEIGHTS.contains(&class.weight),
        "its weight is out of range",
        "Give one from 0.000001 to 1000000000, such as 1",
    )?;
    let (has_data, max_turns) = (class.data.is_some(), class.turn_limit().map_or(1, Length::longest));
    class.data.as_deref().map(HubDataset::of).transpose()?;
    let lengths = [
        ("workload", class.workload.is_some()),
        ("input_tokens", class.input_tokens.is_some()),
        ("audio_seconds", class.audio_seconds.is_some()),
    ];
    let shape = [
        ("output_tokens", class.output_tokens.is_some()),
        ("inputs", class.inputs.is_some()),
        ("data", has_data),
        ("prefix_tokens", class.prefix_length() > 0),
        ("turns", max_turns > 1),
    ];

    if let Some(key) = first_set(&lengths).or(first_set(&shape)).filter(|_| plan.load.trace.is_some()) {
        let cause = format!("{key} cannot be used with a trace, which gives each request’s lengths");
        return Err(Invalid::new(cause, "Leave one of them out"));
    }
    if let Some(key) = first_set(&lengths).filter(|_| has_data) {
        let cause = format!("{key} cannot be used with a dataset, whose prompts are sent as they are");
        return Err(Invalid::new(cause, "Leave one of them out"));
    }
    refuse(
        class.turns == Some(Turns::All) && !has_data && plan.load.trace.is_none(),
        "all turns are asked for, and there is no dataset that has turns",
        "Add --data, or give a number of turns, such as --turns 4",
    )?;
    refuse(
        class.patience == Some(Span(Duration::ZERO)),
        "patience is zero",
        "Give a time above zero, such as 5s",
    )?;
    refuse(
        class.context_window.is_some_and(|window| window.get() <= class.expanded().prefix_length().into()),
        "the shared prefix alone fills `context_window`",
        "Raise --context-window, or lower --prefix-tokens",
    )?;
    at_most("context_window", class.context_window.map(Count::get), Length::MAX.into())?;
    at_most("turns", Some(max_turns.into()), MAX_TURNS.into())?;
    at_most("prefix_tokens", class.prefix_tokens.map(u64::from), Length::MAX.into())?;
    at_most("prefixes", Some(class.prefix_count()), MAX_PREFIXES)?;
    at_most("images", class.images.map(u64::from), MAX_IMAGES)?;
    let size = class.image_size.unwrap_or_default();
    refuse(
        u64::from(class.image_count()) * u64::from(size.width) * u64::from(size.height) > MAX_PIXELS,
        "the images of a turn have too many pixels",
        "Use fewer or smaller images: at most one of 8192x8192, or 64 of 1024x1024",
    )
}

fn check_extra_body(api: Api, class: &Class) -> Result<(), Invalid> {
    class.extra_body.iter().flat_map(|extra| &extra.0).try_for_each(|(field, value)| {
        let remedy = match field.as_str() {
            "prompt" if api.takes_audio() => return Ok(()),
            "messages" | "prompt" | "input" => "Use --input-tokens or --data instead",
            "query" | "documents" | "texts" | "file" if !api.generates() => "Use --data instead",
            "stream" => "Use --no-stream instead",
            // A null may remove the length limit, for a server that wants the limit under another name.
            _ if value.is_null() => return Ok(()),
            // The length of a transcript or of speech is not loadline's to set.
            _ if api.can_stream() && !api.generates() => return Ok(()),
            "max_tokens" | "max_output_tokens" => "Use --output-tokens instead",
            "max_completion_tokens" => "Use --output-tokens with --use-max-completion-tokens instead",
            "n" if *value != 1 => "Remove it: loadline can time only one reply for each request",
            _ => return Ok(()),
        };
        Err(Invalid::new(
            format!("the extra body sets \"{field}\", which the measurement depends on"),
            remedy,
        ))
    })
}
