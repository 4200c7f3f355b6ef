//! The engine model, and the habits and faults around it.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::{Conversation, Turn};
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{ErrorKind, Record};
use loadline_shared::log::timing::{Ending, Output, Timing};
use loadline_shared::log::workload_info::StatedLimit;
use rand::Rng;
use rand_distr::StandardNormal;

use super::ms;
use crate::engine::{Engine, Model, Speed};

pub fn slots(slots: usize, ttft: f64, itl: f64) -> Model {
    Model::new(Some(slots), Speed::Independent { ttft: ms(ttft), itl: ms(itl) })
}

pub fn batch(size: usize, itl: f64, per_sequence: f64, prefill: f64) -> Model {
    Model::new(
        Some(size),
        Speed::Batched { itl: ms(itl), per_sequence: ms(per_sequence), prefill: ms(prefill) },
    )
}

#[derive(Debug, Clone, Copy)]
pub struct Server {
    pub model: Model,
    /// It ends a reply at a lognormal length of this median and sigma, if more was asked.
    pub own_length: Option<(f64, f64)>,
    /// From this time on, every request fails so.
    pub breaks: Option<(Time, ErrorKind)>,
    pub status_when_broken: Option<u16>,
    /// From this time on, it takes requests and sends nothing.
    pub freezes: Option<Time>,
    /// The generator sends each request this late.
    pub lag: Duration,
    pub trial: Option<Duration>,
    /// A trial request of each class comes first, with the server to itself.
    pub is_probed: bool,
    pub streams: bool,
    /// Connections are accepted even when it is dead.
    pub is_behind_proxy: bool,
    /// When it stops failing, or being frozen.
    pub mends: Time,
    /// Its replies have their queue and prefill times.
    pub times_stages: bool,
    /// A proxy holds each reply's chunks back until its end.
    pub is_buffered: bool,
    /// It has metrics, which say that its KV cache is full with this many requests running.
    pub cache_holds: Option<usize>,
    /// It takes requests and sends nothing in these spells, and then goes on.
    pub pauses: Option<Spells>,
    /// It drops what is in flight at the start of these spells, and refuses connections in them.
    pub restarts: Option<Spells>,
    /// It works at a tenth of its speed in these spells.
    pub slowdowns: Option<Spells>,
    /// The generator is suspended in these spells.
    pub generator_pauses: Option<Spells>,
    /// The run is ended from outside at this time: by this cause, or without one by a kill.
    pub stop: Option<(Time, Option<Cause>)>,
    /// The rate limit that its headers state.
    pub stated_limit: Option<StatedLimit>,
}

/// Stretches of time of one length, at even intervals.
#[derive(Debug, Clone, Copy)]
pub struct Spells {
    pub first: Time,
    pub length: Duration,
    pub every: Duration,
}

impl Spells {
    pub fn once(first: Time, length: Duration) -> Self {
        Self { first, length, every: Duration::MAX }
    }

    pub(crate) fn contain(spells: Option<Self>, now: Time) -> bool {
        spells.is_some_and(|Self { first, length, every }| {
            now.checked_sub(first)
                .is_some_and(|since| since.as_nanos() % every.as_nanos() < length.as_nanos())
        })
    }
}

impl From<Model> for Server {
    fn from(model: Model) -> Self {
        Self {
            model,
            own_length: None,
            breaks: None,
            status_when_broken: None,
            freezes: None,
            lag: Duration::ZERO,
            trial: None,
            is_probed: false,
            streams: true,
            is_behind_proxy: false,
            mends: Time::MAX,
            times_stages: false,
            is_buffered: false,
            cache_holds: None,
            pauses: None,
            restarts: None,
            slowdowns: None,
            generator_pauses: None,
            stop: None,
            stated_limit: None,
        }
    }
}

impl Server {
    /// Whether its engine stands still at `now`.
    pub(crate) fn is_frozen(&self, now: Time) -> bool {
        // A slow engine works in one tick of every ten.
        let is_slow = Spells::contain(self.slowdowns, now) && now.subsec_millis() >= 100;
        is_slow
            || Spells::contain(self.pauses, now)
            || self.freezes.is_some_and(|from| (from..self.mends).contains(&now))
    }

    /// How a request fails that is sent at `now`.
    pub(crate) fn fault(&self, now: Time) -> Option<ErrorKind> {
        let broken = self.breaks.filter(|&(from, _)| (from..self.mends).contains(&now)).map(|(_, kind)| kind);
        broken.or(Spells::contain(self.restarts, now).then_some(ErrorKind::Connect))
    }

    /// The record of a request that has the server to itself.
    pub(crate) fn alone(&self, conversation: &Conversation, class: &str) -> Record {
        let (mut engine, mut tokens, mut timing) = (Engine::new(self.model), Vec::new(), Timing::default());
        engine.submit(Time::ZERO, 0, conversation.asked).unwrap();
        engine.advance(Time::MAX, &mut tokens);
        let ended = tokens[tokens.len() - 1].at;
        for token in tokens.iter().filter(|_| self.streams) {
            timing.chunk(if self.is_buffered { ended } else { token.at }, Output::Answer);
        }
        timing.finish(
            Record { sent: Some(Time::ZERO), ..conversation.record(class) },
            ended,
            Ending::Completed,
        )
    }

    /// The work that it makes of a request.
    pub(crate) fn answer(&self, asked: Turn, rng: &mut impl Rng) -> Turn {
        let own = |(median, sigma): (f64, f64)| median * (sigma * rng.sample::<f64, _>(StandardNormal)).exp();
        let most = self.own_length.map(own).map_or(u32::MAX, |length| length.round().max(1.0) as u32);
        Turn { output_tokens: asked.output_tokens.min(most), ..asked }
    }
}
