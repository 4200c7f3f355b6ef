//! The logic of loadline, with no I/O and no clock, so that it runs natively, in WebAssembly
//! and in virtual time. `docs/architecture.md` shows how the parts fit.

#[macro_use]
pub mod text;

pub mod format;

// What to send, and when.
pub mod arrival;
pub mod draw;
pub mod endpoint;
pub mod gate;
pub mod length;
pub mod pattern;
pub mod plan;
pub mod rate_limit;
pub mod retry;
pub mod schedule;
pub mod shard;
pub mod step;
pub mod units;
pub mod workload;

// What happened.
pub mod event;
pub mod import;
pub mod metrics;
pub mod record;
pub mod stage;
pub mod stats;
pub mod summary;
pub mod timing;

// What to try next.
pub mod conductor;
pub mod job;
pub mod search;

// What it means.
pub mod batch;
pub mod billing;
pub mod budget;
pub mod compare;
mod confidence;
pub mod diagnosis;
pub mod judgement;
pub mod overload;
pub mod report;
pub mod sizing;
pub mod slo;
pub mod slo_load;
pub mod verdict;
pub mod warning;

// How it is asked for and shown.
pub mod chart;
pub mod export;
pub mod form;
pub mod live;
pub mod protocol;
pub mod schema;
pub mod sheet;
pub mod snapshot;
pub mod table;
pub mod words;

// The simulated server. Nothing above may import it.
pub mod engine;

/// The version of the plan, the run folder and the report.
pub const FORMAT: u32 = 1;
