//! The jobs that loadline can do. Each returns a value, and leaves printing and the exit status to its caller.

pub mod batch;
pub mod cluster;
pub mod compare;
pub mod dry_run;
pub mod import;
pub mod observed_lengths;
pub mod predict;
pub mod run;
pub mod tune;
