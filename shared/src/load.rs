//! What is sent, and when: workloads, arrivals, schedules, retries and limits.

pub mod arrivals;
pub mod billing;
pub mod limiter;
pub mod rate_limit;
pub mod retry;
pub mod rounds;
pub mod schedule;
pub mod shard;
pub mod step;
pub mod workload;
