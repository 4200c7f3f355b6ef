//! Credentials and control characters never reach the output or the run folder.

use std::fs;

use serde_json::json;

use crate::exports::snapshot;
use crate::support::mock::{Action, Mock, Request, json_reply, stream, with_header};
use crate::support::{Outcome, TestDir, finish};

/// Checks that no secret is in the output, in a file, or in the data that the page has packed.
#[track_caller]
fn assert_clean(dir: &TestDir, outcome: Outcome) {
    let files = fs::read_dir(dir.path("run")).into_iter().flatten();
    let mut texts: Vec<String> =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    if let Ok(page) = fs::read_to_string(dir.path("run/report.html")) {
        texts.push(format!("{:?}", snapshot(&page)));
    }
    for text in texts.into_iter().chain([outcome.stdout, outcome.stderr]) {
        // `bWU6c2VzYW1l` is the Base64 of the URL's login.
        for secret in ["sesame", "bWU6c2VzYW1l", "\u{1b}"] {
            assert!(!text.contains(secret), "{secret} in {text:.2000}");
        }
    }
}

fn echo(request: &Request) -> String {
    format!("\u{1b}[2J bad: {} {}", request.body, request.head)
}

#[test]
fn no_credential_or_control_character_gets_out_wherever_the_server_echoes_it() {
    let scripts: [fn(&Request) -> Vec<Action>; 5] = [
        |request| json_reply(401, &json!({"error": echo(request)})),
        |request| json_reply(200, &json!({"error": {"message": request.head}})),
        |request| json_reply(200, &json!({"choices": request.head})),
        |request| {
            json_reply(
                200,
                &json!({"choices": [{"message": {"content": "a"}, "finish_reason": request.head}]}),
            )
        },
        |request| with_header(&format!("server: {}", request.head.replace("\r\n", " ")), stream(&[0])),
    ];
    for mock in scripts.map(Mock::start) {
        for flags in ["", "--model m", "--model m --no-probe"] {
            let dir = TestDir::new();
            let url = format!(
                "me:sesame0@{}/sk-sesame-of-the-key/v1?key=sesame1&k=0123sesame7&code=a/sesame2",
                mock.url()
            );
            let headers =
                "--header Api-Key:sesame3 --header X-Other:sk-sesame-of-the-key --header Cookie:id=sesame4";
            let body =
                r#"--input-tokens 1 --extra-body {"api_key":"sesame5","hf_token":"hf_0123456sesame6"}"#;
            let mut command =
                dir.command(&format!("run {url} {headers} {body} --rate 9 --requests 1 --out run {flags}"));
            let outcome = finish(command.env("LOADLINE_API_KEY", "sk-sesame-of-the-key"));
            assert!(outcome.status < 2, "{}", outcome.stderr);
            assert_clean(&dir, outcome);
        }
        assert!(
            mock.requests()
                .iter()
                .all(|request| request.head.contains("authorization: Basic bWU6c2VzYW1lMA=="))
        );
    }
}

#[test]
fn a_credential_in_the_wrong_place_is_not_repeated_by_the_error() {
    let dir = TestDir::new();
    fs::write(dir.path("plan.toml"), "target.headers = 'Authorization: Bearer sesame'").unwrap();
    for arguments in [
        "--plan plan.toml",
        "sim --header Authorization: sesame",
        "sim --api-key-env sesame",
        "http://me:sesame@",
    ] {
        assert_clean(&dir, dir.run(&format!("run --rate 1 {arguments}")).exits(2));
    }
}

#[test]
fn a_mistyped_extra_body_is_not_repeated_by_the_error() {
    let dir = TestDir::new();
    dir.write("plan.toml", "[[class]]\nextra_body = '\"sesame\"'");
    for flags in [r#"--extra-body {"api_key":"sesame""#, r#"--extra-body "sesame""#, "--plan plan.toml"] {
        assert_clean(&dir, dir.run(&format!("run sim --rate 1 {flags}")).exits(2));
    }
}

#[test]
fn a_value_that_looks_like_a_key_is_not_saved_under_any_header() {
    let dir = TestDir::new();
    let headers = "--header X-Tenant:q7sesame29mKpL --header X-Model:llama-3-70b";
    assert_clean(&dir, dir.run(&format!("run sim --rate inf --requests 1 {headers} --out run")).exits(0));
    assert!(dir.read("run/plan.toml").contains("llama-3-70b"));
}
