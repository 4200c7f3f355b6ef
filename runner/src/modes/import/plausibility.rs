//! Another tool takes a server's counts and a stream's times on trust. An import holds them to the rules of a run.

use std::time::Duration;

use loadline_shared::log::import::Given;
use loadline_shared::log::record::Record;
use loadline_shared::log::timing::Usage;
use loadline_shared::plan::length::Length;
use loadline_wire::Bounds;

use super::imported::Measured;

/// No server makes the tokens of one reply faster than this.
const FASTEST_TOKEN: Duration = Duration::from_micros(10);

/// Takes out the token counts that cannot be true, the figures that follow from them, and the TPOT of a buffered stream.
pub fn keep_credible(measured: &mut Measured) {
    match measured {
        Measured::Requests(records) => records.iter_mut().for_each(of_request),
        Measured::Figures(given, _) => of_figures(given),
    }
}

fn of_request(record: &mut Record) {
    let told = Usage {
        input: record.input_tokens,
        output: record.output_tokens,
        reasoning: record.reasoning_tokens,
        cached: record.cached_tokens,
    };
    // The files do not say what each request asked for, so only the bounds of any request apply.
    let usage = Bounds::default().credible(told, 0);
    (record.input_tokens, record.cached_tokens, record.reasoning_tokens) =
        (usage.input, usage.cached, usage.reasoning);
    if record.planned_input_tokens > Length::MAX {
        record.planned_input_tokens = 0;
    }
    let is_too_fast =
        told.output.zip(record.e2el).is_some_and(|(tokens, e2el)| FASTEST_TOKEN * tokens > e2el);
    if usage.output != told.output || is_too_fast {
        (record.output_tokens, record.tpot) = (None, None);
    }
    record.tpot = record.token_tpot();
}

fn of_figures(given: &mut Given) {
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
