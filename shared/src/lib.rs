//! The logic of loadline: what to send, how to time it, and what the results mean.
//!
//! The crate has no I/O and no clock, so the same code runs natively, in WebAssembly and in virtual time.
//! It returns values, and `loadline_view` puts them into words.
//!
//! Each module is a layer, and imports only the layers before it in this list:
//! [`base`], [`plan`], [`log`], [`load`], [`summary`], [`verdict`], `model`, [`analysis`], [`control`], [`report`],
//! [`tune`].
//!
//! # Example
//!
//! Judge one request against an objective:
//!
//! ```
//! use std::time::Duration;
//!
//! use loadline_shared::log::record::Record;
//! use loadline_shared::log::step::StepKind;
//! use loadline_shared::log::timing::{Ending, Output, Timing};
//! use loadline_shared::summary::Sample;
//! use loadline_shared::verdict::{Conformance, Judge};
//!
//! // Three tokens arrive 300, 350 and 400 ms after the request was sent.
//! let mut timing = Timing::default();
//! for ms in [300, 350, 400] {
//!     timing.chunk(Duration::from_millis(ms), Output::Answer);
//! }
//! let request = Record { sent: Some(Duration::ZERO), ..Record::default() };
//! let record = timing.finish(request, Duration::from_millis(400), Ending::Completed);
//! assert_eq!(record.tpot, Some(Duration::from_millis(50)));
//!
//! let conformance = Judge::new(StepKind::Rate).against(&Sample::from(&record), "tpot=40ms".parse()?);
//! assert_eq!(conformance, Conformance::Violates);
//! # Ok::<(), loadline_shared::base::text::Invalid>(())
//! ```

#![warn(missing_docs)]

#[macro_use]
pub mod base;
pub mod analysis;
pub mod control;
pub mod load;
pub mod log;
mod model;
pub mod plan;
pub mod report;
pub mod summary;
pub mod tune;
pub mod verdict;

/// The version of the format of the plan, the run folder and the report.
pub const FORMAT: u32 = 1;
