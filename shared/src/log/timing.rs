//! Works out a reply's TTFT, TPOT, gaps and E2EL from the times at which its chunks arrived.

use std::time::Duration;

use super::playback::Playback;
use super::record::{Clock, Failure, HangUp, Outcome, Record, TokenSource, per_token};
use crate::base::units::Time;
use crate::plan::endpoint::Api;

/// If a reply has more tokens than this for each chunk, some of its tokens were never streamed.
pub const MAX_TOKENS_PER_CHUNK: u32 = 8;

/// An answer may have this many chunks beyond its tokens, such as those that open a tool call.
const SPARE_CHUNKS: u32 = 3;

/// What a chunk with generated output held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// Reasoning, streamed token by token.
    Reasoning,
    /// A summary of reasoning, which may stand for far more tokens.
    Summary,
    /// Text or a tool call.
    Answer,
    /// Both reasoning and an answer.
    Both,
}

/// The token counts that the server reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Usage {
    /// The prompt tokens.
    pub input: Option<u32>,
    /// The output tokens.
    pub output: Option<u32>,
    /// The reasoning tokens.
    pub reasoning: Option<u32>,
    /// The prompt tokens that the server found in its cache.
    pub cached: Option<u32>,
}

/// How a reply ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// The whole reply arrived.
    Completed,
    /// The attempt failed.
    Failed(Failure),
    /// loadline gave the attempt up.
    Cancelled,
    /// The request's user hung up.
    Abandoned(HangUp),
}

/// The times of a reply's chunks so far.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    /// The server's token counts so far.
    pub usage: Usage,
    /// The server's count of the tokens that it accepted from a draft.
    pub accepted_draft_tokens: Option<u32>,
    /// The reply is in an API that generates no tokens, so none are counted.
    has_no_tokens: bool,
    playback: Option<Playback>,
    first: Option<Time>,
    first_answer: Option<Time>,
    last: Option<Time>,
    gaps: Vec<Duration>,
    answer_chunks: u32,
    /// The number of chunks with reasoning that was not a summary.
    reasoning_chunks: u32,
    /// The number of chunks with empty text that came before the first output.
    early_blanks: u32,
    /// The number of chunks with empty text that came after the first output.
    later_blanks: u32,
    /// When the last chunk with empty text arrived.
    last_blank: Time,
}

impl Timing {
    /// The timing of a reply in `api` that has not begun.
    pub fn new(api: Api) -> Self {
        Self { has_no_tokens: !api.generates(), ..Self::default() }
    }

    /// Notes that audio arrived at `at`, which brings the length of the reply's audio to `total`.
    pub fn audio(&mut self, at: Time, total: Duration) {
        self.playback.get_or_insert(Playback::starting_at(at)).arrive(at, total);
    }

    /// Whether any token, text or audio has arrived.
    pub fn has_begun(&self) -> bool {
        self.first.is_some() || self.playback.is_some()
    }

    /// Notes that a chunk with output arrived at `at`.
    pub fn chunk(&mut self, at: Time, output: Output) {
        self.gaps.extend(self.last.map(|last| at.saturating_sub(last)));
        self.first.get_or_insert(at);
        self.last = Some(at);
        if matches!(output, Output::Answer | Output::Both) {
            self.first_answer.get_or_insert(at);
            self.answer_chunks += 1;
        }
        self.reasoning_chunks += u32::from(matches!(output, Output::Reasoning | Output::Both));
    }

    /// Notes that a chunk with empty text arrived at `at`.
    pub fn blank(&mut self, at: Time) {
        *if self.first.is_none() { &mut self.early_blanks } else { &mut self.later_blanks } += 1;
        self.last_blank = at;
    }

    /// How many of these moments have come: the first output, the first that is not reasoning, and the first audio.
    pub fn milestones(&self) -> usize {
        self.first.iter().chain(&self.first_answer).count() + usize::from(self.playback.is_some())
    }

    /// The number of chunks with output.
    pub fn chunks(&self) -> u32 {
        self.first.map_or(0, |_| self.gaps.len() as u32 + 1)
    }

    /// The number of chunks with output that is not reasoning.
    pub fn answer_chunks(&self) -> u32 {
        self.answer_chunks
    }

    /// The server's count of output tokens, or else the number of chunks. Some servers report zero until the end.
    pub fn output_tokens(&self) -> Option<(u32, TokenSource)> {
        let counts =
            [(self.usage.output.unwrap_or(0), TokenSource::Usage), (self.chunks(), TokenSource::Chunks)];
        counts.into_iter().find(|&(count, _)| count > 0 && !self.has_no_tokens)
    }

    /// TPOT: the mean time between the tokens after the first. A reply of one token or of one chunk has none. Later, a
    /// late read or a buffering proxy may remove the value, and [`Record::recount`] may replace it.
    fn tpot(&self) -> Option<Duration> {
        let (tokens, source) = self.output_tokens()?;
        // vLLM sends a special token, or part of a character, as an empty chunk. If the count shows that the empty
        // chunks were tokens, they must count for the span too. Otherwise some at either end would make TPOT too
        // short.
        let all = self.early_blanks + self.chunks() + self.later_blanks;
        if all > self.chunks() && (all..=all + 1 + all / 20).contains(&tokens) {
            let span = self.last?.max(self.last_blank).saturating_sub(self.first?);
            return per_token(span, self.chunks() + self.later_blanks);
        }
        let hidden = if source == TokenSource::Usage { self.hidden_reasoning(tokens) } else { 0 };
        let (first, chunks) =
            if hidden > 0 { (self.first_answer, self.answer_chunks) } else { (self.first, self.chunks()) };
        // Some servers count reasoning apart from the output, and then there is nothing to subtract.
        let streamed = tokens.checked_sub(hidden).filter(|&left| left > 0).unwrap_or(tokens);
        per_token(self.last?.saturating_sub(first?), streamed).filter(|_| chunks > 1)
    }

    /// How many of the output's `tokens` were reasoning that was not streamed token by token.
    fn hidden_reasoning(&self, tokens: u32) -> u32 {
        let reasoning = self.usage.reasoning.unwrap_or(0);
        let answer = tokens.saturating_sub(reasoning);
        let fits_in = |tokens: u32, chunks: u32| tokens <= chunks.saturating_mul(MAX_TOKENS_PER_CHUNK);
        let was_streamed = if self.reasoning_chunks > 0 {
            // A gateway may pass on a summary as if it were the reasoning. The summary has far fewer chunks for its
            // tokens than the answer has.
            fits_in(reasoning, self.reasoning_chunks) || answer == 0 || !fits_in(answer, self.answer_chunks)
        } else {
            // SGLang can stream reasoning as the answer's text, which then has more chunks than tokens.
            let surplus_chunks = self.answer_chunks.saturating_sub(answer);
            surplus_chunks >= reasoning.min(SPARE_CHUNKS + answer / 10) && fits_in(tokens, self.answer_chunks)
        };
        if was_streamed { 0 } else { reasoning }
    }

    /// Completes `record`, which must say when the request was sent.
    pub fn finish(self, record: Record, ended: Time, ending: Ending) -> Record {
        let since_sent = |at: Option<Time>| Some(at?.saturating_sub(record.sent?));
        let hang_up = if let Ending::Abandoned(reason) = ending { Some(reason) } else { None };
        let (outcome, error) = match ending {
            Ending::Completed => (Outcome::Ok, None),
            Ending::Failed(failure) => (Outcome::Error, Some(failure)),
            Ending::Cancelled => (Outcome::Cancelled, None),
            Ending::Abandoned(_) => (Outcome::Abandoned, None),
        };
        let whole = outcome == Outcome::Ok;
        let (output_tokens, token_source) = self.output_tokens().unzip();
        Record {
            outcome,
            error,
            hang_up,
            ended,
            ttft: since_sent(self.first),
            answer: since_sent(self.first_answer),
            tpot: self.tpot().filter(|_| whole),
            e2el: since_sent(Some(ended)).filter(|_| whole),
            ttfa: since_sent(self.playback.map(|playback| playback.first)),
            underrun: self.playback.map(|playback| playback.underrun),
            audio: self.playback.map(|playback| playback.audio).or(record.audio),
            accepted_draft_tokens: self.accepted_draft_tokens,
            chunks: self.chunks(),
            input_tokens: self.usage.input,
            output_tokens,
            reasoning_tokens: self.usage.reasoning,
            cached_tokens: self.usage.cached,
            token_source,
            gaps: self.gaps,
            ..record
        }
        .without_buffered_tpot()
    }
}

impl Record {
    /// Completes the record of a reply whose chunks another tool has timed.
    pub fn with_chunks(self, ttft: Duration, gaps: Vec<Duration>, tokens: u32) -> Self {
        let first = self.sent.unwrap_or_default() + ttft;
        let record = self.with_tokens_between(first, first + gaps.iter().sum(), tokens);
        Self { chunks: gaps.len() as u32 + 1, gaps, ..record }
    }

    /// Completes the record of a reply of which only the `first` and the `last` token were timed. The record has no
    /// chunks.
    pub fn with_tokens_between(self, first: Time, last: Time, tokens: u32) -> Self {
        let ttft = self.sent.map(|sent| first.saturating_sub(sent));
        let tpot = per_token(last.saturating_sub(first), tokens).filter(|_| last > first);
        Self { ttft, answer: ttft, tpot, output_tokens: Some(tokens), gaps: Vec::new(), chunks: 0, ..self }
    }
}

/// Notices the reads of a reply that came so late that the times of their chunks were lost. The kernel keeps only the
/// time of the last packet in a read, and the process's own clock keeps none.
#[derive(Debug, Clone, Copy, Default)]
pub struct LateReads {
    /// The times that were given to the first chunk and to the latest.
    times: Option<(Time, Time)>,
    /// How late the read of the first chunk was.
    first: Duration,
    /// How late the read of the latest chunk was.
    last: Duration,
    /// How late the latest of all the reads was.
    longest: Duration,
}

impl LateReads {
    /// A read is always about this late, so less lateness is ignored.
    pub(crate) const TOLERANCE: Duration = Duration::from_millis(2);
    /// A TPOT is dropped if late reads may have moved it by more than 1 part in this many.
    const PRECISION: u32 = 20;

    /// Notes a read whose `chunks` were all given the time `at`. `lateness` is called only if that time may be wrong.
    pub fn note(&mut self, chunks: u32, at: Time, clock: Clock, lateness: impl FnOnce() -> Duration) {
        let shares_a_read = chunks > 1 || self.times.is_some_and(|(_, latest)| latest == at);
        let first = self.times.map_or(at, |(first, _)| first);
        self.times = Some((first, at));
        let late = (shares_a_read || clock == Clock::Process).then(lateness);
        let late = late.filter(|&late| late > Self::TOLERANCE).unwrap_or_default();
        self.longest = self.longest.max(late);
        self.first = self.first.max(if at == first { late } else { Duration::ZERO });
        self.last = if clock == Clock::Process { late } else { Duration::ZERO };
    }

    /// Writes the worst lateness into `record`, and drops its TPOT if that is too uncertain. A first token that was
    /// timed late makes TPOT too short, and a last token that was timed late makes it too long.
    pub fn mark(self, record: &mut Record) {
        let span = self.times.map_or(Duration::ZERO, |(first, latest)| latest.saturating_sub(first));
        record.read_lag = self.longest;
        record.tpot.take_if(|_| self.first.max(self.last) * Self::PRECISION > span);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    fn reply(chunks: impl IntoIterator<Item = (u64, Output)>, usage: Usage, ended: u64) -> Record {
        let mut timing = Timing { usage, ..Timing::default() };
        chunks.into_iter().for_each(|(at, output)| timing.chunk(ms(at), output));
        timing.finish(Record { sent: Some(ms(0)), ..Record::default() }, ms(ended), Ending::Completed)
    }

    fn text(count: u64) -> impl Iterator<Item = (u64, Output)> {
        (0..count).map(|i| (300 + 50 * i, Output::Answer))
    }

    fn usage(output: u32, reasoning: Option<u32>) -> Usage {
        Usage { output: Some(output), reasoning, ..Usage::default() }
    }

    #[test]
    fn the_worked_example_has_a_ttft_of_300_ms_and_a_tpot_of_50_ms() {
        let record = reply(text(20), usage(20, None), 1250);
        assert_eq!((record.ttft, record.tpot, record.e2el), (Some(ms(300)), Some(ms(50)), Some(ms(1250))));
        assert_eq!(record.gaps, [ms(50); 19]);
    }

    #[test]
    fn tpot_ends_at_the_last_token_and_e2el_at_the_end_of_the_reply() {
        let record = reply(text(3), usage(3, None), 900);
        assert_eq!((record.tpot, record.e2el), (Some(ms(50)), Some(ms(900))));
    }

    #[test]
    fn one_token_or_one_chunk_has_no_tpot() {
        assert_eq!(reply(text(1), usage(1, None), 300).tpot, None);
        assert_eq!(reply(text(1), usage(9, None), 300).tpot, None);
    }

    #[test]
    fn hidden_reasoning_does_not_shrink_tpot() {
        assert_eq!(reply(text(5), usage(905, Some(900)), 500).tpot, Some(ms(50)));
        assert_eq!(reply(text(5), usage(5, Some(900)), 500).tpot, Some(ms(50)));
    }

    #[test]
    fn reasoning_that_is_streamed_as_the_answer_is_not_taken_for_hidden() {
        assert_eq!(reply(text(50), usage(50, Some(40)), 3000).tpot, Some(ms(50)));
        assert_eq!(reply(text(50), usage(50, Some(50)), 3000).tpot, Some(ms(50)));
        assert_eq!(reply(text(26), usage(51, Some(40)), 3000).tpot, Some(ms(25)));
    }

    #[test]
    fn a_summary_that_is_sent_as_the_reasoning_does_not_shrink_tpot() {
        let chunks = [(100, Output::Reasoning), (200, Output::Reasoning)].into_iter().chain(text(3));
        assert_eq!(reply(chunks, usage(903, Some(900)), 400).tpot, Some(ms(50)));
    }

    #[test]
    fn streamed_reasoning_counts_for_ttft_and_tpot_but_not_for_the_answer() {
        let chunks = [(200, Output::Reasoning), (250, Output::Reasoning)].into_iter().chain(text(2));
        let record = reply(chunks, usage(4, Some(2)), 350);
        assert_eq!((record.ttft, record.answer, record.tpot), (Some(ms(200)), Some(ms(300)), Some(ms(50))));
    }

    #[test]
    fn a_summary_of_hidden_reasoning_counts_for_ttft_but_not_for_tpot() {
        let chunks = || [(100, Output::Summary), (200, Output::Summary)].into_iter().chain(text(3));
        let record = reply(chunks(), usage(903, Some(900)), 400);
        assert_eq!((record.ttft, record.answer, record.tpot), (Some(ms(100)), Some(ms(300)), Some(ms(50))));
        // No tokens are billed as reasoning, so the summary was the whole of the reasoning.
        assert_eq!(reply(chunks(), usage(5, Some(0)), 400).tpot, Some(ms(75)));
        assert_eq!(reply(chunks().take(2), usage(900, Some(900)), 400).tpot, None);
    }

    #[test]
    fn a_late_read_costs_the_tpot_only_if_it_moved_the_first_token_by_much() {
        let marked = |times: &[u64], clock: Clock, late: u64| {
            let (mut reads, mut record) = (LateReads::default(), reply(text(2), usage(2, None), 350));
            times.iter().for_each(|&at| reads.note(1, ms(at), clock, || ms(late)));
            reads.mark(&mut record);
            (record.read_lag, record.tpot.is_some())
        };
        assert_eq!(marked(&[100, 200, 300], Clock::Kernel, 50), (ms(0), true));
        assert_eq!(marked(&[100, 200, 300], Clock::Process, 50), (ms(50), false));
        assert_eq!(marked(&[200, 200, 300], Clock::Kernel, 50), (ms(50), false));
        assert_eq!(marked(&[200, 200, 3000], Clock::Kernel, 50), (ms(50), true));
        assert_eq!(marked(&[100, 300, 300], Clock::Kernel, 50), (ms(50), true));
        assert_eq!(marked(&[300, 300, 300], Clock::Kernel, 1), (ms(0), true));
    }

    #[test]
    fn without_usage_the_chunks_are_counted_and_the_record_says_so() {
        let record = reply(text(4), usage(0, None), 450);
        assert_eq!((record.output_tokens, record.token_source), (Some(4), Some(TokenSource::Chunks)));
    }

    #[test]
    fn tokens_are_spread_over_their_chunks_and_unstreamed_ones_arrive_at_the_end() {
        assert_eq!(reply(text(4), usage(12, None), 450).tokens_within(ms(340), ms(410)), 6.0);
        let unstreamed = reply([], usage(12, None), 450);
        assert_eq!(unstreamed.ttft, None);
        assert_eq!(unstreamed.tokens_within(ms(0), ms(449)), 0.0);
        assert_eq!(unstreamed.tokens_within(ms(449), ms(450)), 12.0);
    }

    #[test]
    fn empty_chunks_count_for_tpot_only_where_the_usage_shows_that_they_were_tokens() {
        // The reply has two empty chunks, text at 300, 350 and 400 ms, and two more empty chunks.
        let tpot = |tokens: u32| {
            let mut timing = Timing { usage: usage(tokens, None), ..Timing::default() };
            [200, 250].into_iter().for_each(|at| timing.blank(ms(at)));
            text(3).for_each(|(at, output)| timing.chunk(ms(at), output));
            [460, 540].into_iter().for_each(|at| timing.blank(ms(at)));
            timing.tpot()
        };
        assert_eq!(tpot(7), Some(ms(240) / 4));
        assert_eq!([tpot(3), tpot(21)], [Some(ms(100) / 2), Some(ms(100) / 20)]);
    }

    #[test]
    fn a_first_and_a_last_token_at_the_same_time_give_no_tpot() {
        let tpot = |last| Record::default().with_tokens_between(ms(300), ms(last), 20).tpot;
        assert_eq!([tpot(1250), tpot(300)], [Some(ms(50)), None]);
    }

    #[test]
    fn a_tokenizers_count_replaces_that_of_the_chunks_in_tpot() {
        let mut record = reply(text(5), Usage::default(), 500);
        record.recount(11);
        assert_eq!((record.tpot, record.output_tokens), (Some(ms(20)), Some(11)));
    }

    #[test]
    fn the_tokens_of_a_stream_that_broke_are_taken_back_from_the_search() {
        let record = Record { outcome: Outcome::Error, ..reply(text(4), Usage::default(), 450) };
        assert_eq!((record.useful_tokens(), record.uncounted_tokens()), (0, -4));
    }
}
