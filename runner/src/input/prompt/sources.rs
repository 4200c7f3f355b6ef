//! What a run's prompts are made from: its files, its tokenizer and its words.

use std::sync::Arc;

use loadline_shared::load::workload::{Conversation, Origin, Workload};
use loadline_shared::log::briefing::{Basis, Briefing};
use loadline_shared::plan::Plan;
use loadline_wire::prompt::Prompt;

use super::Lexicon;
use crate::error::Result;
use crate::input::source::{self, Dataset, TraceTexts};
use crate::input::tokenizer::{Estimator, Tokenizer};

#[derive(Clone)]
pub struct Material {
    pub workload: Arc<Workload>,
    /// For each class. That of a synthetic one is empty.
    datasets: Arc<[Dataset]>,
    trace_texts: Arc<TraceTexts>,
    pub lexicon: Lexicon,
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub briefing: Briefing,
}

impl Material {
    /// Reads all that `plan` names, so that whatever is wrong with it shows before anything is sent.
    pub fn load(plan: &Plan) -> Result<Self> {
        let tokenizer = plan.target.tokenizer.as_deref().map(Tokenizer::load).transpose()?;
        let (mut briefing, mut datasets, mut outlines) = (Briefing::default(), Vec::new(), Vec::new());
        for class in &plan.classes {
            let mut estimator = Estimator::new(tokenizer.as_ref());
            let read = |path: &str| source::read_dataset(path, plan, class, &mut estimator, &mut briefing);
            let (dataset, outline) = class.data.as_deref().map(read).transpose()?.unzip();
            datasets.push(dataset.unwrap_or_default());
            outlines.push(outline);
        }
        let mut estimator = Estimator::new(tokenizer.as_ref());
        let read = |path: &str| source::read_trace(path, plan, &mut estimator, &mut briefing);
        let (trace, trace_texts) = plan.load.trace.as_deref().map(read).transpose()?.unzip();
        if let Some(tokenizer) = &tokenizer {
            (briefing.lengths.basis, briefing.lengths.tokenizer) =
                (Basis::Tokenizer, Some(tokenizer.name.clone()));
        }
        Ok(Self {
            workload: Arc::new(Workload::new(plan, outlines, trace)?),
            datasets: datasets.into(),
            trace_texts: Arc::new(trace_texts.unwrap_or_default()),
            lexicon: tokenizer.as_ref().map(Lexicon::exact).transpose()?.unwrap_or_default(),
            tokenizer: tokenizer.map(Arc::new),
            briefing,
        })
    }

    /// What the present turn of a conversation adds, if a file gives its text.
    pub fn prompt(&self, conversation: &Conversation) -> Option<Prompt> {
        match conversation.part().origin {
            Origin::Words => None,
            Origin::Row { row, turn } => Some(self.datasets[conversation.class].prompt(row, turn)),
            Origin::Entry(entry) => self.trace_texts.prompt(entry),
        }
    }
}
