//! The wording of throughput in each API's own units, of the speed of audio, and of speculative decoding.

use loadline_shared::analysis::{Figures, SpeculationSource, StepReport, Throughput};
use loadline_shared::base::format::{number, percent};
use loadline_shared::plan::endpoint::Api;

use super::Fact;

/// What a server delivers besides requests: `1,200 output tokens/s in total`, or `640 texts/s and 82,000 input tokens/s`.
pub(super) fn delivered(api: Api, output_tps: Option<f64>, throughput: Throughput) -> Option<String> {
    let items =
        throughput.items_per_second.map(|items| format!("{} {}", number(items), Throughput::unit(api)));
    let input_tps = throughput.input_tps.filter(|_| api.has_items());
    let parts = [
        output_tps.map(|tps| format!("{} output tokens/s in total", number(tps))),
        throughput
            .audio_seconds_per_second
            .map(|seconds| format!("{} seconds of audio a second", number(seconds))),
        items,
        input_tps.map(|tps| format!("{} input tokens/s", number(tps))),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all} and {part}"))
}

/// The line on how fast one request's audio is transcribed or spoken, and on the gaps that listeners hear.
pub fn audio(figures: &Figures) -> Option<Fact> {
    let speed = format!("the median request runs at {} times real time", number(figures.real_time_speed?));
    let gaps = figures.underrun_share.map(|share| match share {
        0.0 => "; no reply has a gap in playback".into(),
        share => format!("; {} of replies have a gap in playback", percent(share)),
    });
    Some(("Audio", speed + &gaps.unwrap_or_default()))
}

/// The line on speculative decoding, if the step shows any.
pub fn speculation(step: &StepReport) -> Option<Fact> {
    let speculation = step.speculation?;
    let (tokens, accepted) = (number(speculation.tokens_per_pass), number(speculation.tokens_per_pass - 1.0));
    let counted = |source: &str| {
        format!("{tokens} tokens a pass, of which {accepted} are accepted from the draft, by {source}")
    };
    let text = match speculation.source {
        SpeculationSource::Metrics => counted("the server’s metrics"),
        SpeculationSource::Replies => counted("the counts in the replies"),
        SpeculationSource::Chunks => {
            format!("{tokens} tokens a pass, if the server speculates and sends one chunk for each pass")
        }
    };
    Some(("Speculation", text))
}
