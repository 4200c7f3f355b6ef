//! Applies a run's plausibility checks to imported results. Other tools trust a server's token counts and a stream's
//! times.

use std::time::Duration;

use loadline_shared::log::import::Given;
use loadline_shared::log::record::Record;
use loadline_shared::log::timing::Usage;
use loadline_shared::plan::length::Length;
use loadline_wire::Bounds;

use super::imported::Measured;

/// No server generates the tokens of one reply faster than one in this time.
const MIN_TIME_PER_TOKEN: Duration = Duration::from_micros(10);

/// Removes impossible token counts, the figures that depend on them, and the TPOT of a buffered stream.
pub fn remove_implausible(measured: &mut Measured) {
    match measured {
        Measured::Requests(records) => records.iter_mut().for_each(check_request),
        Measured::Figures(given, _) => check_figures(given),
    }
}

fn check_request(record: &mut Record) {
    let reported = Usage {
        input: record.input_tokens,
        output: record.output_tokens,
        reasoning: record.reasoning_tokens,
        cached: record.cached_tokens,
    };
    // The files do not say what each request asked for, so only the bounds that hold for every request apply.
    let usage = Bounds::default().credible(reported, 0);
    (record.input_tokens, record.cached_tokens, record.reasoning_tokens) =
        (usage.input, usage.cached, usage.reasoning);
    if record.planned_input_tokens > Length::MAX {
        record.planned_input_tokens = 0;
    }
    let is_too_fast =
        reported.output.zip(record.e2el).is_some_and(|(tokens, e2el)| MIN_TIME_PER_TOKEN * tokens > e2el);
    if usage.output != reported.output || is_too_fast {
        (record.output_tokens, record.tpot) = (None, None);
    }
    record.tpot = record.unbuffered_tpot();
}

fn check_figures(given: &mut Given) {
    let is_impossible = |mean: Option<f64>| mean.is_some_and(|tokens| tokens > Length::MAX.into());
    let [input, output] = given.mean_lengths().map(is_impossible);
    if input {
        (given.mean_tokens[0], given.input_tokens) = (None, None);
    }
    if output {
        (given.mean_tokens[1], given.output_tokens, given.output_tps, given.tpot_ms) =
            (None, None, None, None);
    }
}
