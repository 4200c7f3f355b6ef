//! The steps of shorter and longer prompts with which a sweep ends, and what the model learns from them.

use loadline_shared::log::event::Cause;
use loadline_shared::log::model::{Ensemble, ModelState};
use loadline_shared::log::record::{ErrorKind, Record};
use loadline_shared::log::step::StepKind;
use loadline_sim::engine::Gpu;
use loadline_sim::rig::{Run, Server, assert_near, gpu, sweep};

const CLASS: &str = "input_tokens = '200..600'; output_tokens = '32..96'; slo = 'ttft=1s'";
/// The longest prompt and the longest reply of [`CLASS`] together.
const LONGEST: u32 = 696;

/// A server that the workload fills to its cap of 16 sequences, and to about half of its KV cache.
fn server() -> Server {
    gpu(16, Gpu { kv_tokens: Some(14_000), ..Gpu::LARGE }).into()
}

fn swept(server: Server, keys: &str) -> Run {
    sweep(server, &format!("load.steps = 0; {keys}"), CLASS)
}

fn ensemble(run: &Run) -> &Ensemble {
    let Some(ModelState::Fitted(fit)) = &run.summary.model else { panic!("{:?}", run.summary.model) };
    fit.ensemble.as_ref().unwrap()
}

fn of_kind(run: &Run, kind: StepKind) -> impl Iterator<Item = &Record> {
    run.records.iter().filter(move |record| run.summary.steps[record.step as usize].kind == kind)
}

fn longest_request(run: &Run) -> u32 {
    of_kind(run, StepKind::LongPrompts)
        .map(|record| record.planned_input_tokens + record.max_tokens)
        .max()
        .unwrap()
}

#[test]
fn long_prompts_find_a_kv_cache_that_the_workload_never_filled() {
    let likely = ensemble(&swept(server(), "")).likely;
    assert_eq!(likely.max_sequences, Some(16));
    assert_near(likely.kv_tokens.unwrap(), 14_000.0, 0.06);
}

#[test]
fn short_prompts_find_a_cap_that_the_workload_never_reached() {
    let run = swept(gpu(16, Gpu { kv_tokens: Some(4000), ..Gpu::LARGE }).into(), "");
    assert_eq!(ensemble(&run).likely.max_sequences, Some(16));
}

#[test]
fn the_steps_take_at_most_20_latencies_and_leave_the_answer_as_it_was() {
    let [with, without] = ["", "load.skip_other_lengths = true"].map(|keys| swept(server(), keys));
    let latency_s = with.report.steps[0].figures.latency.e2el.unwrap().mean / 1e3;
    assert!((10.0..=20.0).contains(&((with.time - without.time).as_secs_f64() / latency_s)));
    let answer = |run: Run| {
        (
            run.report.capacity,
            run.report.slo_load,
            run.report.diagnosis,
            run.report.warnings,
            run.report.per_user,
        )
    };
    assert_eq!(answer(with), answer(without));
}

#[test]
fn long_prompts_stay_within_the_stated_context_window() {
    let longest = longest_request(&swept(Server { context_window: Some(1024), ..server() }, ""));
    assert!((LONGEST + 1..1024).contains(&longest), "{longest}");
}

#[test]
fn without_a_stated_window_long_prompts_stay_within_8192_tokens() {
    let server = Server { context_window: None, ..gpu(16, Gpu::LARGE).into() };
    let run = sweep(
        server,
        "load.steps = 0",
        "input_tokens = '2000..3000'; output_tokens = '128..256'; slo = 'ttft=2s'",
    );
    assert!((5000..8192).contains(&longest_request(&run)));
}

#[test]
fn the_steps_keep_to_the_limits_of_the_run() {
    let unlimited = swept(server(), "load.skip_other_lengths = true").report.total_tokens.unwrap();
    let run =
        swept(server(), &format!("limits.max_total_tokens = {}; limits.max_concurrency = 60", unlimited * 3));
    assert!(of_kind(&run, StepKind::LongPrompts).count() > 0);
    assert_eq!((run.report.ended_by, run.max_in_flight <= 60), (Some(Cause::Done), true));
}

#[test]
fn a_limit_on_errors_leaves_out_the_long_prompts() {
    assert_eq!(swept(server(), "limits.max_errors = 0").steps(StepKind::LongPrompts).len(), 0);
}

#[test]
fn failures_in_the_long_prompts_leave_the_answer_as_it_was() {
    let healthy = swept(server(), "");
    let began = healthy.summary.steps.last().unwrap().began;
    let breaks = Some((began + (healthy.time - began) / 20, ErrorKind::Http));
    let failing = swept(Server { breaks, status_when_broken: Some(400), ..server() }, "");
    assert!(of_kind(&failing, StepKind::LongPrompts).any(|record| !record.is_ok()));
    assert_eq!(
        (failing.report.conclusion(), &failing.report.slo_load),
        (healthy.report.conclusion(), &healthy.report.slo_load)
    );
}
