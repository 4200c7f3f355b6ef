//! Tips for a wrong command line. clap's own tips go by spelling, so for `--ignore-eos` it would suggest
//! `--no-ignore-eos`.

use clap::Error;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use loadline_shared::base::text::excerpt;

const MAX_VALUE_CHARS: usize = 60;

/// Flags of `vllm bench serve`, each with what to do instead in loadline.
const VLLM_FLAGS: [(&str, &str); 13] = [
    ("--base-url --host --port", "give the URL after the command, as in `loadline run localhost:8000`"),
    ("--backend --endpoint", "use --api chat or --api completions"),
    ("--ignore-eos", "leave it out, since ignore_eos is sent by default"),
    ("--request-rate", "use --rate, with `loadline run`"),
    ("--num-prompts", "use --requests"),
    ("--burstiness", "use --arrival gamma:SHAPE"),
    (
        "--random-input-len --random-output-len --random-range-ratio",
        "use --input-tokens and --output-tokens, as in 256..768",
    ),
    ("--random-prefix-len", "use --prefix-tokens"),
    ("--dataset-name --dataset-path", "leave it out for random prompts, or use --data FILE"),
    ("--goodput", "use --slo, as in ttft=450ms,tpot=40ms"),
    ("--temperature --top-p --top-k", "use --extra-body, as in '{\"temperature\":0}'"),
    (
        "--percentile-metrics --metric-percentiles",
        "leave it out, since the report has every metric at p50, p90, p95 and p99",
    ),
    (
        "--save-result --save-detailed --result-dir --result-filename",
        "every run is saved; --out names its folder",
    ),
];

/// Flags of other load testers, each with what to do instead.
const COMMON_FLAGS: [(&str, &str); 3] = [
    ("--qps --rps", "use --rate, with `loadline run`"),
    ("--users --vus", "use --concurrency, with `loadline run`"),
    ("--url --target", "give the URL after the command, as in `loadline run localhost:8000`"),
];

/// What `table` says to do in place of the flag `stray`.
fn advice(table: &[(&str, &'static str)], stray: &str) -> Option<&'static str> {
    table.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == stray)).map(|&(_, ours)| ours)
}

/// Shortens a quoted value in clap's error, hides a stray word, and adds a tip where there is one.
pub fn explained(mut error: Error) -> Error {
    if let Some(value) =
        error.get(ContextKind::InvalidValue).map(|value| excerpt(&value.to_string(), MAX_VALUE_CHARS))
    {
        error.insert(ContextKind::InvalidValue, ContextValue::String(value));
    }
    let stray = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let Some(stray) = stray.map(ToString::to_string) else { return error };
    let tip = match (advice(&VLLM_FLAGS, &stray), advice(&COMMON_FLAGS, &stray)) {
        (Some(ours), _) => {
            format!("for that flag of vLLM's bench, {ours}. docs/reference/other-tools.md has the rest")
        }
        (_, Some(ours)) => ours.into(),
        _ if stray.starts_with('-') => return error,
        // A stray word is hidden, since it is most often the key in an unquoted `--header Authorization: Bearer KEY`.
        _ => {
            error.insert(ContextKind::InvalidArg, ContextValue::String("…".into()));
            "a value with a space in it needs quotes".into()
        }
    };
    error.remove(ContextKind::SuggestedArg);
    error.remove(ContextKind::Usage);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
