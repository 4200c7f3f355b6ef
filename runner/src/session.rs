//! The stages that every run goes through: connect to the server, probe it, send the load, and write the report.

pub mod billing;
mod caller;
pub mod connect;
pub mod grants;
pub mod lifecycle;
pub mod probe;
pub mod waiting;

pub use self::caller::{Caller, Notice, Observer, endpoint};
