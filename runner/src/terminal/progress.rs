//! The progress line: redrawn on a terminal, and printed now and then in a log.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use loadline_shared::base::format::{about, count, number};
use loadline_shared::base::text::harmless;
use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Conductor;
use loadline_shared::load::step::Load;
use loadline_shared::log::record::Record;

use crate::drive::TickObserver;

const LOG_EVERY: Duration = Duration::from_secs(5);
/// The completion rate is over this much of the past.
const RATE_OVER: Duration = Duration::from_secs(3);

/// It is shown by a thread of its own: a terminal that has been paused must not stop the ticks,
/// which enforce the limits.
pub struct Progress {
    lines: SyncSender<Line>,
    shower: JoinHandle<()>,
    /// The successes so far, at each recent tick.
    successes: VecDeque<(Time, u64)>,
    /// What is said in place of a step's progress.
    waiting: Option<String>,
}

struct Line {
    now: Time,
    text: String,
    /// How long the whole run should take, once that is known.
    expected: Option<Duration>,
}

fn show(lines: Receiver<Line>) {
    let style = ProgressStyle::with_template("{spinner} {msg}").expect("the template is well formed");
    let bar = ProgressBar::new_spinner().with_style(style);
    let mut next_log = Duration::from_secs(1);
    let mut has_told_time = false;
    for Line { now, text: line, expected } in lines {
        if let Some(expected) = expected.filter(|_| !has_told_time) {
            has_told_time = true;
            bar.suspend(|| super::say(&format!("Expected time: {} in all", about(expected))));
        }
        if !bar.is_hidden() {
            bar.set_message(harmless(&line));
            bar.tick();
        } else if now >= next_log {
            next_log = now + LOG_EVERY;
            super::say(&format!("[{:>4}s] {line}", now.as_secs()));
        }
    }
    bar.finish_and_clear();
}

impl Progress {
    pub fn start() -> std::io::Result<Self> {
        let (lines, receiver) = sync_channel(1);
        let shower = thread::Builder::new().name("progress".into()).spawn(|| show(receiver))?;
        Ok(Self { lines, shower, successes: VecDeque::new(), waiting: None })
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

impl TickObserver for Progress {
    /// Clears the line.
    fn finish(self: Box<Self>) {
        drop(self.lines);
        let _ = self.shower.join();
    }

    fn set_loading(&mut self, engine: Option<&str>) {
        self.waiting = engine.map(|engine| format!("loading {engine}"));
    }

    fn update(&mut self, now: Time, conductor: &Conductor, ended: &[Record]) {
        let rate = self.rate(now, ended);
        if let Some(text) = self.waiting.clone().or_else(|| conductor.batch_name()) {
            let _ = self.lines.try_send(Line { now, text, expected: None });
            return;
        }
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
        // A sweep knows its time only after sync. Any other run's is in its plan.
        let expected = progress.time_left.filter(|_| !progress.step.kind.is_judged()).map(|left| now + left);
        let _ = self.lines.try_send(Line { now, text: line, expected });
    }
}
