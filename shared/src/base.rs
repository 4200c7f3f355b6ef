//! Units, statistics, random draws and the parsing of typed values. Nothing here is about LLMs.

pub mod draw;
pub mod format;
pub mod stats;
#[macro_use]
pub mod text;
pub mod units;
