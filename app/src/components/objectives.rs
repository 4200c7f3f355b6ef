//! The editor of an SLO.

use leptos::prelude::*;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_ERRORS, Objective, PRESETS};
use loadline_view::form::{CORRECT, ERRORS, PERCENTILES, Rule, Rules};
use loadline_view::words;

use super::Select;
use crate::browser;

const CUSTOM: &str = "custom";
const NONE: &str = "none";

/// The editor of an SLO. `remark` draws a note under an objective, such as whether the run met it. If the SLO
/// `applies_at_once`, an invalid row says which objective is in force in its place.
#[component]
pub fn Objectives(
    rules: RwSignal<Rules>,
    #[prop(into)] api: Signal<Api>,
    #[prop(optional)] remark: Option<Callback<Objective, AnyView>>,
    #[prop(optional)] applies_at_once: bool,
) -> impl IntoView {
    // Two presets may have the same limits, so the name of the chosen one is remembered.
    let chosen = RwSignal::new(String::new());
    let preset = Signal::derive(move || match rules.with(|rules| (rules.0.is_empty(), rules.presets())) {
        (true, _) => NONE.to_owned(),
        (_, presets) => {
            let named = presets.iter().find(|preset| preset.name == chosen.get()).or(presets.first());
            named.map_or(CUSTOM, |preset| preset.name).to_owned()
        }
    });
    let presets = Signal::derive(move || {
        let of_api =
            PRESETS.iter().filter(|_| api.get().generates()).map(|preset| (preset.name, preset.title));
        let all = [(CUSTOM, "My own limits"), (NONE, "No objectives")].into_iter().chain(of_api);
        all.map(|(name, title)| (name.to_owned(), title.to_owned())).collect::<Vec<_>>()
    });
    let choose = move |name: String| {
        match name.as_str() {
            CUSTOM => rules.update(|rules| {
                if rules.0.is_empty() {
                    rules.add(api.get())
                }
            }),
            name => rules.set(Rules::of(name.parse().ok().as_ref())),
        }
        chosen.set(name);
    };
    // An error in a single row is shown beside that row. This is for errors between rows.
    let clash = move || {
        rules.with(|rules| rules.slo().err().filter(|_| rules.0.iter().all(|rule| rule.objective().is_ok())))
    };
    let implies_errors =
        move || rules.with(|rules| !rules.0.is_empty() && rules.0.iter().all(|rule| rule.subject != ERRORS));
    view! {
        <div class="row presets">
            <Select label="Preset" options=presets value=preset choose />
            <button type="button" id="add-objective" on:click=move |_| rules.update(|rules| rules.add(api.get()))>"Add objective"</button>
        </div>
        <div class="objectives" on:change=move |_| rules.update(Rules::settle)>
            <For each=move || 0..rules.with(|rules| rules.0.len()) key=|&nth| nth let:nth>
                <Row rules api nth remark applies_at_once />
            </For>
        </div>
        {move || clash().map(|invalid| error(&invalid, None))}
        <Show when=implies_errors>
            <p class="note">{format!("Up to {DEFAULT_ERRORS} of requests may fail, unless you add an objective for errors.")}</p>
        </Show>
    }
}

fn error(invalid: &Invalid, kept: Option<Objective>) -> impl IntoView + use<> {
    let kept = kept.map(|kept| format!(" The page still uses {}.", words::compare::objective(kept)));
    let problem = words::problem(invalid);
    view! { <p class="error" role="alert">{problem}{kept}</p> }
}

#[component]
fn Row(
    rules: RwSignal<Rules>,
    api: Signal<Api>,
    nth: usize,
    remark: Option<Callback<Objective, AnyView>>,
    applies_at_once: bool,
) -> impl IntoView {
    let rule = Memo::new(move |_| rules.with(|rules| rules.0.get(nth).cloned().unwrap_or_default()));
    let edit = move |part: fn(&mut Rule) -> &mut String, text: String| {
        rules.update(|rules| *rules.0.get_mut(nth).map_or(&mut String::new(), part) = text);
    };
    // A subject that the API lacks is listed while the row has it, so that the row can be read and changed.
    let subjects = Memo::new(move |_| {
        let (api, own) = (api.get(), rule.get().subject);
        let metrics =
            Metric::ALL.iter().filter(|metric| api.metrics().contains(metric) || metric.to_string() == own);
        let correct = (api.generates() || own == CORRECT).then(|| (CORRECT.to_owned(), "Correct".to_owned()));
        let metrics = metrics.map(|metric| (metric.to_string(), metric.short_name().to_owned()));
        metrics.chain([(ERRORS.into(), "Errors".into())]).chain(correct).collect::<Vec<_>>()
    });
    let percentiles = Signal::derive(move || {
        let unlisted =
            Some(rule.get().percentile).filter(|unlisted| !PERCENTILES.contains(&unlisted.as_str()));
        PERCENTILES
            .map(String::from)
            .into_iter()
            .chain(unlisted)
            .map(|each| (each.clone(), each))
            .collect::<Vec<_>>()
    });
    let is_latency = move || !rule.get().is_share();
    let name = move || rule.get().subject.to_uppercase();
    let objective = Memo::new(move |_| rule.get().objective());
    let remove = move |_| {
        browser::focus("#add-objective");
        rules.update(|rules| drop(rules.0.remove(nth)));
    };
    view! {
        <div>
            <div class="objective" role="group" aria-label=move || format!("{} objective", name())>
                <Select
                    label="Metric"
                    options=subjects
                    value=Signal::derive(move || rule.get().subject)
                    choose=move |text: String| edit(|rule| &mut rule.subject, text)
                />
                <Show when=is_latency>
                    <Select
                        label="Percentile"
                        options=percentiles
                        value=Signal::derive(move || rule.get().percentile)
                        choose=move |text: String| edit(|rule| &mut rule.percentile, text)
                    />
                </Show>
                {move || if rule.get().subject == CORRECT { "≥" } else { "≤" }}
                <input
                    class="number"
                    inputmode="decimal"
                    autocomplete="off"
                    aria-label=move || format!("{} limit in {}", name(), if is_latency() { "milliseconds" } else { "percent" })
                    aria-invalid=move || objective.get().is_err().to_string()
                    prop:value=move || rule.get().limit
                    on:input:target=move |event| edit(|rule| &mut rule.limit, event.target().value())
                />
                {move || if is_latency() { "ms" } else { "%" }}
                <button type="button" class="plain" aria-label=move || format!("Remove the {} objective", name()) on:click=remove>
                    "✕"
                </button>
            </div>
            {move || match objective.get() {
                Ok(objective) => remark.map(|remark| remark.run(objective)).into_any(),
                Err(invalid) => error(&invalid, rule.get().before.filter(|_| applies_at_once)).into_any(),
            }}
        </div>
    }
}
