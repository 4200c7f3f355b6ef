//! Measures the accuracy of predictions: sweeps a case once for each seed, asks each sweep several questions, and compares
//! the answers with the truth.

use std::ops::Range;

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::plan::WhatIf;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::prediction::{MeasuredRun, Prediction, Predictor};
use rayon::prelude::*;

use super::accuracy::Answers;
use super::cases::Case;
use super::play_without_records;
use super::truth::{self, Deployment};
use crate::engine::Balancer;

/// The table needs many truths, so each comes from a shorter run than a sweep's truth does.
const TRUTH_DIVISOR: usize = 4;

/// A change to a case, which a prediction is asked about.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    /// The name of the change's row in the table.
    pub name: &'static str,
    /// The factor of the prompts' lengths.
    pub input: f64,
    /// The factor of the replies' lengths.
    pub output: f64,
    /// Whether the case's other objectives apply.
    pub has_other_objectives: bool,
    /// The arrivals and the replicas.
    pub deployment: Deployment,
}

const NONE: Change =
    Change { name: "", input: 1.0, output: 1.0, has_other_objectives: false, deployment: Deployment::SINGLE };
const FOUR: Deployment = Deployment { copies: 4, ..Deployment::SINGLE };

/// The changes of the accuracy table.
pub const CHANGES: [Change; 11] = [
    Change { name: "Prompts × 0.5", input: 0.5, ..NONE },
    Change { name: "Prompts × 2", input: 2.0, ..NONE },
    Change { name: "Prompts × 3, other objectives", input: 3.0, has_other_objectives: true, ..NONE },
    Change { name: "Replies × 0.5", output: 0.5, ..NONE },
    Change { name: "Replies × 2", output: 2.0, ..NONE },
    Change { name: "Replies × 3", output: 3.0, ..NONE },
    Change {
        name: "Both × 2, other objectives",
        input: 2.0,
        output: 2.0,
        has_other_objectives: true,
        ..NONE
    },
    Change {
        name: "Arrivals gamma:0.25",
        deployment: Deployment { shape: 0.25, ..Deployment::SINGLE },
        ..NONE
    },
    Change { name: "Other objectives", has_other_objectives: true, ..NONE },
    Change { name: "4 replicas in turn", deployment: FOUR, ..NONE },
    Change {
        name: "4 replicas, least loaded",
        deployment: Deployment { balancer: Balancer::LeastLoaded, ..FOUR },
        ..NONE
    },
];

impl Change {
    /// The change called `name`. Panics if there is none.
    pub fn named(name: &str) -> Self {
        CHANGES.into_iter().find(|change| change.name == name).expect("a change is named in code")
    }

    fn slo<'a>(&self, case: &'a Case) -> &'a Slo {
        if self.has_other_objectives { &case.other } else { &case.slo }
    }

    /// The true capacity and SLO load of the changed `case`, in requests a second.
    pub fn truths(&self, case: &Case) -> [f64; 2] {
        let changed = Case {
            input: case.input.scaled(self.input),
            output: case.output.scaled(self.output),
            ..case.clone()
        };
        let capacity = truth::capacity(&changed) * self.deployment.copies as f64;
        [capacity, truth::slo_load_in(&changed, self.slo(case), self.deployment, TRUTH_DIVISOR)]
    }

    /// What `predictor`, which has swept `case`, predicts for the change.
    pub fn predicted(&self, case: &Case, predictor: &Predictor) -> Prediction {
        let Deployment { shape, copies, balancer } = self.deployment;
        let what_if = WhatIf {
            input_scale: self.input.to_string().parse().ok(),
            output_scale: self.output.to_string().parse().ok(),
            mix: None,
            arrival: format!("gamma:{shape}").parse().ok().filter(|_| shape != 1.0),
            replicas: copies.to_string().parse().ok(),
            balancer: "least-loaded".parse().ok().filter(|_| balancer == Balancer::LeastLoaded),
        };
        let mut plan = predictor.plan().clone();
        plan.classes[0].slo = Some(self.slo(case).clone());
        predictor
            .question(plan, &what_if)
            .and_then(|question| predictor.predict(&question))
            .expect("the model covers each change")
    }
}

/// The predictor of a sweep of `case` with `--steps 0`. Returns `None` if the sweep has no model to trust.
pub fn predictor(case: &Case, seed: u64) -> Option<Predictor> {
    let plan = case.plan(&format!("seed = {seed}; load.kind = 'sweep'; load.steps = 0"), Some(&case.slo));
    let summary = play_without_records(&plan, case.server).summary;
    Predictor::new(MeasuredRun::new(plan, summary).ok()?, &[]).ok()
}

/// The predicted capacity and SLO load. If no load is predicted to meet the objectives, the SLO load is exactly zero.
pub fn estimates(prediction: &Prediction) -> [Estimate; 2] {
    let none = Estimate { value: 0.0, low: 0.0, high: Some(0.0) };
    [
        prediction.answer.capacity.estimate(),
        prediction.answer.slo_load.as_ref().map_or(none, |slo_load| slo_load.load),
    ]
}

/// For each of [`CHANGES`], the capacities and the SLO loads that the sweeps with a model predict.
pub fn answers(case: &Case, seeds: Range<u64>) -> Vec<[Answers; 2]> {
    let of_seed = |seed: u64| {
        let predictor = predictor(case, seed)?;
        Some(CHANGES.map(|change| estimates(&change.predicted(case, &predictor))))
    };
    let by_seed: Vec<_> = seeds.into_par_iter().filter_map(of_seed).collect();
    let of_change = |(nth, change): (usize, &Change)| {
        let truths = change.truths(case);
        std::array::from_fn(|figure| Answers {
            truth: truths[figure],
            estimates: by_seed.iter().map(|changes| Some(changes[nth][figure])).collect(),
            seconds: Vec::new(),
        })
    };
    CHANGES.par_iter().enumerate().map(of_change).collect()
}
