//! One step in detail.

use leptos::prelude::*;
use loadline_shared::analysis::StepReport;
use loadline_shared::summary::Typical;
use loadline_view::replay::Track;
use loadline_view::sheet::{self, Sheet};
use loadline_view::{chart, words};

use super::budget::Budget;
use super::classes::ClassChoice;
use super::state::ResultState;
use crate::components::{Charts, Replay, SheetTable, VerdictLabel, facts};

#[component]
pub fn Detail(state: ResultState) -> impl IntoView {
    let ResultState { run, report, step, class, .. } = state;
    let charts = Memo::new(move |_| {
        step.get()
            .map(|step| chart::step_detail(&run.read_value().summary, &report.read(), step, &class.read()))
            .unwrap_or_default()
    });
    let about = move |of: fn(&StepReport) -> AnyView| {
        move || {
            step.get()
                .and_then(|step| report.read().steps.get(step).map(|step| of(&step.of_class(&class.read()))))
        }
    };
    let findings = move || {
        let report = report.read();
        let step = report.steps.get(step.get()?)?;
        let figures = step.classes.get(&*class.read())?;
        let of_class = words::sessions(&report, figures).into_iter().chain(words::caching(&report, figures));
        Some(facts(
            of_class
                .chain(words::audio(figures))
                .chain(words::speculation(step))
                .chain(words::abandonment(step))
                .chain(words::server_figures(step.server)),
        ))
    };
    let sheets = Memo::new(move |_| {
        step.get()
            .map(|step| sheet::after_budget(&report.read(), step, &class.read(), state.rendering.get()))
            .unwrap_or_default()
    });
    let typical = RwSignal::new(Typical::Median);
    let tracks = Memo::new(move |_| {
        let track = |index: usize| {
            let (run, report, class) = (run.read_value(), report.read(), class.read());
            let recording =
                run.summary.steps.get(index)?.classes.get(&*class)?.recording(typical.get())?.clone();
            Some(Track { title: format!("At {}", words::load(&report.steps[index])), recording })
        };
        Vec::from_iter(step.get().and_then(track))
    });
    let section = move |nth: usize| {
        let sheet: Memo<Sheet> = Memo::new(move |_| sheets.read().get(nth).cloned().unwrap_or_default());
        view! {
            <section class="section" aria-label=move || sheet.read().title.clone()>
                <header><h2>{move || sheet.read().title.clone()}</h2><p class="note">{move || sheet.read().note.clone()}</p></header>
                <SheetTable sheet />
            </section>
        }
    };
    let name = about(|step| format!("{} at {}", step.name, words::load(step)).into_any());
    let outcome = about(|step| {
        let verdict = step.figures.verdict.filter(|_| step.kind.is_judged());
        view! { <VerdictLabel verdict is_doubtful=step.figures.confident == Some(false) />" · "{words::step_outcome(step)} }.into_any()
    });
    let neighbour = move |label: &'static str, by: isize| {
        let next = move || {
            let order: Vec<usize> =
                report.read().steps.by_load().into_iter().map(|(index, _)| index).collect();
            order
                .get(order.iter().position(|&index| Some(index) == step.get())?.checked_add_signed(by)?)
                .copied()
        };
        // The button is not `disabled`, because it would then lose the focus at the first or the last step.
        let is_at_end = move || next().is_none().to_string();
        view! { <button type="button" aria-disabled=is_at_end on:click=move |_| next().into_iter().for_each(|step| state.choose_step(step))>{label}</button> }
    };
    view! {
        <Show when=move || step.get().is_some()>
            <section class="section" aria-labelledby="step">
                <header class="row spread">
                    <div><h2 id="step" tabindex="-1">{name}</h2><p class="note">{outcome}</p></div>
                    <div class="row"><ClassChoice state />{neighbour("← Previous", -1)}{neighbour("Next →", 1)}</div>
                </header>
                <dl class="facts words caching">{findings}</dl>
                <div class="columns"><Charts charts is_tall=true /></div>
            </section>
            <Budget state />
            {report.read_untracked().meta.api.generates().then(|| view! { <Replay tracks typical rendering=state.rendering /> })}
            <For each=move || 0..sheets.read().len() key=|&nth| nth children=section />
        </Show>
    }
}
