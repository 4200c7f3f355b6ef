//! Makes the requests that the run's workload would send in traffic that was never sent.
//!
//! The workload gives each request's planned lengths. The server counts prompts in its own way, and may end replies
//! early or put several tokens in a chunk. So each request takes those from a similar one that was measured.

use std::sync::Arc;
use std::time::Duration;

use rand::Rng;

use super::request::Request;
use crate::base::draw::{Key, Purpose};
use crate::base::stats::{average, ratio, student};
use crate::base::units::to_ms;
use crate::load::arrivals::Pace;
use crate::load::shard::Shard;
use crate::load::step::{Load, Step, Traffic};
use crate::load::workload::{Conversation, SALT_WORDS, Script, Workload};
use crate::log::step::StepKind;
use crate::plan::arrival::Arrival;
use crate::summary::{Observation, Summary};

/// A request is modelled on one that asked for the same length, or on one of this many on either side of those.
const NEIGHBOURS: usize = 3;
const LONG_RUN_DRAWS: u32 = u32::MAX - 1;

/// The measured replies of one class.
#[derive(Debug, Clone)]
struct ClassReplies {
    /// The replies, by the length that they asked for.
    replies: Vec<Observation>,
    /// The line that gives the server's count of a prompt from its planned length.
    intercept: f64,
    slope: f64,
    /// The mean cached tokens of a prompt whose prefix was new, and of one whose prefix had been sent before. Without
    /// them, all that a prompt shares with earlier ones is cached.
    cached: Option<[f64; 2]>,
    /// Whether every reply was as long as was asked for, and every prompt was counted on the line.
    is_exact: bool,
    change: ClassChange,
}

/// How a class of another workload differs from the class that was measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct ClassChange {
    /// The prompts have another source, so the server's counts of the measured ones say nothing about them.
    pub source: bool,
    /// The replies have other lengths. They are taken to be that long, even if the measured ones ended early.
    pub reply_lengths: bool,
    /// The prompts share other prefixes.
    pub prefixes: bool,
}

impl ClassReplies {
    fn new(mut replies: Vec<Observation>) -> Option<Self> {
        replies.sort_by_key(|reply| reply.max_tokens);
        let mean = |figure: &dyn Fn(&Observation) -> f64| average(replies.iter().map(figure));
        let (planned, counted) =
            (mean(&|reply| reply.planned_input_tokens.into())?, mean(&|reply| reply.input_tokens.into())?);
        let deviation = |reply: &Observation| f64::from(reply.planned_input_tokens) - planned;
        let covariance = mean(&|reply| deviation(reply) * f64::from(reply.input_tokens))?;
        let slope = ratio(covariance, mean(&|reply| deviation(reply).powi(2))?).unwrap_or(1.0);
        let cached = [false, true].map(|is_known| {
            let alike = replies.iter().filter(|reply| (reply.reusable_tokens > SALT_WORDS) == is_known);
            average(alike.map(|reply| Request::of(reply, 0.0).cached.into())).unwrap_or(0.0)
        });
        let (intercept, change) = (counted - slope * planned, ClassChange::default());
        let mut class = Self { replies, intercept, slope, cached: Some(cached), is_exact: false, change };
        class.is_exact = class.replies.iter().all(|reply| {
            let is_on_the_line =
                (class.counted(reply.planned_input_tokens) - f64::from(reply.input_tokens)).abs() < 2.0;
            is_on_the_line && reply.output_tokens == reply.max_tokens && reply.chunks == reply.output_tokens
        });
        Some(class)
    }

    /// The replies of a class that differs by `change`. The server adds `template_tokens` to each prompt.
    fn changed(&self, change: ClassChange, template_tokens: u32) -> Self {
        let (intercept, slope) =
            if change.source { (template_tokens.into(), 1.0) } else { (self.intercept, self.slope) };
        Self { intercept, slope, cached: self.cached.filter(|_| !change.prefixes), change, ..self.clone() }
    }

    fn counted(&self, planned_tokens: u32) -> f64 {
        (self.intercept + self.slope * f64::from(planned_tokens)).max(1.0)
    }

    fn similar(&self, asked_tokens: u32, rng: &mut impl Rng) -> &Observation {
        let from = self.replies.partition_point(|reply| reply.max_tokens < asked_tokens);
        let until = self.replies.partition_point(|reply| reply.max_tokens <= asked_tokens);
        &self.replies
            [rng.random_range(from.saturating_sub(NEIGHBOURS)..(until + NEIGHBOURS).min(self.replies.len()))]
    }

    fn request(&self, conversation: &Conversation, at_ms: f64, rng: &mut impl Rng) -> Request {
        let asked = conversation.asked;
        let (mut input, mut output) = (self.counted(asked.input_tokens), f64::from(asked.output_tokens));
        let mut chunks = output;
        if !self.is_exact {
            let similar = self.similar(asked.output_tokens, rng);
            if !self.change.source {
                input *= f64::from(similar.input_tokens) / self.counted(similar.planned_input_tokens);
            }
            if !self.change.reply_lengths {
                output *= f64::from(similar.output_tokens) / f64::from(similar.max_tokens.max(1));
            }
            let later = |count: u32| f64::from(count.saturating_sub(1));
            chunks = 1.0
                + (output - 1.0) * ratio(later(similar.chunks), later(similar.output_tokens)).unwrap_or(1.0);
        }
        let [input, output, chunks] = [input, output, chunks].map(|tokens| tokens.round().max(1.0) as u32);
        let is_known = conversation.reusable > SALT_WORDS;
        let shared = if is_known { conversation.reusable } else { 0 };
        let cached =
            self.cached.map_or(shared, |means| means[usize::from(is_known)].round() as u32).min(input - 1);
        let class = conversation.class as u16;
        Request { at_ms, input, cached, output, chunks: chunks.min(output), class, was_refused: false }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Forecast {
    workload: Arc<Workload>,
    classes: Vec<ClassReplies>,
}

impl Forecast {
    /// A forecast from the replies that `summary` has so far. Returns `None` unless there are some of every class.
    pub fn new(workload: &Arc<Workload>, summary: &Summary) -> Option<Self> {
        let replies = summary.observed_replies();
        let of_class = |class: usize| {
            replies.clone().filter(|reply| usize::from(reply.class) == class).copied().collect()
        };
        let classes = (0..workload.mix.classes.len()).map(|class| ClassReplies::new(of_class(class)));
        Some(Self { workload: workload.clone(), classes: classes.collect::<Option<_>>()? })
    }

    /// The forecast of another `workload` on the same server. `changes` has an entry for each class.
    pub fn of_other(&self, workload: &Arc<Workload>, changes: &[ClassChange], template_tokens: u32) -> Self {
        let classes =
            self.classes.iter().zip(changes).map(|(class, &change)| class.changed(change, template_tokens));
        Self { workload: workload.clone(), classes: classes.collect() }
    }

    /// The requests of a long run at one request a second, without end. No step of a sweep has their draws.
    pub fn long_run(&self, arrival: Arrival) -> impl Iterator<Item = Request> {
        let step = Step::steered(StepKind::Rate, Load::Open(Pace::Steady { rate: 1.0, arrival }));
        self.requests(Traffic { number: 0, draws: LONG_RUN_DRAWS, step })
    }

    /// The requests of an open `traffic`, without end.
    pub fn requests(&self, traffic: Traffic) -> impl Iterator<Item = Request> {
        let script = Script::new(&self.workload, traffic).without_canaries();
        let mut rng = Key::new(traffic.draws.into()).rng(Purpose::Shuffle, 0);
        let planned = script.starts().into_iter().flatten().zip(script.conversations(Shard::WHOLE));
        planned.map(move |((due, _), conversation): ((Duration, u32), Conversation)| {
            self.classes[conversation.class].request(&conversation, to_ms(due), &mut rng)
        })
    }

    /// The relative error of the mean length of a reply, at 95%, which comes from having measured only some replies.
    pub fn length_error(&self) -> f64 {
        let replies = || self.classes.iter().flat_map(|class| &class.replies);
        let total =
            |figure: fn(&Observation) -> u32| replies().map(|reply| f64::from(figure(reply))).sum::<f64>();
        let (sent, asked) = (total(|reply| reply.output_tokens), total(|reply| reply.max_tokens));
        let scatter =
            |reply: &Observation| f64::from(reply.output_tokens) - f64::from(reply.max_tokens) * sent / asked;
        let squares: f64 = replies().map(|reply| scatter(reply).powi(2)).sum();
        ratio(student(0.975, replies().count().max(2) - 1) * squares.sqrt(), sent).unwrap_or(0.0)
    }
}
