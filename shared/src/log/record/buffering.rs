//! Recognises streams whose chunks were held back on the way, so that their times are not those of their tokens.

use std::time::Duration;

use super::Record;

/// No model makes tokens this fast, so chunks this close together were held back.
pub(crate) const AT_ONCE: Duration = Duration::from_micros(200);
/// Fewer chunks than this that arrive together may be one step of speculative decoding, and not buffering.
const MIN_BUFFERED_CHUNKS: usize = 4;
/// A reply that is faster than this cannot have been held back noticeably.
const MIN_BUFFERED_E2EL: Duration = Duration::from_millis(10);
/// A proxy that writes out a whole buffered reply takes less than this for each token.
const FLUSH_PACE: Duration = Duration::from_millis(1);
/// A part of 1 in this many is negligible, whether of the wait for the first chunk or of a stream's chunks.
const NEGLIGIBLE: u32 = 20;

impl Record {
    /// Whether most of the reply's chunks arrived together. Returns `None` if the reply is too short, or was read too
    /// late, to tell.
    pub fn is_buffered(&self) -> Option<bool> {
        let can_tell = self.read_lag.is_zero() && self.is_long_enough_to_buffer();
        can_tell.then(|| self.came_in_bursts() || self.came_at_once())
    }

    /// The chunk gaps that `itl` and `stall` are judged by. A reply that came at once has none. A reply that came in
    /// bursts has only the pauses between the bursts, which are at least as long as the real gaps between tokens were.
    pub fn token_gaps(&self) -> impl Iterator<Item = Duration> {
        let shortest = match (self.came_at_once(), self.came_in_bursts()) {
            (true, _) => Duration::MAX,
            (false, true) => self.mean_gap(),
            (false, false) => Duration::ZERO,
        };
        self.gaps.iter().copied().filter(move |&gap| gap >= shortest)
    }

    /// The reply's TPOT, unless buffering has made it too short.
    pub fn unbuffered_tpot(&self) -> Option<Duration> {
        self.tpot.filter(|_| !self.came_at_once() && !self.began_with_a_burst())
    }

    /// Removes a TPOT that buffering has made too short.
    pub fn without_buffered_tpot(self) -> Self {
        Self { tpot: self.unbuffered_tpot(), ..self }
    }

    fn is_long_enough_to_buffer(&self) -> bool {
        self.gaps.len() + 1 >= MIN_BUFFERED_CHUNKS && self.e2el >= Some(MIN_BUFFERED_E2EL)
    }

    fn mean_gap(&self) -> Duration {
        self.gaps.iter().sum::<Duration>().checked_div(self.gaps.len() as u32).unwrap_or_default()
    }

    /// Whether at least four gaps in five were too short for real tokens, and no late read explains that.
    fn came_in_bursts(&self) -> bool {
        self.read_lag.is_zero()
            && self.is_long_enough_to_buffer()
            && self.gaps.iter().filter(|&&gap| gap < AT_ONCE).count() * 5 >= self.gaps.len() * 4
    }

    /// Whether all the output arrived in a moment, after a far longer wait.
    fn came_at_once(&self) -> bool {
        let Some(ttft) = self.ttft.filter(|&ttft| ttft >= MIN_BUFFERED_E2EL) else { return false };
        let span = if self.gaps.is_empty() { self.decoding() } else { Some(self.gaps.iter().sum()) };
        let shown = self.output_tokens.unwrap_or(0).saturating_sub(self.reasoning_tokens.unwrap_or(0));
        let token_gaps = shown.max(self.chunks).saturating_sub(1);
        span.is_some_and(|span| {
            span < ttft / NEGLIGIBLE && (span < FLUSH_PACE * token_gaps || self.came_in_bursts())
        })
    }

    /// Whether so many chunks came together with the first that the stream's span leaves out much of the decoding.
    fn began_with_a_burst(&self) -> bool {
        let longest = if self.came_in_bursts() { self.mean_gap().max(AT_ONCE) } else { AT_ONCE };
        let with_the_first = self.gaps.iter().take_while(|&&gap| gap < longest).count();
        self.is_long_enough_to_buffer()
            && with_the_first + 1 >= MIN_BUFFERED_CHUNKS
            && with_the_first * NEGLIGIBLE as usize > self.gaps.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::timing::{Ending, Output, Timing};

    fn micros(micros: u64) -> Duration {
        Duration::from_micros(micros)
    }

    /// A reply with one token in each chunk, from the chunks' times in microseconds.
    fn reply(times: impl IntoIterator<Item = u64>) -> Record {
        let (mut timing, mut ended) = (Timing::default(), Duration::ZERO);
        for at in times {
            ended = micros(at);
            timing.chunk(ended, Output::Answer);
        }
        timing.finish(Record { sent: Some(Duration::ZERO), ..Record::default() }, ended, Ending::Completed)
    }

    /// A reply whose tokens were made 60 ms apart, and passed on `size` at a time.
    fn in_bursts(tokens: u64, size: u64) -> Record {
        reply((0..tokens).map(|nth| (nth / size + 1) * size * 60_000))
    }

    #[test]
    fn a_reply_that_came_at_once_has_no_tpot_stall_or_gaps() {
        for (tokens, pace) in [(16, 0), (16, 100), (16, 700), (2, 50), (400, 100)] {
            let record = reply((0..tokens).map(|nth| 960_000 + nth * pace));
            assert_eq!((record.tpot, record.stall(), record.token_gaps().count()), (None, None, 0));
            assert_eq!(record.gaps.len() as u64, tokens - 1);
        }
    }

    #[test]
    fn a_hiccup_in_the_flush_of_a_buffer_is_not_a_stall() {
        let record = reply((0..16).map(|nth| 960_000 + if nth < 2 { 0 } else { 30_000 }));
        assert_eq!((record.tpot, record.stall()), (None, None));
    }

    #[test]
    fn a_reply_in_bursts_has_only_the_pauses_between_them() {
        let record = in_bursts(32, 8);
        assert_eq!((record.tpot, record.is_buffered()), (None, Some(true)));
        assert_eq!(record.token_gaps().collect::<Vec<_>>(), [micros(480_000); 3]);
    }

    #[test]
    fn a_first_burst_costs_the_tpot_only_if_it_shortens_it_by_over_a_twentieth() {
        assert_eq!(in_bursts(800, 8).tpot, Some(micros(60_000) * 792 / 799));
        assert_eq!(reply((1..=16).map(|nth| nth.max(10) * 60_000)).tpot, None);
    }

    #[test]
    fn a_pause_after_which_the_rest_comes_at_once_is_still_a_stall() {
        let record = reply([100_000].into_iter().chain([3_100_000; 15]));
        assert_eq!((record.tpot, record.stall()), (Some(micros(200_000)), Some(micros(3_000_000))));
    }

    #[test]
    fn a_fast_stream_and_one_that_queued_for_long_keep_their_figures() {
        for (ttft, pace) in [(200_000, 400), (60_000_000, 10_000)] {
            let record = reply((0..128).map(|nth| ttft + nth * pace));
            assert_eq!((record.tpot, record.stall()), (Some(micros(pace)), Some(micros(pace))));
        }
    }
}
