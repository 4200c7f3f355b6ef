//! Replays recorded requests at their own pace, and times how soon this browser paints each chunk.

use std::time::Duration;

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::stats::Distribution;
use loadline_shared::summary::Typical;
use loadline_view::replay::{self, Track};

use super::Select;
use crate::browser;

/// The time that is left for the last chunk's paint before a replay ends.
const LAST_PAINT_MS: u32 = 200;

/// The state of the player.
#[derive(Clone, Copy)]
struct Player {
    /// Each start and stop raises this number, which ends the replay that had the number before.
    turn: StoredValue<u32>,
    is_playing: RwSignal<bool>,
    /// The number of chunks that each track shows.
    chunks: RwSignal<Vec<usize>>,
    /// The time from each chunk to its paint, over all replays.
    paints: StoredValue<Vec<Duration>>,
    rendering: RwSignal<Option<Distribution>>,
}

impl Player {
    fn stop(self) {
        self.turn.update_value(|turn| *turn += 1);
        self.is_playing.set(false);
        // The times are shown only now, because drawing them would delay the paints that are timed.
        self.rendering.set(self.paints.with_value(|paints| Distribution::of(paints.iter().copied())));
    }

    async fn play(self, tracks: Vec<Track>) {
        let (turn, began) = (self.turn.get_value(), browser::now_ms());
        let goes_on = move || self.turn.try_get_value() == Some(turn);
        self.is_playing.set(true);
        let mut shown = vec![0; tracks.len()];
        self.chunks.set(shown.clone());
        while let Some(next) =
            tracks.iter().zip(&shown).filter_map(|(track, &chunk)| track.time_of(chunk)).reduce(f64::min)
        {
            TimeoutFuture::new((began + next - browser::now_ms()).ceil().max(0.0) as u32).await;
            if !goes_on() {
                return;
            }
            shown = tracks.iter().map(|track| track.chunks_at(next.max(browser::now_ms() - began))).collect();
            self.chunks.set(shown.clone());
            browser::time_next_paint(move |time| {
                self.paints.try_update_value(|paints| paints.push(time));
            });
        }
        TimeoutFuture::new(LAST_PAINT_MS).await;
        if goes_on() {
            self.stop();
        }
    }
}

/// A section that plays `tracks` side by side. `rendering` gets the times from a chunk to its paint. `children` are
/// further controls.
#[component]
pub fn Replay(
    tracks: Memo<Vec<Track>>,
    typical: RwSignal<Typical>,
    rendering: RwSignal<Option<Distribution>>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    let player = Player {
        turn: StoredValue::new(0),
        is_playing: RwSignal::new(false),
        chunks: RwSignal::new(Vec::new()),
        paints: StoredValue::new(Vec::new()),
        rendering,
    };
    Effect::watch(
        move || tracks.get(),
        move |_, _, _| {
            player.stop();
            player.chunks.set(Vec::new());
        },
        false,
    );
    let toggle = move |_| match player.is_playing.get() {
        true => player.stop(),
        false => spawn_local(player.play(tracks.get_untracked())),
    };
    let pane = move |(nth, track): (usize, Track)| {
        let (title, caption) = (track.title.clone(), track.caption());
        let text = move || track.text(player.chunks.read().get(nth).copied().unwrap_or(0));
        view! { <div><h3>{title}</h3><p class="note">{caption}</p><div class="panel reply"><p>{text}</p></div></div> }
    };
    let choices: Vec<(String, String)> =
        Typical::ALL.iter().map(|&typical| (typical.to_string(), replay::label(typical).into())).collect();
    view! {
        <section class="section" aria-labelledby="replay" hidden=move || tracks.read().is_empty()>
            <header class="row spread">
                <div>
                    <h2 id="replay">"What it feels like"</h2>
                    <p class="note">"A recorded request at its own pace, with placeholder words. "{move || rendering.get().map(replay::rendering)}</p>
                </div>
                <div class="row">
                    {children.map(|children| children())}
                    <Select
                        label="Request to replay"
                        options=choices
                        value=Signal::derive(move || typical.get().to_string())
                        choose=move |word: String| typical.set(word.parse().unwrap_or(Typical::Median))
                    />
                    <button type="button" on:click=toggle>{move || if player.is_playing.get() { "Stop" } else { "Play" }}</button>
                </div>
            </header>
            <div class="columns">{move || tracks.get().into_iter().enumerate().map(pane).collect_view()}</div>
        </section>
    }
}
