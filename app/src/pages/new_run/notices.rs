//! The notices above the form: another run that is in the way, and credentials that have to be typed again.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_view::protocol::{ApiKey, WaitingStart};

use super::blocker::Blocker;
use super::draft::Draft;
use crate::address;
use crate::components::Icon;

#[component]
pub fn BlockerNotice(draft: Draft) -> impl IntoView {
    let cancel = move |id: String| {
        spawn_local(async move {
            if let Err(problem) = draft.runner.cancel_waiting(&id).await {
                draft.refuse(problem);
            }
            draft.look_for_blocker().await;
        })
    };
    let blocker = Memo::new(move |_| draft.blocker.get());
    move || {
        blocker.get().map(|blocker| match blocker {
            Blocker::Running { name, title } => view! {
                <p class="notice" id="running" role="status">
                    <Icon kind="warn" />
                    <span><b>"A run is going: "<a href=address::of_run(&name)>{title}</a>"."</b>" You can start another when it ends."</span>
                </p>
            }
            .into_any(),
            Blocker::Waiting(WaitingStart { id, title, .. }) => view! {
                <p class="notice" id="waiting" role="status">
                    <Icon kind="warn" />
                    <span><b>"A run is waiting for its server: "{title}"."</b>" Cancel it if you want to start another."</span>
                    <button type="button" on:click=move |_| cancel(id.clone())>"Cancel it"</button>
                </p>
            }
            .into_any(),
        })
    }
}

#[component]
pub fn CredentialNotices(draft: Draft) -> impl IntoView {
    let missing = Memo::new(move |_| draft.form.read().missing_secrets(&draft.key.read()));
    let dismiss = move |_| draft.form.update(|form| form.set_missing_secrets(Vec::new()));
    let are_cleared = move || {
        draft.has_dropped_keys.get() && draft.key.get() == ApiKey::None && !draft.form.read().has_secrets()
    };
    view! {
        <Show when=move || !missing.read().is_empty()>
            <p class="notice" id="missing-secrets" role="status">
                <Icon kind="warn" />
                <span>
                    <b>"Type again: "{move || missing.read().join(", ")}"."</b>
                    " loadline never saves credentials. The fields for the API key and for headers are under Advanced."
                </span>
                <button type="button" class="plain" on:click=dismiss>"Dismiss"</button>
            </p>
        </Show>
        <Show when=are_cleared>
            <p class="notice" id="cleared-secrets" role="status">
                <Icon kind="warn" />
                <span><b>"The API key and any secret headers have been cleared,"</b>" because they were for another server."</span>
                <button type="button" class="plain" on:click=move |_| draft.has_dropped_keys.set(false)>"Dismiss"</button>
            </p>
        </Show>
    }
}
