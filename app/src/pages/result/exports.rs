//! The buttons that save the result as the page shows it, with any change to the SLO, the ceilings, the cost or the question.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_view::export::{self, Format};

use super::Origin;
use super::state::ResultState;
use crate::{address, browser};

#[component]
pub fn Exports(state: ResultState, origin: Origin) -> impl IntoView {
    let save = move |format: Format| {
        let (run, report, slo) = (state.run.read_value(), state.report.read(), state.slo.get());
        let (cost, ceilings, what_if) = (state.cost.get(), state.ceilings.get(), state.what_if.get());
        let stem = match origin {
            Origin::Served(_, name) => name.read_value().replace('/', "-"),
            Origin::Saved(_) => "report".into(),
        };
        let file = format!("{stem}.{}", format.extension());
        match (export::text(format, &run, &report, state.step.get()), origin) {
            (Some(text), _) => browser::download(&file, text.as_str()),
            (None, Origin::Served(runner, name)) if format == Format::Parquet => spawn_local(async move {
                let bytes = runner.parquet(&name.get_value()).await;
                state.problem.set(bytes.map(|bytes| browser::download(&file, bytes.as_slice())).err());
            }),
            (None, Origin::Saved(page)) => {
                let mut sized = run.clone();
                sized.set_cost(cost);
                sized.set_ceilings(&ceilings);
                let page = sized.pack_with(|| report.clone()).map(|packed| {
                    page.read_value().with(&packed, &slo, &what_if, &export::plain(&run, &report))
                });
                state.problem.set(page.map(|page| browser::download(&file, page.as_str())).err());
            }
            (None, Origin::Served(runner, name)) => spawn_local(async move {
                let page = runner.page(&name.get_value(), &slo, &ceilings, cost, &what_if).await;
                state.problem.set(page.map(|page| browser::download(&file, page.as_str())).err());
            }),
        }
    };
    let again = match origin {
        Origin::Served(runner, name) if runner.access.can_control => {
            Some(address::to_repeat(&name.read_value()))
        }
        _ => None,
    };
    let button = move |name: &'static str, format: Format| view! { <button type="button" on:click=move |_| save(format)>{name}</button> };
    view! {
        <div class="row">
            {again.map(|again| view! { <a class="button" href=again>"Run again"</a> })}
            {button("CSV", Format::Csv)}
            {matches!(origin, Origin::Served(..)).then(|| button("Parquet", Format::Parquet))}
            {button("Markdown", Format::Markdown)}
            {button("JUnit", Format::Junit)}
            {(!state.report.read_untracked().is_batch() && !state.is_fixed()).then(|| button("vLLM JSON", Format::Vllm))}
            <button type="button" class="primary" on:click=move |_| save(Format::Html)>"Save page"<span class="wide">" to share"</span></button>
        </div>
    }
}
