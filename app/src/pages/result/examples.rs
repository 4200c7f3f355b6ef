//! Replies that failed their checks, from the run's folder.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_view::sheet::{self, Sheet};

use crate::components::FixedSheet;
use crate::connection::Runner;

/// Shows nothing unless the run saved its replies, and some of them failed.
#[component]
pub fn FailingReplies(runner: Runner, name: String) -> impl IntoView {
    let examples = RwSignal::new(None::<Sheet>);
    spawn_local(async move {
        let found = runner.failing_replies(&name).await.unwrap_or_default();
        examples.try_set((!found.is_empty()).then(|| sheet::examples::sheet(&found)));
    });
    move || examples.get().map(|sheet| view! { <FixedSheet sheet /> })
}
