//! The browser app. It only draws and handles input. Every figure comes from `loadline-shared`, and every sentence
//! about a run from `loadline-view`.

mod address;
mod browser;
mod components;
mod connection;
mod pages;

use leptos::prelude::*;

use crate::browser::SavedPage;

fn main() {
    std::panic::set_hook(Box::new(|panic| leptos::logging::error!("{panic}")));
    match SavedPage::find() {
        Some(page) => mount_to_body(|| view! { <main><pages::Saved page /></main> }),
        None => mount_to_body(pages::Served),
    }
}
