//! What is sent. Generators, datasets and traces are all sources of conversations, and a class is a label on them.
//! Only lengths are known here; the runner makes the text.

mod canary;
mod conversation;
mod graph;
mod mix;
mod replay;
mod script;
mod source;
mod trace;

pub use self::canary::Codes;
pub use self::conversation::{
    Conversation, History, Leaving, Origin, Part, Prefix, Quantity, ReplySize, Turn,
};
pub use self::graph::{Dependency, Trigger, TurnGraph};
pub use self::mix::{ClassMix, Mix};
pub use self::replay::Replay;
pub use self::script::{Script, Starts};
use self::source::Source;
pub use self::source::{DatasetLengths, ReplyLength, RowTurn};
pub use self::trace::{BLOCK_TOKENS, SessionLink, Trace, TraceEntry};
use crate::base::draw::Key;
use crate::base::text::Invalid;
use crate::plan::Plan;
use crate::plan::pattern::Pattern;

/// The number of random words that open a prompt, to keep it out of caches.
pub const SALT_WORDS: u32 = 4;

/// The sources of all the conversations of a run.
#[derive(Debug)]
pub struct Workload {
    key: Key,
    /// The source of each class.
    sources: Vec<Source>,
    trace: Option<Trace>,
    pattern: Option<Pattern>,
    /// The workload's means and shares.
    pub mix: Mix,
}

impl Workload {
    /// `datasets` has an entry for each class. A class whose entry is `None` is synthetic.
    pub fn new(
        plan: &Plan,
        datasets: Vec<Option<DatasetLengths>>,
        trace: Option<Trace>,
    ) -> Result<Self, Invalid> {
        let mut workload = Self::with(plan, datasets);
        if let Some(trace) = &trace {
            workload.mix.take_from(trace, plan);
            let replays = plan.kind.speeds().into_iter().map(|speed| Replay::new(trace, plan, speed));
            workload.mix.replays = replays.collect::<Result<_, _>>()?;
        }
        Ok(Self { trace, ..workload })
    }

    /// The workload that the plan would have if it named no file.
    pub fn synthetic(plan: &Plan) -> Self {
        Self::with(plan, Vec::new())
    }

    /// Like [`synthetic`](Self::synthetic), with the means of the real workload. That is enough to plan a run.
    pub(crate) fn with_mix(plan: &Plan, mix: &Mix) -> Self {
        Self { mix: mix.clone(), ..Self::synthetic(plan) }
    }

    fn with(plan: &Plan, datasets: Vec<Option<DatasetLengths>>) -> Self {
        let (key, mut datasets) = (Key::new(plan.seed), datasets.into_iter());
        let classes = plan.classes.iter().zip(0..);
        let sources: Vec<Source> = classes
            .map(|(class, nth)| Source::new(plan.api(), class, datasets.next().flatten(), key.with(nth)))
            .collect();
        let classes = sources.iter().zip(shares(plan)).map(|(source, share)| source.mix(share)).collect();
        Self {
            key,
            sources,
            trace: None,
            pattern: plan.kind.pattern().cloned(),
            mix: Mix { classes, replays: Vec::new() },
        }
    }

    /// The trace, if the plan has one.
    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }
}

/// Each class's share of the requests.
pub fn shares(plan: &Plan) -> impl Iterator<Item = f64> {
    let total: f64 = plan.classes.iter().map(|class| class.weight).sum();
    plan.classes.iter().map(move |class| class.weight / total)
}
