//! The stages that every run goes through: connect to the server, probe it, send the load, and write the report.

pub mod billing;
pub mod connect;
pub mod grants;
pub mod lifecycle;
pub mod probe;
