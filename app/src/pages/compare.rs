//! The Compare page. The user chooses the runs here, and the runner compares them. The address keeps the choice.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::compare::Comparison;
use loadline_view::protocol::{Entry, Pairing, State};

use super::comparison::ComparisonView;
use crate::components::Problem;
use crate::connection::Runner;
use crate::{address, browser};

/// The fragment key under which the choice is kept.
const PAIRING_KEY: &str = "of";

/// Picks one field of a [`Pairing`].
type Part<T> = fn(&mut Pairing) -> &mut T;

#[component]
pub fn Compare(runner: Runner) -> impl IntoView {
    browser::set_title("Compare");
    let pairing = RwSignal::new(
        address::get(PAIRING_KEY)
            .and_then(|json| serde_json::from_str::<Pairing>(&json).ok())
            .unwrap_or_default(),
    );
    let (entries, result) = (RwSignal::new(Vec::<Entry>::new()), RwSignal::new(None::<Comparison>));
    let (problem, is_waiting) = (RwSignal::new(None::<Invalid>), RwSignal::new(false));
    spawn_local(async move {
        match runner.runs().await {
            Ok(all) => {
                entries.set(all.into_iter().filter(|entry| matches!(entry.state, State::Over(..))).collect())
            }
            Err(refusal) => problem.set(Some(refusal)),
        }
    });
    Effect::new(move || {
        let requested = pairing.get();
        address::set(
            PAIRING_KEY,
            serde_json::to_string(&requested).ok().filter(|_| requested != Pairing::default()),
        );
        // The old result is cleared at once, so that it is never shown beside a new choice.
        result.set(None);
        problem.set(None);
        is_waiting.set(!requested.base.is_empty() && !requested.runs.is_empty());
        if is_waiting.get_untracked() {
            spawn_local(async move {
                let answer = runner.compare(&requested).await;
                if *pairing.read_untracked() == requested {
                    problem.set(answer.map(|comparison| result.set(Some(comparison))).err());
                    is_waiting.set(false);
                }
            });
        }
    });
    let save = move |_| {
        spawn_local(async move {
            let page = runner.comparison_page(&pairing.get_untracked()).await;
            problem.set(page.map(|page| browser::download("comparison.html", &page)).err());
        })
    };
    let shown = move || {
        match result.get() {
        Some(comparison) => view! {
            <ComparisonView comparison>
                <button type="button" class="primary" on:click=save>"Save page"<span class="wide">" to share"</span></button>
            </ComparisonView>
        }
        .into_any(),
        None if is_waiting.get() => view! { <p class="empty" role="status">"Reading the runs…"</p> }.into_any(),
        None if problem.read().is_some() => ().into_any(),
        None => view! { <p class="empty">"Choose a base, and one or more runs to set beside it. Several base runs are a history, whose spread counts as noise."</p> }.into_any(),
    }
    };
    view! {
        <header class="head"><h1>"Compare"</h1></header>
        <Picker entries pairing />
        <Problem problem />
        {shown}
    }
}

#[component]
fn Picker(entries: RwSignal<Vec<Entry>>, pairing: RwSignal<Pairing>) -> impl IntoView {
    let choice = move |name: &str, role: &str, list: Part<Vec<String>>| {
        let (label, name) = (format!("{name} as {role}"), StoredValue::new(name.to_owned()));
        let choose = move |is_chosen: bool| {
            pairing.update(|pairing| {
                // A run cannot be both in the base and among the runs that are compared with it.
                [&mut pairing.base, &mut pairing.runs]
                    .into_iter()
                    .for_each(|side| side.retain(|listed| *listed != *name.read_value()));
                list(pairing).extend(is_chosen.then(|| name.get_value()));
            })
        };
        let is_chosen = move || list(&mut pairing.get()).contains(&name.read_value());
        view! { <td><input type="checkbox" aria-label=label prop:checked=is_chosen on:change:target=move |event| choose(event.target().checked()) /></td> }
    };
    let row = move |Entry { name, title, when, labels, .. }: Entry| {
        view! {
            <tr>
                {choice(&name, "base", |pairing| &mut pairing.base)}
                {choice(&name, "run", |pairing| &mut pairing.runs)}
                <td class="text"><a href=address::of_run(&name)>{name.clone()}</a></td>
                <td class="text">{title}</td>
                <td class="text muted">{labels.join(", ")}</td>
                <td class="muted">{when}</td>
            </tr>
        }
    };
    let field = move |id: &'static str, label: &'static str, hint: &'static str, text: Part<String>| {
        view! {
            <label class="field double">
                <span>{label}</span>
                <input
                    id=id
                    placeholder=hint
                    autocomplete="off"
                    spellcheck="false"
                    prop:value=move || text(&mut pairing.get()).clone()
                    on:change:target=move |event| pairing.update(|pairing| *text(pairing) = event.target().value())
                />
            </label>
        }
    };
    let head = |name: &'static str| view! { <th scope="col" class:text=name != "Time"><b>{name}</b></th> };
    view! {
        <section class="picker" aria-label="Runs to compare">
            <div class="scroll" tabindex="0" role="group" aria-label="Runs">
                <table>
                    <thead><tr>{["Base", "Run", "Folder", "What was measured", "Labels", "Time"].map(head)}</tr></thead>
                    <tbody>{move || entries.get().into_iter().map(row).collect_view()}</tbody>
                </table>
            </div>
            <div class="fields">
                {field("max-regression", "Largest regression to allow", "5%", |pairing| &mut pairing.max_regression)}
                {field("gate", "Figures to gate on", "All; or such as capacity,ttft.p95", |pairing| &mut pairing.gate)}
                {field("slo", "Objectives", "The base’s", |pairing| &mut pairing.slo)}
                {field("demand", "Demand, req/s", "Each run’s own", |pairing| &mut pairing.demand)}
                {field("gpus", "GPUs of each server", "For all; or such as 2 4, the base’s first", |pairing| &mut pairing.gpus)}
                {field("cost-per-hour", "Cost an hour of each", "For all; or such as 6 12.50", |pairing| &mut pairing.cost_per_hour)}
            </div>
        </section>
    }
}
