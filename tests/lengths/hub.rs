//! A tokenizer that is named on the hub: its token, its cache, and working offline.

use serde_json::json;

use super::letters;
use crate::support::mock::{Action, Mock, json_reply, with_header};
use crate::support::{Outcome, TestDir, finish};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const TOKEN: &str = "hub-key";

fn tokenizer() -> Vec<Action> {
    with_header(&format!("x-repo-commit: {COMMIT}"), json_reply(200, &letters(false).parse().unwrap()))
}

fn redirect(location: &str) -> Vec<Action> {
    with_header(&format!("location: {location}"), json_reply(307, &json!({})))
}

/// A hub with one gated model, `org/new`, which used to be `org/old`.
fn gated_hub() -> Mock {
    Mock::start(|request| match request.head.contains("/org/old/") {
        true => redirect("/org/new/resolve/main/tokenizer.json"),
        false if request.head.contains(&format!("Bearer {TOKEN}")) => tokenizer(),
        false => json_reply(401, &json!({})),
    })
}

/// A dry run whose `HOME` is the test's directory, and whose only other variables are `variables`.
fn load(dir: &TestDir, hub: &Mock, model: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command =
        dir.command(&format!("run sim --concurrency 1 --requests 1 --dry-run --tokenizer {model}"));
    command.env_clear().env("HOME", dir.path("")).env("HF_ENDPOINT", format!("http://{}", hub.url()));
    finish(command.envs(variables.iter().copied()))
}

#[test]
fn the_token_follows_a_redirect_within_the_hub() {
    load(&TestDir::new(), &gated_hub(), "org/old", &[("HF_TOKEN", TOKEN)]).exits(0);
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_server() {
    let storage = Mock::start(|_| tokenizer());
    let location = format!("http://{}/blob", storage.url());
    load(&TestDir::new(), &Mock::start(move |_| redirect(&location)), "org/new", &[("HF_TOKEN", TOKEN)])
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
        let dir = TestDir::new();
        dir.write(file, &format!("{TOKEN}\r\n"));
        load(&dir, &gated_hub(), "org/new", variables).exits(0);
    }
}

#[test]
fn no_token_is_sent_where_that_is_disabled() {
    let variables = [("HF_TOKEN", TOKEN), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")];
    load(&TestDir::new(), &gated_hub(), "org/new", &variables).exits(2).prints("HTTP 401");
}

#[test]
fn nothing_is_asked_offline() {
    let hub = gated_hub();
    load(&TestDir::new(), &hub, "org/new", &[("HF_HUB_OFFLINE", "TRUE")]).exits(2).prints("HF_HUB_OFFLINE");
    assert!(hub.requests().is_empty());
}

#[test]
fn a_download_is_cached_and_then_serves_offline() {
    let (dir, hub) = (TestDir::new(), gated_hub());
    load(&dir, &hub, "org/new", &[("HF_TOKEN", TOKEN)]).exits(0);
    assert_eq!(dir.read(".cache/huggingface/hub/models--org--new/refs/main"), COMMIT);
    load(&dir, &hub, "org/new", &[("HF_HUB_OFFLINE", "1")]).exits(0);
    assert_eq!(hub.requests().len(), 1);
}

#[test]
fn a_download_leaves_the_cached_revision_of_a_model_in_place() {
    let dir = TestDir::new();
    dir.write("cache/models--org--new/refs/main", "abc");
    load(&dir, &gated_hub(), "org/new", &[("HF_TOKEN", TOKEN), ("HF_HUB_CACHE", "cache")]).exits(0);
    assert_eq!(dir.read("cache/models--org--new/refs/main"), "abc");
}
