//! The largest sizes that a plan may ask for.

use crate::base::text::Invalid;

/// The most tasks in a distributed job.
pub const MAX_TASKS: u64 = 1024;
/// The most steps in a run.
pub const MAX_STEPS: u32 = 1000;
/// The most requests that have fallen due and not yet ended.
pub const MAX_IN_FLIGHT: u64 = 1_000_000;
/// The most turns in a conversation.
pub const MAX_TURNS: u32 = 1000;
/// The most texts in one request for embeddings or reranking.
pub const MAX_INPUTS: u32 = 10_000;
/// The size of the largest plan file.
pub const MAX_PLAN_BYTES: u64 = 1 << 20;
/// The size of the largest dataset or trace.
pub const MAX_DATA_BYTES: u64 = 2 << 30;

/// Refuses a plan file that is larger than [`MAX_PLAN_BYTES`].
pub fn check_size(bytes: u64) -> Result<(), Invalid> {
    if bytes > MAX_PLAN_BYTES {
        Err(Invalid::new("it is over 1 MiB", "A plan is a short TOML file"))
    } else {
        Ok(())
    }
}

/// Refuses a dataset or a trace that is larger than [`MAX_DATA_BYTES`].
pub fn check_data_size(bytes: u64) -> Result<(), Invalid> {
    if bytes > MAX_DATA_BYTES {
        Err(Invalid::new("the file is over 2 GiB", "Use a part of it"))
    } else {
        Ok(())
    }
}
