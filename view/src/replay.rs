//! What a page shows while it replays a recorded request. The words are placeholders, since no reply's text is kept.

use loadline_shared::base::format::{count, milliseconds};
use loadline_shared::base::stats::Distribution;
use loadline_shared::report::compare::{Profile, RecordedLoad};
use loadline_shared::summary::{Recording, Typical};

const PLACEHOLDER: &str = "These words stand in for the reply, which is not kept. They appear at the pace of one real \
    request, chunk by chunk, with the same wait before the first word and the same pauses later on.";
/// A longer reply is shown with fewer words than it had tokens.
const MAX_WORDS: usize = 4096;

/// One request that is replayed.
#[derive(Debug, Clone, PartialEq)]
pub struct Track {
    /// The run and the load that the request is from.
    pub title: String,
    /// When its chunks arrived.
    pub recording: Recording,
}

/// The label of the choice of a request.
pub fn label(typical: Typical) -> &'static str {
    match typical {
        Typical::Median => "The median request",
        Typical::Slow => "A slow request (p99)",
    }
}

/// A sentence on the times from a chunk to its paint.
pub fn rendering(times: Distribution) -> String {
    format!("This browser painted a chunk {} after it arrived, at the median.", milliseconds(Some(times.p50)))
}

impl Track {
    /// The request of `run` at the load that is nearest to `load`, which is one of another run's.
    pub fn of_run(run: &Profile, load: &RecordedLoad, typical: Typical) -> Option<Self> {
        let distance =
            |own: &RecordedLoad| if own.at == load.at { -1.0 } else { (own.level / load.level).ln().abs() };
        let of_class = run.recorded.iter().filter(|own| own.class == load.class);
        let nearest = of_class.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let recording = nearest.recordings.get(&typical)?.clone();
        Some(Self { title: format!("{} at {}", run.member.name, nearest.at), recording })
    }

    /// The number of chunks that have arrived `ms` after the request was sent.
    pub fn chunks_at(&self, ms: f64) -> usize {
        self.recording.chunks_ms.partition_point(|&at| f64::from(at) <= ms)
    }

    /// When the chunk with this index arrives, if there is one.
    pub fn time_of(&self, chunk: usize) -> Option<f64> {
        self.recording.chunks_ms.get(chunk).copied().map(f64::from)
    }

    /// The text after so many chunks: one word for each token.
    pub fn text(&self, chunks: usize) -> String {
        let Recording { output_tokens, ref chunks_ms, .. } = self.recording;
        let words = ((output_tokens as usize).min(MAX_WORDS) * chunks).div_ceil(chunks_ms.len().max(1));
        PLACEHOLDER.split(' ').cycle().take(words).collect::<Vec<_>>().join(" ")
    }

    /// The request's figures, in one sentence.
    pub fn caption(&self) -> String {
        let Recording { id, output_tokens, ref chunks_ms } = self.recording;
        let [first, last] =
            [chunks_ms.first(), chunks_ms.last()].map(|at| milliseconds(at.copied().map(f64::from)));
        format!(
            "Request {id} got its first token after {first}, and had all of its {} after {last}.",
            count(output_tokens.into(), "token")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_follow_the_chunks_and_add_up_to_the_tokens() {
        let recording = Recording { id: 0, output_tokens: 6, chunks_ms: vec![300.0, 350.0, 900.0] };
        let track = Track { title: String::new(), recording };
        let words_at = |ms: f64| track.text(track.chunks_at(ms)).split_whitespace().count();
        assert_eq!([299.0, 300.0, 899.0, 900.0].map(words_at), [0, 2, 4, 6]);
    }
}
