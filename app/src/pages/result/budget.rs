//! The first-token worksheet, with the editor of its ceilings.

use leptos::prelude::*;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::budget::Ceilings;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_view::form::TypedCeilings;
use loadline_view::{edit, sheet, words};

use super::state::ResultState;
use crate::components::{SheetTable, facts};

#[component]
pub fn Budget(state: ResultState) -> impl IntoView {
    let ResultState { report, step, class, .. } = state;
    let applied = Memo::new(move |_| {
        report.read().meta.budget.get(&*class.read()).map(|budget| budget.ceilings()).unwrap_or_default()
    });
    let slo = Memo::new(move |_| report.read().meta.slo.get(&*class.read()).cloned());
    let (typed, refusal) =
        (RwSignal::new(TypedCeilings::of(&applied.get_untracked())), RwSignal::new(None::<Invalid>));
    let parsed = Memo::new(move |_| typed.read().ceilings(&applied.read(), slo.read().as_ref()));
    // The ceilings from before the edit that is under way, which stay in force while the typed ones are invalid.
    let before = StoredValue::new(applied.get_untracked());
    let in_force = move || untrack(|| typed.read().in_force(&before.read_value(), slo.read().as_ref()));
    let start_from = Callback::new(move |ceilings: Ceilings| {
        typed.set(TypedCeilings::of(&ceilings));
        before.set_value(ceilings);
    });
    // The typed text is replaced when another class is shown, or when the ceilings are changed elsewhere. Typed
    // ceilings that did not fit are applied while the objective has room for them.
    Effect::new(move |shown: Option<(String, Ceilings)>| {
        let (now, _) = ((class.get(), applied.get()), slo.get());
        match shown {
            Some(shown) if shown == now => state.set_ceilings(in_force()),
            Some(shown) if shown.0 != now.0 || in_force() != now.1 => start_from.run(now.1.clone()),
            _ => {}
        }
        now
    });
    let sheet = Memo::new(move |_| {
        let (report, also) = (report.read(), typed.read().0.keys().cloned().collect::<Vec<String>>());
        step.get()
            .map(|step| {
                sheet::first_token(&report, &report.steps[step], &class.read(), &also, state.rendering.get())
            })
            .unwrap_or_default()
    });
    let ceiling = Callback::new(move |stage: String| {
        let stage = StoredValue::new(stage);
        let edit = move |text: String| {
            typed.write().0.insert(stage.get_value(), text);
            refusal.set(None);
            state.set_ceilings(in_force());
        };
        view! {
            <input
                class="number"
                inputmode="decimal"
                autocomplete="off"
                aria-label=format!("{} ceiling in milliseconds", stage.get_value())
                aria-describedby="budget-error"
                disabled=state.is_fixed()
                prop:value=move || typed.read().0.get(&*stage.read_value()).cloned().unwrap_or_default()
                on:input:target=move |event| edit(event.target().value())
                on:change=move |_| before.set_value(applied.get_untracked())
            />
        }
        .into_any()
    });
    let error = move || {
        let of_typed = || {
            let invalid = parsed.get().err()?;
            let kept = Some(applied.get())
                .filter(|kept| !kept.is_empty() && TypedCeilings::of(kept) != *typed.read());
            Some(
                words::problem(&invalid)
                    + &kept.map(|kept| format!(" The page still uses {kept}.")).unwrap_or_default(),
            )
        };
        refusal.get().map(|invalid| words::problem(&invalid)).or_else(of_typed)
    };
    let lines = move |report: &Report| {
        let conditions = step.get().map(|step| words::conditions(report, &report.steps[step], &class.read()));
        words::budget(report)
            .into_iter()
            .chain(conditions.unwrap_or_default())
            .chain(words::cold_start(report))
    };
    let conditions =
        view! { <dl class="facts words">{move || facts(lines(&report.read()).collect::<Vec<_>>())}</dl> };
    if !report.read_untracked().meta.api.metrics().contains(&Metric::Ttft) {
        return view! { <section class="section" aria-label="Conditions">{conditions}</section> }.into_any();
    }
    view! {
        <section class="section" aria-labelledby="budget">
            <header><h2 id="budget">{move || sheet.read().title.clone()}</h2><p class="note">{move || sheet.read().note.clone()}</p></header>
            <Show when=move || !sheet.read().rows.is_empty()><SheetTable sheet ceiling /></Show>
            <p class="error" id="budget-error" role="alert">{error}</p>
            {(!state.is_fixed()).then(|| view! { <Tools state typed refusal start_from /> })}
            {conditions}
        </section>
    }
    .into_any()
}

/// The buttons that add a stage, take ceilings from the shown step, and go back to the run's own ceilings.
#[component]
fn Tools(
    state: ResultState,
    typed: RwSignal<TypedCeilings>,
    refusal: RwSignal<Option<Invalid>>,
    start_from: Callback<Ceilings>,
) -> impl IntoView {
    let (name, margin) = (RwSignal::new(String::new()), RwSignal::new("20".to_owned()));
    let add = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let added = typed.write().add(&name.get());
        refusal.set(added.map(|_| name.set(String::new())).err());
    };
    let measured = move || -> Result<Ceilings, Invalid> {
        let margin = edit::percentage(&margin.get())?;
        let (report, class) = (state.report.read(), state.class.read());
        let figures = state.step.get().map(|step| &report.steps[step].classes[&*class]);
        let ceilings = figures.map(|figures| figures.ceilings_with(margin)).transpose()?.unwrap_or_default();
        ceilings.check(report.meta.slo.get(&*class)).map(|()| ceilings)
    };
    let take = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let taken = measured().map(|ceilings| {
            start_from.run(ceilings.clone());
            state.set_ceilings(ceilings);
        });
        refusal.set(taken.err());
    };
    view! {
        <div class="row tools">
            <form class="row" on:submit=add>
                <input aria-label="Stage to add" placeholder="Stage, such as network" autocomplete="off" bind:value=name />
                <button>"Add stage"</button>
            </form>
            <form class="row" on:submit=take>
                <button>"Set ceilings to this step’s times"</button>
                <label>
                    "plus "
                    <input class="number" inputmode="decimal" autocomplete="off" aria-label="Margin in percent" bind:value=margin />
                    " %"
                </label>
            </form>
            <Show when=move || state.has_other_ceilings()>
                <button type="button" class="plain" on:click=move |_| state.reset_ceilings()>"Reset the ceilings"</button>
            </Show>
        </div>
    }
}
