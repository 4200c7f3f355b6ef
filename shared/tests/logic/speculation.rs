//! The tokens that a pass gives under speculative decoding.

use loadline_shared::analysis::speculation::SpeculationSource;
use loadline_shared::log::record::Record;
use loadline_sim::rig::{plan, play, slots};

use crate::Worded;

/// The tokens a pass and their source, and the answer, of replies of 21 tokens after an `edit`.
fn found(edit: impl FnMut(&mut Record)) -> (Option<(f64, SpeculationSource)>, String) {
    let plan = plan("load.concurrency = [2]; load.requests = 20", "output_tokens = '21'");
    let run = play(&plan, slots(8, 50.0, 10.0)).edited(&plan, edit);
    let speculation = run.report.steps[0].speculation;
    (speculation.map(|found| (found.tokens_per_pass, found.source)), run.answer())
}

#[test]
fn a_token_in_each_chunk_shows_no_speculation() {
    let (figure, answer) = found(|_| {});
    assert!(figure.is_none() && !answer.contains("pass"), "{answer}");
}

#[test]
fn the_first_chunk_comes_from_the_prefill_and_is_no_pass() {
    let (figure, answer) = found(|record| {
        record.chunks = 9;
        record.gaps.truncate(8);
    });
    assert_eq!(figure, Some((2.5, SpeculationSource::Chunks)));
    assert!(answer.contains("2.5 tokens"), "{answer}");
}

#[test]
fn the_servers_count_comes_before_the_chunks() {
    let (figure, _) = found(|record| record.accepted_draft_tokens = Some(10));
    assert_eq!(figure, Some((2.0, SpeculationSource::Replies)));
}
