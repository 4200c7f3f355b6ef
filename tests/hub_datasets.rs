//! `--data hf:OWNER/NAME`, against a hub that answers as the source of the hub's crate expects.

use serde_json::{Value, json};

use crate::support::mock::{Action, Mock, Request, json_reply, with_header};
use crate::support::{Outcome, TestDir, finish, json_lines};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const TOKEN: &str = "hub-key";
const FILES: [&str; 5] = [
    "README.md",
    "data/train-00000-of-00002.jsonl",
    "data/train-00001-of-00002.jsonl",
    "data/test.jsonl",
    "my rows.jsonl",
];

fn path(request: &Request) -> &str {
    request.head.split(' ').nth(1).unwrap()
}

/// A storage server whose every file is one row, with the file's path as its prompt.
fn storage() -> Mock {
    Mock::start(|request| {
        let row = json!({"prompt": path(request)});
        with_header(&format!("content-range: bytes 0-0/{}", row.to_string().len()), json_reply(200, &row))
    })
}

/// A hub with the datasets `org/open` and `org/gated`, which redirects each download to `storage`.
fn hub(storage: &Mock) -> Mock {
    let storage = storage.url();
    Mock::start(move |request| -> Vec<Action> {
        let Some((repository, file)) = path(request).split_once("/resolve/main/") else {
            return json_reply(
                200,
                &json!({"sha": COMMIT, "siblings": FILES.map(|file| json!({"rfilename": file}))}),
            );
        };
        if repository != "/datasets/org/open" && !request.head.contains(TOKEN) {
            return json_reply(401, &json!({}));
        }
        let etag = file.replace(['/', '.'], "-");
        let headers = format!(
            "location: http://{storage}/{file}\r\nx-repo-commit: {COMMIT}\r\nx-linked-etag: \"{etag}\""
        );
        with_header(&headers, json_reply(302, &json!({})))
    })
}

/// A dry run whose `HOME` is the test's directory, and whose only other variables are `variables`.
fn load(dir: &TestDir, hub: &Mock, name: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = dir.command("run sim --concurrency 1 --requests 1 --salt none --dry-run --data");
    command
        .arg(format!("hf:{name}"))
        .env_clear()
        .env("HOME", dir.path(""))
        .env("HF_ENDPOINT", format!("http://{}", hub.url()));
    finish(command.envs(variables.iter().copied()))
}

#[track_caller]
fn prompt(outcome: Outcome) -> Value {
    json_lines(&outcome.exits(0).stdout)[0]["messages"][0]["content"].clone()
}

#[test]
fn a_file_is_downloaded_once_into_the_cache_of_the_hubs_clients() {
    let (dir, storage) = (TestDir::new(), storage());
    let hub = hub(&storage);
    assert_eq!(prompt(load(&dir, &hub, "org/open/data/test.jsonl", &[])), "/data/test.jsonl");
    assert!(
        dir.path(&format!(".cache/huggingface/hub/datasets--org--open/snapshots/{COMMIT}/data/test.jsonl"))
            .is_file()
    );
    let asked = hub.requests().len();
    assert_eq!(prompt(load(&dir, &hub, "org/open/data/test.jsonl", &[])), "/data/test.jsonl");
    load(&dir, &hub, "org/open", &[("HF_HUB_OFFLINE", "1")]).exits(0).prints("its file data/test.jsonl");
    load(&dir, &hub, "org/other", &[("HF_HUB_OFFLINE", "1")]).exits(2).prints("HF_HUB_OFFLINE forbids");
    assert_eq!(hub.requests().len(), asked);
}

#[test]
fn a_name_stands_for_one_split_or_is_refused_with_the_choices() {
    let (dir, storage) = (TestDir::new(), storage());
    let hub = hub(&storage);
    load(&dir, &hub, "org/open", &[]).exits(2).prints("data/test.jsonl");
    assert_eq!(
        prompt(load(&dir, &hub, "org/open/data/train", &[]).prints("divided into 2 files")),
        format!("/{}", FILES[1])
    );
    assert_eq!(prompt(load(&dir, &hub, "org/open/my rows.jsonl", &[])), "/my%20rows.jsonl");
}

#[test]
fn the_token_opens_a_gated_dataset_and_never_reaches_the_storage() {
    let (dir, storage) = (TestDir::new(), storage());
    let hub = hub(&storage);
    load(&dir, &hub, "org/gated/data/test.jsonl", &[]).exits(2).prints("HF_TOKEN");
    for name in ["org/gated/data/test", "org/open/data/test"] {
        assert_eq!(prompt(load(&dir, &hub, name, &[("HF_TOKEN", TOKEN)])), "/data/test.jsonl");
        assert_eq!(prompt(load(&dir, &hub, name, &[("HF_HUB_OFFLINE", "1")])), "/data/test.jsonl");
    }
    assert!(storage.requests().iter().all(|request| !request.head.contains(TOKEN)));
}
