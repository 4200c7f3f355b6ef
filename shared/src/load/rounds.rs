//! The order of the rounds of a batch.

use crate::log::batch::Round;
use crate::plan::{Plan, RunKind};

/// The rounds of a batch in the order in which they run. All the rounds of one engine come together, because two
/// in-process engines may not fit on one GPU.
pub fn batch_rounds(plan: &Plan) -> impl Iterator<Item = Round> + use<> {
    let (sizes, repeats) = match &plan.kind {
        RunKind::Batch(batch) => (batch.sizes.clone(), batch.repeats),
        _ => (Vec::new(), 0),
    };
    let classes = plan.classes.len();
    let workloads =
        (0..plan.variants().len()).flat_map(move |engine| (0..classes).map(move |class| (engine, class)));
    workloads.flat_map(move |(engine, class)| {
        let sizes = sizes.clone().into_iter();
        sizes.flat_map(move |size| (0..=repeats).map(move |repeat| Round { engine, class, size, repeat }))
    })
}
