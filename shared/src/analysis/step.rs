//! One step of a report: its load, its figures and its verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Abandonment, Figures, Speculation};
use crate::analysis::overload::OverloadFigures;
use crate::base::format::date;
use crate::log::event::Cause;
use crate::log::step::StepKind;
use crate::log::tokens::Tokens;
use crate::plan::slo::Objectives;
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{NamedClass, StepSummary, Summary, by_due, samples, spoils};
use crate::verdict::Verdict;
use crate::verdict::confidence::has_settled;
use crate::verdict::judgement::Judgement;

/// What one step measured, and its verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepReport {
    /// The step's name, such as `Step 2` or `Hold 1`.
    pub name: String,
    /// What the step was for.
    pub kind: StepKind,
    /// The number of users, in a closed load.
    pub concurrency: Option<u64>,
    /// A sweep chose this load to narrow the interval of the SLO load.
    pub refines: bool,
    /// When the step's window opened, in RFC 3339.
    pub started_at: String,
    /// The length of the step's window.
    pub seconds: f64,
    /// Why the step ended, if it did.
    pub ended_by: Option<Cause>,
    /// Whether nothing cut the window short, and every measured request was seen to its end.
    pub whole: bool,
    /// The server died before the step was over, so the step's failures say nothing about its load.
    pub server_died: bool,
    /// A task of the job was lost, so the step is invalid.
    pub lost_task: bool,
    /// The seconds in which loadline itself did not run while the step went on.
    pub paused_s: f64,
    /// The step took more than the server's stated rate limit can sustain, and was too short to use up that limit's
    /// burst.
    pub above_rate_limit: bool,
    /// Later steps of the sweep replace this one, because it was disturbed or passed on the burst of a rate limit.
    pub replaced: bool,
    /// False if latency was still rising at the step's end. Only a rate step with enough requests has a value.
    pub settled: Option<bool>,
    /// The figures of all classes together.
    #[serde(flatten)]
    pub figures: Figures,
    /// The figures of each class, by name.
    pub classes: BTreeMap<String, Figures>,
    /// How the step shows overload.
    #[serde(flatten)]
    pub pressure: OverloadFigures,
    /// The seconds from the end of a pattern's burst until requests met their objectives again. Only the pattern's
    /// last step has this.
    pub recovery_s: Option<f64>,
    /// The figures from the server's metrics.
    pub server: ServerFigures,
    /// The gain from speculative decoding. It is null if nothing shows that the server uses it.
    pub speculation: Option<Speculation>,
    /// What the server does with requests whose users hung up. It is null if few did, or the step cannot tell.
    pub abandonment: Option<Abandonment>,
    /// The tokens of all the step's attempts, including its warm-up.
    pub billed_tokens: Tokens,
    /// What the step cost. It is null without `--price`.
    pub cost: Option<StepCost>,
    /// The rate of all classes together, if `figures` are those of one class among several.
    #[serde(skip)]
    pub rate_of_mix: Option<f64>,
}

/// What one step cost at the prices of `--price`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepCost {
    /// The cost of all the step's attempts, including its warm-up.
    pub step: f64,
    /// The cost of the run up to the end of this step, including the probe.
    pub running_total: f64,
}

impl StepReport {
    /// Measures the step at `index`. The result has no verdict yet.
    pub(crate) fn new(summary: &Summary, index: usize) -> Self {
        let step = &summary.steps[index];
        let coverage = summary.coverage(index);
        let (seconds, loaded_s) = (coverage.window.as_secs_f64(), summary.loaded_time(step).as_secs_f64());
        let (from, until) = summary.bounds(step);
        let server = if seconds > 0.0 { summary.metrics.over(from, until) } else { ServerFigures::default() };
        let (figures, classes) = whole_and_each(step, |classes| {
            let figures = Figures::new(&summary.setup, step, loaded_s, server, classes);
            match &summary.setup.imported {
                Some(source) => figures.into_imported(source, step.given.as_deref()),
                None => figures,
            }
        });
        Self {
            name: summary.step_name(index),
            kind: step.kind,
            concurrency: step.concurrency,
            refines: step.refines,
            started_at: date(summary.setup.since_epoch + from),
            seconds,
            ended_by: step.end.map(|(_, cause)| cause),
            whole: coverage.is_whole,
            server_died: coverage.server_died,
            lost_task: step.lost_task,
            paused_s: coverage.paused().as_secs_f64(),
            above_rate_limit: coverage.relies_on_burst,
            replaced: false,
            rate_of_mix: None,
            billed_tokens: step.billed,
            cost: None,
            settled: step
                .rate
                .filter(|_| step.kind.has_steady_arrivals())
                .and_then(|_| has_settled(samples(&by_due(step.rows())))),
            speculation: Speculation::find(step, server),
            abandonment: figures.latency.tpot.and_then(|tpot| Abandonment::find(summary, step, tpot.p50)),
            figures,
            classes,
            pressure: OverloadFigures::default(),
            recovery_s: None,
            server,
        }
    }

    /// Fills in the verdicts of the step and its classes, and returns the judgement of the whole step.
    pub(crate) fn judge(&mut self, summary: &Summary, index: usize, objectives: &Objectives) -> Judgement {
        let (step, coverage) = (&summary.steps[index], summary.coverage(index));
        let (whole, each) =
            whole_and_each(step, |classes| Judgement::of_classes(step, &coverage, classes, objectives));
        let loaded_s = summary.loaded_time(step).as_secs_f64();
        self.figures.set_judgement(whole.clone(), loaded_s, self.whole);
        for (figures, judgement) in self.classes.values_mut().zip(each.into_values()) {
            figures.set_judgement(judgement, loaded_s, self.whole);
        }
        whole
    }

    /// Whether the step has this verdict.
    pub fn has(&self, verdict: Verdict) -> bool {
        self.figures.verdict == Some(verdict)
    }

    /// Whether the generator paused for so long that the step's figures are not the server's own.
    pub fn is_spoiled(&self) -> bool {
        spoils(self.paused_s, self.seconds)
    }

    /// Whether the figures show what the step's load does to the server, and not a disturbance or a fault of the
    /// generator.
    pub fn shows_its_load(&self) -> bool {
        !self.lost_task && !self.replaced && !self.is_spoiled()
    }

    /// Whether the verdict is due to the step's load, and not to the server's death or an excused disturbance.
    pub fn verdict_counts(&self) -> bool {
        self.is_judged() && !self.server_died && !self.replaced
    }

    /// Whether the step's load was chosen to be judged. A pattern's segment in which nothing fell due is not judged.
    pub fn is_judged(&self) -> bool {
        self.kind.is_judged() && (self.kind != StepKind::Pattern || self.figures.requests.total() > 0)
    }

    /// Whether the step is judged, and its figures show what its load does to the server.
    pub fn is_sound(&self) -> bool {
        self.is_judged() && self.shows_its_load()
    }

    /// Whether the step would pass but for the generator's lag or faults.
    pub(crate) fn fails_by_lag(&self) -> bool {
        self.figures.verdict == Some(Verdict::Invalid) && !self.lost_task && !self.replaced
    }

    /// The step's load as one number, for ordering steps: its users, or its rate, which may be infinite.
    pub fn level(&self) -> f64 {
        let rate = self.rate_of_mix.or(self.figures.offered_rps);
        self.concurrency.map(|users| users as f64).or(rate).unwrap_or(f64::INFINITY)
    }

    /// How much longer the step would have to run for a confident verdict.
    pub fn more_time(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.figures.more_seconds?).ok()
    }

    /// The names of the classes that miss their objectives.
    pub fn failing_classes(&self) -> impl Iterator<Item = &str> {
        let failing = self.classes.iter().filter(|(_, figures)| figures.verdict == Some(Verdict::Fail));
        failing.map(|(name, _)| name.as_str())
    }

    /// The step as if it had only the class `name`. It keeps its [`level`](Self::level) among the run's loads.
    pub fn of_class(&self, name: &str) -> Self {
        let mut step = self.clone();
        step.classes.retain(|class, _| class == name);
        if let Some(figures) = step.classes.get(name) {
            step.rate_of_mix = self.figures.offered_rps.filter(|_| self.classes.len() > 1);
            step.cost = self.cost.filter(|_| self.classes.len() == 1);
            step.figures = figures.clone();
        }
        step
    }
}

/// Applies `of` to all the classes together, and to each class. With a single class it is applied only once.
fn whole_and_each<T: Clone>(
    step: &StepSummary,
    of: impl Fn(&[NamedClass<'_>]) -> T,
) -> (T, BTreeMap<String, T>) {
    let whole = of(&step.classes.iter().collect::<Vec<_>>());
    let each = |class: NamedClass<'_>| if step.classes.len() == 1 { whole.clone() } else { of(&[class]) };
    let each = step.classes.iter().map(|class| (class.0.clone(), each(class))).collect();
    (whole, each)
}
