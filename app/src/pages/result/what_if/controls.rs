//! The sliders and the fields of the "What if" section.

use leptos::prelude::*;
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{Balancer, Plan};
use loadline_view::edit::{self, Slider, TypedQuestion};

use crate::browser;
use crate::components::{Select, ValueField};
use crate::pages::result::state::ResultState;

const BALANCER: &str = "balancer";
const FIELDS: [&str; 4] = ["demand", "spare", "cost-per-hour", "price"];

#[component]
pub fn Controls(state: ResultState) -> impl IntoView {
    let (typed, plan) = (state.what_if, Memo::new(move |_| state.plan()));
    let balancers: Vec<(String, String)> =
        [(Balancer::RoundRobin, "Round robin"), (Balancer::LeastLoaded, "Least loaded")]
            .map(|(value, text)| (value.to_string(), text.into()))
            .into();
    let balancer =
        Signal::derive(move || typed.read().get(BALANCER).unwrap_or(Balancer::default().to_string()));
    let choose_balancer = move |text: String| {
        typed
            .write()
            .set(BALANCER, if text == Balancer::default().to_string() { String::new() } else { text })
    };
    let field = move |name: &'static str| {
        let value = Signal::derive(move || typed.read().get(name).unwrap_or_default());
        let check = move |text: &str| edit::cost([(name, text)]).err();
        let apply = move |text: String| typed.write().set(name, text);
        view! { <ValueField id=format!("if-{name}") label=setting(name).label name=format!("{} in the question", setting(name).label) hint="As under Sizing" value check apply /> }
    };
    let reset = move |_| {
        browser::focus("#what-if");
        typed.set(TypedQuestion::default());
    };
    view! {
        <aside class="panel stack" aria-label="The question">
            <For each=move || Slider::all(&plan.read()) key=|&slider| slider let:slider>
                <SliderField slider typed plan />
            </For>
            <label class="field"><span>"Balancer"</span><Select label="Balancer" options=balancers value=balancer choose=choose_balancer /></label>
            <div class="fields">{FIELDS.map(field).collect_view()}</div>
            <button type="button" disabled=move || typed.read().is_empty() on:click=reset>"Reset the question"</button>
        </aside>
    }
}

/// A slider, with a tick at the position that leaves the page's plan as it is.
#[component]
fn SliderField(slider: Slider, typed: RwSignal<TypedQuestion>, plan: Memo<Plan>) -> impl IntoView {
    let text = Memo::new(move |_| slider.text(&typed.read(), &plan.read()));
    let ticks = format!("{}-measured", slider.id());
    let slide = move |position: String| {
        position
            .parse()
            .into_iter()
            .for_each(|position| slider.slide(&mut typed.write(), &plan.read_untracked(), position))
    };
    view! {
        <label class="field slider">
            <span>{move || slider.label(&plan.read())}<b aria-hidden="true">{text}</b></span>
            <input
                type="range"
                id=slider.id()
                min="0"
                max=slider.last_position()
                list=ticks.clone()
                aria-valuetext=text
                prop:value=move || slider.position(&typed.read(), &plan.read())
                on:input:target=move |event| slide(event.target().value())
            />
            <datalist id=ticks><option value=move || slider.position(&TypedQuestion::default(), &plan.read()) /></datalist>
        </label>
    }
}
