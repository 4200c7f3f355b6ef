//! The fields for the GPUs and the price of one server.

use leptos::prelude::*;
use loadline_shared::plan::Cost;
use loadline_view::edit::{self, GPUS, PRICE};
use loadline_view::protocol::ServerCost;

use super::value_field::ValueField;

/// The hint of a field that has no value.
pub const NOT_GIVEN: &str = "Not given";

/// The fields of the `nth` server, which is called `name`. A blank field shows the value that was `saved`.
#[component]
pub fn ServerCostFields(
    nth: usize,
    name: String,
    saved: Cost,
    typed: Signal<ServerCost>,
    change: impl Fn(ServerCost) + Copy + 'static,
) -> impl IntoView {
    let field = |setting: &'static str,
                 label: &'static str,
                 saved: Option<String>,
                 part: fn(&mut ServerCost) -> &mut String| {
        let apply = move |text: String| {
            let mut changed = typed.get_untracked();
            *part(&mut changed) = text;
            change(changed);
        };
        view! {
            <ValueField
                id=format!("{setting}-{nth}")
                label
                name=format!("{label} of {name}")
                hint=saved.unwrap_or(NOT_GIVEN.into())
                value=Signal::derive(move || part(&mut typed.get()).clone())
                check=move |text: &str| edit::cost([(setting, text)]).err()
                apply
            />
        }
    };
    view! {
        <div class="fields">
            {field(GPUS, "GPUs", saved.gpus.map(|gpus| gpus.to_string()), |server| &mut server.gpus)}
            {field(PRICE, "Price per hour", saved.cost_per_hour.map(|price| price.to_string()), |server| &mut server.cost_per_hour)}
        </div>
    }
}
