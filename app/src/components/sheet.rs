//! Worksheets and other tables that `loadline-view` has filled in.

use leptos::prelude::*;
use loadline_view::sheet::{Entry, Head, Line, Sheet, Standing};

use super::Icon;

/// A table about one step. `ceiling` draws the editor of a stage's ceiling. Cells are updated one by one, so that the
/// editor keeps the focus while the figures change.
#[component]
pub fn SheetTable(
    sheet: Memo<Sheet>,
    #[prop(optional)] ceiling: Option<Callback<String, AnyView>>,
) -> impl IntoView {
    let row = move |name: String| {
        let (title, name) = (name.clone(), StoredValue::new(name));
        let line = Memo::new(move |_| {
            sheet.read().rows.iter().find(|row| row.name == *name.read_value()).cloned().unwrap_or_default()
        });
        let cell = move |column: Head| {
            let label = StoredValue::new(column.label());
            let entry = Memo::new(move |_| {
                let nth = sheet.read().columns.iter().skip(1).position(|head| *head == column)?;
                line.read().cells.get(nth).cloned()
            });
            let editor =
                Memo::new(move |_| ceiling.is_some() && matches!(*entry.read(), Some(Entry::Ceiling(_))));
            move || match ceiling.filter(|_| editor.get()) {
                Some(ceiling) => {
                    view! { <td data-label=label.get_value()>{ceiling.run(name.get_value())}</td> }.into_any()
                }
                // This needs a view of its own. A view that read both memos would miss a change in `entry` alone.
                None => (move || entry.get().map(|entry| shown(entry, label.get_value()))).into_any(),
            }
        };
        view! {
            <tr class:total=move || line.read().is_total>
                <th scope="row">{title}</th>
                <For each=move || sheet.get().columns.into_iter().skip(1) key=|head| (head.name.clone(), head.unit.clone()) children=cell />
            </tr>
        }
    };
    let names = move || sheet.get().rows.into_iter().map(|Line { name, .. }| name);
    view! {
        <div class="scroll" tabindex="0" role="group" aria-label=move || sheet.read().title.clone()>
            <table class="sheet">
                <thead><tr>{move || sheet.get().columns.into_iter().map(head).collect_view()}</tr></thead>
                <tbody><For each=names key=String::clone children=row /></tbody>
            </table>
        </div>
    }
}

/// A titled table whose figures never change.
#[component]
pub fn FixedSheet(sheet: Sheet) -> impl IntoView {
    let Sheet { title, note, columns, rows } = sheet;
    let row = |Line { name, is_total, cells }: Line| {
        let cells = cells
            .into_iter()
            .zip(&columns[1..])
            .map(|(entry, column)| shown(entry, column.label()))
            .collect_view();
        view! { <tr class:total=is_total><th scope="row">{name}</th>{cells}</tr> }
    };
    let rows = rows.into_iter().map(row).collect_view();
    view! {
        <section class="section">
            <header><h2>{title.clone()}</h2><p class="note">{note}</p></header>
            <div class="scroll" tabindex="0" role="group" aria-label=title>
                <table class="sheet fixed">
                    <thead><tr>{columns.into_iter().map(head).collect_view()}</tr></thead>
                    <tbody>{rows}</tbody>
                </table>
            </div>
        </section>
    }
}

fn head(Head { name, unit, is_text }: Head) -> impl IntoView {
    view! { <th scope="col" class:text=is_text><b>{name}</b>{unit}</th> }
}

fn class_of(standing: Standing) -> &'static str {
    match standing {
        Standing::Within => "pass",
        Standing::Widening => "warn",
        Standing::Over => "fail",
    }
}

/// A cell. A phone has no room for the columns, and shows each cell under its column's `label`.
fn shown(entry: Entry, label: String) -> AnyView {
    let blank = if entry.is_blank() { " blank" } else { "" };
    let verdict = |word: String, standing: Standing| {
        let kind = class_of(standing);
        view! { <span class=format!("verdict {kind}")><Icon kind />{word}</span> }
    };
    let (class, content) = match entry {
        Entry::Words(text) => ("text", text.into_any()),
        Entry::Aside(text) => ("text muted", text.into_any()),
        Entry::Figure(text) | Entry::Ceiling(text) => ("", text.into_any()),
        Entry::Miss(text) => ("fail", text.into_any()),
        Entry::Mark(word, standing) => ("text", verdict(word, standing).into_any()),
        Entry::Use(share, standing) => {
            let (class, used) = (format!("meter {}", class_of(standing)), format!("{:.0}%", share * 100.0));
            let meter = view! { <span class=class style=("--used", used) aria-hidden="true" /> };
            ("text", (meter, verdict(standing.word().into(), standing)).into_any())
        }
    };
    view! { <td class=format!("{class}{blank}") data-label=label>{content}</td> }.into_any()
}
