//! Icons, verdict labels and notices.

use leptos::prelude::*;
use loadline_shared::base::text::Invalid;
use loadline_shared::log::warning::WarningText;
use loadline_shared::verdict::Verdict;
use loadline_view::words::{self, Headline, Tone, naming_fields, sentence};

/// The SVG path of a mark, centred on the origin. Each CSS class has its own shape, so that colour is not the only
/// difference.
pub(super) fn outline(class: &str) -> &'static str {
    match class {
        "pass" | "hollow" => "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
        "fail" => "M0-5.5 5.5 4.5H-5.5z",
        "invalid" => "M-5-3.5-3.5-5 0-1.5 3.5-5 5-3.5 1.5 0 5 3.5 3.5 5 0 1.5-3.5 5-5 3.5-1.5 0z",
        "warn" => "M0-7 7 0 0 7-7 0zM-.8-3.5v4.2h1.6v-4.2zM-.8 1.8v1.6h1.6V1.8z",
        "stop" | "interval" | "measured" => "M-5-5H5V5H-5z",
        _ => "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    }
}

pub(super) fn class_of(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Invalid => "invalid",
    }
}

#[component]
pub fn Icon(kind: &'static str, #[prop(optional)] is_hollow: bool) -> impl IntoView {
    view! {
        <svg class=format!("icon {kind}") viewBox="-6 -6 12 12" aria-hidden="true">
            <path class:hollow=is_hollow || kind == "hollow" fill-rule="evenodd" d=outline(kind) />
        </svg>
    }
}

#[component]
pub fn VerdictLabel(verdict: Option<Verdict>, is_doubtful: bool) -> impl IntoView {
    let text = words::verdict(verdict);
    match verdict.map(class_of) {
        Some(kind) => {
            view! { <span class=format!("verdict {kind}")><Icon kind is_hollow=is_doubtful />{text}</span> }
                .into_any()
        }
        None => view! { <small>{text}</small> }.into_any(),
    }
}

#[component]
pub fn HeadlineText(headline: Headline) -> impl IntoView {
    let class = match headline.tone {
        Tone::Plain => "",
        Tone::Pass => "pass",
        Tone::Fail => "fail",
    };
    view! { {headline.before}<span class=class>{headline.stress}</span>{headline.after} }
}

/// A banner with a problem, followed by any `children` and by what to do about the problem.
#[component]
pub fn Notice(
    kind: &'static str,
    #[prop(into)] message: String,
    #[prop(into, optional)] remedy: String,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! { <p class=format!("notice is-{kind}") role="alert"><Icon kind /><span><b>{message}</b>" "{children.map(|children| children())}{naming_fields(&remedy)}</span></p> }
}

#[component]
pub fn Problem(#[prop(into)] problem: Signal<Option<Invalid>>) -> impl IntoView {
    let problem = Memo::new(move |_| problem.get());
    move || {
        problem.get().map(|invalid| view! { <Notice kind="fail" message=sentence(&invalid.cause) remedy=sentence(&invalid.remedy) /> })
    }
}

#[component]
pub fn Warnings(warnings: Signal<Vec<WarningText>>) -> impl IntoView {
    let whole = |warning: &WarningText| {
        let (message, remedy) = warning.parts();
        view! { <li><Icon kind="warn" /><h3>{message.to_owned()}</h3><p>{naming_fields(remedy)}</p></li> }
    };
    view! {
        <Show when=move || !warnings.read().is_empty()>
            <section class="section" aria-labelledby="warnings">
                <header><h2 id="warnings" tabindex="-1">"Warnings"</h2></header>
                <ul class="warnings columns">{move || warnings.read().iter().map(whole).collect_view()}</ul>
            </section>
        </Show>
    }
}

/// The terms and values of an HTML definition list.
pub fn facts(facts: impl IntoIterator<Item = (impl Into<String>, String)>) -> impl IntoView {
    facts.into_iter().map(|(term, value)| view! { <dt>{term.into()}</dt><dd>{value}</dd> }).collect_view()
}
