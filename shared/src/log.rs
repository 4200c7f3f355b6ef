//! The types of a run folder: a record for each attempt at a request, and events for everything else.

pub mod batch;
pub mod check;
pub mod event;
pub mod import;
pub mod job;
pub mod metrics;
pub mod model;
pub mod outcomes;
pub mod playback;
pub mod record;
pub mod session;
pub mod step;
pub mod timing;
pub mod tokens;
pub mod warning;
pub mod workload_info;
