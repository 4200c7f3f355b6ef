//! The async runtimes.

use crate::error::{Error, Result};

/// A single-threaded runtime. Every runtime in loadline is of this kind.
pub fn one_thread() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `work` on a new runtime, on the calling thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = one_thread().map_err(Error::out_of_resources)?;
    let result = runtime.block_on(work);
    // The shutdown does not wait, so that a hung DNS lookup cannot block the caller.
    runtime.shutdown_background();
    result
}
