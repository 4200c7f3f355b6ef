//! Chooses the few steps of a sweep that its answer rests on.

use loadline_shared::analysis::StepReport;
use loadline_shared::log::step::StepKind;
use loadline_shared::report::Report;

use super::peak_level;

/// The key steps with their indexes, from the idle server up to its capacity.
///
/// These are the sync step, the step that measured capacity, and every step that the answer names. With objectives, the
/// lowest and the highest load are added. Without objectives all the planned loads are, since they are the answer.
pub(super) fn key_steps(report: &Report) -> Vec<(usize, &StepReport)> {
    let (analysis, by_load) = (report.analysis(), report.steps.by_load());
    let judged = || by_load.iter().filter(|(_, step)| step.is_sound()).map(|&(index, _)| index);
    let named = [
        peak_level(report, &by_load),
        judged().next(),
        judged().next_back(),
        analysis.key_step(),
        report.per_user.map(|speed| speed.step),
        report.diagnosis.as_ref().map(|diagnosis| diagnosis.step),
        super::last_within_slo(report, &by_load),
    ];
    let mut failures = analysis.stray_failures();
    failures.extend(analysis.standings().first().and_then(|first| first.missed));
    let is_key = |&(index, step): &(usize, &StepReport)| {
        matches!(step.kind, StepKind::Sync | StepKind::Throughput)
            || (step.kind.is_judged() && report.meta.slo.is_empty())
            || step.server_died
            || named.contains(&Some(index))
            || failures.iter().any(|&failure| std::ptr::eq(failure, step))
    };
    let mut steps: Vec<_> = by_load.iter().copied().filter(is_key).collect();
    steps.sort_by_key(|(_, step)| step.kind != StepKind::Sync && !step.kind.is_judged());
    steps
}
