//! The async runtimes.

use crate::error::{Error, Result};

/// Every runtime in loadline has one thread.
pub fn one_thread() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `work` on a runtime of its own, on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = one_thread().map_err(Error::out_of_resources)?;
    let result = runtime.block_on(work);
    // A name lookup that has hung must not hold up the caller.
    runtime.shutdown_background();
    result
}
