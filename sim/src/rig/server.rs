//! A simulated server: the engine's model, with the faults and behaviours that a test can add.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::cutoff::Cutoff;
use loadline_shared::load::workload::{Conversation, Turn};
use loadline_shared::log::check::{Check, Grade, RequestKind};
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{ErrorKind, Record};
use loadline_shared::log::timing::{Ending, Output, Timing};
use loadline_shared::log::workload_info::StatedLimit;
use rand::Rng;
use rand_distr::StandardNormal;

use super::ms;
use crate::engine::{Engine, Gpu, Model, Speed, Token};

/// A model whose `slots` requests do not slow each other. The times are in milliseconds.
pub fn slots(slots: usize, ttft: f64, itl: f64) -> Model {
    Model::new(Some(slots), Speed::Independent { ttft: ms(ttft), itl: ms(itl) })
}

/// A model that batches up to `size` requests, as [`Speed::Batched`] describes. The times are in milliseconds.
pub fn batch(size: usize, itl: f64, per_sequence: f64, prefill: f64) -> Model {
    Model::new(
        Some(size),
        Speed::Batched { itl: ms(itl), per_sequence: ms(per_sequence), prefill: ms(prefill) },
    )
}

/// A GPU server whose replicas each run up to `sequences` requests.
pub fn gpu(sequences: usize, gpu: Gpu) -> Model {
    Model { slots: Some(sequences), speed: Speed::Gpu(gpu), ..Model::GPU }
}

/// The conditions of a simulated run. `Server::from(model)` is a healthy server that streams.
#[derive(Debug, Clone, Copy)]
pub struct Server {
    /// The engine's size and speed.
    pub model: Model,
    /// The median and sigma of a lognormal length at which a reply ends, even if more tokens were asked for.
    pub natural_length: Option<(f64, f64)>,
    /// From this time until `recovers_at`, every request fails with this error.
    pub breaks: Option<(Time, ErrorKind)>,
    /// The HTTP status of the failures that `breaks` and `restarts` cause when a request is sent.
    pub status_when_broken: Option<u16>,
    /// From this time until `recovers_at`, the server accepts requests and sends nothing.
    pub freezes: Option<Time>,
    /// How late the generator sends each request.
    pub lag: Duration,
    /// The latency of the trial requests, as the conductor is told it.
    pub trial: Option<Duration>,
    /// Whether the run's log has a trial request of each class, timed on the idle server.
    pub gets_trial_requests: bool,
    /// Whether replies are streamed.
    pub streams: bool,
    /// Whether connections are accepted even while the server is down.
    pub is_behind_proxy: bool,
    /// When `breaks` and `freezes` end.
    pub recovers_at: Time,
    /// Whether replies report their queue and prefill times.
    pub times_stages: bool,
    /// Whether a proxy holds back each reply's chunks until the reply ends.
    pub is_buffered: bool,
    /// Whether the server goes on with a request whose user has hung up.
    pub ignores_hang_ups: bool,
    /// If set, the server has metrics, which show a full KV cache with this many requests running.
    pub kv_cache_requests: Option<usize>,
    /// The periods in which the server accepts requests and sends nothing.
    pub pauses: Option<Periods>,
    /// The periods in which the server is down. Requests in flight are dropped, and connections are refused.
    pub restarts: Option<Periods>,
    /// The periods in which the server works at a tenth of its speed.
    pub slowdowns: Option<Periods>,
    /// The periods in which the generator is suspended.
    pub generator_pauses: Option<Periods>,
    /// When the run is ended from outside, and with what cause. No cause means that the process is killed.
    pub stop: Option<(Time, Option<Cause>)>,
    /// The rate limit that the server's headers state.
    pub stated_limit: Option<StatedLimit>,
    /// The context window that the server's list of models states.
    pub context_window: Option<u64>,
    /// When a tune lets the sweep end early.
    pub cutoff: Option<Cutoff>,
    /// If set, replies are checked, and an answer is wrong if more requests than this were in flight when it was asked for.
    pub right_up_to: Option<u64>,
    /// The seed of the server's randomness, in place of the plan's.
    pub seed: Option<u64>,
}

/// Periods of equal length, at regular intervals.
#[derive(Debug, Clone, Copy)]
pub struct Periods {
    /// When the first period begins.
    pub first: Time,
    /// How long each period lasts.
    pub length: Duration,
    /// The time from the start of one period to the start of the next.
    pub every: Duration,
}

impl Periods {
    /// A single period.
    pub fn once(first: Time, length: Duration) -> Self {
        Self { first, length, every: Duration::MAX }
    }

    /// Whether `now` falls in one of the periods, if there are any.
    pub(crate) fn covers(spells: Option<Self>, now: Time) -> bool {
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
            natural_length: None,
            breaks: None,
            status_when_broken: None,
            freezes: None,
            lag: Duration::ZERO,
            trial: None,
            gets_trial_requests: false,
            streams: true,
            is_behind_proxy: false,
            recovers_at: Time::MAX,
            times_stages: false,
            is_buffered: false,
            ignores_hang_ups: false,
            kv_cache_requests: None,
            pauses: None,
            restarts: None,
            slowdowns: None,
            generator_pauses: None,
            stop: None,
            stated_limit: None,
            context_window: Some(131_072),
            cutoff: None,
            right_up_to: None,
            seed: None,
        }
    }
}

impl Server {
    /// Whether the engine stands still at `now`.
    pub(crate) fn is_frozen(&self, now: Time) -> bool {
        // A slow engine works only in the first 100 ms of each second.
        let is_slow = Periods::covers(self.slowdowns, now) && now.subsec_millis() >= 100;
        is_slow
            || Periods::covers(self.pauses, now)
            || self.freezes.is_some_and(|from| (from..self.recovers_at).contains(&now))
    }

    /// The error of a request that is sent at `now`, if the server is broken or restarting.
    pub(crate) fn fault(&self, now: Time) -> Option<ErrorKind> {
        let broken =
            self.breaks.filter(|&(from, _)| (from..self.recovers_at).contains(&now)).map(|(_, kind)| kind);
        broken.or(Periods::covers(self.restarts, now).then_some(ErrorKind::Connect))
    }

    /// What a check will find in the reply to a request of this `kind`, which is sent with `in_flight` requests in all.
    pub(crate) fn check(&self, kind: RequestKind, in_flight: u64) -> Option<Check> {
        let grade = if in_flight <= self.right_up_to? { Grade::Correct } else { Grade::Wrong };
        Some(Check { grade: kind.has_answer().then_some(grade), ..Check::default() })
    }

    /// The tokens of a request that is sent at time zero, and has the server to itself.
    pub(crate) fn unloaded_tokens(&self, turn: Turn) -> Vec<Token> {
        let (mut engine, mut tokens) = (Engine::new(self.model), Vec::new());
        engine.submit(Time::ZERO, 0, turn).unwrap();
        engine.advance(Time::MAX, &mut tokens);
        tokens
    }

    /// The record of a request that has the server to itself.
    pub(crate) fn unloaded_record(&self, conversation: &Conversation, class: &str) -> Record {
        let (tokens, mut timing) = (self.unloaded_tokens(conversation.asked), Timing::default());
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

    /// The lengths that the server really serves for a request, which `natural_length` may shorten.
    pub(crate) fn answer(&self, asked: Turn, rng: &mut impl Rng) -> Turn {
        let lognormal =
            |(median, sigma): (f64, f64)| median * (sigma * rng.sample::<f64, _>(StandardNormal)).exp();
        let max_tokens =
            self.natural_length.map(lognormal).map_or(u32::MAX, |length| length.round().max(1.0) as u32);
        Turn { output_tokens: asked.output_tokens.min(max_tokens), ..asked }
    }
}
