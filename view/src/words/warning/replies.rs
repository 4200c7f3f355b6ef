//! The words for warnings about successful replies.

use loadline_shared::analysis::warning::replies::{ReplyWarning, ShortReplyCause, WrongLength};
use loadline_shared::base::format::{number, percent};
use loadline_shared::log::warning::WarningText;

pub(super) fn text(warning: &ReplyWarning) -> WarningText {
    let (code, observation, remedy) = match *warning {
        ReplyWarning::Resent { share } => (
            "resent_requests",
            format!(
                "{} of requests were sent twice, since the server closed a kept connection as they went out.",
                percent(share)
            ),
            "It had not taken them, so they count as successes. --header 'Connection: close' avoids the second try.",
        ),
        ReplyWarning::PromptsCut { share, sent, counted } => (
            "prompts_cut",
            format!(
                "For {} of prompts the server counted fewer tokens than were sent: {} of {}, on average.",
                percent(share),
                number(counted),
                number(sent)
            ),
            "It has probably cut them to fit its context, so TTFT reads low. Enlarge the context, or shorten the prompts.",
        ),
        ReplyWarning::CacheHits { share, has_fixed_salt } => (
            "cache_hits",
            format!(
                "The server had cached {} of the prompt tokens that were meant to be new to it.",
                percent(share)
            ),
            if has_fixed_salt {
                "A fixed --salt repeats the prompts of an earlier run, so TTFT reads low and capacity high. Leave it out."
            } else {
                "A gateway may add a long prompt of its own, or replay answers, so TTFT reads low. Measure past it, or turn its cache off."
            },
        ),
        ReplyWarning::Short(length, cause) => {
            ("short_replies", wrong_length(length, "shorter"), short_remedy(cause))
        }
        ReplyWarning::Long(length) => (
            "long_replies",
            wrong_length(length, "longer"),
            "The server ignores the limit, or leaves reasoning out of it. Try with or without --use-max-completion-tokens.",
        ),
        ReplyWarning::NoAnswer { share } => (
            "no_answer",
            format!(
                "In {} of replies, reasoning took all the output tokens and left no room for an answer.",
                percent(share)
            ),
            "They have no time to the answer, and no TTFT or TPOT if the reasoning is hidden. Raise --output-tokens, or lower the model's reasoning effort with --extra-body.",
        ),
        ReplyWarning::NotStreamed { share } => (
            "not_streamed",
            format!(
                "{} of replies streamed no output, though a stream was asked for, and so have no TTFT or TPOT.",
                percent(share)
            ),
            "The server or a gateway ignores \"stream\", or hides the output. Turn streaming on there, or judge by e2el. If hidden reasoning took the whole limit, raise --output-tokens.",
        ),
        ReplyWarning::Buffered { share } => (
            "buffered_stream",
            format!("In {} of streams, most chunks arrived together, in bursts.", percent(share)),
            "A proxy is probably buffering them, so TTFT reads high, and the time between tokens cannot be measured. Turn that off: in nginx, with proxy_buffering off.",
        ),
        ReplyWarning::MultiTokenChunks { tokens } => (
            "multi_token_chunks",
            format!(
                "A chunk held {} tokens on average, so chunk gaps are not the time between tokens.",
                number(tokens)
            ),
            "Speculative decoding, a stream interval, a content filter and tokens with no text each do that. Go by TPOT, and by stall for pauses.",
        ),
        ReplyWarning::EstimatedTokens { share } => (
            "estimated_tokens",
            format!(
                "{} of replies had no usage, or one that cannot be true, so their token counts are estimates from their chunks, or missing.",
                percent(share)
            ),
            "If a chunk holds several tokens, throughput reads low and TPOT high. Have the server, and any gateway, report usage, or give --tokenizer.",
        ),
    };
    WarningText::new(code, &observation, remedy)
}

fn wrong_length(WrongLength { share, asked, received }: WrongLength, how: &str) -> String {
    let (share, asked, received) = (percent(share), number(asked), number(received));
    format!(
        "{share} of replies were {how} than asked for, so the mean was {received} tokens and not {asked}."
    )
}

fn short_remedy(cause: ShortReplyCause) -> &'static str {
    match cause {
        ShortReplyCause::CutByServer => {
            "The server cut them, probably since its context was full. Shorten the prompts or the replies, or enlarge it."
        }
        ShortReplyCause::IgnoreEosIgnored => {
            "This server ignores ignore_eos, so the figures are for the lengths that it chose. For even ones, ask for a length that it fills."
        }
        ShortReplyCause::ModelStopped => {
            "Without ignore_eos the model stops when it likes, so the figures are for the lengths that it chose. For even ones, ask for a length that it fills."
        }
    }
}
