//! Replays a request of the base beside one of each run.

use std::sync::Arc;

use leptos::prelude::*;
use loadline_shared::report::compare::Lineup;
use loadline_shared::summary::Typical;
use loadline_view::replay::Track;

use crate::components::{Replay, Select};

pub fn side_by_side(lineup: Arc<Lineup>) -> Option<impl IntoView> {
    let base = lineup.latest_base().filter(|&base| lineup.base[base].member.api.generates())?;
    let loads = &lineup.base[base].recorded;
    let (load, typical) = (RwSignal::new(loads.last()?.at.clone()), RwSignal::new(Typical::Median));
    let choices: Vec<(String, String)> =
        loads.iter().map(|load| (load.at.clone(), load.at.clone())).collect();
    let tracks = Memo::new(move |_| {
        let base = &lineup.base[base];
        let Some(chosen) = base.recorded.iter().find(|each| each.at == *load.read()) else {
            return Vec::new();
        };
        [base]
            .into_iter()
            .chain(&lineup.runs)
            .filter_map(|run| Track::of_run(run, chosen, typical.get()))
            .collect()
    });
    Some(view! {
        <Replay tracks typical rendering=RwSignal::new(None)>
            <Select label="Load to replay" options=choices value=load choose=move |at: String| load.set(at) />
        </Replay>
    })
}
