//! The flags that `sweep` and `run` share. Each sets one key of the plan.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::arrival::Arrival;
use loadline_shared::endpoint::Api;
use loadline_shared::length::Length;
use loadline_shared::plan::{ExtraBody, LoadPlan, Plan, Salt, Text};
use loadline_shared::slo::Slo;
use loadline_shared::units::{Count, Rate, Span};

use crate::exit::{Error, Exit, Result};
use crate::run::{self, Options};
use crate::{dry_run, store};

const DEFAULT_KEY_VARIABLE: &str = "LOADLINE_API_KEY";

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Flags {
    /// The server's URL, such as localhost:8000; or sim, for a simulated server
    target: Option<String>,
    /// A TOML plan; flags override it
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Latency objectives, such as ttft=450ms,tpot=40ms,e2el.p95=10s; p99 unless named
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Option<Slo>,

    /// The model [default: the one that the server lists]
    #[arg(long, help_heading = "Server")]
    model: Option<String>,
    /// chat or completions [default: chat]
    #[arg(long, help_heading = "Server")]
    api: Option<Api>,
    /// Ask for whole replies, which have no TTFT or TPOT
    #[arg(long, help_heading = "Server")]
    no_stream: bool,
    /// Send no trial request first
    #[arg(long, help_heading = "Server")]
    no_probe: bool,
    /// The longest that a whole request may take [default: 10m]
    #[arg(long, value_name = "TIME", help_heading = "Server")]
    timeout: Option<Span>,
    /// An extra header, in which {conversation} and {request} are filled in; may be repeated
    #[arg(long, value_name = "NAME: VALUE", help_heading = "Server")]
    header: Vec<String>,
    /// The environment variable that holds the API key [default: LOADLINE_API_KEY]
    #[arg(long, value_name = "VARIABLE", help_heading = "Server")]
    api_key_env: Option<String>,

    /// Prompt length: 512, uniform 32..96 or normal 512~64 [default: 256]
    #[arg(long, value_name = "LENGTH", help_heading = "Workload")]
    input_tokens: Option<Length>,
    /// Reply length, likewise [default: 128, or 16 on sim]
    #[arg(long, value_name = "LENGTH", help_heading = "Workload")]
    output_tokens: Option<Length>,
    /// Fields to add to each request, such as {"temperature":0}; null removes one
    #[arg(long, value_name = "JSON", help_heading = "Workload")]
    extra_body: Option<ExtraBody>,
    /// Fixes arrivals, lengths and text [default: 0]
    #[arg(long, value_name = "N", help_heading = "Workload")]
    seed: Option<u64>,
    /// Fixes the words that open each prompt, which keep it out of caches [default: new for each run]
    #[arg(long, value_name = "TEXT|none", help_heading = "Workload")]
    salt: Option<Salt>,

    /// poisson, constant or gamma:SHAPE [default: poisson]
    #[arg(long, value_name = "KIND", help_heading = "Steps")]
    arrival: Option<Arrival>,
    /// How long each step is measured [default: 30s; a sweep goes by the latency]
    #[arg(long, value_name = "TIME", help_heading = "Steps", conflicts_with = "requests")]
    duration: Option<Span>,
    /// Measure exactly this many requests in each step
    #[arg(long, value_name = "N", help_heading = "Steps")]
    requests: Option<Count>,
    /// Unmeasured load before each step [default: a few latencies; none with --requests]
    #[arg(long, value_name = "TIME", help_heading = "Steps")]
    warmup: Option<Span>,

    /// End the run after this long, and cancel what is in flight
    #[arg(long, value_name = "TIME", help_heading = "Limits")]
    max_time: Option<Span>,
    /// Never offer more requests a second than this
    #[arg(long, value_name = "RATE", help_heading = "Limits")]
    max_rate: Option<Rate>,
    /// Never have more requests in flight than this
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_concurrency: Option<Count>,
    /// Send no more requests than this in all
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_requests: Option<Count>,
    /// Ask for no more prompt and reply tokens than this in all
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_total_tokens: Option<Count>,
    /// Fail the run when more requests than this have failed
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_errors: Option<u64>,

    /// A new or empty folder for the run [default: a new one under results/]
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    /// Print the report as JSON, alone on stdout
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Note what was measured, such as tp=4; may be repeated
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Output")]
    label: Vec<String>,
    /// Print the bodies that would be sent, one a line, and send nothing
    #[arg(long, help_heading = "Output")]
    dry_run: bool,
    /// Threads that make load [default: one a core]
    #[arg(long, value_name = "N", help_heading = "Generator")]
    threads: Option<Count>,
}

/// Lets a flag that was given override the plan's key.
pub fn set<T>(key: &mut T, flag: Option<impl Into<T>>) {
    if let Some(value) = flag {
        *key = value.into();
    }
}

impl Flags {
    /// Runs the plan that these flags describe, once the verb has set its `load`.
    pub fn execute(self, load: impl FnOnce(&mut LoadPlan)) -> Result<Exit> {
        let mut plan = self.plan.as_deref().map(store::read_plan).transpose()?.unwrap_or_default();
        load(&mut plan.load);
        self.apply(&mut plan)?;
        let plan = plan.resolve()?;
        if self.dry_run {
            return dry_run::print(&plan);
        }
        run::execute(plan, &Options { api_key: self.api_key()?, out: self.out, json: self.json })
    }

    fn apply(&self, plan: &mut Plan) -> Result<()> {
        let Plan { target, load, limits, .. } = plan;
        // The target and the headers are parsed here, since clap would repeat a secret in its error.
        set(&mut target.url, self.target.as_deref().map(str::parse).transpose()?.map(Some));
        set(&mut target.model, self.model.clone());
        set(&mut target.api, self.api);
        set(&mut target.timeout, self.timeout);
        target.stream &= !self.no_stream;
        target.probe &= !self.no_probe;
        for header in &self.header {
            let (name, value) =
                pair(header, &[':', '='], "--header", "Write it as --header 'X-Name: value'")?;
            target.headers.retain(|known, _| !known.eq_ignore_ascii_case(&name));
            target.headers.insert(name, value);
        }

        set(&mut load.arrival, self.arrival);
        set(&mut load.warmup, self.warmup);
        if self.duration.is_some() || self.requests.is_some() {
            (load.duration, load.requests) = (self.duration, self.requests);
        }

        set(&mut limits.max_time, self.max_time);
        set(&mut limits.max_rate, self.max_rate);
        set(&mut limits.max_concurrency, self.max_concurrency);
        set(&mut limits.max_requests, self.max_requests);
        set(&mut limits.max_total_tokens, self.max_total_tokens);
        set(&mut limits.max_errors, self.max_errors);

        for class in &mut plan.classes {
            set(&mut class.input_tokens, self.input_tokens);
            set(&mut class.output_tokens, self.output_tokens);
            set(&mut class.extra_body, self.extra_body.clone());
            set(&mut class.slo, self.slo.clone());
        }

        set(&mut plan.seed, self.seed);
        set(&mut plan.salt, self.salt.clone());
        set(&mut plan.threads, self.threads);
        for label in &self.label {
            plan.labels.extend([pair(label, &['='], "--label", "Write it as --label tp=4")?]);
        }
        Ok(())
    }

    fn api_key(&self) -> Result<Option<String>> {
        let variable = self.api_key_env.as_deref().unwrap_or(DEFAULT_KEY_VARIABLE);
        let key = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        if key.is_none() && self.api_key_env.is_some() {
            let remedy = "Give the name of a variable that holds the key, not the key itself";
            return Err(Error::bad_input("the variable that --api-key-env names is not set", remedy));
        }
        Ok(key)
    }
}

fn pair(text: &str, separators: &[char], flag: &str, remedy: &str) -> Result<(String, Text)> {
    match text.split_once(separators) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), Text(value.trim().into()))),
        _ => Err(Error::bad_input(format!("{flag} needs a name and a value"), remedy)),
    }
}
