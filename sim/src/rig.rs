//! Whole runs in virtual time, for the tests of `loadline-shared` and for the accuracy table.

pub mod accuracy;
pub mod cases;
mod driver;
mod server;
pub mod truth;
pub mod tune;
pub mod what_if;

use std::time::Duration;

use loadline_shared::plan::{Plan, PlanFile};

pub use self::driver::{Run, play, play_with, play_without_records};
pub use self::server::{Periods, Server, batch, gpu, slots};

/// A duration in milliseconds.
pub fn ms(millis: f64) -> Duration {
    Duration::from_secs_f64(millis / 1e3)
}

/// Makes a plan of one class. `keys` are dotted TOML keys, and `class` the keys of the class, each separated by `;`.
/// Panics if the plan is invalid.
pub fn plan(keys: &str, class: &str) -> Plan {
    let text = format!("target.url = 'test:1'\n{keys}\n[[class]]\n{class}").replace(';', "\n");
    PlanFile::from_toml(&text).unwrap().resolve().unwrap()
}

/// Runs a sweep against `server`. `keys` and `class` are as for [`plan`].
pub fn sweep(server: impl Into<Server>, keys: &str, class: &str) -> Run {
    play(&plan(&format!("load.kind = 'sweep'; {keys}"), class), server)
}

/// Like [`sweep`], with `--method steps`.
pub fn sweep_by_steps(server: impl Into<Server>, keys: &str, class: &str) -> Run {
    sweep(server, &format!("load.method = 'steps'; {keys}"), class)
}

/// Panics unless |`value` / `truth` − 1| ≤ `tolerance`.
#[track_caller]
pub fn assert_near(value: f64, truth: f64, tolerance: f64) {
    assert!((value / truth - 1.0).abs() <= tolerance, "{value} is not within {tolerance} of {truth}");
}
