//! Whole runs in virtual time, and the rules that span several modules.

mod driver;
mod forms;
mod limits;
mod live;
mod pages;
mod plans;
mod schedules;
mod steps;
mod sweeps;
mod verdicts;
