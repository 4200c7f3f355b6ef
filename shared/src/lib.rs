//! The logic of loadline, with no I/O and no clock, so that it runs natively, in WebAssembly
//! and in virtual time. Each module is a layer, and imports only the layers that are declared before it.

#[macro_use]
pub mod base;

pub mod plan;

pub mod log;

pub mod load;

pub mod summary;

pub mod verdict;

pub mod analysis;

pub mod control;

pub mod report;

/// The version of the plan, the run folder and the report.
pub const FORMAT: u32 = 1;
