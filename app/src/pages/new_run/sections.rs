//! The sections that the forms of a run and of a tune share.

use leptos::prelude::*;
use loadline_shared::plan::Mode;
use loadline_shared::plan::settings::Group;

use super::draft::Draft;
use super::fields::{FieldError, Fields, self_opening_details};
use super::server::KeyField;
use super::workload::ClassNote;
use crate::components::Objectives;

/// The groups under "Advanced", each with its title and its description.
const ADVANCED: [(Group, &str, &str); 18] = [
    (Group::Server, "Connection", "How to reach the server"),
    (Group::Replicas, "Replicas", "Spread the load over several servers"),
    (Group::Grading, "Quality", "Check that the replies are right"),
    (Group::Replies, "Saved text", "Without this, no prompt or reply is stored"),
    (Group::Budget, "Latency budget", "A time limit for each stage of the TTFT"),
    (Group::Metrics, "Metrics and tracing", "What to read from the server, and what to serve"),
    (Group::Retries, "Retries", "When a request fails"),
    (Group::Leaving, "Users who give up", "Hang up on some requests"),
    (Group::Requests, "Requests", "Extra fields and images"),
    (Group::Text, "Prompt text", "How prompts are generated"),
    (Group::Trace, "Trace", "Send recorded requests or sessions"),
    (Group::Steps, "Steps", "How each load level is measured"),
    (Group::Search, "Search", "How the sweep chooses its loads"),
    (Group::Limits, "Safety limits", "The most that the run may send"),
    (Group::Job, "Many machines", "Send the load from Slurm or Kubernetes"),
    (Group::Sizing, "Sizing", "Work out replicas and cost"),
    (Group::Prices, "Token prices", "Work out what each step costs"),
    (Group::Notes, "Labels", "To tell your runs apart"),
];

/// A titled section of the form.
#[component]
pub fn Section(title: &'static str, note: &'static str, children: Children) -> impl IntoView {
    view! {
        <section class="ask" aria-label=title>
            <header><h2>{title}</h2><p class="note">{note}</p></header>
            <div class="stack">{children()}</div>
        </section>
    }
}

#[component]
pub fn ObjectivesSection(draft: Draft) -> impl IntoView {
    let api = Memo::new(move |_| draft.form.read().api());
    view! { <Section title="Objectives" note="Your latency limits. You can change them after the run."><ClassNote draft /><Objectives rules=draft.rules api /><Show when=move || draft.rules.read().slo().is_ok()><FieldError draft name="slo" /></Show></Section> }
}

#[component]
pub fn Advanced(draft: Draft) -> impl IntoView {
    // The field for a trace is here unless the run is a replay, which has it in the Load section.
    let is_here = move |group: Group| {
        draft.form.read().shows(group) && (group != Group::Trace || draft.form.read().mode != Mode::Trace)
    };
    let details = self_opening_details(draft, move || {
        ADVANCED.iter().map(|part| part.0).filter(|&group| is_here(group)).collect()
    });
    let part = move |(group, title, note): (Group, &'static str, &'static str)| {
        view! {
            <Show when=move || is_here(group)>
                <Section title note>
                    {(group == Group::Server).then(|| view! { <KeyField draft /> })}
                    {group.is_per_class().then(|| view! { <ClassNote draft /> })}
                    <div class="fields"><Fields draft group /></div>
                </Section>
            </Show>
        }
    };
    view! {
        <details class="ask" node_ref=details>
            <summary>"Advanced"<small>"API, key, headers, replicas, quality, latency budget, metrics, retries, users who give up, tokenizer, arrivals, safety limits, sizing, labels"</small></summary>
            {ADVANCED.map(part)}
        </details>
    }
}
