//! The flags that `sweep`, `run` and `batch` share. Each sets one key of the plan.

mod measure;

use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::text::whole;
use loadline_shared::base::units::{Count, Rate, Span};
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Plan, TokenLimit};

use super::insight::Insight;
use super::objectives::Objectives;
use super::retries::Retries;
use super::sizing::Sizing;
use super::workload::Workload;
use crate::error::Result;

#[derive(Debug, Args)]
pub struct Target {
    /// The server's URL, such as localhost:8000; or sim, for a simulated server
    target: Option<String>,
}

impl Target {
    /// It is parsed here, as headers are, since clap would repeat a secret in its error.
    pub fn apply(&self, plan: &mut Plan) -> Result<()> {
        set(&mut plan.target.url, self.target.as_deref().map(str::parse).transpose()?.map(Some));
        Ok(())
    }
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub struct Flags {
    /// A TOML plan; flags override it
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    objectives: Objectives,

    /// The model [default: the one that the server lists]
    #[arg(long, help_heading = "Server")]
    model: Option<String>,
    /// chat, completions, responses, messages or embeddings [default: the one that the URL names, or chat]
    #[arg(long, help_heading = "Server")]
    api: Option<Api>,
    /// Ask for whole replies, which have no TTFT or TPOT
    #[arg(long, help_heading = "Server")]
    no_stream: bool,
    /// Send no trial request first
    #[arg(long, help_heading = "Server")]
    no_probe: bool,
    /// Leave out ignore_eos, so that replies may end before their length
    #[arg(long, help_heading = "Server")]
    no_ignore_eos: bool,
    /// Leave out stream_options, which asks a stream for its count of tokens
    #[arg(long, help_heading = "Server")]
    no_stream_options: bool,
    /// Send a chat reply's length as max_completion_tokens, in place of max_tokens
    #[arg(long, help_heading = "Server")]
    use_max_completion_tokens: bool,
    /// Wait this long for a server that is still starting, such as 15m
    #[arg(long, value_name = "TIME", help_heading = "Server")]
    wait: Option<Span>,
    /// The longest that a whole request may take, in each attempt [default: 10m]
    #[arg(long, value_name = "TIME", help_heading = "Server")]
    timeout: Option<Span>,
    /// An extra header, in which {conversation} and {request} are filled in; may be repeated
    #[arg(long, value_name = "NAME: VALUE", help_heading = "Server")]
    header: Vec<String>,
    /// The environment variable that holds the API key; in a batch, NAME=VARIABLE is one engine's [default: LOADLINE_API_KEY]
    #[arg(long, value_name = "VARIABLE", help_heading = "Server")]
    api_key_env: Vec<String>,
    /// Speak HTTP/2, with one request at a time on each connection
    #[arg(long, help_heading = "Server")]
    http2: bool,
    /// A PEM file of certificates to trust beside the system's
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    ca_cert: Option<String>,
    /// Take any certificate
    #[arg(long, help_heading = "Server")]
    insecure: bool,

    #[command(flatten)]
    workload: Workload,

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

    /// End the run by then, not counting --wait; a sweep shortens its phases to fit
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
    /// Use no more prompt and reply tokens than this in all, as the server counts them; none allows a
    /// sweep with no limit of a server that may bill
    #[arg(long, value_name = "N|none", help_heading = "Limits")]
    max_total_tokens: Option<TokenLimit>,
    /// Fail the run when more requests than this have failed
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = whole::<u64>)]
    max_errors: Option<u64>,

    #[command(flatten)]
    retries: Retries,
    #[command(flatten)]
    insight: Insight,
    #[command(flatten)]
    sizing: Sizing,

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
    /// Make the load together with the other tasks of a Slurm or Kubernetes job; all need LOADLINE_CLUSTER_SECRET
    #[arg(long, help_heading = "Generator")]
    distributed: bool,
    /// How long those tasks wait for each other [default: 1m]
    #[arg(long, value_name = "TIME", help_heading = "Generator")]
    join_timeout: Option<Span>,
    /// The Python that runs a batch's in-process engines; NAME=PATH is one engine's [default: python3]
    #[arg(long, value_name = "PATH", help_heading = "Generator")]
    python: Vec<String>,
}

/// Lets a flag that was given override the plan's key.
pub fn set<T>(key: &mut T, flag: Option<impl Into<T>>) {
    if let Some(value) = flag {
        *key = value.into();
    }
}

impl Flags {
    pub fn has_trace(&self) -> bool {
        self.workload.has_trace()
    }

    fn apply(&self, plan: &mut Plan) -> Result<()> {
        let Plan { target, load, limits, inferred, .. } = plan;
        // A typed value is a choice, even where an earlier run had learnt the same from the server.
        inferred.model.take_if(|_| self.model.is_some());
        inferred.ignore_eos.take_if(|_| self.no_ignore_eos);
        inferred.stream_options.take_if(|_| self.no_stream_options);
        inferred.use_max_completion_tokens.take_if(|_| self.use_max_completion_tokens);
        set(&mut target.model, self.model.clone());
        set(&mut target.api, self.api);
        set(&mut target.timeout, self.timeout);
        target.stream &= !self.no_stream;
        target.probe &= !self.no_probe;
        target.ignore_eos &= !self.no_ignore_eos;
        target.stream_options &= !self.no_stream_options;
        target.use_max_completion_tokens |= self.use_max_completion_tokens;
        target.http2 |= self.http2;
        target.insecure |= self.insecure;
        set(&mut target.wait, self.wait);
        set(&mut target.ca_cert, self.ca_cert.clone());
        self.retries.apply(target);
        self.insight.apply(target)?;

        set(&mut load.arrival, self.arrival);
        set(&mut load.warmup, self.warmup);
        if self.duration.is_some() || self.requests.is_some() {
            (load.duration, load.requests) = (self.duration, self.requests);
        }

        set(&mut limits.max_time, self.max_time);
        set(&mut limits.max_rate, self.max_rate);
        set(&mut limits.max_concurrency, self.max_concurrency);
        set(&mut limits.max_requests, self.max_requests);
        limits.set_token_limit(self.max_total_tokens.or(limits.token_limit()));
        set(&mut limits.max_errors, self.max_errors);

        self.workload.apply(plan)?;
        *plan = self.objectives.over(plan)?;
        plan.cost = self.sizing.over(plan.cost);
        set(&mut plan.threads, self.threads);
        plan.distributed |= self.distributed;
        set(&mut plan.join_timeout, self.join_timeout);
        self.header.iter().try_for_each(|header| plan.add_header(header))?;
        self.label.iter().try_for_each(|label| plan.add_label(label))?;
        Ok(())
    }
}
