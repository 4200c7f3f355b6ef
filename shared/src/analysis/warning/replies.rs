//! Successful replies that were not what was asked for, so that the figures are of something else.

use crate::base::format::{number, percent};
use crate::base::stats::ratio;
use crate::log::warning::Warning;
use crate::summary::{Replies, Setup, Summary, Sums};

/// Tokens that are missing or extra are told of from this share of all that were asked for.
const LEAST_LENGTH_ERROR: f64 = 0.01;
const LEAST_CACHED: f64 = 0.05;
const LEAST_TOKENS_A_CHUNK: f64 = 1.5;
/// A few resends are how each thread finds out that a server keeps no connection.
const LEAST_RESENT: (u64, f64) = (5, 0.01);
const LEAST_BUFFERED: f64 = 0.25;

pub(super) fn all(Summary { replies, setup, .. }: &Summary) -> impl Iterator<Item = Warning> {
    let of_tokens = [short, long, unanswered, unstreamed, buffered, large_chunks, estimated];
    let of_tokens = of_tokens.into_iter().filter(|_| setup.generates);
    [resent, cut_prompts, cache_hits]
        .into_iter()
        .chain(of_tokens)
        .filter_map(|check: Check| check(replies, setup))
}

type Check = fn(&Replies, &Setup) -> Option<Warning>;

/// `some` as a share in words, unless there are none.
fn share_of(replies: &Replies, some: u64) -> Option<String> {
    replies.share(some).filter(|&share| share > 0.0).map(percent)
}

fn of_wrong_length(replies: &Replies, some: Sums, how: &str) -> Option<String> {
    let error = ratio(some.expected.abs_diff(some.found) as f64, replies.lengths.expected as f64)?;
    let (share, [asked, found]) = (share_of(replies, some.replies)?, replies.lengths.means().map(number));
    (error >= LEAST_LENGTH_ERROR).then(|| {
        format!(
            "{share} of replies were {how} than asked for, so the mean was {found} tokens and not {asked}."
        )
    })
}

fn short(replies: &Replies, setup: &Setup) -> Option<Warning> {
    let seen = of_wrong_length(replies, replies.short, "shorter")?;
    let remedy = if replies.short_at_a_limit * 2 > replies.short.replies {
        "The server cut them, probably since its context was full. Shorten the prompts or the replies, or enlarge it."
    } else if setup.ignores_eos {
        "This server ignores ignore_eos, so the figures are for the lengths that it chose. For even ones, ask for a length that it fills."
    } else {
        "Without ignore_eos the model stops when it likes, so the figures are for the lengths that it chose. For even ones, ask for a length that it fills."
    };
    Some(Warning::new("short_replies", &seen, remedy))
}

fn long(replies: &Replies, _: &Setup) -> Option<Warning> {
    let remedy = "The server ignores the limit, or leaves reasoning out of it. Try with or without --use-max-completion-tokens.";
    Some(Warning::new("long_replies", &of_wrong_length(replies, replies.long, "longer")?, remedy))
}

fn resent(replies: &Replies, _: &Setup) -> Option<Warning> {
    let share = replies
        .share(replies.resent)
        .filter(|&share| replies.resent >= LEAST_RESENT.0 && share >= LEAST_RESENT.1)?;
    let seen = format!(
        "{} of requests were sent twice, since the server closed a kept connection as they went out.",
        percent(share)
    );
    let remedy = "It had not taken them, so they count as successes. --header 'Connection: close' avoids the second try.";
    Some(Warning::new("resent_requests", &seen, remedy))
}

fn cut_prompts(replies: &Replies, _: &Setup) -> Option<Warning> {
    let (share, [sent, counted]) =
        (share_of(replies, replies.cut_prompts.replies)?, replies.cut_prompts.means().map(number));
    let seen = format!(
        "For {share} of prompts the server counted fewer tokens than were sent: {counted} of {sent}, on average."
    );
    let remedy = "It has probably cut them to fit its context, so TTFT reads low. Enlarge the context, or shorten the prompts.";
    Some(Warning::new("prompts_cut", &seen, remedy))
}

fn cache_hits(replies: &Replies, setup: &Setup) -> Option<Warning> {
    let cache = Sums { found: replies.cache.found.saturating_sub(replies.cache_misses), ..replies.cache };
    let share = cache.ratio().filter(|&share| share >= LEAST_CACHED)?;
    let seen = format!(
        "The server had cached {} of the prompt tokens that were meant to be new to it.",
        percent(share)
    );
    let remedy = match setup.has_fixed_salt {
        true => {
            "A fixed --salt repeats the prompts of an earlier run, so TTFT reads low and capacity high. Leave it out."
        }
        false => {
            "A gateway may add a long prompt of its own, or replay answers, so TTFT reads low. Measure past it, or turn its cache off."
        }
    };
    Some(Warning::new("cache_hits", &seen, remedy))
}

fn unanswered(replies: &Replies, _: &Setup) -> Option<Warning> {
    let share = share_of(replies, replies.unanswered)?;
    let seen = format!(
        "In {share} of replies, reasoning took all the output tokens and left no room for an answer."
    );
    let remedy = "They have no time to the answer, and no TTFT or TPOT if the reasoning is hidden. Raise --output-tokens, or lower the model's reasoning effort with --extra-body.";
    Some(Warning::new("no_answer", &seen, remedy))
}

fn unstreamed(replies: &Replies, setup: &Setup) -> Option<Warning> {
    let share = share_of(replies, replies.whole).filter(|_| setup.streams)?;
    let seen = format!(
        "{share} of replies streamed no output, though a stream was asked for, and so have no TTFT or TPOT."
    );
    let remedy = "The server or a gateway ignores \"stream\", or hides the output. Turn streaming on there, or judge by e2el. If hidden reasoning took the whole limit, raise --output-tokens.";
    Some(Warning::new("not_streamed", &seen, remedy))
}

fn buffered(replies: &Replies, _: &Setup) -> Option<Warning> {
    let share = ratio(replies.buffered as f64, replies.long_streams as f64)
        .filter(|&share| share >= LEAST_BUFFERED)?;
    let seen = format!("In {} of streams, most chunks arrived together, in bursts.", percent(share));
    let remedy = "A proxy is probably buffering them, so TTFT reads high, and the time between tokens cannot be measured. Turn that off: in nginx, with proxy_buffering off.";
    Some(Warning::new("buffered_stream", &seen, remedy))
}

fn large_chunks(replies: &Replies, _: &Setup) -> Option<Warning> {
    let tokens = replies.chunks.ratio().filter(|&tokens| tokens >= LEAST_TOKENS_A_CHUNK)?;
    let seen = format!(
        "A chunk held {} tokens on average, so chunk gaps are not the time between tokens.",
        number(tokens)
    );
    let remedy = "Speculative decoding, a stream interval, a content filter and tokens with no text each do that. Go by TPOT, and by stall for pauses.";
    Some(Warning::new("multi_token_chunks", &seen, remedy))
}

fn estimated(replies: &Replies, _: &Setup) -> Option<Warning> {
    let share = share_of(replies, replies.uncounted)?;
    let seen = format!(
        "{share} of replies had no usage, or one that cannot be true, so their token counts are estimates from their chunks, or missing."
    );
    let remedy = "If a chunk holds several tokens, throughput reads low and TPOT high. Have the server, and any gateway, report usage, or give --tokenizer.";
    Some(Warning::new("estimated_tokens", &seen, remedy))
}
