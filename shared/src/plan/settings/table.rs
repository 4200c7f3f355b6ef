//! Every setting of a plan, declared once.

use super::flag::{Flag, Heading};
use super::group::Group;
use super::key::{self, Control, Key, text};
use super::row::Setting;
use super::writers;
use crate::base::text::whole;
use crate::plan::chosen::{ChosenCeilings, ChosenSlo};
use crate::plan::class::Class;
use crate::plan::endpoint::Api;
use crate::plan::file::PlanFile;
use crate::plan::grading::Grader;
use crate::plan::slo::Slo;
use crate::plan::values::{By, Effort, Method, Mode, Peak};

/// The rows are in the order of the form's fields, which is also the order in which flags are applied. The number
/// in a row is the flag's position under its heading in `--help`.
#[rustfmt::skip]
pub(super) static SETTINGS: &[Setting] = &[
    // What is measured. The command line takes the target and the engines as arguments, without a flag.
    Setting::new("target", Group::Target, optional!(target.url))
        .field("Server URL", "http://localhost:8000"),
    Setting::new("other-replicas", Group::Replicas,
        key!(target.other_replicas, |plan| writers::lines(&plan.target.other_replicas), writers::set_other_replicas))
        .field("Other replicas’ URLs, one on each line", "http://localhost:8001").control(Control::Lines),
    Setting::new("model", Group::Model, optional!(target.model, text))
        .field("Model", "The one that the server lists")
        .flag(Flag::new(Heading::Server, 1, "MODEL", "The model to request [default: the one that the server lists]")
            .replacing(|plan| plan.inferred.model = None)),
    Setting::new("engine", Group::Engines, key!(engines, |plan| writers::lines(&plan.engines), writers::set_engines))
        .field("Engines, one on each line", "a=localhost:8000").control(Control::Lines),
    Setting::new("engine-option", Group::Engines, key!(engines, writers::read_engine_options, writers::add_engine_options))
        .field("Engine options, one on each line", "vllm.max_num_seqs=16,64").control(Control::Lines)
        .flag(Flag::new(Heading::Batches, 3, "NAME.KEY=VALUES",
            "A setting of an in-process engine. Each value is measured, as in vllm.max_num_seqs=16,64; may be repeated")
            .repeated().checked_late()),

    // What sets a class apart.
    Setting::new("class-name", Group::Class, defaulted!(class.name, text))
        .field("Class name", "default"),
    Setting::new("class-weight", Group::Class, defaulted!(class.weight, writers::parse_weight)).workload()
        .field("Weight", "1"),
    Setting::new("class-model", Group::Class, optional!(class.model, text))
        .field("Model or adapter", "The server’s"),
    Setting::new("class-header", Group::Class,
        key!(class.headers, |plan| writers::read_headers(&plan.classes[0].headers), writers::add_class_headers))
        .field("Headers of this class, one on each line", "X-Priority: low").control(Control::Lines),

    // What is sent.
    Setting::new("workload", Group::Lengths, optional!(class.workload))
        .flag(Flag::new(Heading::Workload, 1, "NAME", "Use the prompt and reply lengths of a typical workload: chat, code, rag, summary or agent. coding-agent sends whole sessions with tool results")
            .conflicts_with(&["data"]).replacing(writers::clear_sources)),
    Setting::new("input-tokens", Group::Lengths, optional!(class.input_tokens)).workload()
        .field("Input tokens", "256")
        .flag(Flag::new(Heading::Workload, 2, "LENGTH",
            "Prompt length in tokens: fixed (512), a range (32..96), a mean and deviation (512~64), the same with a long tail \
             (lognormal:512~400), or lengths with weights (128:70,1000..2000:30). `batch` also takes a list (128,1024) [default: 256]")
            .conflicts_with(&["data"]).replacing(writers::clear_datasets)
            .parsed_by(|text| writers::input_lengths(text).map(drop), writers::set_input_lengths)),
    Setting::new("data", Group::Data, optional!(class.data, text)).workload()
        .field("Dataset", "A file, or hf:OWNER/NAME").control(Control::File)
        .flag(Flag::new(Heading::Workload, 4, "FILE",
            "Your own prompts or conversations: JSON Lines, JSON, CSV, TSV, Parquet or plain text; may be gzipped. Also a folder of \
             audio to transcribe, or a dataset on the Hugging Face hub: hf:OWNER/NAME[/FILE]")
            .replacing(writers::clear_input_lengths)),
    Setting::new("prompt-field", Group::Data, optional!(class.prompt_field, text)).workload()
        .field("Field with the prompt", "Automatic")
        .flag(Flag::new(Heading::Workload, 5, "NAME",
            "The field or column of --data that holds the prompt [default: prompt, text, messages or a similar name]")),
    Setting::new("shuffle", Group::Data, switch!(class.shuffle = true)).workload()
        .field("Shuffle the rows", "")
        .flag(Flag::new(Heading::Workload, 6, "", "Send the rows of --data in random order")),
    Setting::new("output-tokens", Group::Workload, optional!(class.output_tokens)).workload()
        .field("Output tokens", "Automatic")
        .flag(Flag::new(Heading::Workload, 3, "LENGTH", "Reply length in tokens, written as for --input-tokens: 128, 64..256, 128~32 and so on [default: 128, or 16 on sim]")),
    Setting::new("inputs", Group::Items, optional!(class.inputs)).workload().not_in_batch()
        .field("Texts in each request", "1, or 10 to rerank")
        .flag(Flag::new(Heading::OtherApis, 1, "N",
            "The texts to embed, or the documents to rerank, in each request, such as 32 or 8..64. Each has --input-tokens, or is a \
             row of --data [default: 1 text, 10 documents, or a row's own list]")),
    Setting::new("audio-seconds", Group::Audio, optional!(class.audio_seconds)).workload().not_in_batch()
        .field("Seconds of audio", "10, or 5..30")
        .flag(Flag::new(Heading::OtherApis, 3, "SECONDS",
            "The length of the synthetic audio in each request for a transcription, such as 30 or 5..30 [default: 10]")
            .conflicts_with(&["data"]).replacing(writers::clear_datasets)),
    Setting::new("voice", Group::Voice, optional!(class.voice, text)).workload().not_in_batch()
        .field("Voice", "alloy")
        .flag(Flag::new(Heading::OtherApis, 4, "NAME", "The voice to ask for in a request for speech [default: alloy]")),
    Setting::new("turns", Group::Conversations, optional!(class.turns)).workload().not_in_batch()
        .field("Turns", "4, 2..6 or all")
        .flag(Flag::new(Heading::Workload, 7, "LENGTH",
            "Turns in each conversation, such as 4 or 2..6. Each turn includes the earlier ones. all sends every turn of each row of --data [default: 1, or the file's]")),
    Setting::new("think", Group::Waits, optional!(class.think)).workload().neutral("0s").not_in_batch()
        .field("Think time", "2s, or 1s..5s")
        .flag(Flag::new(Heading::Workload, 8, "TIME", "How long a user waits after a reply before sending again, such as 2s, 1s..5s or lognormal:3s~5s")),
    Setting::new("tool-tokens", Group::Conversations, optional!(class.tool_tokens)).workload().not_in_batch()
        .field("Tool result, tokens", "200, or 50..2000")
        .flag(Flag::new(Heading::Agents, 1, "LENGTH",
            "The length of each tool result. No tool is run. If the requests offer no tools, every reply but the last is taken \
             for a call [default: the turn's --input-tokens, or 16 with --data]")),
    Setting::new("tool-time", Group::Waits, optional!(class.tool_time)).workload().not_in_batch()
        .field("Tool time", "500ms, or 1s..5s")
        .flag(Flag::new(Heading::Agents, 2, "TIME", "How long the tools take before their results are sent, written as for --think [default: --think, or the trace's]")),
    Setting::new("context-window", Group::Conversations, optional!(class.context_window)).workload().not_in_batch()
        .field("Compact the context at, tokens", "For agents, the model’s window")
        .flag(Flag::new(Heading::Agents, 3, "N",
            "Replace a conversation's history with a summary before it outgrows this many tokens [default: with tool results, the \
             window that the server states]")),
    Setting::new("cancel", Group::Leaving, optional!(class.cancel)).workload()
        .field("Users who hang up", "10%:2s, or 10%:1s..5s")
        .flag(Flag::new(Heading::Agents, 4, "PERCENT:TIME",
            "Hang up on this share of the requests after this time, such as 10%:2s or 10%:1s..5s. They are neither errors nor \
             misses, unless they are already past a limit")
            .for_all_classes()),
    Setting::new("patience", Group::Leaving, optional!(class.patience)).workload()
        .field("Patience for the first token", "Such as 5s")
        .flag(Flag::new(Heading::Agents, 5, "TIME", "Hang up on a request that has had no token after this time. It misses its objectives")
            .for_all_classes()),
    Setting::new("prefix-tokens", Group::Conversations, optional!(class.prefix_tokens, whole)).workload().neutral("0")
        .field("Shared prefix, tokens", "None")
        .flag(Flag::new(Heading::Workload, 9, "N",
            "Start the prompts with a shared prefix of this many tokens, like a system prompt")),
    Setting::new("prefixes", Group::Conversations, optional!(class.prefixes)).workload().neutral("1")
        .field("Number of prefixes", "1")
        .flag(Flag::new(Heading::Workload, 10, "N", "The number of different shared prefixes [default: 1]")),

    // The load.
    Setting::new("trace", Group::Trace, optional!(load.trace, text)).workload()
        .field("Trace", "Azure, Mooncake, WEKA or requests.jsonl").control(Control::File)
        .flag(Flag::new(Heading::Workload, 13, "FILE",
            "Take the requests from a trace: Azure, Mooncake, BurstGPT, Bailian, a run's requests.jsonl, or agents' sessions in \
             WEKA's, Dynamo's or Applied Compute's format. `run` keeps the recorded times unless it has --concurrency, and \
             `sweep` chooses its own loads")
            .conflicts_with(&["workload", "data", "input-tokens", "output-tokens"])
            .replacing(writers::clear_sources_and_turns)),
    Setting::new("speed", Group::Load(Mode::Trace), optional!(load.speed)).workload().neutral("1")
        .field("Replay speed", "1")
        .flag(Flag::new(Heading::Load, 4, "FACTORS",
            "Replay --trace this many times faster. A list such as 1,2,4 runs one step for each [default: 1]")),
    Setting::new("rate", Group::Load(Mode::Rate), optional!(load.rate)).workload()
        .field("Requests a second", "5,10")
        .flag(Flag::new(Heading::Load, 1, "RATES", "Requests a second. A list such as 5,10 runs one step for each; inf sends all of --requests at once")
            .conflicts_with(&["concurrency", "pattern", "trace"])),
    Setting::new("concurrency", Group::Load(Mode::Concurrency), optional!(load.concurrency)).workload()
        .field("Concurrent users", "1,8")
        .flag(Flag::new(Heading::Load, 2, "COUNTS", "Concurrent users, who each send a new request when their last one ends. A list such as 1,8 runs one step for each")
            .conflicts_with(&["pattern"])),
    Setting::new("pattern", Group::Load(Mode::Pattern), optional!(load.pattern)).workload()
        .field("Rates and their durations", "20:10s,200:5s,20:30s")
        .flag(Flag::new(Heading::Load, 3, "RATE:TIME,...",
            "Run these rates back to back, to measure the recovery from a burst: 20:10s,200:5s,20:30s")
            .conflicts_with(&["trace"]).replacing(|plan| (plan.load.duration, plan.load.requests) = (None, None))),
    Setting::new("batch-size", Group::Load(Mode::Batch), optional!(load.batch_size)).workload()
        .field("Batch sizes", "1,4,16")
        .flag(Flag::new(Heading::Batches, 1, "SIZES", "The numbers of prompts to send at once [default: 1,4,16]")),
    Setting::new("repeats", Group::Load(Mode::Batch), optional!(load.repeats))
        .field("Repeats", "3")
        .flag(Flag::new(Heading::Batches, 2, "N", "How many times each batch is measured, after one warm-up [default: 3]")),
    Setting::new("steps", Group::Load(Mode::Sweep), optional!(load.steps, whole))
        .field("Number of steps", "8")
        .flag(Flag::new(Heading::Search, 1, "N", "The number of evenly spaced loads to measure below capacity; may be 0 [default: 8]")),
    Setting::new("effort", Group::Load(Mode::Sweep), optional!(load.effort))
        .field("Effort", "Automatic").control(Control::Choice(Effort::WORDS))
        .flag(Flag::new(Heading::Search, 5, "LEVEL", "quick, normal or thorough. More effort takes longer, and gives narrower intervals [default: normal, or quick on sim]")),
    Setting::new("duration", Group::StepLength, optional!(load.duration))
        .field("Step duration", "Automatic")
        .flag(Flag::new(Heading::Steps, 2, "TIME", "How long each step is measured [default: 30s; a sweep scales it to the server's latency]")
            .conflicts_with(&["requests"]).replacing(|plan| plan.load.requests = None)),

    // The objectives.
    Setting::new("slo", Group::Objectives, optional!(class.slo))
        .field("Objectives", "")
        .flag(Flag::new(Heading::Objectives, 1, "OBJECTIVES",
            "Latency limits, such as ttft=450ms,tpot=40ms,e2el.p95=10s. ttft is the time to the first token, tpot the time \
             per output token, and e2el the time for the whole reply. There are also itl (each gap between chunks), stall \
             (the longest gap in a reply), answer (the time to the first token after reasoning) and session (a whole conversation). \
             Speech has ttfa (the time to the first audio) and underrun (gaps in playback). 99% of requests must meet a limit, unless it names \
             another percentile. errors=1% limits failed requests, and correct=90% asks for that share of right answers. Also takes a preset, such as mlperf:llama2-70b-interactive. Start with CLASS: to set the \
             limits of one traffic class; may be repeated")
            .repeated().for_all_classes().parsed_by(writers::check::<ChosenSlo>, writers::choose::<Slo>)),
    Setting::new("budget", Group::Budget,
        key!(class.budget, |plan| plan.classes[0].budget.ceilings().to_string(), writers::set_ceilings))
        .field("Stage ceilings", "auth=100ms,route=100ms,queue=200ms")
        .flag(Flag::new(Heading::Objectives, 2, "CEILINGS",
            "Divide the TTFT limit into a ceiling for each stage, such as auth=100ms,route=100ms,queue=200ms. Execution \
             gets the rest. Start with CLASS: to set those of one traffic class; may be repeated")
            .repeated().for_all_classes().parsed_by(writers::check::<ChosenCeilings>, writers::choose_ceilings)),
    Setting::new("budget-note", Group::Budget, key!(class.budget, writers::read_budget_notes, writers::add_budget_notes))
        .field("Stage owners and actions, one on each line", "queue=Serving|Shed load with 429").control(Control::Lines)
        .flag(Flag::new(Heading::Objectives, 3, "STAGE=OWNER|ACTION",
            "The team that owns a stage, and what to do if the stage goes over its ceiling: 'queue=Serving|Shed load with 429'; may be repeated")
            .repeated().for_all_classes().checked_late()),

    // How to speak to the server. A typed flag is a choice, even if an earlier run learnt the same value.
    Setting::new("api", Group::Server, optional!(target.api)).workload()
        .field("API", "Automatic").control(Control::Choice(Api::WORDS))
        .flag(Flag::new(Heading::Server, 2, "API",
            "chat, completions, responses, messages, embeddings, rerank, transcriptions or speech [default: the one in the URL's path, or chat]")),
    Setting::new("timeout", Group::Server, defaulted!(target.timeout, str::parse))
        .field("Time-out", "10m")
        .flag(Flag::new(Heading::Server, 9, "TIME", "Fail a request that takes longer than this. Each retry gets the same time [default: 10m]")),
    Setting::new("wait", Group::Server, optional!(target.wait))
        .field("Wait for the server to start", "Do not wait")
        .flag(Flag::new(Heading::Server, 8, "TIME", "Wait this long for a server that is still starting, such as 15m")),
    Setting::new("ca-cert", Group::Server, optional!(target.ca_cert, text))
        .field("CA certificate file", "The system’s certificates")
        .flag(Flag::new(Heading::Server, 13, "FILE", "A PEM file of certificates to trust in addition to the system's")),
    Setting::new("no-stream", Group::Server, switch!(target.stream = false)).workload()
        .field("Do not stream", "")
        .flag(Flag::new(Heading::Server, 3, "", "Do not stream replies. TTFT and TPOT are then not measured")),
    Setting::new("no-probe", Group::Server, switch!(target.probe = false))
        .field("Send no trial request", "")
        .flag(Flag::new(Heading::Server, 4, "", "Skip the trial request that checks the server before the run")),
    Setting::new("http2", Group::Server, switch!(target.http2 = true))
        .field("Use HTTP/2", "")
        .flag(Flag::new(Heading::Server, 12, "", "Use HTTP/2, with one request at a time on each connection")),
    Setting::new("insecure", Group::Server, switch!(target.insecure = true))
        .field("Trust any certificate", "")
        .flag(Flag::new(Heading::Server, 14, "", "Do not verify the server's TLS certificate")),
    Setting::new("no-ignore-eos", Group::Server, switch!(target.ignore_eos = false)).workload()
        .field("Let replies end early", "")
        .flag(Flag::new(Heading::Server, 5, "", "Do not send ignore_eos, so the model may stop before --output-tokens")
            .replacing(|plan| plan.inferred.ignore_eos = None)),
    Setting::new("no-stream-options", Group::Server, switch!(target.stream_options = false))
        .field("Send no stream_options", "")
        .flag(Flag::new(Heading::Server, 6, "", "Do not send stream_options, which asks the server for token counts")
            .replacing(|plan| plan.inferred.stream_options = None)),
    Setting::new("use-max-completion-tokens", Group::Server, switch!(target.use_max_completion_tokens = true))
        .field("Send max_completion_tokens", "")
        .flag(Flag::new(Heading::Server, 7, "", "Send max_completion_tokens instead of max_tokens")
            .replacing(|plan| plan.inferred.use_max_completion_tokens = None)),
    Setting::new("use-texts", Group::Server, switch!(target.use_texts = true)).not_in_batch()
        .field("Rerank texts, as TEI does", "")
        .flag(Flag::new(Heading::OtherApis, 2, "", "Send the documents to rerank as texts, which TEI wants. The trial request finds this out by itself")
            .replacing(|plan| plan.inferred.use_texts = None)),
    Setting::new("no-cache-marks", Group::Server, switch!(target.cache_marks = false)).workload()
        .field("Send no cache_control", "")
        .flag(Flag::new(Heading::Agents, 6, "", "In the Messages API, do not mark shared prefixes and conversations with cache_control")),
    Setting::new("header", Group::Server, key!(target.headers,
        |plan| writers::read_headers(&plan.target.headers),
        |plan, values| writers::add_headers(&mut plan.target.headers, values)))
        .field("Headers, one on each line", "X-Tenant: acme").control(Control::Lines)
        .flag(Flag::new(Heading::Server, 10, "NAME: VALUE",
            "An extra HTTP header. {conversation} and {request} in its value are replaced by ids; may be repeated")
            .repeated().checked_late()),

    // Retries.
    Setting::new("retries", Group::Retries, optional!(target.retries, whole)).workload().neutral("0")
        .field("Retries", "None")
        .flag(Flag::new(Heading::Retries, 1, "N", "Send a refused or failed request again, up to this many times [default: 0]")),
    Setting::new("backoff", Group::Retries, optional!(target.backoff))
        .field("Wait before the first retry", "500ms")
        .flag(Flag::new(Heading::Retries, 2, "TIME",
            "The wait before the first retry. It doubles each time, and a longer Retry-After header overrides it [default: 500ms]")),
    Setting::new("no-retry-jitter", Group::Retries, switch!(target.retry_jitter = false))
        .field("Retry without jitter", "")
        .flag(Flag::new(Heading::Retries, 3, "", "Do not randomise the waits before retries, to test for a retry storm")),

    // Metrics and tracing.
    Setting::new("metrics-url", Group::Metrics,
        key!(target.metrics_url, |plan| writers::lines(plan.target.metrics_urls()), writers::set_metrics_urls))
        .not_in_batch()
        .field("Metrics URLs, one on each line", "The server’s /metrics").control(Control::Lines)
        .flag(Flag::new(Heading::Metrics, 1, "URL",
            "The Prometheus endpoint of an engine or of DCGM; may be repeated [default: the server's /metrics]")
            .repeated().checked_late().conflicts_with(&["no-metrics"]).replacing(|plan| plan.target.metrics = true)),
    Setting::new("record-header", Group::Metrics, optional!(target.record_header))
        .field("Group results by reply header", "x-replica")
        .flag(Flag::new(Heading::Metrics, 3, "NAME", "Group the results by a reply header, such as x-replica; may be repeated")
            .repeated().checked_late()),
    Setting::new("prometheus", Group::Metrics, optional!(prometheus)).not_in_batch()
        .field("Serve live metrics for Prometheus at", "9464, or 0.0.0.0:9464")
        .flag(Flag::new(Heading::Metrics, 5, "ADDR",
            "Serve the run's counters and histograms at http://ADDR/metrics while it goes. A port alone, such as 9464, is on \
             loopback; 0.0.0.0:9464 lets other machines scrape it")),
    Setting::new("no-metrics", Group::Metrics, switch!(target.metrics = false)).not_in_batch()
        .field("Read no metrics", "")
        .flag(Flag::new(Heading::Metrics, 2, "", "Do not read the server's metrics").replacing(|plan| plan.target.metrics_url = None)),
    Setting::new("no-request-ids", Group::Metrics, switch!(target.request_ids = false))
        .field("Send no trace headers", "")
        .flag(Flag::new(Heading::Metrics, 4, "", "Do not send the traceparent and x-request-id headers")),

    // What a request holds, and how its text is made.
    Setting::new("extra-body", Group::Requests,
        key!(class.extra_body, |plan| key::show_optional(&plan.classes[0].extra_body), writers::merge_extra_body))
        .workload().neutral("{}")
        .field("Extra body, as JSON", "{\"temperature\": 0}")
        .flag(Flag::new(Heading::Workload, 15, "JSON",
            "Extra fields for each request body, such as {\"temperature\":0}. They are merged with the plan's; null removes a field")
            .for_all_classes().checked_late()),
    Setting::new("images", Group::Requests, optional!(class.images, whole)).workload().neutral("0")
        .field("Images in each request", "None")
        .flag(Flag::new(Heading::Workload, 11, "N", "Add this many generated images to each turn")),
    Setting::new("image-size", Group::Requests, optional!(class.image_size)).workload().neutral("512x512")
        .field("Image size", "512x512")
        .flag(Flag::new(Heading::Workload, 12, "WxH", "The size of the generated images, in pixels [default: 512x512]")),
    Setting::new("tokenizer", Group::Text, optional!(target.tokenizer, text))
        .field("Tokenizer", "For exact lengths: a hub name or tokenizer.json").control(Control::File)
        .flag(Flag::new(Heading::Workload, 14, "NAME|PATH",
            "The model's tokenizer, for exact prompt lengths: a tokenizer.json, its folder, or a name on the Hugging Face hub")),
    Setting::new("seed", Group::Text, defaulted!(seed, whole))
        .field("Seed", "0")
        .flag(Flag::new(Heading::Workload, 16, "N", "The random seed of arrival times, lengths and prompt text [default: 0]")),
    Setting::new("salt", Group::Text, optional!(salt))
        .field("Cache salt", "New for each run")
        .flag(Flag::new(Heading::Workload, 17, "TEXT|none",
            "Each prompt starts with a few words made from this text, so that it misses the cache of earlier runs. none turns \
             that off [default: new for each run]")),

    // How the replies are checked.
    Setting::new("canaries", Group::Grading, optional!(class.canaries)).workload()
        .field("Canaries", "A share of the requests, such as 5%")
        .flag(Flag::new(Heading::Quality, 1, "PERCENT",
            "Make this share of the requests, such as 5%, into questions with known answers: each asks for a code that is \
             hidden in its prompt. They show wrong answers under load, prompts that are cut, and replies that reach the wrong user")
            .for_all_classes()),
    Setting::new("expect-field", Group::Grading, optional!(class.expect_field, text)).workload()
        .field("Field with the answer", "A field of the dataset, such as answer")
        .flag(Flag::new(Heading::Quality, 2, "NAME",
            "Grade each reply against this field or column of --data. The replies then end by themselves, after at most \
             512 tokens unless --output-tokens is given")),
    Setting::new("grader", Group::Grading, optional!(class.grader)).workload()
        .field("Grader", "Automatic").control(Control::Choice(Grader::WORDS))
        .flag(Flag::new(Heading::Quality, 3, "KIND",
            "How a reply is compared with its answer: exact, contains, number, choice, regex or json [default: by the form \
             of each answer]")),
    Setting::new("save-replies", Group::Replies, switch!(save_replies = true))
        .field("Save the prompts and replies", "")
        .flag(Flag::new(Heading::Quality, 4, "",
            "Write each reply with its prompt to replies.jsonl in the run's folder. Without this, no text is stored")),

    // How each step is run.
    Setting::new("arrival", Group::Steps, defaulted!(load.arrival, str::parse)).workload().not_in_batch()
        .field("Arrivals", "poisson")
        .flag(Flag::new(Heading::Steps, 1, "KIND", "How requests are spaced in time: poisson (random), constant, or gamma:SHAPE (burstier below 1) [default: poisson]")),
    Setting::new("requests", Group::Steps, optional!(load.requests))
        .workload_if(|plan| plan.load.rates().any(f64::is_infinite)).not_in_batch()
        .field("Requests in each step", "Instead of a duration")
        .flag(Flag::new(Heading::Steps, 3, "N", "Measure exactly this many requests in each step")
            .replacing(|plan| plan.load.duration = None)),
    Setting::new("warmup", Group::Steps, optional!(load.warmup)).not_in_batch()
        .field("Warm-up", "Automatic")
        .flag(Flag::new(Heading::Steps, 4, "TIME",
            "How long the load runs before each step is measured [default: the time of a few replies; none with --requests]")),
    Setting::new("threads", Group::Steps, optional!(threads))
        .field("Threads", "One for each core")
        .flag(Flag::new(Heading::Generator, 1, "N", "The threads that send requests [default: one for each core]")),

    // How a sweep searches.
    Setting::new("by", Group::Search, optional!(load.by)).workload()
        .field("Vary the load by", "Default (rate)").control(Control::Choice(By::WORDS))
        .flag(Flag::new(Heading::Search, 2, "LOAD",
            "Give the result in requests a second (rate) or in concurrent users (concurrency) [default: rate]")),
    Setting::new("method", Group::Search, optional!(load.method))
        .field("Search method", "Default (model)").control(Control::Choice(Method::WORDS))
        .flag(Flag::new(Heading::Search, 3, "METHOD", "How the highest load within the objectives is found: model fits a model to the server and checks it, \
             and steps only counts misses, which takes 2 to 6 times as long [default: model]")),
    Setting::new("peak", Group::Search, optional!(load.peak))
        .field("Capacity method", "Default (hold)").control(Control::Choice(Peak::WORDS))
        .flag(Flag::new(Heading::Search, 4, "METHOD", "How capacity is measured: hold adds users until throughput stops rising, ramp doubles the rate until the \
             server falls behind, and fixed floods it [default: hold]")),
    Setting::new("doubling", Group::Search, optional!(load.doubling))
        .field("Ramp doubling time", "Automatic")
        .flag(Flag::new(Heading::Search, 6, "TIME", "How often the first ramp of a sweep doubles its rate [default: the time of 2 replies and at least 1s, or twice that with --method steps]")),
    Setting::new("shortfall", Group::Search, optional!(load.shortfall))
        .field("Ramp shortfall", "25%")
        .flag(Flag::new(Heading::Search, 7, "PERCENT", "With --peak ramp, stop when completions fall this far below the rate sent [default: 25%]")),
    Setting::new("skip-other-lengths", Group::Search, switch!(load.skip_other_lengths = true))
        .field("Skip shorter and longer prompts", "")
        .flag(Flag::new(Heading::Search, 8, "", "Do not end with two brief steps of shorter and longer prompts, which narrow the intervals of `loadline predict`")),

    // Safety limits.
    Setting::new("max-time", Group::Limits, optional!(limits.max_time))
        .field("Time limit", "No limit")
        .flag(Flag::new(Heading::Limits, 1, "TIME", "Stop the run after this time, not counting --wait. A sweep shortens its steps to fit")),
    Setting::new("max-rate", Group::Limits, optional!(limits.max_rate))
        .workload_if(|plan| !plan.load.is_sweep()).not_in_batch()
        .field("Rate limit, req/s", "No limit")
        .flag(Flag::new(Heading::Limits, 2, "RATE", "Never send more requests a second than this")),
    Setting::new("max-concurrency", Group::Limits, optional!(limits.max_concurrency))
        .workload_if(|plan| !plan.load.is_sweep())
        .field("Limit on requests in flight", "No limit")
        .flag(Flag::new(Heading::Limits, 3, "N", "Never have more requests in flight than this")),
    Setting::new("max-requests", Group::Limits, optional!(limits.max_requests))
        .field("Limit on total requests", "No limit")
        .flag(Flag::new(Heading::Limits, 4, "N", "Stop after this many requests")),
    Setting::new("max-total-tokens", Group::Limits,
        key!(limits.max_total_tokens, |plan| key::show_optional(&plan.limits.token_limit()), writers::set_token_limit))
        .field("Limit on total tokens", "Such as 2M, or none")
        .flag(Flag::new(Heading::Limits, 5, "N|none",
            "Use at most this many prompt and reply tokens, such as 2M. A sweep of a server that may charge needs a limit, \
             or none to allow any amount")),
    Setting::new("max-cost", Group::Limits, optional!(limits.max_cost))
        .field("Limit on cost", "Needs the API prices")
        .flag(Flag::new(Heading::Limits, 6, "AMOUNT", "Spend at most this much on tokens, at the prices of --price")),
    Setting::new("max-errors", Group::Limits, optional!(limits.max_errors, whole))
        .field("Limit on errors", "No limit")
        .flag(Flag::new(Heading::Limits, 7, "N", "Fail the run when more requests than this have failed")),

    // A distributed job.
    Setting::new("distributed", Group::Job, switch!(distributed = true))
        .field("Run on several machines", "")
        .flag(Flag::new(Heading::Generator, 2, "",
            "Share the load among the tasks of a Slurm or Kubernetes job. Every task needs the same LOADLINE_CLUSTER_SECRET")),
    Setting::new("join-timeout", Group::Job, optional!(join_timeout))
        .field("Time to wait for all machines", "1m")
        .flag(Flag::new(Heading::Generator, 3, "TIME", "How long the tasks of a job wait for each other to start [default: 1m]")),

    // Sizing and labels.
    Setting::new("gpus", Group::Sizing, optional!(cost.gpus))
        .field("GPUs in the server", "Not given")
        .flag(Flag::new(Heading::Sizing, 1, "N", "The number of GPUs in the measured server, or in all TARGETs together. Adds tokens/s for each GPU, and the GPUs that --demand needs")),
    Setting::new("cost-per-hour", Group::Sizing, optional!(cost.cost_per_hour))
        .field("Server cost per hour", "Not given")
        .flag(Flag::new(Heading::Sizing, 2, "PRICE", "The hourly cost of the whole measured server, such as 12.50, €12.50 or '$12.50' (in quotes). Adds the cost of requests and tokens")),
    Setting::new("demand", Group::Sizing, optional!(cost.demand))
        .field("Requests a second to serve", "Not given")
        .flag(Flag::new(Heading::Sizing, 3, "RATE", "The requests a second that you need to serve. Adds the number of replicas that this takes within the objectives")),
    Setting::new("spare", Group::Sizing, optional!(cost.spare, whole))
        .field("Spare replicas", "None")
        .flag(Flag::new(Heading::Sizing, 4, "N", "Replicas to keep beyond those that the demand needs, for failures and upgrades [default: 0]")),
    Setting::new("price", Group::Prices, optional!(cost.price))
        .field("API prices per million tokens", "input=0.5,output=1.5")
        .flag(Flag::new(Heading::Sizing, 5, "PRICES", "What a hosted API charges for a million tokens, such as input=0.5,cached=0.05,output=1.5. Adds the cost of each step. \
             In a sweep with --cost-per-hour, also adds the demand from which hosting is cheaper")),
    Setting::new("label", Group::Notes, key!(labels, writers::read_labels, writers::add_labels))
        .field("Labels, one on each line", "tp=4").control(Control::Lines)
        .flag(Flag::new(Heading::Output, 3, "KEY=VALUE", "A label to save with the run, such as tp=4; may be repeated")
            .repeated().checked_late()),
];
