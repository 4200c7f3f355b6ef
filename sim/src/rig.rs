//! Whole runs in virtual time, for the tests of `loadline-shared` and for the accuracy table.

pub mod accuracy;
pub mod cases;
mod driver;
mod server;
pub mod truth;

use std::time::Duration;

use loadline_shared::plan::{Plan, PlanFile};

pub use self::driver::{Run, play, play_lightly, play_with};
pub use self::server::{Server, Spells, batch, slots};

pub fn ms(millis: f64) -> Duration {
    Duration::from_secs_f64(millis / 1e3)
}

/// A plan from dotted TOML keys and the keys of its one class, each list split by `;`.
pub fn plan(keys: &str, class: &str) -> Plan {
    let text = format!("target.url = 'test:1'\n{keys}\n[[class]]\n{class}").replace(';', "\n");
    PlanFile::from_toml(&text).unwrap().resolve().unwrap()
}

/// Plays a sweep of the [`plan`] with these further keys.
pub fn sweep(server: impl Into<Server>, keys: &str, class: &str) -> Run {
    play(&plan(&format!("load.kind = 'sweep'; {keys}"), class), server)
}

#[track_caller]
pub fn assert_near(found: f64, truth: f64, tolerance: f64) {
    assert!((found / truth - 1.0).abs() <= tolerance, "{found} is not within {tolerance} of {truth}");
}
