//! The wording that the tests depend on, so that rewording a message changes only this file.
//!
//! The other tests check figures, keys, codes and exit statuses. Where only a sentence shows what happened,
//! they name a constant of this file. The tests at its end check the messages that refuse bad input.

use crate::imports::{aiperf_lines, guidellm, import, vllm};
use crate::kubernetes::{PRINT, write_plan};
use crate::support::TestDir;

// The app
pub const PORT_TAKEN: &str = "another --port";
pub const INTERRUPTED: &str = "The run was interrupted";
pub const CANNOT_CONNECT: &str = "cannot connect";
pub const APP_NEEDS_PYTHON: &str = "ui --python";
pub const ONE_RUN_AT_A_TIME: &str = "one run";
pub const PLAN_TOO_LARGE: &str = "over 1 MiB";
pub const UPLOAD_IT: &str = "Upload it";
pub const OUTSIDE_RESULTS: &str = "is not a run in the results folder";
pub const SIXTEEN_PROMPTS: &str = "rows.txt: 16 prompts";
pub const ONE_PROMPT: &str = "rows.txt: 1 prompt of about 1 token";

// Batches
pub const BATCH_IS_THROUGHPUT: &str = "throughput, not latency";
pub const BATCH_HAS_NO_VERDICTS: &str = "no verdicts";
pub const BATCH_STEP: &str = "--step 'again, batch of 2, repeat 2'";
pub const SEVERAL_LENGTHS: &str = "only a batch takes several";
pub const ENGINE_CANNOT_RUN: &str = "hf: cannot run ./none";
pub const CANNOT_RUN_PYTHON: &str = "cannot run ./none";
pub const NO_ENGINE: &str = "there is no engine";
pub const UNKNOWN_ENGINE: &str = "\"b\" is not an engine";
pub const UNTRUSTED_OPTION: &str = "If you trust the plan";
pub const NO_ROOM_FOR_TRIALS: &str = "--max-requests leaves no room";
pub const MISSING_PACKAGE: &str = "m: ./py has no package myvllm";
pub const UNEXPECTED_DRIVER_OUTPUT: &str = "something else";

// Latency budgets
pub const CEILING_BROKEN: &str = "route goes over its ceiling at 1 user";
pub const END_OF_TIMING: &str = "until the reply reaches this machine";
pub const SLOWEST_REQUESTS: &str = "Slowest requests";
pub const BUDGET_SPENT: &str = "leaves nothing";
pub const UNKNOWN_STEP: &str = "not a step of this run";
pub const NOT_A_STEP: &str = "not a step";
pub const WORKSHEET_ROW: &str =
    "| route | Choosing a replica | Server | 25 | 30.0 | −5.00 | Over (120% used) | &lt;b&gt;Platform |";

// Limits, and servers that may bill
pub const BILL_ESTIMATE: &str = "600,000 tokens a minute";
pub const TOKENS_A_MINUTE: &str = "tokens a minute";
pub const HAS_A_KEY: &str = "given an API key";
pub const LIMIT_IN_TOKENS: &str = "up to 600 tokens";
pub const DAILY_LIMIT: &str = "43,200 requests a day, which is at most 0.5 req/s";
pub const TOKENS_USED: &str = "of the 10,000 allowed";
pub const STATED_RATE_LIMIT: &str = "at most 2 req/s";
pub const MAX_REQUESTS_REACHED: &str = "its request limit";

// Comparisons
pub const NO_REGRESSION: &str = "No regression";
pub const LABELS_DIFFER: &str = "label build";
pub const REGRESSION: &str = "Regression: in slow, TPOT";
pub const COMPARISON_TITLE: &str = "## same, slow against old";
pub const INPUT_LENGTHS_DIFFER: &str = "The workloads differ (input-tokens)";
pub const REPLY_LENGTHS_DIFFER: &str = "The workloads differ (mean reply";
pub const CANNOT_BE_GATED: &str = "cannot be checked for a regression";
pub const NO_CAPACITY_IN_BASE: &str = "Capacity is missing";
pub const NO_INTERVAL: &str = "to estimate the noise";
pub const USE_ONE_OF: &str = "Use one of";
pub const NOT_A_RUN: &str = "Name a run's folder";
pub const HISTORY: &str = "History";
pub const HISTORY_LEAVES_OUT: &str = "The history leaves out 2 runs";
pub const HISTORY_OTHER_WORKLOAD: &str = "other has another workload (output-tokens)";
pub const HISTORY_UNREADABLE: &str = "torn cannot be read";
pub const HISTORY_EMPTY: &str = "holds no earlier run";
pub const TOTAL_COST: &str = "Total cost per hour";
pub const REPLICAS_WITHOUT_MARGIN: &str = "Replicas with no safety margin";
pub const OTHER_CURRENCY: &str = "different currencies ($, €)";
pub const TOO_MANY_PRICES: &str = "3 prices for 2 servers";

// Servers and the way to them
pub const CHECK_THE_SERVER: &str = "Check that the server is up";
pub const ONLY_FAILURES: &str = "requests kept failing";
pub const NO_MODEL: &str = "no model";
pub const NOT_READY: &str = "not ready after 1s";
pub const WRONG_CERTIFICATE_NAME: &str = "name that the certificate lists";
pub const CERTIFICATE_NOT_CHECKED: &str = "not checked";
pub const NO_CERTIFICATE: &str = "holds no certificate";
pub const NO_HTTP2: &str = "leave out --http2";
pub const VIA_PROXY: &str = "through the proxy";
pub const REDIRECT_NOT_FOLLOWED: &str = "never followed";

// Run folders
pub const NO_END: &str = "did not record its end";
pub const CANNOT_WRITE: &str = "cannot write to run";
pub const FREE_SPACE: &str = "free space";
pub const FOLDER_NOT_EMPTY: &str = "not empty";
pub const THREE_OF_EIGHT_RECORDS: &str = "has 3 records, but the run wrote 8";
pub const SIXTEEN_RECORDS: &str = "has 16 records";
pub const SEVEN_RECORDS: &str = "has 7 records";
pub const CUT_SHORT: &str = "cut short";
pub const IMPOSSIBLE_FIGURE: &str = "impossible figure";
pub const NEWER_FORMAT: &str = "it has format 2, and this loadline reads format 1";
pub const NEEDS_A_LATER_RELEASE: &str = "a later one";

// Results
pub const CLIENT_FAILURES: &str = "failed (client)";
pub const GENERATOR_BOUND: &str = "could not send requests fast enough";
pub const SERVER_QUEUE: &str = "3 waiting, 250 ms in the queue";
pub const AFTER_THE_BURST: &str = "after the burst of 60 req/s";
pub const UNBOUNDED_QUEUE: &str = "queue keeps growing";
pub const ONE_RETRY: &str = "1 in addition to 2 first attempts";
pub const CLASS_B: &str = "Class b";
pub const FAILED_STEP_ROW: &str = "| Step 1 | Fail | 40 req/s |";

// Imports
pub const HALF_OF_THE_FAILURES: &str = "half of them";
pub const MISSING_FIGURES_ARE_NULL: &str = "so those are missing here";
pub const NEEDS_STREAMING: &str = "need a streamed reply";
pub const FILES_DISAGREE: &str = "do not agree";
pub const STEP_WAS_CHOSEN: &str = "choose another with --step";

// Jobs of several tasks
pub const THREE_TASKS: &str = "The generator’s 3 tasks";
pub const NOT_IN_A_JOB: &str = "not a task of a job";
pub const CONNECTION_CLOSED: &str = "its connection closed";
pub const TASK_SILENT: &str = "for 5 s";
pub const STOPPED_BY_SIGNAL: &str = "stopped by a signal";
pub const TASK_1_LOST: &str = "Task 1 on node was lost";
pub const TASK_2_LOST: &str = "Task 2 on node was lost";
pub const TASK_CANNOT_CONNECT: &str = "task 1 on node left before the run: cannot connect";
pub const TASK_NOT_READY: &str = "task 1 on node joined, but was not ready within 5s";
pub const WAITING_FOR_TASKS: &str = "is waiting";
pub const RANK_0_GONE: &str = "rank 0 has gone";
pub const NO_RANK_0: &str = "task 1 on node found no rank 0 at 127.0.0.1";
pub const WRONG_SECRET: &str = "task 2 on node has another LOADLINE_CLUSTER_SECRET";
pub const NO_SECRET: &str = "LOADLINE_CLUSTER_SECRET is not set";
pub const TASKS_NEVER_JOINED: &str =
    "task 2 and task 3 never joined within 8s; a process at 127.0.0.1 has another";
pub const TASK_HAS_ANOTHER_PLAN: &str = "task 1 on node has another plan";
pub const TASK_HAS_OTHER_MEDIA: &str = "its copy of the dataset differs";
pub const TASK_HAS_ANOTHER_FILE: &str = "task 1 on node has another copy of prompts.txt";

// Workloads
pub const CHECK_THE_PATH: &str = "Check the path";
pub const NOT_A_TOKENIZER: &str = "it is not a tokenizer";
pub const GO_WITHOUT_TOKENIZER: &str = "leave out --tokenizer";
pub const BEYOND_CONTEXT: &str = "may take 101 tokens, but the model’s context is 100";
pub const UNKNOWN_CLASS: &str = "Use one of: a, b";
pub const SEVERAL_CLASSES: &str = "several classes";
pub const NOT_UNICODE: &str = "not Unicode text";
pub const ROW_TOO_LARGE: &str = "over 32 MiB";
pub const ENDLESS_FILE: &str = "has not ended after 512 MiB";
pub const NO_EFFECT: &str = "has no effect";

/// What a sweep prints in its progress lines and in its answer.
pub const SWEEP_OUTPUT: [&str; 10] = [
    "Expected time",
    "in flight",
    "left",
    "Capacity",
    "Within SLO",
    "Per user",
    "Next step",
    "--all-steps",
    "95% interval",
    "Each GPU",
];

pub fn no_effect(setting: &str) -> String {
    format!("{setting} {NO_EFFECT}")
}

pub fn failed(count: usize, kind: &str) -> String {
    format!("{count} {} failed ({kind})", if count == 1 { "request" } else { "requests" })
}

pub fn scrapes_failed(url: &str) -> String {
    format!("of the metrics of {url} failed")
}

#[test]
fn each_mistake_gets_one_message_with_its_cause_or_remedy() {
    let dir = TestDir::new();
    std::fs::write(dir.path("typo.toml"), "[load]\nrates = [1]").unwrap();
    std::fs::write(dir.path("huge.toml"), "#".repeat(2 << 20)).unwrap();
    std::fs::write(dir.path("binary.toml"), [0xC3, 0x28]).unwrap();
    dir.write("nan.toml", "[[class]]\nextra_body = { a = { top_p = nan } }");
    dir.write("seed.toml", "seed = -1");
    for (arguments, message) in [
        ("sweep", "no server"),
        ("sweep ftp://host", "only http and https"),
        ("sweep host:99999", "port"),
        ("sweep sim --slo ttft=450", "unit"),
        ("sweep sim --steps 1001", "at most 1000"),
        ("sweep sim --by users", "rate, concurrency"),
        ("sweep sim --gpus 0", "not a count"),
        ("sweep sim --demand inf", "not a demand"),
        ("sweep sim --cost-per-hour 12,50", "a point for decimals"),
        ("sweep sim --cost-per-hour nan", "not a price"),
        ("sweep sim --effort max", "quick, normal, thorough"),
        ("sweep sim --input-tokens 96..32", "rising range"),
        ("sweep sim --threads 5000", "at most 1024"),
        ("sweep sim --seed 18446744073709551615", "at most"),
        ("sweep sim --max-total-tokens 5", "trial request"),
        ("sweep sim --header nonsense", "X-Name: value"),
        ("sweep sim --header authorization:sk…", "not ASCII"),
        ("sweep sim --header a(b):c", "header's name"),
        ("sweep sim --label =x", "tp=4"),
        ("sweep sim --extra-body [1]", "JSON object"),
        ("sweep sim --api-key-env LOADLINE_TEST_UNSET", "not set"),
        ("sweep sim --out typo.toml", "--out"),
        ("run sim", "--rate (such as 5,10)"),
        ("run sim --max-concurrency 4", "give --concurrency"),
        ("run sim --ignore-eos", "sent by default"),
        ("run sim --qps 5", "use --rate"),
        ("run sim --request-rate=5", "use --rate"),
        ("run sim --rate 1 --seed nan", "a whole number"),
        ("run sim --rate 1 --images 2 --image-size 8192x8192", "too many pixels"),
        (&format!("run sim --rate 1 --header x:{}", "a".repeat(40_000)), "over 32 KiB"),
        ("run sim --rate 1 --plan nan.toml", "nan or inf"),
        ("run sim --rate 1 --plan seed.toml", "a number from 0 up"),
        ("run sim --rate -1", "not a rate"),
        ("run sim --rate nan", "not a rate"),
        ("run sim --rate inf", "--requests"),
        ("run sim --concurrency 0", "not a count"),
        ("run sim --rate 1 --concurrency 1", "cannot be used with"),
        ("run sim --rate 1 --timeout 0s", "timeout is zero"),
        ("run --plan missing.toml", "missing.toml"),
        ("run --plan typo.toml", "typo.toml: line 2: unknown field `rates`"),
        ("run --plan huge.toml", "over 1 MiB"),
        ("run --plan binary.toml", "UTF-8"),
        ("run sim --rate 1 --all-steps", "no effect outside a sweep"),
        ("sweep sim --json --all-steps", "no effect with --json"),
        ("report typo.toml", "typo.toml is a file"),
        ("sim --itl-ms -1", "from 0"),
        ("sim --per-seq-ms 1", "--batch"),
    ] {
        let outcome = dir.run(arguments).exits(2).prints(message);
        assert!(outcome.stdout.is_empty() && outcome.stderr.matches("error: ").count() == 1, "{arguments}");
    }
    assert!(!dir.path("results").exists());
}

#[test]
fn a_long_value_is_not_echoed_whole() {
    let dir = TestDir::new();
    assert!(dir.run(&format!("run sim --rate {}", "x".repeat(10_000))).exits(2).stderr.len() < 1000);
}

#[test]
fn too_many_threads_are_refused_at_once() {
    let dir = TestDir::new();
    let threads = 32 * std::thread::available_parallelism().unwrap().get() + 1;
    dir.run(&format!("run sim --rate 1 --threads {threads}")).exits(2).prints("at most");
}

#[test]
fn a_file_that_cannot_be_imported_is_refused_and_leaves_no_folder() {
    let (vllm, guidellm, lines) = (vllm().to_string(), guidellm(3).to_string(), aiperf_lines());
    for (files, why) in [
        (vec![&vllm[..vllm.len() - 9]], "cut short"),
        (vec![&guidellm[..200]], "cut short"),
        (vec![&lines[..lines.len() - 20]], "cut short, at line 3"),
        (vec![""], "it is empty"),
        (vec!["ttft,tpot\n1,2\n"], "not a JSON object"),
        (vec![r#"{"results": []}"#], "not a result of vLLM, GuideLLM or AIPerf"),
        (vec![r#"{"benchmarks": []}"#], "holds no benchmark"),
        (vec![r#"{"benchmarks": [{"name": "sort"}]}"#], "the format that GuideLLM writes"),
        (vec![&vllm.replace("[0.1,0.3,0.0]", "[0.1]")], "differ in length"),
        (vec![&vllm.replace("[0.1,0.3,0.0]", "[1e300,-1,0.0]")], "a time of"),
        (
            vec![&format!("{{\"completed\":1,\"duration\":1,\"request_rate\":{}", "[".repeat(100_000))],
            "0.json",
        ),
        (vec![&lines.replacen("profiling", "Profiling", 1)], "unknown variant"),
        (vec![&vllm, &vllm.replace("openai-chat", "openai")], "different APIs"),
        (vec![&vllm, &guidellm], "different tools"),
    ] {
        let (dir, outcome) = import(&files);
        outcome.exits(2).prints(why);
        assert!(!dir.path("run").exists());
    }
}

#[test]
fn flags_that_contradict_each_other_or_would_keep_a_secret_are_refused() {
    for (flags, cause) in [
        ("--pattern 5:1s --duration 3s", "a pattern says how long"),
        ("--pattern 5:1s,50:1s --max-rate 10", "above the rate limit"),
        ("--rate 1 --no-retry-jitter", "no effect without --retries"),
        ("--rate 1 --retries 101", "retries is too large"),
        ("--rate 1 --record-header Set-Cookie", "may hold a credential"),
        ("--rate 1 --record-header x-api-key", "may hold a credential"),
        ("--rate 5 --max-rate 5 --retries 1", "no room for retries"),
        ("--rate 1 --metrics-url ftp://x", "a metrics URL cannot be read"),
        ("--rate 1 --metrics-url x:1 --metrics-url x:1/metrics", "twice"),
        ("--rate 1 --slo ttft=1s --budget other:auth=1ms", "not a class"),
    ] {
        TestDir::new().run(&format!("run sim --dry-run {flags}")).exits(2).prints(cause);
    }
}

#[test]
fn what_could_not_run_in_pods_is_refused_with_its_cause() {
    let dir = TestDir::new();
    for (url, more, flags, cause) in [
        ("sim", "", "", "simulated server of its own"),
        ("http://me:sesame@gpu", "", "", "user and password looks like a secret"),
        ("gpu:1", "[limits]\nmax_concurrency = 2", "", "below the job’s 3 tasks"),
        ("gpu:1", "[[class]]\nname = 'b'\ndata = 'prompts.txt'", "", "two files are named prompts.txt"),
        ("gpu:1", "[[class]]\nname = 'b'\ndata = 'large.txt'", "", "--files-claim"),
        ("gpu:1", "[[class]]\nname = 'b'\ndata = 'pictures.csv'", "", "names images, audio or video"),
        ("gpu:1", "", "--name Load_Line", "is not a name for a Job"),
        ("gpu:1", "", "--namespace a;b", "is not a name in Kubernetes"),
    ] {
        write_plan(&dir, url, more);
        dir.write("large.txt", &"a\n".repeat(600_000));
        dir.write("pictures.csv", "prompt,image\nDescribe it,a.gif");
        dir.write("a.gif", "GIF89a");
        dir.run(&format!("{PRINT} {flags}")).exits(2).prints(cause);
    }
}
