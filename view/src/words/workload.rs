//! The wording of a workload: what is sent, how token lengths are counted, and how much the server cached.

use loadline_shared::analysis::Figures;
use loadline_shared::base::format::{count, figure, number, percent};
use loadline_shared::base::text::excerpt;
use loadline_shared::base::units::Span;
use loadline_shared::load::workload::shares;
use loadline_shared::log::workload_info::{Basis, Lengths};
use loadline_shared::plan::endpoint::{Api, ApiInput, ApiOutput};
use loadline_shared::plan::length::Length;
use loadline_shared::plan::{Class, Plan, Turns, WaitTime};
use loadline_shared::report::Report;

use super::warning::files::short_name;
use super::{Fact, MAX_NAME_CHARS, cache_loss};

fn length(length: &Length) -> String {
    let tokens = |length: u32| number(length.into());
    match *length {
        Length::Fixed(length) => tokens(length),
        Length::Uniform { low, high } => format!("{}–{}", tokens(low), tokens(high)),
        Length::Normal { mean, deviation } => format!("{} ± {}", tokens(mean), tokens(deviation)),
        Length::Lognormal { mean, deviation } => {
            format!("{} ± {} (lognormal)", tokens(mean), tokens(deviation))
        }
        Length::Weighted(ref weighted) => {
            format!(
                "{}–{} (mean {})",
                tokens(weighted.shortest()),
                tokens(length.longest()),
                number(length.mean())
            )
        }
    }
}

fn wait(time: WaitTime) -> String {
    match time {
        WaitTime::Uniform { .. } => time.to_string(),
        WaitTime::Lognormal { mean, deviation } => {
            format!("{} ± {} (lognormal)", Span(mean), Span(deviation))
        }
    }
}

/// A line on what each class sends. With several classes, a line begins with the class's name and share.
pub fn workload(plan: &Plan) -> Vec<String> {
    let lines = plan.classes.iter().zip(shares(plan)).map(|(class, share)| match plan.classes.len() {
        1 => of_class(plan, class),
        _ if plan.kind.trace().is_some() || plan.is_batch() => {
            format!("{}: {}", class.name, of_class(plan, class))
        }
        _ => format!("{}, {} of requests: {}", class.name, percent(share), of_class(plan, class)),
    });
    lines.collect()
}

/// What one class sends: its prompts, replies, prefixes, images and turns.
fn of_class(plan: &Plan, class: &Class) -> String {
    let api = plan.api();
    let (things, purpose) = match (api.input(), api.output()) {
        (_, ApiOutput::Tokens) => ("prompts", ""),
        (_, ApiOutput::Transcript) => ("recordings", " to transcribe"),
        (_, ApiOutput::Audio) => ("texts", " to speak"),
        (ApiInput::Documents, _) => ("documents", " to rerank"),
        _ => ("texts", " to embed"),
    };
    let source = match (plan.kind.trace(), &class.data) {
        (Some(trace), _) => format!("lengths from {}", short_name(trace)),
        (_, Some(data)) => {
            format!(
                "{}{things} from {}{purpose}",
                if class.is_shuffled() { "shuffled " } else { "" },
                short_name(data)
            )
        }
        _ if api.takes_audio() => {
            format!("{} s of synthetic audio{purpose}", class.audio_length()).replace("..", "–")
        }
        _ => format!("{things} of {} tokens{purpose}", length(&class.input_length())),
    };
    let inputs =
        class.inputs.clone().or((api.has_query() && class.data.is_none()).then(|| class.input_count(api)));
    let size = class.image_size.unwrap_or_default();
    let more = [
        inputs.map(|inputs| format!("{} in each request", length(&inputs))),
        class.voice.as_ref().map(|voice| format!("in the voice {}", excerpt(voice, MAX_NAME_CHARS))),
        class
            .output_tokens
            .as_ref()
            .filter(|_| api.generates())
            .map(|tokens| format!("replies of {} tokens", length(tokens))),
        (class.prefix_length() > 0).then(|| {
            match (class.prefix_count(), number(class.prefix_length().into())) {
                (1, tokens) => format!("a shared prefix of {tokens} tokens"),
                (prefixes, tokens) => {
                    format!("{} shared prefixes of {tokens} tokens", number(prefixes as f64))
                }
            }
        }),
        (class.image_count() > 0)
            .then(|| format!("{} of {size}", count(class.image_count().into(), "image"))),
        class.turns.as_ref().filter(|&turns| *turns != Turns::ONE).map(|turns| match turns {
            Turns::All => "all turns".into(),
            Turns::UpTo(turns) => {
                format!("{}{} turns", if class.data.is_some() { "up to " } else { "" }, length(turns))
            }
        }),
        class.think.map(|think| format!("{} between turns", wait(think))),
        class.tool_tokens.as_ref().map(|tokens| format!("tool results of {} tokens", length(tokens))),
        class.tool_time.map(|time| format!("tools that take {}", wait(time))),
        class.context_window.map(|tokens| format!("compacted within {} tokens", number(tokens.get() as f64))),
        class.cancel.map(|cancel| format!("{} cancelled after {}", cancel.share, wait(cancel.after))),
        class.patience.map(|patience| format!("a patience of {patience}")),
        class.model.as_ref().map(|model| format!("sent to the model {}", excerpt(model, MAX_NAME_CHARS))),
    ];
    [source].into_iter().chain(more.into_iter().flatten()).collect::<Vec<_>>().join(", ")
}

/// How prompt lengths were counted, and how many tokens the chat template adds.
pub fn lengths(lengths: &Lengths, api: Api) -> String {
    let basis = match lengths.basis {
        Basis::Words => "Estimated, at one token for each word".into(),
        Basis::Calibrated => format!(
            "Matched to the server’s token count, at {} for each word",
            match lengths.tokens_per_word {
                None | Some(1.0) => "1 token".into(),
                Some(tokens) => format!("{} tokens", number(tokens)),
            }
        ),
        Basis::Tokenizer => format!(
            "Exact, counted with the tokenizer {}",
            excerpt(lengths.tokenizer.as_deref().unwrap_or_default(), MAX_NAME_CHARS)
        ),
    };
    let adds = lengths.template_tokens.map(|tokens| format!(", and add {}", count(tokens.into(), "token")));
    let extras = if api.generates() { "The chat template and special tokens" } else { "Special tokens" };
    format!("{basis}. {extras} come on top{}", adds.unwrap_or_default())
}

/// A line on the cache hit rate against the best possible, if prompts share prefixes, one on why later turns miss
/// the cache, and one on TTFT by turn.
pub fn caching(report: &Report, figures: &Figures) -> Vec<Fact> {
    let observed = figures.cache_hit_rate.map_or("the server does not report cache hits".into(), |rate| {
        format!("{} of prompt tokens came from the cache", percent(rate))
    });
    let best = figures
        .best_cache_hit_rate
        .map(|best| format!("; a perfect cache would reach {} on this workload", percent(best)));
    let shows_cache =
        report.meta.shares_prompts && figures.cache_hit_rate.or(figures.best_cache_hit_rate).is_some();
    let medians: Vec<String> =
        figures.by_turn.iter().map(|turn| figure(turn.latencies.ttft_ms.map(|ttft| ttft.p50))).collect();
    let lines = [
        shows_cache.then(|| ("Cache", observed + &best.unwrap_or_default())),
        figures.cache_loss.map(|loss| ("Cache misses", cache_loss(loss))),
        (!medians.is_empty() && figures.latency.ttft.is_some())
            .then(|| ("By turn", format!("median TTFT from the first turn on: {} ms", medians.join(", ")))),
    ];
    lines.into_iter().flatten().collect()
}
