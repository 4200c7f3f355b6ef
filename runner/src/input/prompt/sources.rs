//! What a run's prompts are made from: its datasets, its trace, its tokenizer and its vocabulary.

use std::sync::Arc;

use loadline_shared::analysis::warning::setup::SetupWarning;
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{Conversation, Origin, Workload};
use loadline_shared::log::workload_info::{Basis, WorkloadInfo};
use loadline_shared::plan::{Class, Plan};
use loadline_view::words;
use loadline_wire::Formats;
use loadline_wire::prompt::Prompt;

use super::Vocabulary;
use crate::error::Result;
use crate::input::expectation::Answer;
use crate::input::source::{self, Dataset, TraceTexts};
use crate::input::tokenizer::{Estimator, Tokenizer};

/// The loaded inputs of a run. The large parts are shared, so a clone is cheap.
#[derive(Clone)]
pub struct PromptSources {
    /// The lengths and the mix of the conversations.
    pub workload: Arc<Workload>,
    /// The dataset of each class. A synthetic class has an empty one.
    pub(super) datasets: Arc<[Dataset]>,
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
            let dataset = dataset.unwrap_or_default();
            check_gradable(plan, class, &dataset)?;
            datasets.push(dataset);
            outlines.push(outline);
        }
        let mut estimator = Estimator::new(tokenizer.as_ref());
        let read = |path: &str| source::read_trace(path, plan, &mut estimator, &mut workload_info);
        let (trace, trace_texts) = plan.kind.trace().map(read).transpose()?.unzip();
        if let Some(tokenizer) = &tokenizer {
            (workload_info.lengths.basis, workload_info.lengths.tokenizer) =
                (Basis::Tokenizer, Some(tokenizer.name.clone()));
        }
        if plan.api().takes_audio() && plan.classes.iter().any(|class| class.data.is_none()) {
            workload_info.warnings.push(words::warning::setup::text(SetupWarning::SyntheticAudio));
        }
        let workload = Workload::new(plan, outlines, trace)?;
        check_sessions(plan, &workload)?;
        Ok(Self {
            workload: Arc::new(workload),
            datasets: datasets.into(),
            trace_texts: Arc::new(trace_texts.unwrap_or_default()),
            vocabulary: tokenizer.as_ref().map(Vocabulary::exact).transpose()?.unwrap_or_default(),
            tokenizer: tokenizer.map(Arc::new),
            workload_info,
        })
    }

    /// The answer that the dataset gives to the current turn of a conversation.
    pub fn answer(&self, conversation: &Conversation) -> Option<&Answer> {
        let Origin::Row { row, .. } = conversation.part().origin else { return None };
        self.datasets[conversation.class].answer(row)
    }

    /// The words in the audio of the current turn of a conversation, if the dataset gives them.
    pub fn spoken(&self, conversation: &Conversation) -> Option<String> {
        let Origin::Row { row, .. } = conversation.part().origin else { return None };
        self.datasets[conversation.class].spoken(row)
    }

    /// The messages that the current turn of a conversation adds, or `None` if the turn is synthetic or is made of
    /// several rows.
    pub fn prompt(&self, conversation: &Conversation) -> Option<Prompt> {
        match conversation.part().origin {
            Origin::Words | Origin::Canary { .. } | Origin::Rows { .. } => None,
            Origin::Row { row, turn } => Some(self.datasets[conversation.class].prompt(row, turn)),
            Origin::Entry(entry) => self.trace_texts.prompt(entry),
        }
    }
}

/// Refuses an objective on correct replies if nothing could grade them.
fn check_gradable(plan: &Plan, class: &Class, dataset: &Dataset) -> Result<(), Invalid> {
    let is_gradable = || {
        class.is_graded()
            || class.canaries.is_some()
            || class.extra_body.as_ref().is_some_and(|extra| !Formats::of(&extra.0).is_empty())
            || dataset.has_formats
    };
    match class.slo.as_ref().and_then(|slo| slo.on_correctness()) {
        Some(objective) if !is_gradable() => {
            let invalid = Invalid::new(
                format!("the objective {objective} needs replies that can be graded"),
                "Add --canaries 5%, or name the answers of a dataset with --expect-field",
            );
            Err(plan.with_class_name(class, invalid))
        }
        _ => Ok(()),
    }
}

/// Refuses an objective on sessions in a class of single requests.
fn check_sessions(plan: &Plan, workload: &Workload) -> Result<(), Invalid> {
    let mut classes = plan.classes.iter().zip(&workload.mix.classes);
    let Some((class, _)) = classes.find(|(class, mix)| class.limits_sessions() && mix.turns <= 1.0) else {
        return Ok(());
    };
    let invalid = Invalid::new(
        "an objective on sessions needs conversations of several turns",
        "Add --turns or --workload coding-agent. For single requests, limit e2el instead",
    );
    Err(plan.with_class_name(class, invalid))
}
