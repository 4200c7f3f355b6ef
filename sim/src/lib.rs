//! A simulated LLM server, and a test rig that runs whole plans against that server in virtual time.
//!
//! [`engine`] models the server, and is what `loadline sim` serves over HTTP. [`rig`] connects the engine to
//! loadline's real scheduling and analysis with no sockets and no clock, so that a test of a long run is fast and
//! gives the same result every time.
//!
//! ```
//! use loadline_sim::rig::{assert_near, slots, sweep};
//!
//! // Each reply takes 50 ms + 15 × 10 ms = 0.2 s, so 4 slots complete 20 requests a second.
//! let run = sweep(slots(4, 50.0, 10.0), "load.steps = 0", "output_tokens = 16");
//! assert_near(run.report.capacity.unwrap().rps, 20.0, 0.05);
//! ```

#![warn(missing_docs)]

pub mod engine;
pub mod rig;
