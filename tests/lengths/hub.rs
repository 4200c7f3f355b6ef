//! A tokenizer that is named on the hub: its token, its cache, and working offline.

use serde_json::json;

use super::letters;
use crate::support::mock::{Act, Mock, whole, with_header};
use crate::support::{Desk, Outcome, finish};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const TOKEN: &str = "hub-key";

fn tokenizer() -> Vec<Act> {
    with_header(&format!("x-repo-commit: {COMMIT}"), whole(200, &letters(false).parse().unwrap()))
}

fn redirect(location: &str) -> Vec<Act> {
    with_header(&format!("location: {location}"), whole(307, &json!({})))
}

/// A hub with one gated model, `org/new`, which used to be `org/old`.
fn gated_hub() -> Mock {
    Mock::start(|request| match request.head.contains("/org/old/") {
        true => redirect("/org/new/resolve/main/tokenizer.json"),
        false if request.head.contains(&format!("Bearer {TOKEN}")) => tokenizer(),
        false => whole(401, &json!({})),
    })
}

/// A dry run whose home is the desk, with only these variables besides.
fn load(desk: &Desk, hub: &Mock, model: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command =
        desk.command(&format!("run sim --concurrency 1 --requests 1 --dry-run --tokenizer {model}"));
    command.env_clear().env("HOME", desk.path("")).env("HF_ENDPOINT", format!("http://{}", hub.url()));
    finish(command.envs(variables.iter().copied()))
}

#[test]
fn the_token_follows_a_redirect_within_the_hub() {
    load(&Desk::new(), &gated_hub(), "org/old", &[("HF_TOKEN", TOKEN)]).exits(0);
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_server() {
    let storage = Mock::start(|_| tokenizer());
    let location = format!("http://{}/blob", storage.url());
    load(&Desk::new(), &Mock::start(move |_| redirect(&location)), "org/new", &[("HF_TOKEN", TOKEN)])
        .exits(0);
    let requests = storage.requests();
    assert!(!requests.is_empty() && requests.iter().all(|request| !request.head.contains(TOKEN)));
}

#[test]
fn a_saved_token_is_found_where_the_hubs_clients_keep_it() {
    for (file, variables) in [
        (".cache/huggingface/token", &[][..]),
        ("xdg/huggingface/token", &[("XDG_CACHE_HOME", "xdg")]),
        ("hf/token", &[("HF_HOME", "~/hf")]),
        ("secret", &[("HF_TOKEN_PATH", "secret")]),
    ] {
        let desk = Desk::new();
        desk.write(file, &format!("{TOKEN}\r\n"));
        load(&desk, &gated_hub(), "org/new", variables).exits(0);
    }
}

#[test]
fn no_token_is_sent_where_that_is_disabled() {
    let variables = [("HF_TOKEN", TOKEN), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")];
    load(&Desk::new(), &gated_hub(), "org/new", &variables).exits(2).says("HTTP 401");
}

#[test]
fn nothing_is_asked_offline() {
    let hub = gated_hub();
    load(&Desk::new(), &hub, "org/new", &[("HF_HUB_OFFLINE", "TRUE")]).exits(2).says("HF_HUB_OFFLINE");
    assert!(hub.requests().is_empty());
}

#[test]
fn a_download_is_cached_and_then_serves_offline() {
    let (desk, hub) = (Desk::new(), gated_hub());
    load(&desk, &hub, "org/new", &[("HF_TOKEN", TOKEN)]).exits(0);
    assert_eq!(desk.read(".cache/huggingface/hub/models--org--new/refs/main"), COMMIT);
    load(&desk, &hub, "org/new", &[("HF_HUB_OFFLINE", "1")]).exits(0);
    assert_eq!(hub.requests().len(), 1);
}

#[test]
fn a_download_leaves_the_cached_revision_of_a_model_in_place() {
    let desk = Desk::new();
    desk.write("cache/models--org--new/refs/main", "abc");
    load(&desk, &gated_hub(), "org/new", &[("HF_TOKEN", TOKEN), ("HF_HUB_CACHE", "cache")]).exits(0);
    assert_eq!(desk.read("cache/models--org--new/refs/main"), "abc");
}
