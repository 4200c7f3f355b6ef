//! The table of steps.

use leptos::prelude::*;
use loadline_view::table::{Cell, Row, Table};

use super::{Icon, VerdictLabel};

/// The table of steps. With `choose`, the user can select a row. Without it, the table is compact, and `current` is
/// the step that is running.
#[component]
pub fn Steps(
    #[prop(into)] table: Signal<Table>,
    #[prop(into)] current: Signal<Option<usize>>,
    #[prop(optional)] choose: Option<Callback<usize>>,
) -> impl IntoView {
    let (is_compact, shows_all) = (choose.is_none(), RwSignal::new(false));
    let cell = |cell: Cell| {
        let mark = cell.is_miss.then(|| view! { <Icon kind="fail" /><span class="unseen">"missed: "</span> });
        view! { <td class:fail=cell.is_miss>{mark}{cell.text}</td> }
    };
    let row = move |row: Row, has_verdicts: bool| {
        let Row { step, name, verdict, is_doubtful, is_boundary, is_minor, cells } = row;
        let is_current = move || current.get() == Some(step);
        let pick = move |_| choose.into_iter().for_each(|choose| choose.run(step));
        let label = move || match is_compact && is_current() {
            true => view! { <small>"Running"</small> }.into_any(),
            false => view! { <VerdictLabel verdict is_doubtful /> }.into_any(),
        };
        view! {
            <tr class:boundary=is_boundary hidden=move || is_minor && !shows_all.get() && !is_current() aria-current=move || (is_current() && !is_compact).then_some("true") on:click=pick>
                {(!is_compact).then(|| view! { <th scope="row"><button type="button" class="link">{name}</button></th> })}
                {has_verdicts.then(|| view! { <td class="text">{label}</td> })}
                {cells.into_iter().map(cell).collect_view()}
            </tr>
        }
    };
    let whole = move || {
        let Table { columns, has_verdicts, rows } = table.get();
        let head = |(name, unit): (String, String)| view! { <th scope="col"><b>{name}</b>{unit}</th> };
        view! {
            <thead><tr>
                {(!is_compact).then(|| view! { <th scope="col" class="text"><b>"Step"</b></th> })}
                {has_verdicts.then(|| view! { <th scope="col" class="text"><b>"Verdict"</b></th> })}
                {columns.into_iter().map(head).collect_view()}
            </tr></thead>
            <tbody>{rows.into_iter().map(|each| row(each, has_verdicts)).collect_view()}</tbody>
        }
    };
    view! {
        <table class:compact=is_compact>{whole}</table>
        <Show when=move || table.read().rows.iter().any(|row| row.is_minor)>
            <button type="button" class="plain" on:click=move |_| shows_all.update(|all| *all = !*all)>
                {move || if shows_all.get() { "Show fewer steps" } else { "Show all steps" }}
            </button>
        </Show>
    }
}
