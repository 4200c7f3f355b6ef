//! Warnings that successful replies were not what was asked for, so that the figures describe other work.

use serde::{Deserialize, Serialize};

use crate::base::stats::ratio;
use crate::summary::{Replies, Summary, Sums};

/// Missing or extra output tokens matter from this share of all that were asked for.
const MIN_LENGTH_ERROR: f64 = 0.01;
/// Unexpected cache hits matter from this share of the prompt tokens that were meant to be new.
const MIN_CACHED_SHARE: f64 = 0.05;
/// From this mean number of tokens in a chunk, chunk gaps no longer stand for the time between tokens.
const MIN_TOKENS_PER_CHUNK: f64 = 1.5;
/// Fewer resends than this are normal: they are how each thread learns that a server keeps no connection.
const MIN_RESENT: u64 = 5;
const MIN_RESENT_SHARE: f64 = 0.01;
const MIN_BUFFERED_SHARE: f64 = 0.25;

/// A warning about successful replies. Unless a variant says otherwise, `share` is the share of all of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum ReplyWarning {
    /// Requests were written twice, because the server closed a kept connection as they went out.
    Resent { share: f64 },
    /// The server counted fewer prompt tokens than were sent. `sent` and `counted` are the means of those prompts.
    PromptsCut { share: f64, sent: f64, counted: f64 },
    /// The server had cached `share` of the prompt tokens that were meant to be new to it.
    CacheHits { share: f64, has_fixed_salt: bool },
    /// Replies were shorter than asked for.
    Short(WrongLength, ShortReplyCause),
    /// Replies were longer than asked for.
    Long(WrongLength),
    /// Reasoning took all the output tokens, so no answer came.
    NoAnswer { share: f64 },
    /// Replies came whole, though a stream was asked for.
    NotStreamed { share: f64 },
    /// In `share` of the long streams, most chunks arrived together.
    Buffered { share: f64 },
    /// A chunk held this many tokens on average.
    MultiTokenChunks { tokens: f64 },
    /// Replies had no believable usage, so their token counts are estimates.
    EstimatedTokens { share: f64 },
}

/// How far the lengths of the replies were from what was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WrongLength {
    /// The share of replies that had the wrong length.
    pub share: f64,
    /// The mean number of tokens that was asked for, over all replies.
    pub asked: f64,
    /// The mean number of tokens that came, over all replies.
    pub received: f64,
}

/// The likely reason that replies were shorter than asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShortReplyCause {
    /// Most of the short replies ended at a limit of the server's.
    CutByServer,
    /// The requests had `ignore_eos`, and the server did not obey it.
    IgnoreEosIgnored,
    /// The requests allowed the model to stop early.
    ModelStopped,
}

pub(super) fn find(Summary { replies, setup, .. }: &Summary) -> impl Iterator<Item = ReplyWarning> {
    let share_of = |count: u64| replies.share(count).filter(|&share| share > 0.0);
    let resent =
        share_of(replies.resent).filter(|&share| replies.resent >= MIN_RESENT && share >= MIN_RESENT_SHARE);
    let [sent, counted] = replies.cut_prompts.means();
    let unexpected_hits =
        Sums { found: replies.cache.found.saturating_sub(replies.cache_misses), ..replies.cache };
    let cached = unexpected_hits.ratio().filter(|&share| share >= MIN_CACHED_SHARE);
    let about_requests = [
        resent.map(|share| ReplyWarning::Resent { share }),
        share_of(replies.cut_prompts.replies).map(|share| ReplyWarning::PromptsCut { share, sent, counted }),
        cached.map(|share| ReplyWarning::CacheHits { share, has_fixed_salt: setup.has_fixed_salt }),
    ];

    let short_cause = if replies.short_at_a_limit * 2 > replies.short.replies {
        ShortReplyCause::CutByServer
    } else if setup.ignores_eos {
        ShortReplyCause::IgnoreEosIgnored
    } else {
        ShortReplyCause::ModelStopped
    };
    let buffered = ratio(replies.buffered as f64, replies.long_streams as f64);
    let tokens_per_chunk = replies.chunks.ratio().filter(|&tokens| tokens >= MIN_TOKENS_PER_CHUNK);
    let about_output = [
        wrong_length(replies, replies.short).map(|length| ReplyWarning::Short(length, short_cause)),
        wrong_length(replies, replies.long).map(ReplyWarning::Long),
        share_of(replies.unanswered).map(|share| ReplyWarning::NoAnswer { share }),
        share_of(replies.whole).filter(|_| setup.streams).map(|share| ReplyWarning::NotStreamed { share }),
        buffered.filter(|&share| share >= MIN_BUFFERED_SHARE).map(|share| ReplyWarning::Buffered { share }),
        tokens_per_chunk.map(|tokens| ReplyWarning::MultiTokenChunks { tokens }),
        share_of(replies.uncounted).map(|share| ReplyWarning::EstimatedTokens { share }),
    ];
    about_requests.into_iter().chain(about_output.into_iter().filter(|_| setup.api.generates())).flatten()
}

/// `wrong` sums up either the replies that were too short or the replies that were too long.
fn wrong_length(replies: &Replies, wrong: Sums) -> Option<WrongLength> {
    let error = ratio(wrong.expected.abs_diff(wrong.found) as f64, replies.lengths.expected as f64)?;
    let share = replies.share(wrong.replies).filter(|&share| share > 0.0)?;
    let [asked, received] = replies.lengths.means();
    (error >= MIN_LENGTH_ERROR).then_some(WrongLength { share, asked, received })
}
