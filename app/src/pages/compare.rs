//! The Compare screen: the runs are chosen here, and the runner compares them. The choice is kept in the address.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::compare::Comparison;
use loadline_view::protocol::{Entry, Pairing, State};

use super::comparison::ComparisonView;
use crate::components::Problem;
use crate::connection::Runner;
use crate::{address, browser};

const KEY: &str = "of";

/// One of a pairing's lists or texts.
type Part<T> = fn(&mut Pairing) -> &mut T;

#[component]
pub fn Compare(runner: Runner) -> impl IntoView {
    browser::set_title("Compare");
    let asked = RwSignal::new(
        address::get(KEY).and_then(|json| serde_json::from_str::<Pairing>(&json).ok()).unwrap_or_default(),
    );
    let (entries, found) = (RwSignal::new(Vec::<Entry>::new()), RwSignal::new(None::<Comparison>));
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
        let question = asked.get();
        address::set(KEY, serde_json::to_string(&question).ok().filter(|_| question != Pairing::default()));
        // What is shown must never be the answer to another choice.
        found.set(None);
        problem.set(None);
        is_waiting.set(!question.base.is_empty() && !question.runs.is_empty());
        if is_waiting.get_untracked() {
            spawn_local(async move {
                let answer = runner.compare(&question).await;
                if *asked.read_untracked() == question {
                    problem.set(answer.map(|comparison| found.set(Some(comparison))).err());
                    is_waiting.set(false);
                }
            });
        }
    });
    let save = move |_| {
        spawn_local(async move {
            let page = runner.comparison_page(&asked.get_untracked()).await;
            problem.set(page.map(|page| browser::download("comparison.html", &page)).err());
        })
    };
    let shown = move || {
        match found.get() {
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
        <Picker entries asked />
        <Problem problem />
        {shown}
    }
}

#[component]
fn Picker(entries: RwSignal<Vec<Entry>>, asked: RwSignal<Pairing>) -> impl IntoView {
    let choice = move |name: &str, role: &str, list: Part<Vec<String>>| {
        let (label, name) = (format!("{name} as {role}"), StoredValue::new(name.to_owned()));
        let choose = move |is_chosen: bool| {
            asked.update(|asked| {
                // A run is on one side at most.
                [&mut asked.base, &mut asked.runs]
                    .into_iter()
                    .for_each(|side| side.retain(|own| *own != *name.read_value()));
                list(asked).extend(is_chosen.then(|| name.get_value()));
            })
        };
        let is_chosen = move || list(&mut asked.get()).contains(&name.read_value());
        view! { <td><input type="checkbox" aria-label=label prop:checked=is_chosen on:change:target=move |event| choose(event.target().checked()) /></td> }
    };
    let row = move |Entry { name, title, when, labels, .. }: Entry| {
        view! {
            <tr>
                {choice(&name, "base", |asked| &mut asked.base)}
                {choice(&name, "run", |asked| &mut asked.runs)}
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
                    prop:value=move || text(&mut asked.get()).clone()
                    on:change:target=move |event| asked.update(|asked| *text(asked) = event.target().value())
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
                {field("max-regression", "Largest regression to allow", "5%", |asked| &mut asked.max_regression)}
                {field("gate", "Figures to gate on", "All; or such as capacity,ttft.p95", |asked| &mut asked.gate)}
                {field("slo", "Objectives", "The base’s", |asked| &mut asked.slo)}
                {field("demand", "Demand, req/s", "Each run’s own", |asked| &mut asked.demand)}
                {field("gpus", "GPUs of each server", "For all; or such as 2 4, the base’s first", |asked| &mut asked.gpus)}
                {field("cost-per-hour", "Cost an hour of each", "For all; or such as 6 12.50", |asked| &mut asked.cost_per_hour)}
            </div>
        </section>
    }
}
