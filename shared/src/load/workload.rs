//! What is sent. Generators, datasets and traces are all sources of conversations, and a class is a
//! label on them. Only lengths are known here: the text is the runner's.

mod conversation;
mod mix;
mod script;
mod source;
mod trace;

pub use self::conversation::{Conversation, Origin, Part, Prefix, Turn};
pub use self::mix::{ClassMix, Mix};
pub use self::script::Script;
pub use self::script::Starts;
use self::source::Source;
pub use self::source::{DatasetLengths, ReplyLength, RowTurn};
pub use self::trace::{BLOCK_TOKENS, Replay, Trace, TraceEntry};
use crate::base::draw::Key;
use crate::base::text::Invalid;
use crate::plan::Plan;
use crate::plan::pattern::Pattern;

/// How many words of salt open a prompt.
pub const SALT_WORDS: u32 = 4;

/// The sources of a whole run.
#[derive(Debug)]
pub struct Workload {
    key: Key,
    /// For each class.
    sources: Vec<Source>,
    trace: Option<Trace>,
    pattern: Option<Pattern>,
    pub mix: Mix,
}

impl Workload {
    /// `datasets` are by class. A class without one is synthetic.
    pub fn new(
        plan: &Plan,
        datasets: Vec<Option<DatasetLengths>>,
        trace: Option<Trace>,
    ) -> Result<Self, Invalid> {
        let mut workload = Self::with(plan, datasets);
        if let Some(trace) = &trace {
            trace.describe(plan, &mut workload.mix)?;
        }
        Ok(Self { trace, ..workload })
    }

    /// As if the plan named no file.
    pub fn synthetic(plan: &Plan) -> Self {
        Self::with(plan, Vec::new())
    }

    fn with(plan: &Plan, datasets: Vec<Option<DatasetLengths>>) -> Self {
        let (key, mut datasets) = (Key::new(plan.seed), datasets.into_iter());
        let classes = plan.classes.iter().zip(0..);
        let sources: Vec<Source> = classes
            .map(|(class, nth)| Source::new(class, datasets.next().flatten(), key.with(nth)))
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

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }
}

/// Each class's share of the requests.
pub fn shares(plan: &Plan) -> impl Iterator<Item = f64> {
    let total: f64 = plan.classes.iter().map(|class| class.weight).sum();
    plan.classes.iter().map(move |class| class.weight / total)
}
