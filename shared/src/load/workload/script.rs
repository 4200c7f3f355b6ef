//! The conversations of one traffic, in order. They follow from the seed alone, so every thread and machine works out
//! the same ones.

mod parts;
mod texts;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;

use super::{Conversation, Prefix, Trace, Workload};
use crate::base::draw::{Key, Purpose};
use crate::load::arrivals::{Arrivals, Pace};
use crate::load::shard::Shard;
use crate::load::step::{Load, Traffic, Window};
use crate::log::step::StepKind;
use crate::plan::MAX_TURNS;
use crate::plan::pattern::{Cursor, Pattern};

/// The replies of this many conversations of a traffic are all checked. The nth after them has a chance of this / n.
const ALL_CHECKED: f64 = 100.0;
/// The chance of being checked never falls below this.
const MIN_CHECKED_SHARE: f64 = 0.01;

/// Generates the conversations of one traffic, and their arrival times.
#[derive(Debug, Clone)]
pub struct Script {
    workload: Arc<Workload>,
    /// The traffic that the conversations are for.
    pub traffic: Traffic,
    key: Key,
    /// The key of each class's draws.
    keys: Arc<[Key]>,
    /// Canaries are less work than other requests, so a step that measures capacity has none.
    has_canaries: bool,
    /// The context window that the server states.
    context_window: Option<u64>,
}

/// The class and the number of turns of a conversation. These must be drawn before the next conversation can be.
#[derive(Debug, Clone, Copy)]
struct Pick {
    index: u64,
    class: usize,
    /// The conversation's number among those of its class.
    nth: u64,
    /// The number of dataset rows that its class has used before it.
    place: u64,
    turns: u32,
}

#[derive(Debug, Clone)]
struct Picks {
    script: Script,
    index: u64,
    /// The next `nth` and `place` of each class.
    cursors: Vec<(u64, u64)>,
}

/// The quantile of the `nth` draw. With `is_even`, consecutive draws step by an irrational number, which covers the
/// quantiles evenly. Each purpose has its own step, so that draws for different purposes stay unrelated.
fn quantile(key: Key, purpose: Purpose, nth: u64, is_even: bool) -> f64 {
    if !is_even {
        return key.rng(purpose, nth).random();
    }
    let stride = match purpose {
        Purpose::InputLength => std::f64::consts::SQRT_2 - 1.0,
        Purpose::OutputLength => std::f64::consts::GOLDEN_RATIO - 1.0,
        Purpose::Class => 3f64.sqrt() - 1.0,
        Purpose::Canary => 11f64.sqrt() - 3.0,
        Purpose::Depth => 13f64.sqrt() - 3.0,
        Purpose::ToolLength => 19f64.sqrt() - 4.0,
        Purpose::Inputs => 23f64.sqrt() - 4.0,
        Purpose::Cancel => 22f64.sqrt() - 4.0,
        _ => 7f64.sqrt() - 2.0,
    };
    (key.rng(purpose, 0).random::<f64>() + stride * nth as f64).fract()
}

impl Script {
    /// The script of one traffic of a workload.
    pub fn new(workload: &Arc<Workload>, traffic: Traffic) -> Self {
        let key = traffic.work(workload.key);
        let keys = (0..workload.sources.len() as u64).map(|class| key.with(class)).collect();
        Self {
            workload: workload.clone(),
            traffic,
            key,
            keys,
            has_canaries: traffic.step.kind.is_judged(),
            context_window: None,
        }
    }

    /// The same script, whose agents stay within the context window that the server states.
    pub fn within(self, context_window: Option<u64>) -> Self {
        Self { context_window, ..self }
    }

    /// The same script with the workload's own requests in place of any canaries.
    pub fn without_canaries(self) -> Self {
        Self { has_canaries: false, ..self }
    }

    /// Whether the replies of the conversation with this index are in the sample that is checked by default.
    pub fn is_sampled(&self, index: u64) -> bool {
        let chance = (ALL_CHECKED / (index + 1) as f64).max(MIN_CHECKED_SHARE);
        quantile(self.key, Purpose::Check, index, false) < chance
    }

    /// An endless iterator over the conversations that `shard` sends.
    pub fn conversations(&self, shard: Shard) -> impl Iterator<Item = Conversation> + Send + use<> {
        let (script, mut sent_prefixes) = (self.clone(), HashSet::new());
        self.picks().filter_map(move |pick| {
            let prefix = script.prefix(pick);
            let known = prefix.filter(|prefix| !sent_prefixes.insert((pick.class, prefix.number)));
            let reusable = known.map_or(0, |prefix| prefix.tokens);
            script.sends(shard, pick.index).then(|| script.conversation(pick, prefix, reusable))
        })
    }

    /// Whether `shard` sends the conversation with this index. Users take conversations as fast as they are served, so
    /// a shard that got every nth row of a file, and so perhaps only short ones, would bias the mix. In a closed load,
    /// each round of `shard.count` conversations therefore begins at a random shard.
    fn sends(&self, shard: Shard, index: u64) -> bool {
        let step = self.traffic.step;
        let has_users = matches!(step.load, Load::Closed(_)) || step.window == Window::Steered;
        let round = index / shard.count;
        // The lowest shards send the remainder of a counted step, so its last round is not rotated.
        let is_last =
            matches!(step.window, Window::Counted { requests, .. } if round == requests / shard.count);
        let first = || self.key.rng(Purpose::Shard, round).random_range(0..shard.count);
        shard.owns(if has_users && shard.count > 1 && !is_last { index + first() } else { index })
    }

    /// The start times of the conversations of an open load. Returns `None` for a closed load.
    pub fn starts(&self) -> Option<Starts> {
        let (step, mix) = (self.traffic.step, &self.workload.mix);
        let Load::Open(pace) = step.load else { return None };
        let pattern = self.pattern().map(|pattern| pattern.cursor(step.window.warmup().unwrap_or_default()));
        let pace = match pace {
            Pace::Steady { arrival, .. } if pattern.is_some() => Pace::Steady { rate: 1.0, arrival },
            pace => pace,
        };
        let arrivals = pace.divided(mix.turns()).arrivals(self.key);
        let arrivals = match (step.window, mix.has_conversations(), &pattern) {
            (Window::Timed { length, .. }, true, None) => arrivals.repeating_about_every(length),
            (Window::Counted { requests, .. }, false, None) => arrivals.repeating_after(requests),
            _ => arrivals,
        };
        Some(Starts { pace, arrivals, pattern, picks: self.picks() })
    }

    fn pattern(&self) -> Option<&Pattern> {
        self.workload.pattern.as_ref().filter(|_| self.traffic.step.kind == StepKind::Pattern)
    }

    /// Yields one item for each request up to the end of the window, assuming that all succeed at once. Returns `None`
    /// if the number depends on the server. The requests are counted lazily, because a month of them is billions.
    pub fn requests_known_ahead(&self) -> Option<impl Iterator<Item = ()> + use<>> {
        let (timed, counted) = match self.traffic.step.window {
            Window::Counted { warmup, requests } => (warmup, requests),
            Window::Timed { warmup, length } => (warmup + self.pattern().map_or(length, Pattern::length), 0),
            Window::Sessions { entries, .. } => (Duration::ZERO, entries),
            Window::Steered => return None,
        };
        let starts = if timed.is_zero() { None } else { Some(self.starts()?) };
        let in_time = starts.into_iter().flatten().take_while(move |&(due, _)| due < timed);
        Some(in_time.flat_map(|(_, turns)| 0..u64::from(turns)).chain(0..counted).map(drop))
    }

    fn picks(&self) -> Picks {
        Picks { script: self.clone(), index: 0, cursors: vec![(0, 0); self.keys.len()] }
    }

    fn class_of(&self, index: u64) -> usize {
        if let Some(round) = self.traffic.step.round {
            return round.class;
        }
        let (kind, mix) = (self.traffic.step.kind, &self.workload.mix);
        let named = self
            .workload
            .trace()
            .and_then(|trace| trace.entries()[trace.entry_of(self.session(index).0, 0)].class);
        // Each class gets a trial request of its own, whatever the trace says.
        if let Some(class) = named.filter(|_| self.traffic != Traffic::TRIAL) {
            return class.into();
        }
        // The sync step has few requests, and must have some of every class.
        if kind == StepKind::Sync || mix.classes.len() == 1 {
            return (index % mix.classes.len() as u64) as usize;
        }
        let is_even = kind.evens_out_lengths() || mix.has_conversations();
        let mut left = quantile(self.key, Purpose::Class, index, is_even) / mix.turns();
        let index_of_class = mix.classes.iter().position(|class| {
            left -= class.starts();
            left < 0.0
        });
        index_of_class.unwrap_or(mix.classes.len() - 1)
    }

    /// The index of the trace's session for this conversation, and the number of earlier passes through the trace.
    fn session(&self, index: u64) -> (usize, u64) {
        let sessions = self.workload.trace().map_or(u64::MAX, |trace| trace.session_count() as u64);
        ((index % sessions) as usize, index / sessions)
    }

    /// The number of turns that the step sends of a session. It is zero past the part of the trace that is replayed.
    fn recorded_turns(&self, trace: &Trace, session: usize) -> u32 {
        match self.traffic.step.window {
            Window::Sessions { entries, .. } => trace.turns_within(session, entries),
            _ => trace.turns_within(session, u64::MAX),
        }
    }

    /// The index of the row that a class sends in this `place`. With `shuffle`, each traffic starts at another row, so
    /// that a sweep's steps do not all send the same few rows.
    pub fn row(&self, class: usize, place: u64) -> usize {
        let (source, key) = (&self.workload.sources[class], self.keys[class]);
        let start: u32 = if source.class.is_shuffled() { key.rng(Purpose::Shuffle, 0).random() } else { 0 };
        source.row_at(place + u64::from(start))
    }

    fn turns(&self, index: u64, class: usize, nth: u64, place: u64) -> u32 {
        if let Some(trace) = self.workload.trace() {
            return self.recorded_turns(trace, self.session(index).0).max(1);
        }
        let source = &self.workload.sources[class];
        let asked = source
            .class
            .turn_limit()
            .map(|turns| turns.at(quantile(self.keys[class], Purpose::Turns, nth, true)));
        match source.is_chained {
            true => asked.unwrap_or(1).min(MAX_TURNS),
            false => asked.unwrap_or(u32::MAX).min(source.rows[self.row(class, place)].len() as u32),
        }
    }

    fn prefix(&self, pick: Pick) -> Option<Prefix> {
        let class = &self.workload.sources[pick.class].class;
        (class.prefix_length() > 0).then(|| Prefix {
            number: self.keys[pick.class]
                .rng(Purpose::Prefix, pick.nth)
                .random_range(0..class.prefix_count()),
            tokens: class.prefix_length(),
        })
    }
}

impl Iterator for Picks {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        let (index, class) = (self.index, self.script.class_of(self.index));
        let (nth, place) = self.cursors[class];
        let turns = self.script.turns(index, class, nth, place);
        let pick = Pick { index, class, nth, place, turns };
        let rows = match &self.script.workload.sources[class] {
            source if source.gathers_texts() => self.script.texts_in(pick),
            source if source.is_chained => turns,
            _ => 1,
        };
        (self.index, self.cursors[class]) = (index + 1, (nth + 1, place + u64::from(rows)));
        Some(pick)
    }
}

/// An iterator over each conversation's start time, counted from the start of its step, and its number of turns.
#[derive(Debug, Clone)]
pub struct Starts {
    pace: Pace,
    arrivals: Arrivals,
    pattern: Option<Cursor>,
    picks: Picks,
}

impl Iterator for Starts {
    type Item = (Duration, u32);

    fn next(&mut self) -> Option<(Duration, u32)> {
        let pick = self.picks.next()?;
        let due = match self.pace {
            Pace::Replay { speed, .. } => {
                let (script, session) = (&self.picks.script, pick.index as usize);
                let trace =
                    script.workload.trace().filter(|trace| script.recorded_turns(trace, session) > 0)?;
                trace.due(trace.entry_of(session, 0), speed)
            }
            _ => self.arrivals.next(),
        };
        match &mut self.pattern {
            Some(pattern) => Some((pattern.time_of(due?.as_secs_f64())?, pick.turns)),
            None => Some((due?, pick.turns)),
        }
    }
}
