//! What a run's prompts are made from: its datasets, its trace, its tokenizer and its vocabulary.

use std::sync::Arc;

use loadline_shared::load::workload::{Conversation, Origin, Workload};
use loadline_shared::log::workload_info::{Basis, WorkloadInfo};
use loadline_shared::plan::Plan;
use loadline_wire::prompt::Prompt;

use super::Vocabulary;
use crate::error::Result;
use crate::input::source::{self, Dataset, TraceTexts};
use crate::input::tokenizer::{Estimator, Tokenizer};

/// The loaded inputs of a run. The large parts are shared, so a clone is cheap.
#[derive(Clone)]
pub struct PromptSources {
    /// The lengths and the mix of the conversations.
    pub workload: Arc<Workload>,
    /// The dataset of each class. A synthetic class has an empty one.
    datasets: Arc<[Dataset]>,
    trace_texts: Arc<TraceTexts>,
    pub vocabulary: Vocabulary,
    pub tokenizer: Option<Arc<Tokenizer>>,
    /// What the run folder records about the workload.
    pub workload_info: WorkloadInfo,
}

impl PromptSources {
    /// Reads every file that `plan` names, so that any mistake in them shows before anything is sent.
    pub fn load(plan: &Plan) -> Result<Self> {
        let tokenizer = plan.target.tokenizer.as_deref().map(Tokenizer::load).transpose()?;
        let (mut workload_info, mut datasets, mut outlines) =
            (WorkloadInfo::default(), Vec::new(), Vec::new());
        for class in &plan.classes {
            let mut estimator = Estimator::new(tokenizer.as_ref());
            let read =
                |path: &str| source::read_dataset(path, plan, class, &mut estimator, &mut workload_info);
            let (dataset, outline) = class.data.as_deref().map(read).transpose()?.unzip();
            datasets.push(dataset.unwrap_or_default());
            outlines.push(outline);
        }
        let mut estimator = Estimator::new(tokenizer.as_ref());
        let read = |path: &str| source::read_trace(path, plan, &mut estimator, &mut workload_info);
        let (trace, trace_texts) = plan.kind.trace().map(read).transpose()?.unzip();
        if let Some(tokenizer) = &tokenizer {
            (workload_info.lengths.basis, workload_info.lengths.tokenizer) =
                (Basis::Tokenizer, Some(tokenizer.name.clone()));
        }
        Ok(Self {
            workload: Arc::new(Workload::new(plan, outlines, trace)?),
            datasets: datasets.into(),
            trace_texts: Arc::new(trace_texts.unwrap_or_default()),
            vocabulary: tokenizer.as_ref().map(Vocabulary::exact).transpose()?.unwrap_or_default(),
            tokenizer: tokenizer.map(Arc::new),
            workload_info,
        })
    }

    /// The messages that the current turn of a conversation adds, or `None` if the turn is synthetic.
    pub fn prompt(&self, conversation: &Conversation) -> Option<Prompt> {
        match conversation.part().origin {
            Origin::Words => None,
            Origin::Row { row, turn } => Some(self.datasets[conversation.class].prompt(row, turn)),
            Origin::Entry(entry) => self.trace_texts.prompt(entry),
        }
    }
}
