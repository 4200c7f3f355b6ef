//! The progress line: redrawn on a terminal, and printed now and then in a log.

use std::collections::VecDeque;
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use loadline_shared::conductor::Conductor;
use loadline_shared::record::Record;
use loadline_shared::step::Load;
use loadline_shared::units::Time;
use loadline_shared::words::{count, number};

const LOG_EVERY: Duration = Duration::from_secs(5);
/// The completion rate is over this much of the past.
const RATE_OVER: Duration = Duration::from_secs(3);

pub struct Progress {
    bar: ProgressBar,
    next_log: Time,
    /// The successes so far, at each recent tick.
    successes: VecDeque<(Time, u64)>,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is well formed");
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, next_log: Duration::from_secs(1), successes: VecDeque::new() }
    }

    pub fn update(&mut self, now: Time, conductor: &Conductor, ended: &[Record]) {
        let rate = self.rate(now, ended);
        let Some(progress) = conductor.progress(now) else { return };
        let load = match progress.step.load {
            Load::Closed(users) => count(users.count, "user"),
            Load::Open(pace) => format!("{} req/s", number(pace.rate_at(progress.elapsed))),
        };
        let left = progress.time_left.map(|left| format!(", about {} left", HumanDuration(left)));
        let line = format!(
            "{} at {load}, {}: {} done/s, {} in flight{}",
            progress.step.kind,
            progress.activity,
            number(rate),
            progress.in_flight,
            left.unwrap_or_default(),
        );
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
            self.bar.tick();
        } else if now >= self.next_log {
            self.next_log = now + LOG_EVERY;
            super::say(&format!("[{:>4}s] {line}", now.as_secs()));
        }
    }

    fn rate(&mut self, now: Time, ended: &[Record]) -> f64 {
        let total = self.successes.back().map_or(0, |last| last.1)
            + ended.iter().filter(|record| record.is_ok()).count() as u64;
        self.successes.retain(|&(at, _)| at + RATE_OVER >= now);
        let rate =
            self.successes.front().map(|&(at, before)| (total - before) as f64 / (now - at).as_secs_f64());
        self.successes.push_back((now, total));
        rate.unwrap_or(0.0)
    }
}
