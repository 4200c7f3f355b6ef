//! The editors of a tune's page: the objectives, and the GPUs and the price of each candidate.

use leptos::prelude::*;
use loadline_shared::tune::{Candidate, Tune};
use loadline_view::edit::{self, PRICE};
use loadline_view::protocol::ServerCost;

use super::state::{JUDGE_AGAIN, TuneState};
use crate::components::{Judged, NOT_GIVEN, ObjectivesPanel, ServerCostFields, ValueField};

/// The editors of what applies to all candidates.
pub fn settings(state: TuneState) -> impl IntoView {
    let choices = state.choices;
    let judged = Memo::new(move |_| {
        let judged = state.judged.read();
        judged.as_ref().map(|(slo, tune)| Judged {
            api: tune.api,
            classes: tune.classes.clone(),
            is_original: slo.is_empty(),
        })
    });
    view! {
        <aside class="stack">
            <ObjectivesPanel
                judged
                slo=Signal::derive(move || choices.read().slo.clone())
                choose=move |slo: String| choices.write().slo = slo
                note="Change a limit, and the candidates are ranked anew."
                refusal={(!state.can_judge_again()).then_some(JUDGE_AGAIN)}
            />
            <section class="panel stack" aria-labelledby="prices">
                <div>
                    <h2 id="prices">"Prices"</h2>
                    <p class="note">"This price counts for each candidate whose GPUs are known. Set those, or a candidate’s own price, under “Candidates”."</p>
                </div>
                <ValueField
                    id="gpu-price"
                    label="Price of one GPU per hour"
                    hint=NOT_GIVEN
                    value=Signal::derive(move || choices.read().gpu_price.clone())
                    check=|text: &str| edit::cost([(PRICE, text)]).err()
                    apply=move |text: String| choices.write().gpu_price = text
                />
            </section>
        </aside>
    }
}

/// Each candidate of `tune`, with its runs and the fields for its server.
pub fn candidates(state: TuneState, tune: &Tune) -> impl IntoView + use<> {
    let choices = state.choices;
    let candidate = |(nth, candidate): (usize, &Candidate)| {
        let runs = Memo::new(move |_| {
            let status = state.status.read();
            let candidate = status.as_ref().and_then(|status| status.tune.candidates.get(nth));
            candidate
                .map(|candidate| candidate.runs().map(String::from).collect::<Vec<_>>())
                .unwrap_or_default()
        });
        let link =
            move |run: String| view! { <p class="note"><a href=state.address_of(&run)>{run.clone()}</a></p> };
        let change = move |server: ServerCost| {
            choices.update(|choices| drop(choices.servers.insert(nth, server)));
        };
        let typed = Signal::derive(move || choices.read().servers.get(&nth).cloned().unwrap_or_default());
        let (name, saved) = (candidate.settings.to_string(), candidate.cost);
        view! {
            <li>
                <div><b>{name.clone()}</b>{move || runs.get().into_iter().map(link).collect_view()}</div>
                <ServerCostFields nth name saved typed change />
            </li>
        }
    };
    view! {
        <section class="section" aria-labelledby="candidates">
            <header><h2 id="candidates">"Candidates"</h2><p class="note">"Each sweep is an ordinary run, in the tune’s folder."</p></header>
            <ul class="members">{tune.candidates.iter().enumerate().map(candidate).collect_view()}</ul>
        </section>
    }
}
