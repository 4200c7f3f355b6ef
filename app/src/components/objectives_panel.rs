//! The panel that changes the objectives by which several runs are judged.

use leptos::prelude::*;
use loadline_shared::plan::endpoint::Api;
use loadline_view::edit::{self, Classes};
use loadline_view::form::Rules;

use super::objectives::Objectives;
use super::select::Select;
use crate::browser;

/// Other objectives mean judging every request of every run again, so the page waits for a pause in the typing.
pub const TYPING_PAUSE_MS: u32 = 250;

/// The objectives that the shown figures were judged by.
#[derive(Clone, PartialEq)]
pub struct Judged {
    pub api: Api,
    pub classes: Classes,
    /// Whether these are the objectives that apply while none are chosen.
    pub is_original: bool,
}

/// The editor of the objectives that all runs are judged by. `slo` has the chosen ones as `--slo` takes them, and
/// `choose` changes that. `refusal` says why the runs cannot be judged again, if that is so.
#[component]
pub fn ObjectivesPanel(
    judged: Memo<Option<Judged>>,
    slo: Signal<String>,
    choose: impl Fn(String) + Copy + Send + Sync + 'static,
    note: &'static str,
    refusal: Option<&'static str>,
) -> impl IntoView {
    let classes = judged.get_untracked().map(|judged| judged.classes).unwrap_or_default();
    let options: Vec<(String, String)> =
        classes.iter().map(|(name, _)| (name.clone(), format!("Class {name}"))).collect();
    let class = RwSignal::new(classes.first().map(|(name, _)| name.clone()).unwrap_or_default());
    let (in_force, rules) = (StoredValue::new(classes), RwSignal::new(Rules::default()));
    // The objectives that apply while none are chosen, once they are known.
    let original = StoredValue::new(None::<Classes>);
    let show_class = move || {
        let all = in_force.read_value();
        let shown = all.iter().find(|(name, _)| *name == class.get_untracked());
        rules.set(Rules::of(shown.and_then(|(_, slo)| slo.as_ref())));
    };
    show_class();
    // The objectives also change by a reset, or by a new address.
    Effect::new(move || {
        let Some(Judged { classes, is_original, .. }) = judged.get() else { return };
        if is_original {
            original.set_value(Some(classes.clone()));
        }
        if classes != *in_force.read_value() {
            in_force.set_value(classes);
            show_class();
        }
    });
    Effect::new(move || {
        let (typed, mut all) = (rules.read().in_force(), in_force.get_value());
        all.iter_mut()
            .filter(|(name, _)| *name == class.get_untracked())
            .for_each(|(_, slo)| slo.clone_from(&typed));
        if all != *in_force.read_value() {
            let is_original = original.read_value().as_ref() == Some(&all);
            choose(if is_original { String::new() } else { edit::chosen_slo(&all) });
            in_force.set_value(all);
        }
    });
    let choose_class = move |name: String| {
        class.set(name);
        show_class();
    };
    let reset = move |_| {
        browser::focus("#add-objective");
        show_class();
        choose(String::new());
    };
    let api = Memo::new(move |_| judged.read().as_ref().map(|judged| judged.api).unwrap_or_default());
    let note = refusal.map_or(note.into(), |refusal| {
        format!("These runs are too large for the page to judge them again. {refusal}.").replace('`', "")
    });
    view! {
        <section class="panel stack" aria-labelledby="slo">
            <div><h2 id="slo">"Objectives (SLO)"</h2><p class="note">{note}</p></div>
            {(options.len() > 1).then(|| view! { <Select label="Class" options value=class choose=choose_class /> })}
            <fieldset class="stack" disabled=refusal.is_some()><Objectives rules api applies_at_once=true /></fieldset>
            <Show when=move || !slo.read().is_empty()>
                <button type="button" on:click=reset>"Reset the objectives"</button>
            </Show>
        </section>
    }
}
