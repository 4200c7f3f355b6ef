//! The progress line. It is redrawn on a terminal, and printed every few seconds into a log.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use loadline_shared::base::format::{about, count, number};
use loadline_shared::base::text::harmless;
use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Activity, Conductor};
use loadline_shared::load::step::Load;
use loadline_shared::log::record::Record;
use loadline_shared::log::step::StepKind;

use crate::drive::TickObserver;

const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// The completion rate is averaged over this much time.
const RATE_WINDOW: Duration = Duration::from_secs(3);

/// The progress line of a run. A separate thread prints it, because a paused terminal must not block the ticks, which
/// enforce the limits.
pub struct Progress {
    lines: SyncSender<Line>,
    thread: JoinHandle<()>,
    /// The total of successful requests at each recent tick.
    successes: VecDeque<(Time, u64)>,
    /// The text that is shown in place of a step's progress, while an engine loads.
    waiting: Option<String>,
}

struct Line {
    now: Time,
    text: String,
    /// How long the whole run should take, once that is known.
    expected: Option<Duration>,
}

/// The name that the table gives a step of this kind, and what the step is for.
fn phase(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Sync => "Sync (idle latency)",
        StepKind::Ramp => "Ramp (finding capacity)",
        StepKind::Hold => "Hold (measuring capacity)",
        StepKind::ShortPrompts => "Short prompts (for predictions)",
        StepKind::LongPrompts => "Long prompts (for predictions)",
        StepKind::Throughput => "Throughput (measuring capacity)",
        StepKind::Rate | StepKind::Concurrency | StepKind::Pattern | StepKind::Trace | StepKind::Batch => {
            "Step"
        }
    }
}

fn show(lines: Receiver<Line>, mut announces_time: bool) {
    let style = ProgressStyle::with_template("{spinner} {msg}").expect("the template is well formed");
    let bar = ProgressBar::new_spinner().with_style(style);
    let mut next_log = Duration::from_secs(1);
    for Line { now, text: line, expected } in lines {
        if let Some(expected) = expected.filter(|_| announces_time) {
            announces_time = false;
            bar.suspend(|| super::say(&format!("Expected time: {} in total", about(expected))));
        }
        if !bar.is_hidden() {
            bar.set_message(harmless(&line));
            bar.tick();
        } else if now >= next_log {
            next_log = now + LOG_INTERVAL;
            super::say(&format!("[{:>4}s] {line}", now.as_secs()));
        }
    }
    bar.finish_and_clear();
}

impl Progress {
    /// If it `announces_time`, the run's expected time is printed once.
    pub fn start(announces_time: bool) -> std::io::Result<Self> {
        let (lines, receiver) = sync_channel(1);
        let thread =
            thread::Builder::new().name("progress".into()).spawn(move || show(receiver, announces_time))?;
        Ok(Self { lines, thread, successes: VecDeque::new(), waiting: None })
    }

    /// The recent rate of successful requests, each second.
    fn rate(&mut self, now: Time, ended: &[Record]) -> f64 {
        let total = self.successes.back().map_or(0, |last| last.1)
            + ended.iter().filter(|record| record.is_ok()).count() as u64;
        self.successes.retain(|&(at, _)| at + RATE_WINDOW >= now);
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
        let _ = self.thread.join();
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
        let activity = match progress.activity {
            Activity::WarmingUp => "warming up",
            Activity::Measuring => "measuring",
            Activity::Finishing => "waiting for the last replies",
            Activity::Draining => "waiting for the server to empty",
        };
        let line = format!(
            "{} at {load}, {activity}: {} req/s completed, {} in flight{}",
            phase(progress.step.kind),
            number(rate),
            progress.in_flight,
            left.unwrap_or_default(),
        );
        // Only a sweep announces its expected time, which it learns from its sync step. Any other run's time is in its
        // plan.
        let expected = progress.time_left.filter(|_| !progress.step.kind.is_judged()).map(|left| now + left);
        let _ = self.lines.try_send(Line { now, text: line, expected });
    }
}
