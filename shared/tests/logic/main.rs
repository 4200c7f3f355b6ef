//! Whole runs in virtual time, and the rules that span several modules.

mod accuracy;
mod batches;
mod budgets;
mod classes;
mod comparisons;
mod confidence;
mod conversations;
mod deaths;
mod diagnoses;
mod disturbances;
mod end_to_end;
mod endings;
mod evidence;
mod forms;
mod jobs;
mod limits;
mod live;
mod metrics;
mod overload;
mod pages;
mod plans;
mod retries;
mod schedules;
mod sizing;
mod slo_loads;
mod spending;
mod steps;
mod streaming;
mod sweeps;
mod time;
mod traces;
mod verdicts;
mod warnings;

/// The answer that the terminal prints for a run, a line for each label.
fn answer(run: &loadline_sim::rig::Run) -> String {
    let lines = loadline_view::words::answer(&run.report);
    lines.into_iter().map(|(label, text)| format!("{label}: {text}\n")).collect()
}
