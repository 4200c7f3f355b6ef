//! Whole runs in virtual time, and the rules that span several modules.

mod accuracy;
mod budgets;
mod classes;
mod confidence;
mod conversations;
mod deaths;
mod diagnoses;
mod forms;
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
mod steps;
mod streaming;
mod sweeps;
mod time;
mod traces;
mod verdicts;
mod warnings;
