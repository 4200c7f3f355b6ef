//! The controls for a plan's files: the upload button, and what the runner found in the files.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::Setting;
use loadline_view::words;

use super::draft::Draft;
use super::inspection::FileCheck;
use crate::browser;

/// What the file in `field` holds, or why it cannot be read.
#[component]
pub fn FileNotes(draft: Draft, field: &'static Setting) -> impl IntoView {
    let check = Memo::new(move |_| draft.files.of(field.name, draft.form.read().current_class()));
    let lines = move || match check.get() {
        None => ().into_any(),
        Some(FileCheck::Reading) => view! { <p class="note">"Reading the file…"</p> }.into_any(),
        Some(FileCheck::Read(Err(problem))) => {
            view! { <p class="error">{words::problem(&problem)}</p> }.into_any()
        }
        Some(FileCheck::Read(Ok(inspection))) => inspection
            .lines
            .into_iter()
            .map(|line| view! { <p class="note">{line}</p> })
            .collect_view()
            .into_any(),
    };
    view! { <div id=format!("{}-findings", field.name) class="findings" role="status">{lines}</div> }
}

/// The errors in the datasets of the classes that are not shown.
#[component]
pub fn HiddenFileErrors(draft: Draft) -> impl IntoView {
    let errors = Memo::new(move |_| {
        let (names, current) = draft.form.with(|form| (form.class_names(), form.current_class()));
        let error = |(class, name): (usize, &String)| match draft.files.of("data", class)? {
            FileCheck::Read(Err(problem)) if class != current => {
                Some(words::problem(&problem.in_class(name)))
            }
            _ => None,
        };
        names.iter().enumerate().filter_map(error).collect::<Vec<_>>()
    });
    move || {
        errors
            .get()
            .into_iter()
            .map(|error| view! { <p class="error hidden-file">{error}</p> })
            .collect_view()
    }
}

/// A button that uploads a file, and puts the file's path on the runner's machine into `field`.
#[component]
pub fn Upload(draft: Draft, field: &'static Setting) -> impl IntoView {
    let (is_sending, problem) = (RwSignal::new(false), RwSignal::new(None::<Invalid>));
    // A failed upload is of no more concern once the field names another file.
    let path = Memo::new(move |_| draft.form.read().get(field.name).to_owned());
    Effect::watch(move || path.get(), move |_, _, _| problem.set(None), false);
    let send = move |input: web_sys::HtmlInputElement| {
        let Some(file) = browser::chosen_file(&input) else { return };
        let class = draft.form.read_untracked().current_class();
        is_sending.set(true);
        spawn_local(async move {
            let sent = draft.runner.upload(&file).await;
            let failure =
                sent.map(|path| draft.form.update(|form| form.set_in(class, field.name, path))).err();
            // The button is gone if the user has chosen another source or kind of run meanwhile.
            problem.try_set(failure.map(|invalid| invalid.at(format_args!("cannot upload {}", file.name()))));
            is_sending.try_set(false);
        });
    };
    view! {
        <label class="button upload">
            {move || if is_sending.get() { "Uploading…" } else { "Upload…" }}
            <input
                type="file"
                id=format!("{}-upload", field.name)
                class="unseen"
                aria-label=format!("{}: upload a file", field.label)
                on:change:target=move |event| send(event.target())
            />
        </label>
        <p class="error" role="alert">{move || problem.get().map(|problem| words::problem(&problem))}</p>
    }
}

/// A button that fills in the lengths of prompts and replies from a saved metrics page of vLLM or SGLang.
#[component]
pub fn LengthsFromMetrics(draft: Draft) -> impl IntoView {
    let problem = RwSignal::new(None::<Invalid>);
    let read = move |input: web_sys::HtmlInputElement| {
        let Some(file) = browser::chosen_file(&input).map(gloo_file::File::from) else { return };
        let class = draft.form.read_untracked().current_class();
        spawn_local(async move {
            let lengths = draft
                .runner
                .lengths(&gloo_file::futures::read_as_text(&file).await.unwrap_or_default())
                .await;
            let filled = lengths.map(|[prompts, replies]| {
                draft.form.update(|form| {
                    form.set_in(class, "input-tokens", prompts);
                    form.set_in(class, "output-tokens", replies);
                })
            });
            problem
                .try_set(filled.err().map(|invalid| invalid.at(format_args!("cannot use {}", file.name()))));
        });
    };
    view! {
        <label class="button upload double" title="Choose a saved copy of the /metrics page of vLLM or SGLang">
            "Take lengths from a metrics page…"
            <input type="file" id="workload-from" class="unseen" on:change:target=move |event| read(event.target()) />
        </label>
        <p class="error" role="alert">{move || problem.get().map(|problem| words::problem(&problem))}</p>
    }
}
