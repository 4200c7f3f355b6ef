//! Whole runs in virtual time, and the rules that span several modules.

mod accuracy;
mod answers;
mod batches;
mod budgets;
mod cache_losses;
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
mod hang_ups;
mod jobs;
mod limits;
mod live;
mod metrics;
mod models;
mod other_apis;
mod other_lengths;
mod overload;
mod pages;
mod plans;
mod predictions;
mod quality;
mod replicas;
mod retries;
mod schedules;
mod sessions;
mod sizing;
mod slo_loads;
mod speculation;
mod spending;
mod steps;
mod streaming;
mod sweeps;
mod time;
mod token_costs;
mod traces;
mod tune_plans;
mod tunes;
mod verdicts;
mod warnings;

use loadline_shared::log::record::{HangUp, Outcome, Record};
use loadline_sim::rig::Run;
use loadline_view::words;

/// What a user is told of a run.
trait Worded {
    /// The answer that the terminal prints: the headline, and a line for each label.
    fn answer(&self) -> String;

    /// Whether the report has a warning with this code.
    fn warns(&self, code: &str) -> bool;
}

impl Worded for Run {
    fn answer(&self) -> String {
        let facts = [words::answer(&self.report), words::details(&self.report)].concat();
        let lines: String = facts.into_iter().map(|(label, text)| format!("{label}: {text}\n")).collect();
        format!("{}\n{lines}", words::headline(&self.report))
    }

    fn warns(&self, code: &str) -> bool {
        words::warnings(&self.report).iter().any(|warning| warning.code == code)
    }
}

/// Turns a record into that of a request whose user hung up before its first token.
fn run_out_of_patience(record: &mut Record) {
    (record.outcome, record.hang_up) = (Outcome::Abandoned, Some(HangUp::Patience));
    (record.ttft, record.answer, record.tpot, record.e2el) = (None, None, None, None);
    (record.output_tokens, record.chunks, record.gaps) = (None, 0, Vec::new());
}
