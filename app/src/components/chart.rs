//! Draws a chart that `loadline-view` has laid out, and shows the figures of the point that the user selects.

use leptos::ev::{KeyboardEvent, MouseEvent};
use leptos::html::Div;
use leptos::prelude::*;
use loadline_view::chart::{Anchor, Chart, Mark, Shape, Spot};

use super::Icon;
use super::marks::{class_of, outline};

/// The furthest that the pointer can be from a point and still select it.
const MAX_POINTER_DISTANCE_PX: f64 = 40.0;

/// The index of the point whose figures are shown.
pub type Cursor = RwSignal<Option<usize>>;

/// A row of charts. If a `cursor` is given, all of them share it. `choose` is called with the step of a point that is
/// clicked.
#[component]
pub fn Charts(
    charts: Memo<Vec<Chart>>,
    #[prop(optional)] is_tall: bool,
    #[prop(optional)] cursor: Option<Cursor>,
    #[prop(optional)] choose: Option<Callback<usize>>,
    #[prop(optional, into)] current: Signal<Option<usize>>,
) -> impl IntoView {
    let figure = move |nth: usize| {
        let chart = Memo::new(move |_| charts.with(|charts| charts.get(nth).cloned().unwrap_or_default()));
        view! { <Figure chart is_tall cursor=cursor.unwrap_or_default() choose current /> }
    };
    view! { <For each=move || 0..charts.with(Vec::len) key=|&nth| nth children=figure /> }
}

#[component]
fn Figure(
    chart: Memo<Chart>,
    is_tall: bool,
    cursor: Cursor,
    choose: Option<Callback<usize>>,
    current: Signal<Option<usize>>,
) -> impl IntoView {
    let frame = NodeRef::<Div>::new();
    let spot = Memo::new(move |_| chart.with(|chart| chart.spots.get(cursor.get()?).cloned()));
    let pick = move || {
        if let Some((choose, step)) = choose.zip(spot.get().and_then(|spot| spot.step)) {
            choose.run(step);
        }
    };
    let point = move |event: &MouseEvent| {
        let Some(frame) = frame.get().map(|frame| frame.get_bounding_client_rect()) else { return };
        let at = (f64::from(event.client_x()) - frame.left(), f64::from(event.client_y()) - frame.top());
        cursor.set(chart.with(|chart| chart.nearest(at, frame.width(), MAX_POINTER_DISTANCE_PX)));
    };
    let last = move || chart.with(|chart| chart.spots.len().checked_sub(1));
    let press = move |event: KeyboardEvent| {
        let (at, Some(last)) = (cursor.get(), last()) else { return };
        match event.key().as_str() {
            "ArrowLeft" | "ArrowUp" => cursor.set(Some(at.map_or(last, |at| at.saturating_sub(1)))),
            "ArrowRight" | "ArrowDown" => cursor.set(Some(at.map_or(0, |at| last.min(at + 1)))),
            "Home" => cursor.set(Some(0)),
            "End" => cursor.set(Some(last)),
            "Escape" => cursor.set(None),
            "Enter" | " " => pick(),
            _ => return,
        }
        event.prevent_default();
    };
    let enter = move |_| {
        let chosen = chart.with(|chart| {
            chart.spots.iter().position(|spot| spot.step.is_some() && spot.step == current.get())
        });
        cursor.set(cursor.get().or(chosen).or(last()));
    };
    let key = |(class, meaning): (&'static str, &'static str)| {
        let is_filled = class.ends_with("area") || class.starts_with("bar");
        let sample = match is_filled || class.starts_with("series") {
            true => view! { <svg class="key" viewBox="0 0 18 10" aria-hidden="true">
                <path class=class d=if is_filled { "M0 0H18V10H0z" } else { "M0 5H18" } />
            </svg> }
            .into_any(),
            false => view! { <Icon kind=class /> }.into_any(),
        };
        view! { <span>{sample}{meaning}</span> }
    };
    let height = move || chart.with(|chart| chart.height);
    let marks = move || {
        chart.with(|chart| {
            chart
                .spots
                .iter()
                .filter_map(|spot| mark(spot, spot.step.is_some() && spot.step == current.get()))
                .collect_view()
        })
    };
    let highlight = move |spot: Spot| {
        let x = percent(spot.x);
        let rule = chart
            .with(|chart| chart.is_read_across)
            .then(|| view! { <line class="cursor" x1=x.clone() x2=x.clone() y1="8" y2=spot.floor /> });
        view! { {rule}<circle class="ring" cx=x cy=spot.y r="8" /> }
    };
    let tip = |spot: Spot| {
        let lines = spot.lines.into_iter().map(|line| view! { <p>{line}</p> }).collect_view();
        view! { <div class="tip" style=("--x", percent(spot.x)) style=("--y", format!("{}px", spot.y))>{lines}</div> }
    };
    view! {
        <figure>
            <figcaption class:tall=is_tall>
                <h3>{move || chart.with(|chart| chart.title.clone())}</h3>
                <small>{move || chart.with(|chart| chart.subtitle.clone())}</small>
                <span class="legend">{move || chart.with(|chart| chart.legend.iter().copied().map(key).collect_view())}</span>
            </figcaption>
            <div
                class="plot"
                class:chooses=move || spot.get().is_some_and(|spot| spot.step.is_some())
                node_ref=frame
                tabindex="0"
                role="application"
                aria-roledescription="chart"
                aria-label=move || chart.with(|chart| format!("{}. The arrow keys read its points.", chart.title))
                on:mousemove=move |event| point(&event)
                on:mouseleave=move |_| cursor.set(None)
                on:click=move |event| {
                    point(&event);
                    pick();
                }
                on:focus=enter
                on:blur=move |_| cursor.set(None)
                on:keydown=press
            >
                <svg class="chart" height=height aria-hidden="true">
                    <g>{move || chart.with(|chart| chart.shapes.iter().map(|each| shape(each, chart.height)).collect_view())}</g>
                    <g>{marks}</g>
                    <g>{move || spot.get().map(highlight)}</g>
                </svg>
                <div role="status">{move || spot.get().map(tip)}</div>
            </div>
        </figure>
    }
}

fn percent(x: f64) -> String {
    format!("{x:.2}%")
}

fn mark(spot: &Spot, is_current: bool) -> Option<impl IntoView + use<>> {
    let class = match spot.mark {
        Mark::Hidden => return None,
        Mark::Plain => "plain",
        Mark::Of(verdict) | Mark::Hollow(verdict) => class_of(verdict),
    };
    let is_hollow = matches!(spot.mark, Mark::Hollow(_));
    let ring = is_current.then(|| view! { <circle class="ring" r="9" /> });
    Some(
        view! { <svg class=format!("mark {class}") x=percent(spot.x) y=spot.y><path class:hollow=is_hollow d=outline(class) />{ring}</svg> },
    )
}

fn shape(shape: &Shape, chart_height: f64) -> AnyView {
    match shape.clone() {
        Shape::Rect { x, y, width, height, class } => {
            view! { <rect class=class x=percent(x) y=y width=percent(width) height=height /> }.into_any()
        }
        Shape::Line { x, y, class } => view! { <line class=class x1=percent(x.0) x2=percent(x.1) y1=y.0 y2=y.1 /> }.into_any(),
        Shape::Dot { x, y, class } => view! { <circle class=class cx=percent(x) cy=y r="1.3" /> }.into_any(),
        // An SVG path cannot use percentages, so it is drawn inside a frame that stretches.
        Shape::Path { data, class } => view! {
            <svg viewBox=format!("0 0 100 {chart_height}") preserveAspectRatio="none"><path class=class d=data /></svg>
        }
        .into_any(),
        Shape::Text { x, y, anchor, text, class } => {
            let (anchor, dx) = match anchor {
                Anchor::Left => ("end", -7),
                Anchor::Over => ("middle", 0),
                Anchor::Right => ("start", 7),
            };
            view! { <text class=class x=percent(x) y=y dx=dx text-anchor=anchor>{text}</text> }.into_any()
        }
    }
}
