//! The list of the tunes and the runs in the results folder.

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::log::event::Status;
use loadline_view::protocol::{Entry, State, WaitingStart};
use loadline_view::words::sentence;

use crate::components::{HeadlineText, Icon, Problem, ViewLink};
use crate::connection::{Runner, unreachable};
use crate::{address, browser};

const REFRESH_MS: u32 = 2000;

#[component]
pub fn Runs(runner: Runner) -> impl IntoView {
    browser::set_title("Runs");
    let (entries, starts) = (RwSignal::new(None::<Vec<Entry>>), RwSignal::new(Vec::<WaitingStart>::new()));
    let (problem, refusal) = (RwSignal::new(None::<Invalid>), RwSignal::new(None::<Invalid>));
    let tunes = RwSignal::new(Vec::<Entry>::new());
    let refresh = async move || {
        runner.tunes().await.into_iter().for_each(|fetched| tunes.set(fetched));
        // A start leaves the first list only after its run is on the second, so this order misses none.
        let lists = async { Ok((runner.waiting_starts().await?, runner.runs().await?)) };
        let show = |(waiting, runs): (Vec<WaitingStart>, Vec<Entry>)| {
            // A refusal is about the runs as they were, or says that loadline did not answer.
            let has_changed =
                waiting != *starts.read_untracked() || Some(&runs) != entries.read_untracked().as_ref();
            refusal
                .update(|refusal| drop(refusal.take_if(|refusal| has_changed || *refusal == unreachable())));
            starts.set(waiting);
            entries.set(Some(runs));
        };
        problem.set(lists.await.map(show).err());
    };
    spawn_local(async move {
        loop {
            if !document().hidden() || entries.with_untracked(Option::is_none) {
                refresh().await;
            }
            TimeoutFuture::new(REFRESH_MS).await;
        }
    });
    let delete = Callback::new(move |name: String| {
        let question =
            format!("Delete the run {name}, with its records and its report? This cannot be undone.");
        if window().confirm_with_message(&question) == Ok(true) {
            spawn_local(async move {
                let failure = runner.delete(&name).await.err();
                refresh().await;
                refusal.set(failure);
                browser::focus("h1");
            });
        }
    });
    let cancel = Callback::new(move |id: String| {
        spawn_local(async move {
            let failure = runner.cancel_waiting(&id).await.err();
            refresh().await;
            refusal.set(failure);
            browser::focus("h1");
        });
    });
    let can_control = runner.access.can_control;
    view! {
        <header class="head"><h1 tabindex="-1">"Runs"</h1></header>
        <Problem problem=Signal::derive(move || problem.get().or(refusal.get())) />
        <ViewLink runner />
        <ul class="runs">
            <For each=move || starts.get() key=|start| start.id.clone() let:start>
                <WaitingRow start cancel=can_control.then_some(cancel) />
            </For>
            <For each=move || tunes.get() key=|entry| format!("{entry:?}") let:entry>
                <Row address=address::of_tune(&entry.name) entry delete=None />
            </For>
            <For each=move || entries.get().unwrap_or_default() key=|entry| format!("{entry:?}") let:entry>
                <Row address=address::of_run(&entry.name) entry delete=can_control.then_some(delete) />
            </For>
        </ul>
        <Show when=move || entries.read().as_ref().is_some_and(Vec::is_empty) && starts.read().is_empty() && tunes.read().is_empty()>
            <p class="empty">
                "There are no runs yet. "
                {can_control.then(|| view! { <a href="/new">"Start one"</a>", or run " <code>"loadline sweep"</code> " in the folder where you started the app." })}
            </p>
        </Show>
    }
}

#[component]
fn WaitingRow(start: WaitingStart, cancel: Option<Callback<String>>) -> impl IntoView {
    let WaitingStart { id, title, when, labels, wait, .. } = start;
    let limit = wait.map(|wait| format!(" It waits up to {wait}.")).unwrap_or_default();
    let action = cancel.map(|cancel| {
        view! { <button type="button" aria-label=format!("Cancel {title}") on:click=move |_| cancel.run(id.clone())>"Cancel"</button> }
    });
    view! {
        <li class="waiting">
            <div>
                <h2>{title}</h2>
                <p class="note">{when}</p>
            </div>
            <div>
                <p>
                    <span class="verdict warn"><Icon kind="hollow" />"Waiting for the server"</span>
                    " This run starts to send load when the server answers."{limit}
                </p>
                <Labels labels />
            </div>
            <div class="row">{action}</div>
        </li>
    }
}

#[component]
fn Labels(labels: Vec<String>) -> impl IntoView {
    view! { <p class="labels">{labels.into_iter().map(|label| view! { <code>{label}</code> }).collect_view()}</p> }
}

#[component]
fn Row(address: String, entry: Entry, delete: Option<Callback<String>>) -> impl IntoView {
    let Entry { name, title, workload, when, labels, state, .. } = entry;
    let flag = |kind: &'static str, text: &'static str| view! { <span class=format!("verdict {kind}")><Icon kind />{text}</span>" " };
    let answer = match state.clone() {
        State::Running => flag("pass", "Running").into_any(),
        State::Unreadable(problem) => {
            view! { {flag("fail", "Cannot be read")}{sentence(&problem.cause)} }.into_any()
        }
        State::Over(status, headline) => {
            let flag = match status {
                Status::Complete => None,
                Status::Failed => Some(flag("fail", "Failed")),
                Status::Interrupted => Some(flag("warn", "Interrupted")),
            };
            view! { {flag}<HeadlineText headline /> }.into_any()
        }
    };
    let actions = delete.filter(|_| state != State::Running).map(|delete| {
        let (again, label, name) = (address::to_repeat(&name), format!("Delete {name}"), name.clone());
        view! {
            <a class="button" href=again>"Run again"</a>
            <button type="button" aria-label=label on:click=move |_| delete.run(name.clone())>"Delete"</button>
        }
    });
    view! {
        <li>
            <div>
                <h2><a href=address>{title}</a></h2>
                <p class="note">{workload}</p>
                <p class="note">{when}" · "{name.clone()}</p>
            </div>
            <div>
                <p>{answer}</p>
                <Labels labels />
            </div>
            <div class="row">{actions}</div>
        </li>
    }
}
