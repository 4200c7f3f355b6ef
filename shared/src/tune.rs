//! A tune: its candidates, what has been measured of each, and which to sweep next. `docs/methods/tuning.md` has the method.

mod allowance;
mod progress;
pub mod race;

pub use self::allowance::Allowance;
pub use self::progress::{Activity, Candidate, Ending, Failure, Purpose, Stage, Sweep, Tune};
