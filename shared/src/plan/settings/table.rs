//! Every setting of a plan, declared once.

use super::flag::{Flag, Heading};
use super::group::Group;
use super::key::{self, Control, Key, text};
use super::row::Setting;
use super::writers;
use crate::base::text::{List, whole};
use crate::plan::chosen::{ChosenCeilings, ChosenSlo};
use crate::plan::class::Class;
use crate::plan::endpoint::Api;
use crate::plan::file::PlanFile;
use crate::plan::length::Length;
use crate::plan::slo::Slo;
use crate::plan::values::{By, Effort, Mode, Peak};

/// The rows are in the order of the form's fields, which is also the order in which flags are applied. The number
/// in a row is the flag's position under its heading in `--help`.
#[rustfmt::skip]
pub(super) static SETTINGS: &[Setting] = &[
    // What is measured. The command line takes the target and the engines as arguments, without a flag.
    Setting::new("target", Group::Target, optional!(target.url))
        .field("Server URL", "http://localhost:8000"),
    Setting::new("model", Group::Model, optional!(target.model, text))
        .field("Model", "The one that it lists")
        .flag(Flag::new(Heading::Server, 1, "MODEL", "The model [default: the one that the server lists]")
            .replacing(|plan| plan.inferred.model = None)),
    Setting::new("engine", Group::Engines, key!(engines, |plan| writers::lines(&plan.engines), writers::set_engines))
        .field("Engines, one a line", "a=localhost:8000").control(Control::Lines),
    Setting::new("engine-option", Group::Engines, key!(engines, writers::read_engine_options, writers::add_engine_options))
        .field("Their options, one a line", "vllm.max_num_seqs=16,64").control(Control::Lines)
        .flag(Flag::new(Heading::Batches, 3, "NAME.KEY=VALUES",
            "An engine's own setting, measured at each value: vllm.max_num_seqs=16,64; may be repeated")
            .repeated().checked_late()),

    // What sets a class apart.
    Setting::new("class-name", Group::Class, defaulted!(class.name, text))
        .field("Name", "default"),
    Setting::new("class-weight", Group::Class, defaulted!(class.weight, writers::parse_weight)).workload()
        .field("Weight", "1"),
    Setting::new("class-model", Group::Class, optional!(class.model, text))
        .field("Model or adapter", "The server’s"),
    Setting::new("class-header", Group::Class,
        key!(class.headers, |plan| writers::read_headers(&plan.classes[0].headers), writers::add_class_headers))
        .field("Its own headers, one a line", "X-Priority: low").control(Control::Lines),

    // What is sent.
    Setting::new("workload", Group::Lengths, optional!(class.workload))
        .flag(Flag::new(Heading::Workload, 1, "NAME", "Typical lengths: chat, code, rag, summary or agent")
            .conflicts_with(&["data"]).replacing(writers::clear_sources)),
    Setting::new("input-tokens", Group::Lengths, optional!(class.input_tokens)).workload()
        .field("Input tokens", "256")
        .flag(Flag::new(Heading::Workload, 2, "LENGTH",
            "New tokens in each prompt: 512, uniform 32..96 or normal 512~64; a batch takes several, 128,1024 [default: 256]")
            .conflicts_with(&["data"]).replacing(writers::clear_datasets)
            .parsed_by(writers::check::<List<Length>>, writers::set_input_lengths)),
    Setting::new("data", Group::Data, optional!(class.data, text)).workload()
        .field("Dataset", "JSON Lines, JSON, CSV, Parquet or text").control(Control::File)
        .flag(Flag::new(Heading::Workload, 4, "FILE",
            "Your own prompts or conversations: JSON Lines, JSON, CSV, TSV, Parquet or plain text; may be gzipped")
            .replacing(writers::clear_input_lengths)),
    Setting::new("prompt-field", Group::Data, optional!(class.prompt_field, text)).workload()
        .field("Field with the prompt", "Automatic")
        .flag(Flag::new(Heading::Workload, 5, "NAME",
            "The field or column of --data that holds the prompt [default: prompt, text, messages and the like]")),
    Setting::new("shuffle", Group::Data, switch!(class.shuffle = true)).workload()
        .field("Shuffle the rows", "")
        .flag(Flag::new(Heading::Workload, 6, "", "Send the rows of --data in random order")),
    Setting::new("output-tokens", Group::Workload, optional!(class.output_tokens)).workload()
        .field("Output tokens", "Automatic")
        .flag(Flag::new(Heading::Workload, 3, "LENGTH", "Reply length, likewise [default: 128, or 16 on sim]")),
    Setting::new("turns", Group::Conversations, optional!(class.turns)).workload().not_in_batch()
        .field("Turns", "1, or the file’s")
        .flag(Flag::new(Heading::Workload, 7, "LENGTH",
            "Requests in a conversation, each with the earlier replies: 4 or 2..6 [default: 1, or the file's]")),
    Setting::new("think", Group::Conversations, optional!(class.think)).workload().neutral("0s").not_in_batch()
        .field("Think time", "2s, or 1s..5s")
        .flag(Flag::new(Heading::Workload, 8, "TIME", "The wait after each reply: 2s or 1s..5s")),
    Setting::new("prefix-tokens", Group::Conversations, optional!(class.prefix_tokens, whole)).workload().neutral("0")
        .field("Shared prefix, tokens", "None")
        .flag(Flag::new(Heading::Workload, 9, "N",
            "The length of a text that opens many conversations, as a system prompt does")),
    Setting::new("prefixes", Group::Conversations, optional!(class.prefixes)).workload().neutral("1")
        .field("Different prefixes", "1")
        .flag(Flag::new(Heading::Workload, 10, "N", "How many such texts there are [default: 1]")),

    // The load.
    Setting::new("trace", Group::Trace, optional!(load.trace, text)).workload()
        .field("Trace", "Azure, Mooncake, BurstGPT or requests.jsonl").control(Control::File)
        .flag(Flag::new(Heading::Workload, 13, "FILE",
            "A trace, whose requests `run` replays and `sweep` sends at its own rates: Azure's, Mooncake's, \
             BurstGPT's, Bailian's or a run's requests.jsonl")
            .conflicts_with(&["workload", "data", "input-tokens", "output-tokens"])
            .replacing(writers::clear_sources_and_turns)),
    Setting::new("speed", Group::Load(Mode::Trace), optional!(load.speed)).workload().neutral("1")
        .field("Speed", "1")
        .flag(Flag::new(Heading::Load, 4, "FACTORS",
            "How many times faster than recorded --trace is replayed, a step for each: 1,2,4 [default: 1]")),
    Setting::new("rate", Group::Load(Mode::Rate), optional!(load.rate)).workload()
        .field("Requests a second", "5,10")
        .flag(Flag::new(Heading::Load, 1, "RATES", "Requests a second, a step for each: 5,10; inf sends --requests at once")
            .conflicts_with(&["concurrency", "pattern", "trace"])),
    Setting::new("concurrency", Group::Load(Mode::Concurrency), optional!(load.concurrency)).workload()
        .field("Users", "1,8")
        .flag(Flag::new(Heading::Load, 2, "COUNTS", "Users who each send again when their reply ends, a step for each: 1,8")
            .conflicts_with(&["pattern", "trace"])),
    Setting::new("pattern", Group::Load(Mode::Pattern), optional!(load.pattern)).workload()
        .field("Requests a second, and for how long", "20:10s,200:5s,20:30s")
        .flag(Flag::new(Heading::Load, 3, "RATE:TIME,...",
            "Rates that follow each other without a drain, to time the recovery from a burst: 20:10s,200:5s,20:30s")
            .conflicts_with(&["trace"]).replacing(|plan| (plan.load.duration, plan.load.requests) = (None, None))),
    Setting::new("batch-size", Group::Load(Mode::Batch), optional!(load.batch_size)).workload()
        .field("Batch sizes", "1,4,16")
        .flag(Flag::new(Heading::Batches, 1, "SIZES", "Prompts that are sent at once [default: 1,4,16]")),
    Setting::new("repeats", Group::Load(Mode::Batch), optional!(load.repeats))
        .field("Repeats", "3")
        .flag(Flag::new(Heading::Batches, 2, "N", "How often each batch is measured, after one warm-up [default: 3]")),
    Setting::new("steps", Group::Load(Mode::Sweep), optional!(load.steps, whole))
        .field("Steps", "8")
        .flag(Flag::new(Heading::Search, 1, "N", "Loads to measure up to capacity; 0 leaves them out [default: 8]")),
    Setting::new("effort", Group::Load(Mode::Sweep), optional!(load.effort))
        .field("Effort", "Automatic").control(Control::Choice(Effort::WORDS))
        .flag(Flag::new(Heading::Search, 4, "LEVEL", "quick, normal or thorough [default: normal, or quick on sim]")),
    Setting::new("duration", Group::StepLength, optional!(load.duration))
        .field("Each step lasts", "Automatic")
        .flag(Flag::new(Heading::Steps, 2, "TIME", "How long each step is measured [default: 30s; a sweep goes by the latency]")
            .conflicts_with(&["requests"]).replacing(|plan| plan.load.requests = None)),

    // The objectives.
    Setting::new("slo", Group::Objectives, optional!(class.slo))
        .field("Objectives", "")
        .flag(Flag::new(Heading::Objectives, 1, "OBJECTIVES",
            "Latency objectives, such as ttft=450ms,tpot=40ms,e2el.p95=10s, at p99 unless named; or a preset, \
             such as mlperf:llama2-70b-interactive. After CLASS: they are that class's alone; may be repeated")
            .repeated().for_all_classes().parsed_by(writers::check::<ChosenSlo>, writers::choose::<Slo>)),
    Setting::new("budget", Group::Budget,
        key!(class.budget, |plan| plan.classes[0].budget.ceilings().to_string(), writers::set_ceilings))
        .field("Ceilings within the TTFT objective", "auth=100ms,route=100ms,queue=200ms")
        .flag(Flag::new(Heading::Objectives, 2, "CEILINGS",
            "Ceilings within the TTFT objective, such as auth=100ms,route=100ms,queue=200ms; execution gets the \
             rest. After CLASS: they are that class's alone; may be repeated")
            .repeated().for_all_classes().parsed_by(writers::check::<ChosenCeilings>, writers::choose_ceilings)),
    Setting::new("budget-note", Group::Budget, key!(class.budget, writers::read_budget_notes, writers::add_budget_notes))
        .field("Owners and actions, one a line", "queue=Serving|Shed load with 429").control(Control::Lines)
        .flag(Flag::new(Heading::Objectives, 3, "STAGE=OWNER|ACTION",
            "Who answers for a stage, and what to do if it runs out: 'queue=Serving|Shed load with 429'; may be repeated")
            .repeated().for_all_classes().checked_late()),

    // How to speak to the server. A typed flag is a choice, even if an earlier run learnt the same value.
    Setting::new("api", Group::Server, optional!(target.api)).workload()
        .field("API", "Automatic").control(Control::Choice(Api::WORDS))
        .flag(Flag::new(Heading::Server, 2, "API",
            "chat, completions, responses, messages or embeddings [default: the one that the URL names, or chat]")),
    Setting::new("timeout", Group::Server, defaulted!(target.timeout, str::parse))
        .field("Time-out", "10m")
        .flag(Flag::new(Heading::Server, 9, "TIME", "The longest that a whole request may take, in each attempt [default: 10m]")),
    Setting::new("wait", Group::Server, optional!(target.wait))
        .field("Wait for it to load", "Not at all")
        .flag(Flag::new(Heading::Server, 8, "TIME", "Wait this long for a server that is still starting, such as 15m")),
    Setting::new("ca-cert", Group::Server, optional!(target.ca_cert, text))
        .field("CA certificate’s path", "The system’s roots")
        .flag(Flag::new(Heading::Server, 13, "FILE", "A PEM file of certificates to trust beside the system's")),
    Setting::new("no-stream", Group::Server, switch!(target.stream = false)).workload()
        .field("Ask for whole replies", "")
        .flag(Flag::new(Heading::Server, 3, "", "Ask for whole replies, which have no TTFT or TPOT")),
    Setting::new("no-probe", Group::Server, switch!(target.probe = false))
        .field("Send no trial request", "")
        .flag(Flag::new(Heading::Server, 4, "", "Send no trial request first")),
    Setting::new("http2", Group::Server, switch!(target.http2 = true))
        .field("Use HTTP/2", "")
        .flag(Flag::new(Heading::Server, 12, "", "Speak HTTP/2, with one request at a time on each connection")),
    Setting::new("insecure", Group::Server, switch!(target.insecure = true))
        .field("Trust any certificate", "")
        .flag(Flag::new(Heading::Server, 14, "", "Take any certificate")),
    Setting::new("no-ignore-eos", Group::Server, switch!(target.ignore_eos = false)).workload()
        .field("Let replies end early", "")
        .flag(Flag::new(Heading::Server, 5, "", "Leave out ignore_eos, so that replies may end before their length")
            .replacing(|plan| plan.inferred.ignore_eos = None)),
    Setting::new("no-stream-options", Group::Server, switch!(target.stream_options = false))
        .field("Send no stream_options", "")
        .flag(Flag::new(Heading::Server, 6, "", "Leave out stream_options, which asks a stream for its count of tokens")
            .replacing(|plan| plan.inferred.stream_options = None)),
    Setting::new("use-max-completion-tokens", Group::Server, switch!(target.use_max_completion_tokens = true))
        .field("Send max_completion_tokens", "")
        .flag(Flag::new(Heading::Server, 7, "", "Send a chat reply's length as max_completion_tokens, in place of max_tokens")
            .replacing(|plan| plan.inferred.use_max_completion_tokens = None)),
    Setting::new("header", Group::Server, key!(target.headers,
        |plan| writers::read_headers(&plan.target.headers),
        |plan, values| writers::add_headers(&mut plan.target.headers, values)))
        .field("Headers, one a line", "X-Tenant: acme").control(Control::Lines)
        .flag(Flag::new(Heading::Server, 10, "NAME: VALUE",
            "An extra header, in which {conversation} and {request} are filled in; may be repeated")
            .repeated().checked_late()),

    // Retries.
    Setting::new("retries", Group::Retries, optional!(target.retries, whole)).workload().neutral("0")
        .field("Retries of a request", "None")
        .flag(Flag::new(Heading::Retries, 1, "N", "Send a refused or failed request again, up to this many times [default: 0]")),
    Setting::new("backoff", Group::Retries, optional!(target.backoff))
        .field("First back-off", "500ms")
        .flag(Flag::new(Heading::Retries, 2, "TIME",
            "The wait before a first retry, which then doubles; a longer Retry-After goes first [default: 500ms]")),
    Setting::new("no-retry-jitter", Group::Retries, switch!(target.retry_jitter = false))
        .field("Retry without jitter", "")
        .flag(Flag::new(Heading::Retries, 3, "", "Do not spread retries out, so as to show a retry storm")),

    // Metrics and tracing.
    Setting::new("metrics-url", Group::Metrics,
        key!(target.metrics_url, |plan| writers::lines(plan.target.metrics_urls()), writers::set_metrics_urls))
        .not_in_batch()
        .field("Metrics URLs, one a line", "The target’s /metrics").control(Control::Lines)
        .flag(Flag::new(Heading::Metrics, 1, "URL",
            "Prometheus metrics of an engine or of DCGM; may be repeated [default: the target's /metrics]")
            .repeated().checked_late().conflicts_with(&["no-metrics"]).replacing(|plan| plan.target.metrics = true)),
    Setting::new("record-header", Group::Metrics, optional!(target.record_header))
        .field("Reply headers to split by", "x-replica")
        .flag(Flag::new(Heading::Metrics, 3, "NAME", "Split the figures by a reply header, such as x-replica; may be repeated")
            .repeated().checked_late()),
    Setting::new("no-metrics", Group::Metrics, switch!(target.metrics = false)).not_in_batch()
        .field("Read no metrics", "")
        .flag(Flag::new(Heading::Metrics, 2, "", "Read no metrics").replacing(|plan| plan.target.metrics_url = None)),
    Setting::new("no-request-ids", Group::Metrics, switch!(target.request_ids = false))
        .field("Send no trace headers", "")
        .flag(Flag::new(Heading::Metrics, 4, "", "Send no traceparent and x-request-id")),

    // What a request holds, and how its text is made.
    Setting::new("extra-body", Group::Requests,
        key!(class.extra_body, |plan| key::show_optional(&plan.classes[0].extra_body), writers::merge_extra_body))
        .workload().neutral("{}")
        .field("Extra body, as JSON", "{\"temperature\": 0}")
        .flag(Flag::new(Heading::Workload, 15, "JSON",
            "Fields to merge into each request and into the plan's, such as {\"temperature\":0}; null removes one")
            .for_all_classes().checked_late()),
    Setting::new("images", Group::Requests, optional!(class.images, whole)).workload().neutral("0")
        .field("Images in each", "None")
        .flag(Flag::new(Heading::Workload, 11, "N", "Synthetic images in each turn")),
    Setting::new("image-size", Group::Requests, optional!(class.image_size)).workload().neutral("512x512")
        .field("Image size", "512x512")
        .flag(Flag::new(Heading::Workload, 12, "WxH", "Their size in pixels [default: 512x512]")),
    Setting::new("tokenizer", Group::Text, optional!(target.tokenizer, text))
        .field("Tokenizer, for exact lengths", "A hub name, or tokenizer.json").control(Control::File)
        .flag(Flag::new(Heading::Workload, 14, "NAME|PATH",
            "Makes lengths exact: a tokenizer.json, its folder, or a name on the Hugging Face hub")),
    Setting::new("seed", Group::Text, defaulted!(seed, whole))
        .field("Seed", "0")
        .flag(Flag::new(Heading::Workload, 16, "N", "Fixes arrivals, lengths and text [default: 0]")),
    Setting::new("salt", Group::Text, optional!(salt))
        .field("Salt", "New for each run")
        .flag(Flag::new(Heading::Workload, 17, "TEXT|none",
            "Fixes the words that open each prompt, which keep it out of caches [default: new for each run]")),

    // How each step is run.
    Setting::new("arrival", Group::Steps, defaulted!(load.arrival, str::parse)).workload().not_in_batch()
        .field("Arrivals", "poisson")
        .flag(Flag::new(Heading::Steps, 1, "KIND", "poisson, constant or gamma:SHAPE [default: poisson]")),
    Setting::new("requests", Group::Steps, optional!(load.requests))
        .workload_if(|plan| plan.load.rates().any(f64::is_infinite)).not_in_batch()
        .field("Requests in each step", "In place of a time")
        .flag(Flag::new(Heading::Steps, 3, "N", "Measure exactly this many requests in each step")
            .replacing(|plan| plan.load.duration = None)),
    Setting::new("warmup", Group::Steps, optional!(load.warmup)).not_in_batch()
        .field("Warm-up", "A few latencies")
        .flag(Flag::new(Heading::Steps, 4, "TIME",
            "Unmeasured load before each step [default: a few latencies; none with --requests]")),
    Setting::new("threads", Group::Steps, optional!(threads))
        .field("Threads", "One a core")
        .flag(Flag::new(Heading::Generator, 1, "N", "Threads that make load [default: one a core]")),

    // How a sweep searches.
    Setting::new("by", Group::Search, optional!(load.by)).workload()
        .field("Find the SLO load by", "Default (rate)").control(Control::Choice(By::WORDS))
        .flag(Flag::new(Heading::Search, 2, "LOAD",
            "What the steps vary, and so the unit of the SLO load: rate or concurrency [default: rate]")),
    Setting::new("peak", Group::Search, optional!(load.peak))
        .field("Find capacity by", "Default (hold)").control(Control::Choice(Peak::WORDS))
        .flag(Flag::new(Heading::Search, 3, "METHOD", "How capacity is found: hold, ramp or fixed [default: hold]")),
    Setting::new("doubling", Group::Search, optional!(load.doubling))
        .field("The ramp doubles every", "Automatic")
        .flag(Flag::new(Heading::Search, 5, "TIME", "How often the ramp doubles its rate [default: 4 latencies, and at least 2s]")),
    Setting::new("shortfall", Group::Search, optional!(load.shortfall))
        .field("Shortfall that ends a ramp", "25%")
        .flag(Flag::new(Heading::Search, 6, "PERCENT", "How far completions must fall short to end --peak ramp [default: 25%]")),

    // Safety limits.
    Setting::new("max-time", Group::Limits, optional!(limits.max_time))
        .field("Time", "No limit")
        .flag(Flag::new(Heading::Limits, 1, "TIME", "End the run by then, not counting --wait; a sweep shortens its phases to fit")),
    Setting::new("max-rate", Group::Limits, optional!(limits.max_rate))
        .workload_if(|plan| !plan.load.is_sweep()).not_in_batch()
        .field("Requests a second", "No limit")
        .flag(Flag::new(Heading::Limits, 2, "RATE", "Never offer more requests a second than this")),
    Setting::new("max-concurrency", Group::Limits, optional!(limits.max_concurrency))
        .workload_if(|plan| !plan.load.is_sweep())
        .field("Requests in flight", "No limit")
        .flag(Flag::new(Heading::Limits, 3, "N", "Never have more requests in flight than this")),
    Setting::new("max-requests", Group::Limits, optional!(limits.max_requests))
        .field("Requests in all", "No limit")
        .flag(Flag::new(Heading::Limits, 4, "N", "Send no more requests than this in all")),
    Setting::new("max-total-tokens", Group::Limits,
        key!(limits.max_total_tokens, |plan| key::show_optional(&plan.limits.token_limit()), writers::set_token_limit))
        .field("Tokens in all", "Such as 2M, or none")
        .flag(Flag::new(Heading::Limits, 5, "N|none",
            "Use no more prompt and reply tokens than this in all, as the server counts them; none allows a \
             sweep with no limit of a server that may bill")),
    Setting::new("max-errors", Group::Limits, optional!(limits.max_errors, whole))
        .field("Errors", "No limit")
        .flag(Flag::new(Heading::Limits, 6, "N", "Fail the run when more requests than this have failed")),

    // A distributed job.
    Setting::new("distributed", Group::Job, switch!(distributed = true))
        .field("Run as the tasks of a job", "")
        .flag(Flag::new(Heading::Generator, 2, "",
            "Make the load together with the other tasks of a Slurm or Kubernetes job; all need LOADLINE_CLUSTER_SECRET")),
    Setting::new("join-timeout", Group::Job, optional!(join_timeout))
        .field("They wait for each other", "1m")
        .flag(Flag::new(Heading::Generator, 3, "TIME", "How long those tasks wait for each other [default: 1m]")),

    // Sizing and labels.
    Setting::new("gpus", Group::Sizing, optional!(cost.gpus))
        .field("GPUs in the server", "Not given")
        .flag(Flag::new(Heading::Sizing, 1, "N", "The GPUs of the measured server, for tokens a second for each at the SLO load")),
    Setting::new("cost-per-hour", Group::Sizing, optional!(cost.cost_per_hour))
        .field("Its cost an hour", "Not given")
        .flag(Flag::new(Heading::Sizing, 2, "PRICE", "What the whole server costs an hour, for the cost of a million output tokens")),
    Setting::new("demand", Group::Sizing, optional!(cost.demand))
        .field("Requests a second to serve", "Not given")
        .flag(Flag::new(Heading::Sizing, 3, "RATE", "Requests a second to serve within the SLO, for the number of replicas")),
    Setting::new("label", Group::Notes, key!(labels, writers::read_labels, writers::add_labels))
        .field("Labels, one a line", "tp=4").control(Control::Lines)
        .flag(Flag::new(Heading::Output, 3, "KEY=VALUE", "Note what was measured, such as tp=4; may be repeated")
            .repeated().checked_late()),
];
