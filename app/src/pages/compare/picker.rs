//! The list in which the runs of a comparison are ticked.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_view::edit::{self, Role};
use loadline_view::protocol::{Entry, Pairing, State};

use crate::address;
use crate::components::Problem;
use crate::connection::Runner;

/// `problem` is why the ticked runs cannot be compared. The list is fetched again then, since a run may have gone.
#[component]
pub fn Picker(
    runner: Runner,
    pairing: RwSignal<Pairing>,
    problem: RwSignal<Option<Invalid>>,
) -> impl IntoView {
    let (entries, refusal) = (RwSignal::new(None::<Vec<Entry>>), RwSignal::new(None::<Invalid>));
    // The runs that are ticked when the list arrives come first. A later tick does not move its row.
    let receive = move |mut all: Vec<Entry>| {
        all.sort_by_key(|entry| pairing.read_untracked().role(&entry.name).is_none());
        entries.set(Some(all));
    };
    let has_problem = Memo::new(move |_| problem.read().is_some());
    Effect::new(move |before: Option<()>| {
        if has_problem.get() || before.is_none() {
            spawn_local(async move { refusal.set(runner.runs().await.map(receive).err()) });
        }
    });
    let filter = RwSignal::new(String::new());
    // A ticked run is always listed, so that it can be unticked.
    let listed = Memo::new(move |_| {
        let (pairing, filter) = (pairing.read(), filter.read());
        let is_offered =
            |entry: &Entry| matches!(entry.state, State::Over(..)) && edit::is_match(entry, &filter);
        let mut all = entries.get().unwrap_or_default();
        all.retain(|entry| pairing.role(&entry.name).is_some() || is_offered(entry));
        all
    });
    let deleted = Memo::new(move |_| {
        let (pairing, entries) = (pairing.read(), entries.read());
        let is_gone =
            |name: &&String| entries.as_ref().is_some_and(|all| all.iter().all(|entry| entry.name != **name));
        pairing.base.iter().chain(&pairing.runs).filter(is_gone).cloned().collect::<Vec<String>>()
    });
    let row = move |Entry { name, title, workload, when, labels, .. }: Entry| {
        view! {
            <tr>
                <Ticks pairing name=name.clone() />
                <td class="text"><a href=address::of_run(&name)>{name.clone()}</a><small>{when}</small></td>
                <td class="text">{title}<small>{workload}</small></td>
                <td class="text muted">{labels.join(", ")}</td>
            </tr>
        }
    };
    let deleted_row = move |name: String| {
        view! {
            <tr>
                <Ticks pairing name=name.clone() />
                <td class="text">{name}</td>
                <td class="text fail" colspan="2">"This run is not in the results folder. Untick it."</td>
            </tr>
        }
    };
    let none_listed = move || {
        let why = match (entries.read().is_some(), filter.read().trim().is_empty()) {
            (false, _) => "Reading the list of runs…",
            (true, true) => "There are no finished runs yet.",
            (true, false) => "No run matches the filter.",
        };
        let is_empty = listed.read().is_empty() && deleted.read().is_empty() && refusal.read().is_none();
        is_empty.then(|| view! { <p class="note">{why}</p> })
    };
    let swap = move |_| pairing.update(|pairing| std::mem::swap(&mut pairing.base, &mut pairing.runs));
    let is_blank = move || pairing.with(|pairing| pairing.base.is_empty() && pairing.runs.is_empty());
    let head = |name: &'static str| view! { <th scope="col" class="text"><b>{name}</b></th> };
    view! {
        <Problem problem=refusal />
        <section class="picker" aria-label="Runs to compare">
            <div class="row">
                <input
                    id="filter"
                    class="grow"
                    type="search"
                    aria-label="Filter the runs"
                    placeholder="Filter by folder, model, kind or label"
                    autocomplete="off"
                    bind:value=filter
                />
                <button type="button" disabled=is_blank on:click=swap>"Swap base and run"</button>
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Runs">
                <table>
                    <thead><tr>{["Base", "Run", "Folder", "Server and workload", "Labels"].map(head)}</tr></thead>
                    <tbody>
                        <For each=move || deleted.get() key=String::clone children=deleted_row />
                        <For each=move || listed.get() key=|entry| entry.name.clone() children=row />
                    </tbody>
                </table>
            </div>
            {none_listed}
        </section>
    }
}

/// The two boxes that make a run a part of the base, or a run to compare with the base.
#[component]
fn Ticks(pairing: RwSignal<Pairing>, name: String) -> impl IntoView {
    let name = StoredValue::new(name);
    let tick = move |(role, word): (Role, &str)| {
        let choose =
            move |is_ticked: bool| pairing.write().choose(&name.read_value(), is_ticked.then_some(role));
        view! {
            <td>
                <input
                    type="checkbox"
                    aria-label=format!("{} as {word}", name.get_value())
                    prop:checked=move || pairing.read().role(&name.read_value()) == Some(role)
                    on:change:target=move |event| choose(event.target().checked())
                />
            </td>
        }
    };
    [(Role::Base, "base"), (Role::Run, "run")].map(tick)
}
