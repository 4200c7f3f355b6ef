//! How a server is reached: its URL, TLS, proxies and HTTP/2.

use std::fs;

use serde_json::json;

use crate::support::mock::{Action, Mock, json_reply, stream, with_header, with_model_list};
use crate::support::{Outcome, TestDir, finish, free_port, number, retry_after_a_stall, sim};
use crate::wording;

const LOAD: &str = "--concurrency 2 --requests 4";

/// Starts an HTTPS server, and writes its certificate to `root.pem` as a Windows editor would save it.
fn secure_server(dir: &TestDir) -> (Mock, String) {
    let (mock, certificate) = Mock::start_secure(with_model_list(|_| stream(&[20, 10])));
    fs::write(dir.path("root.pem"), format!("\u{feff}{}", certificate.replace('\n', "\r\n"))).unwrap();
    let url = format!("https://localhost:{}", mock.port);
    (mock, url)
}

#[test]
fn an_untrusted_certificate_is_refused() {
    let dir = TestDir::new();
    let (mock, url) = secure_server(&dir);
    for flags in ["", "--model m --no-probe", "--wait 10m"] {
        dir.run(&format!("run {url} {LOAD} {flags}")).exits(1).prints("certificate").prints("--ca-cert");
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    let dir = TestDir::new();
    let (mock, _) = secure_server(&dir);
    dir.run(&format!("run https://{} {LOAD} --ca-cert root.pem", mock.url()))
        .exits(1)
        .prints(wording::WRONG_CERTIFICATE_NAME);
    assert!(mock.requests().is_empty());
}

#[test]
fn insecure_takes_any_certificate_with_a_note() {
    let dir = TestDir::new();
    let (mock, _) = secure_server(&dir);
    dir.run(&format!("run https://{} {LOAD} --insecure", mock.url()))
        .exits(0)
        .prints(wording::CERTIFICATE_NOT_CHECKED);
}

#[test]
fn a_given_authority_is_trusted_and_saved_in_the_plan() {
    let dir = TestDir::new();
    let (_mock, url) = secure_server(&dir);
    dir.run(&format!("run {url} {LOAD} --ca-cert root.pem --out run")).exits(0);
    dir.run("run --plan run/plan.toml").exits(0);
}

#[test]
fn a_wrong_certificate_file_scheme_or_version_gets_its_remedy() {
    let dir = TestDir::new();
    let ((_mock, url), (_sim, plain)) = (secure_server(&dir), sim(""));
    fs::write(dir.path("empty.pem"), "hello").unwrap();
    for (arguments, status, message) in [
        (format!("{url} --ca-cert empty.pem"), 2, wording::NO_CERTIFICATE),
        (format!("{url} --ca-cert nowhere.pem"), 2, "nowhere.pem"),
        (format!("{url} --insecure --http2"), 1, wording::NO_HTTP2),
        (url.replace("https", "http"), 1, "HTTP/1.1"),
        (plain.replace("http", "https"), 1, "http://"),
    ] {
        dir.run(&format!("run {arguments} {LOAD}")).exits(status).prints(message);
    }
}

/// A run over HTTPS, with a proxy that wants the login `me:sesame` and takes a second to connect.
struct Tunnelled {
    outcome: Outcome,
    server: Mock,
    proxy: Mock,
}

fn tunnelled(login: &str, no_proxy: &str) -> Tunnelled {
    let dir = TestDir::new();
    let (server, url) = secure_server(&dir);
    let port = server.port;
    let proxy =
        Mock::start(move |request| match request.head.contains("proxy-authorization: Basic bWU6c2VzYW1l") {
            true => vec![
                Action::Wait(1000),
                Action::Write("HTTP/1.1 200 OK\r\n\r\n".into()),
                Action::Tunnel(port),
            ],
            false => json_reply(407, &json!({})),
        });
    let mut command =
        dir.command(&format!("run {url} {LOAD} --model m --no-probe --ca-cert root.pem --json"));
    command.env("HTTPS_PROXY", format!("http://{login}{}", proxy.url())).env("NO_PROXY", no_proxy);
    let outcome = finish(command.env("LOADLINE_API_KEY", "sk-the-key"));
    let connect = format!("CONNECT localhost:{port} ");
    for request in proxy.requests() {
        assert!(request.head.starts_with(&connect) && !request.head.contains("sk-"), "{}", request.head);
    }
    Tunnelled { outcome, server, proxy }
}

#[test]
fn no_proxy_bypasses_the_tunnel() {
    let Tunnelled { outcome, proxy, .. } = tunnelled("", "localhost");
    outcome.exits(0);
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_proxy_that_wants_a_login_is_named() {
    tunnelled("", "").outcome.exits(1).prints("407").prints("HTTPS_PROXY");
}

#[test]
fn the_proxys_login_goes_only_to_the_proxy() {
    let Tunnelled { outcome, server, .. } = tunnelled("me:sesame@", "");
    assert!(!outcome.exits(0).prints(wording::VIA_PROXY).stderr.contains("sesame"));
    assert!(!server.posts()[0].head.contains("proxy-"));
}

#[test]
fn a_slow_tunnel_is_delay_and_not_ttft() {
    retry_after_a_stall(|| {
        let step = &tunnelled("me:sesame@", "").outcome.exits(0).json()["steps"][0];
        assert!(
            number(&step["delay_ms"]["max"]) >= 1000.0 && number(&step["ttft_ms"]["max"]) < 900.0,
            "{step}"
        );
    });
}

#[test]
fn plain_http_is_relayed_by_a_proxy_but_the_simulator_is_not() {
    let (dir, proxy) = (TestDir::new(), Mock::start(with_model_list(|_| stream(&[0]))));
    let run =
        |target: &str| finish(dir.command(&format!("run {target} {LOAD}")).env("http_proxy", proxy.url()));
    run("sim").exits(0);
    finish(
        dir.command(&format!("run 127.0.0.1:{} {LOAD}", free_port()))
            .env("http_proxy", proxy.url())
            .env("no_proxy", "*"),
    )
    .exits(1);
    assert!(proxy.requests().is_empty());
    run("localhost:1").exits(0);
    assert!(proxy.posts()[0].head.starts_with("POST http://localhost:1/v1/chat/completions "));
}

#[test]
fn a_proxy_variable_in_lower_case_comes_first_and_a_blank_one_is_unset() {
    let (server, proxy) = (Mock::start(|_| stream(&[0])), Mock::start(|_| stream(&[0])));
    let is_proxied = |variables: &[(&str, &str)]| {
        let before = proxy.posts().len();
        let dir = TestDir::new();
        let mut command = dir.command(&format!("run {} {LOAD} --model m --no-probe", server.url()));
        finish(command.envs(variables.iter().copied())).exits(0);
        proxy.posts().len() > before
    };
    let url = &*proxy.url();
    assert!(is_proxied(&[("http_proxy", url), ("HTTP_PROXY", "")]));
    assert!(is_proxied(&[("http_proxy", " "), ("HTTP_PROXY", url)]));
    assert!(is_proxied(&[("all_proxy", url), ("no_proxy", "other"), ("NO_PROXY", "*")]));
    assert!(!is_proxied(&[("http_proxy", url), ("no_proxy", "other 127.0.0.1"), ("NO_PROXY", "other")]));
    assert!(!is_proxied(&[("http_proxy", url), ("no_proxy", ""), ("NO_PROXY", "other,*")]));
    assert!(!is_proxied(&[("http_proxy", "not a proxy"), ("no_proxy", "127.0.0.0/8")]));
}

#[test]
fn a_proxy_variable_that_cannot_be_read_is_refused_without_being_quoted() {
    let (dir, server) = (TestDir::new(), Mock::start(with_model_list(|_| stream(&[0]))));
    for value in
        ["http://127.0.0.1:80 80", "127.0.0.1:99999", "ftp://127.0.0.1", "http://me:sesame/x@127.0.0.1"]
    {
        let outcome = finish(dir.command(&format!("run {} {LOAD}", server.url())).env("ALL_PROXY", value));
        assert!(!outcome.exits(2).prints("ALL_PROXY").stderr.contains("sesame"));
    }
    assert!(server.requests().is_empty());
}

#[test]
fn http2_carries_long_prompts_and_many_requests_at_once() {
    let (dir, (_sim, url)) = (TestDir::new(), sim(""));
    let flags =
        "--http2 --concurrency 300 --requests 600 --output-tokens 4 --input-tokens 8..20000 --out run";
    dir.run(&format!("run {url} {flags}")).exits(0);
    assert!(
        dir.records()
            .iter()
            .all(|record| record["chunks"] == 4 && record["input_tokens"] == record["planned_input_tokens"])
    );
}

#[test]
fn a_server_without_http2_fails_the_run() {
    let dir = TestDir::new();
    let old = Mock::start(|_| json_reply(505, &json!({})));
    dir.run(&format!("run {} --http2 {LOAD}", old.url())).exits(1).prints("HTTP/2");
}

#[test]
fn ipv6_works_where_the_machine_has_it() {
    if std::net::TcpListener::bind("[::1]:0").is_ok() {
        let mock = Mock::start_at("[::1]:0", with_model_list(|_| stream(&[0])));
        TestDir::new().run(&format!("run [::1]:{} {LOAD}", mock.port)).exits(0);
        assert!(mock.posts()[0].head.contains(&format!("host: [::1]:{}\r\n", mock.port)));
    }
}

#[test]
fn an_azure_deployment_needs_only_its_url_and_key() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[0])));
    let path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21";
    finish(dir.command(&format!("run {}{path} {LOAD}", mock.url())).env("LOADLINE_API_KEY", "abc123"))
        .exits(0);
    for request in mock.posts() {
        assert!(
            request.head.starts_with(&format!("POST {path} "))
                && request.head.contains("\napi-key: abc123\r")
        );
        assert_eq!(request.body["model"], "mine");
    }
}

#[test]
fn a_redirect_is_named_and_never_followed() {
    let elsewhere = Mock::start(with_model_list(|_| stream(&[0])));
    let location = format!("location: http://{}/v1?key=1", elsewhere.url());
    let mock = Mock::start(move |_| with_header(&location, json_reply(308, &json!({}))));
    for flags in ["", "--model m", "--model m --no-probe"] {
        TestDir::new()
            .run(&format!("run {} {LOAD} {flags}", mock.url()))
            .exits(1)
            .prints(&elsewhere.url())
            .prints(wording::REDIRECT_NOT_FOLLOWED);
    }
    assert!(elsewhere.requests().is_empty());
}
