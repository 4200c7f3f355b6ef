//! A comparison, as both the Compare page and a saved page show it.

use leptos::prelude::*;
use loadline_shared::base::format::minute;
use loadline_shared::plan::By;
use loadline_shared::report::compare::{Comparison, Finding, Member};
use loadline_view::chart::{self, Chart, SERIES};
use loadline_view::export;
use loadline_view::sheet::{self, Sheet};
use loadline_view::words::compare as words;

use crate::browser;
use crate::components::{Charts, FixedSheet, HeadlineText, Warnings, facts};

/// `children` are extra buttons for the header.
#[component]
pub fn ComparisonView(comparison: Comparison, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    let (title, markdown) = (words::title(&comparison), export::comparison_markdown(&comparison));
    browser::set_title(&title);
    let member = |(nth, member): (usize, &Member)| {
        let role = if nth > 0 {
            ""
        } else if comparison.base.len() > 1 {
            " (the latest of the base)"
        } else {
            " (base)"
        };
        view! {
            <li>
                <svg class="key" viewBox="0 0 26 10" aria-hidden="true"><path class=SERIES[nth % SERIES.len()].line d="M0 5H26" /></svg>
                <b>{member.name.clone()}</b>{role}
                <p class="note">{format!("{} · {}", member.title, minute(&member.started_at))}</p>
            </li>
        }
    };
    let table = |sheet: Sheet| view! { <FixedSheet sheet /> };
    let mut figures = sheet::compare::figures(&comparison).into_iter();
    let mut settings = sheet::compare::settings(&comparison);
    let flagged = settings.take_if(|_| comparison.finding == Finding::DifferentWorkloads);
    let has_capacity =
        comparison.members().any(|member| member.capacity_rps.is_some() && member.by == By::Rate);
    let note = if has_capacity { "An upright line marks each capacity." } else { "" };
    view! {
        <header class="head">
            <h1>{title}</h1>
            <div class="row">
                <button type="button" on:click=move |_| browser::download("comparison.md", &markdown)>"Markdown"</button>
                {children.map(|children| children())}
            </div>
        </header>
        <section aria-labelledby="answer">
            <h2 class="headline" id="answer" aria-live="polite"><HeadlineText headline=words::headline(&comparison) /></h2>
            <ul class="members">{comparison.members().enumerate().map(member).collect_view()}</ul>
            <dl class="facts words">{facts(words::conditions(&comparison))}</dl>
        </section>
        {flagged.map(table)}
        {sheet::compare::sizing(&comparison).map(table)}
        {figures.next().map(table)}
        {charts("Load lines", note, chart::overlays(&comparison))}
        {charts("From run to run", "", chart::trends(&comparison))}
        {figures.chain(settings).chain(sheet::compare::history(&comparison)).map(table).collect_view()}
        <Warnings warnings=Signal::stored(words::warnings(&comparison)) />
        <p class="section note">{words::method(&comparison)}</p>
    }
}

fn charts(title: &'static str, note: &'static str, charts: Vec<Chart>) -> Option<impl IntoView> {
    (!charts.is_empty()).then(|| {
        view! {
            <section class="section">
                <header><h2>{title}</h2><p class="note">{note}</p></header>
                <div class="columns pairs"><Charts charts=Memo::new(move |_| charts.clone()) /></div>
            </section>
        }
    })
}
