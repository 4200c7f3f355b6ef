//! Finds out whether a server's cache loses sessions between their turns, and why.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{difference_of_shares, ratio};
use crate::base::units::to_ms;
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{CacheLookup, Samples};

/// Fewer later turns than this show no pattern.
const MIN_TURNS: usize = 30;
/// A loss is reported if at least this share of the later turns did not find their last prompt.
const MIN_MISSED: f64 = 0.1;
/// The long pauses must be at least this many times as long as the short ones to be told apart from them.
const MIN_PAUSE_RATIO: u32 = 2;
/// Turns after long pauses miss more often if they do so this many times as often, and the difference holds at `Z`
/// standard errors.
const MIN_MISS_RATIO: f64 = 2.0;
const Z: f64 = 3.0;
/// A router scatters sessions if at least this share of the misses found an older turn. An evicted session is mostly
/// gone as a whole, while a replica keeps the turns that it served itself.
const MIN_OLDER_TURNS: f64 = 0.25;

keywords! {
    /// Why a cache did not hold a session's last prompt.
    pub enum CacheLossCause: "a cause of cache misses" {
        /// The cache drops sessions to make room for others, or after some time.
        Eviction = "eviction",
        /// A router sends the turns of a session to different replicas.
        Scattering = "scattering",
        /// No turn found anything of its session, as if there were no prefix cache.
        NoCache = "no_cache",
        /// The misses fit eviction as well as scattering.
        Undecided = "undecided",
    }
}

/// Later turns that did not find their session's last prompt in the server's cache.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CacheLoss {
    /// What the pattern of the misses points to.
    pub cause: CacheLossCause,
    /// The share of the later turns that missed.
    pub missed_share: f64,
    /// The share of the misses that found an older turn of their session.
    pub older_turn_share: f64,
    /// Whether turns miss clearly more often after long pauses than after short ones.
    pub follows_pauses: bool,
    /// The share that missed in the third of the turns with the shortest pauses before them.
    pub missed_after_short_pauses: f64,
    /// The share that missed in the third with the longest pauses.
    pub missed_after_long_pauses: f64,
    /// The shortest pause in that last third.
    pub long_pause_ms: f64,
}

impl CacheLoss {
    /// Returns `None` if the cache keeps the sessions of `successes`, or too little is known.
    pub(super) fn find(successes: impl Samples, server: ServerFigures) -> Option<Self> {
        let mut turns: Vec<(Duration, CacheLookup)> =
            successes.filter_map(|sample| sample.pause.zip(sample.cache_lookup)).collect();
        turns.sort_by_key(|&(pause, _)| pause);
        let third = Some(turns.len() / 3).filter(|_| turns.len() >= MIN_TURNS)?;
        let (short, long) = (&turns[..third], &turns[turns.len() - third..]);
        let share = |turns: &[(Duration, CacheLookup)], wanted: CacheLookup| {
            turns.iter().filter(|&&(_, lookup)| lookup == wanted).count() as f64 / turns.len() as f64
        };
        let [missed_share, after_short, after_long] =
            [&turns[..], short, long].map(|turns| 1.0 - share(turns, CacheLookup::LastTurn));
        let older_turn_share = ratio(share(&turns, CacheLookup::OlderTurn), missed_share)?;

        let (short_pause, long_pause) = (short[third - 1].0, long[0].0);
        let [_, least_rise, _] =
            difference_of_shares((after_short, third as f64), (after_long, third as f64), Z);
        let pauses_differ =
            long_pause > short_pause && long[third / 2].0 >= short[third / 2].0 * MIN_PAUSE_RATIO;
        let follows_pauses = pauses_differ && least_rise > 0.0 && after_long >= after_short * MIN_MISS_RATIO;
        let cause = if follows_pauses || server.is_kv_cache_full(turns.len() as f64) {
            CacheLossCause::Eviction
        } else if older_turn_share >= MIN_OLDER_TURNS {
            CacheLossCause::Scattering
        } else if share(&turns, CacheLookup::NoTurn) == 1.0 {
            CacheLossCause::NoCache
        } else {
            CacheLossCause::Undecided
        };
        (missed_share >= MIN_MISSED).then_some(Self {
            cause,
            missed_share,
            older_turn_share,
            follows_pauses,
            missed_after_short_pauses: after_short,
            missed_after_long_pauses: after_long,
            long_pause_ms: to_ms(long_pause),
        })
    }
}
