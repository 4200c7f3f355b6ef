//! Detects that the server has paused or restarted during a sweep.

use std::time::Duration;

use super::Tick;
use crate::base::units::Time;
use crate::load::workload::Mix;
use crate::log::event::Pause;
use crate::log::record::{ErrorKind, Record};
use crate::summary::{Sample, ServerFailure};

/// A shorter silence is never a pause.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// A silence is a pause if it is this many times the longest one that the server's own work explains. The factor is
/// above 2, since the hold doubles its load, and that doubles a silence caused by a batch of prompts.
const PAUSE_FACTOR: f64 = 2.5;
/// This many lost connections, with nothing served between them, count as a restart however short it was.
const MIN_LOST_CONNECTIONS: usize = 2;

/// A period in which the server served nothing.
#[derive(Debug, Clone, Copy)]
struct Silence {
    pause: Pause,
    /// The part of the period in which requests were in flight.
    waited: Duration,
    lost_connections: usize,
}

#[derive(Debug)]
pub struct ServerPauses {
    /// The length of the workload's longest request, divided by the mean length.
    spread: f64,
    /// For each success in the sync phase, its longest wait for output.
    unloaded_waits: Vec<Duration>,
    /// The longest silence that the server's own work explains. It is `None` until the sync phase has ended.
    usual: Option<Duration>,
    /// The time and the token counter of the last tick.
    last: (Time, i64),
    current: Option<Silence>,
    /// The silences that ended before `usual` was known.
    undecided: Vec<Silence>,
    /// The pauses that `take` has not yet returned.
    unreported: Vec<Pause>,
    /// How many pauses there have been.
    pub count: usize,
}

impl ServerPauses {
    pub fn new(mix: &Mix) -> Self {
        let longest = mix.classes.iter().map(|class| class.longest).max().unwrap_or(0);
        Self {
            spread: (longest as f64 / (mix.input_tokens() + mix.output_tokens()).max(1.0)).max(1.0),
            unloaded_waits: Vec::new(),
            usual: None,
            last: (Time::ZERO, 0),
            current: None,
            undecided: Vec::new(),
            unreported: Vec::new(),
            count: 0,
        }
    }

    /// Takes in a tick, and returns whether it ended a pause.
    pub fn observe(&mut self, tick: &Tick<'_>) -> bool {
        let (previous, tokens) = std::mem::replace(&mut self.last, (tick.now, tick.tokens));
        let previous = previous.max(tick.began).min(tick.now);
        // A cold server is slow once, so no silence counts before its first reply.
        let is_warm = self.usual.is_some() || !self.unloaded_waits.is_empty();
        if self.usual.is_none() {
            let samples = tick.successes().map(Sample::from);
            self.unloaded_waits
                .extend(samples.filter_map(|sample| sample.first_output().max(sample.latency.stall)));
        }
        if tick.is_late || !is_warm {
            self.current = None;
            return false;
        }
        let is_alive =
            |record: &Record| record.is_ok() || ServerFailure::of(record) == Some(ServerFailure::Refused);
        let has_served = tick.tokens > tokens || tick.ended.iter().any(is_alive);
        let has_resumed = self.current.take_if(|_| has_served).is_some_and(|silence| self.decide(silence));
        let lost = tick.ended.iter().filter(|record| lost_its_server(record, tick.in_flight)).count();
        // A server that dies during a tick has still served in the first part of it, and then drops most of the
        // requests in flight.
        if has_served && lost as u64 <= tick.in_flight {
            return has_resumed;
        }
        if tick.in_flight == 0 && lost == 0 {
            self.current.take_if(|silence| silence.lost_connections == 0);
            return false;
        }
        let pause = Pause { from: previous, until: tick.now };
        let silence =
            self.current.get_or_insert(Silence { pause, waited: Duration::ZERO, lost_connections: 0 });
        silence.pause.until = tick.now;
        silence.waited += if tick.in_flight > 0 { pause.length() } else { Duration::ZERO };
        silence.lost_connections += lost;
        has_resumed
    }

    /// Sets the usual silence from the sync phase, which has just ended, and decides the silences so far.
    pub fn calibrate(&mut self) {
        self.unloaded_waits.sort_unstable();
        let median = self.unloaded_waits.get(self.unloaded_waits.len() / 2).copied().unwrap_or_default();
        self.usual = Some(self.usual.unwrap_or_default().max(median.mul_f64(self.spread)));
        for silence in std::mem::take(&mut self.undecided) {
            self.decide(silence);
        }
    }

    /// The pauses that have ended since the last call.
    pub fn take(&mut self) -> Vec<Pause> {
        std::mem::take(&mut self.unreported)
    }

    /// Returns whether a silence that has ended is a pause.
    fn decide(&mut self, silence: Silence) -> bool {
        let Some(usual) = &mut self.usual else {
            self.undecided.push(silence);
            return false;
        };
        let is_pause = silence.lost_connections >= MIN_LOST_CONNECTIONS
            || silence.waited >= usual.mul_f64(PAUSE_FACTOR).max(MIN_PAUSE);
        if is_pause {
            self.unreported.push(silence.pause);
            self.count += 1;
        } else {
            *usual = silence.waited.max(*usual);
        }
        is_pause
    }
}

/// Whether a request failed in the way that requests do when the server is gone. A 503 while other requests are in
/// flight means only that the server is full.
fn lost_its_server(record: &Record, in_flight: u64) -> bool {
    record.error.as_ref().is_some_and(|failure| match failure.status {
        Some(status) => status == 502 || (status == 503 && in_flight == 0),
        None => matches!(failure.kind, ErrorKind::Connect | ErrorKind::Truncated),
    })
}
