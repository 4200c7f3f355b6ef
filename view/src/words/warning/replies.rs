//! The words for warnings about successful replies.

use loadline_shared::analysis::warning::replies::{ReplyWarning, ShortReplyCause, WrongLength};
use loadline_shared::base::format::{number, percent};
use loadline_shared::log::warning::WarningText;

pub(super) fn text(warning: &ReplyWarning) -> WarningText {
    let (code, observation, remedy) = match *warning {
        ReplyWarning::Resent { share } => (
            "resent_requests",
            format!(
                "{} of requests were sent twice, because the server closed a keep-alive connection just as they were sent.",
                percent(share)
            ),
            "The server had not started them, so they count as successes. To avoid this, add 'Connection: close' with --header.",
        ),
        ReplyWarning::PromptsCut { share, sent, counted } => (
            "prompts_cut",
            format!(
                "For {} of prompts, the server counted fewer tokens than were sent: {} of {}, on average.",
                percent(share),
                number(counted),
                number(sent)
            ),
            "It probably truncated them to fit its context, so TTFT is too low. Enlarge the context, or shorten the prompts.",
        ),
        ReplyWarning::CacheHits { share, has_fixed_salt } => (
            "cache_hits",
            format!(
                "{} of the prompt tokens that should have been new came from the server’s cache.",
                percent(share)
            ),
            if has_fixed_salt {
                "TTFT is too low and capacity too high. Leave out --salt, which makes this run repeat the prompts of an earlier one."
            } else {
                "TTFT is too low. A gateway may be adding a long prompt of its own, or caching replies. Measure the server directly, or turn that cache off."
            },
        ),
        ReplyWarning::Short(length, cause) => {
            ("short_replies", wrong_length(length, "shorter"), short_remedy(cause))
        }
        ReplyWarning::Long(length) => (
            "long_replies",
            wrong_length(length, "longer"),
            "The server ignores the length limit, or does not count reasoning towards it. Try with or without --use-max-completion-tokens.",
        ),
        ReplyWarning::NoAnswer { share } => (
            "no_answer",
            format!(
                "In {} of replies, reasoning used all the output tokens, and left none for an answer.",
                percent(share)
            ),
            "Their time to the answer cannot be measured, nor TTFT and TPOT if the reasoning is hidden. Raise --output-tokens, or lower the model's reasoning effort with --extra-body.",
        ),
        ReplyWarning::NotStreamed { share } => (
            "not_streamed",
            format!(
                "{} of replies were not streamed, although the request asked for a stream. They have no TTFT or TPOT.",
                percent(share)
            ),
            "The server or a gateway ignores \"stream\", or hides the output. Turn streaming on there, or set an objective on E2EL. If hidden reasoning used all the output tokens, raise --output-tokens.",
        ),
        ReplyWarning::Buffered { share } => (
            "buffered_stream",
            format!("In {} of streams, most chunks arrived together, in bursts.", percent(share)),
            "A proxy is probably buffering them, so TTFT is too high, and the time between tokens cannot be measured. Turn buffering off (in nginx: proxy_buffering off).",
        ),
        ReplyWarning::MultiTokenChunks { tokens } => (
            "multi_token_chunks",
            format!(
                "A chunk held {} tokens on average, so ITL is the time between chunks and not between tokens.",
                number(tokens)
            ),
            "Use TPOT for speed, and stall for pauses. The usual causes are speculative decoding, a stream interval, a content filter or tokens with no text.",
        ),
        ReplyWarning::EstimatedTokens { share } => (
            "estimated_tokens",
            format!(
                "{} of replies had no token count from the server, or an impossible one. Their counts are estimated from the chunks, or missing.",
                percent(share)
            ),
            "If a chunk holds several tokens, throughput is too low and TPOT too high. Have the server and any gateway report usage, or set --tokenizer.",
        ),
    };
    WarningText::new(code, &observation, remedy)
}

fn wrong_length(WrongLength { share, asked, received }: WrongLength, how: &str) -> String {
    let (share, asked, received) = (percent(share), number(asked), number(received));
    format!("{share} of replies were {how} than requested: the mean was {received} tokens and not {asked}.")
}

fn short_remedy(cause: ShortReplyCause) -> &'static str {
    match cause {
        ShortReplyCause::CutByServer => {
            "The server cut them, probably because its context was full. Shorten the prompts or the replies, or enlarge the context."
        }
        ShortReplyCause::IgnoreEosIgnored => {
            "This server ignores ignore_eos, so the figures are for these shorter replies. For replies of equal length, lower --output-tokens."
        }
        ShortReplyCause::ModelStopped => {
            "Without ignore_eos the model decides when to stop, so the figures are for these shorter replies. For replies of equal length, lower --output-tokens."
        }
    }
}
