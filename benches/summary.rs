//! What a request costs once it has ended: its line in the run folder, its place in the summary, and the report.

use std::sync::LazyLock;

use divan::Bencher;
use divan::counter::ItemsCount;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::summary::Summary;
use loadline_sim::rig::{Run, plan, play, slots};

/// 20,000 requests of about 64 tokens, on a server that is near its capacity.
static RUN: LazyLock<(Plan, Run)> = LazyLock::new(|| {
    let class = "input_tokens = '32..2000'; output_tokens = '32..96'; slo = 'ttft=200ms,tpot=15ms'";
    let plan = plan("load.rate = 90; load.requests = 20000", class);
    let run = play(&plan, slots(64, 50.0, 10.0));
    (plan, run)
});

fn main() {
    divan::main();
}

fn each_request<T>(bencher: Bencher<'_, '_>, work: impl Fn(&Plan, &Run) -> T + Sync) {
    let (plan, run) = &*RUN;
    bencher.counter(ItemsCount::new(run.records.len())).bench(|| work(plan, run));
}

fn lines(run: &Run) -> Vec<String> {
    run.records.iter().map(|record| serde_json::to_string(record).expect("a record is JSON")).collect()
}

#[divan::bench(sample_count = 10)]
fn write(bencher: Bencher<'_, '_>) {
    each_request(bencher, |_, run| lines(run));
}

#[divan::bench(sample_count = 10)]
fn read(bencher: Bencher<'_, '_>) {
    let lines = lines(&RUN.1);
    each_request(bencher, |_, _| {
        lines.iter().filter(|line| serde_json::from_str::<Record>(line).is_ok()).count()
    });
}

#[divan::bench(sample_count = 10)]
fn fold(bencher: Bencher<'_, '_>) {
    each_request(bencher, |plan, run| {
        let mut summary = Summary::new(plan);
        run.events.iter().for_each(|event| summary.add_event(event).expect("the run is whole"));
        run.records.iter().for_each(|record| summary.add_record(record).expect("the run is whole"));
        summary
    });
}

#[divan::bench(sample_count = 10)]
fn report(bencher: Bencher<'_, '_>) {
    each_request(bencher, |plan, run| Report::new(&run.summary, &plan.objectives()));
}

#[divan::bench(sample_count = 10)]
fn pack(bencher: Bencher<'_, '_>) {
    let snapshot = Snapshot::new(RUN.0.clone(), RUN.1.summary.clone());
    each_request(bencher, |_, _| snapshot.pack());
}
