//! The way to a server: its URL, TLS, proxies and HTTP/2.

use std::fs;

use serde_json::json;

use crate::support::mock::{Act, Mock, listing, stream, whole, with_header};
use crate::support::{Desk, finish, free_port, number, sim};

const LOAD: &str = "--concurrency 2 --requests 4";

fn secure(desk: &Desk) -> (Mock, String) {
    let (mock, certificate) = Mock::start_secure(listing(|_| stream(&[20, 10])));
    fs::write(desk.path("root.pem"), format!("\u{feff}{}", certificate.replace('\n', "\r\n"))).unwrap();
    let url = format!("https://localhost:{}", mock.port);
    (mock, url)
}

#[test]
fn a_certificate_must_be_trusted_and_of_the_right_name_unless_the_check_is_off() {
    let desk = Desk::new();
    let (mock, url) = secure(&desk);
    for flags in ["", "--model m --no-probe", "--wait 10m"] {
        desk.run(&format!("run {url} {LOAD} {flags}")).exits(1).says("certificate").says("--ca-cert");
    }
    let by_address = format!("run https://{} {LOAD}", mock.url());
    desk.run(&format!("{by_address} --ca-cert root.pem")).exits(1).says("name that the certificate lists");
    assert!(mock.requests().is_empty());
    desk.run(&format!("{by_address} --insecure")).exits(0).says("not checked");
    desk.run(&format!("run {url} {LOAD} --ca-cert root.pem --out run")).exits(0);
    desk.run("run --plan run/plan.toml").exits(0);
}

#[test]
fn a_wrong_certificate_file_scheme_or_version_gets_its_remedy() {
    let desk = Desk::new();
    let ((_mock, url), (_sim, plain)) = (secure(&desk), sim(""));
    fs::write(desk.path("empty.pem"), "hello").unwrap();
    for (arguments, status, says) in [
        (format!("{url} --ca-cert empty.pem"), 2, "holds no certificate"),
        (format!("{url} --ca-cert nowhere.pem"), 2, "nowhere.pem"),
        (format!("{url} --insecure --http2"), 1, "leave out --http2"),
        (url.replace("https", "http"), 1, "HTTP/1.1"),
        (plain.replace("http", "https"), 1, "http://"),
    ] {
        desk.run(&format!("run {arguments} {LOAD}")).exits(status).says(says);
    }
}

#[test]
fn https_is_tunnelled_through_a_proxy_which_sees_no_key() {
    let desk = Desk::new();
    let (server, url) = secure(&desk);
    let port = server.port;
    // The slow connection must show as delay, and not as the server's TTFT.
    let proxy =
        Mock::start(move |request| match request.head.contains("proxy-authorization: Basic bWU6c2VzYW1l") {
            true => vec![Act::Wait(1000), Act::Write("HTTP/1.1 200 OK\r\n\r\n".into()), Act::Tunnel(port)],
            false => whole(407, &json!({})),
        });
    let run = |login: &str, no_proxy: &str| {
        let mut command =
            desk.command(&format!("run {url} {LOAD} --model m --no-probe --ca-cert root.pem --json"));
        command.env("HTTPS_PROXY", format!("http://{login}{}", proxy.url())).env("NO_PROXY", no_proxy);
        finish(command.env("LOADLINE_API_KEY", "sk-the-key"))
    };
    run("", "localhost").exits(0);
    assert!(proxy.requests().is_empty());
    run("", "").exits(1).says("407").says("HTTPS_PROXY");
    let outcome = run("me:sesame@", "").exits(0).says("through the proxy");
    let step = &outcome.json()["steps"][0];
    assert!(number(&step["delay_ms"]["max"]) >= 1000.0 && number(&step["ttft_ms"]["max"]) < 900.0, "{step}");
    assert!(!outcome.stderr.contains("sesame") && !server.posts()[0].head.contains("proxy-"));
    let connect = format!("CONNECT localhost:{port} ");
    assert!(
        proxy.requests().iter().all(|seen| seen.head.starts_with(&connect) && !seen.head.contains("sk-"))
    );
}

#[test]
fn plain_http_is_relayed_by_a_proxy_but_the_simulator_is_not() {
    let (desk, proxy) = (Desk::new(), Mock::start(listing(|_| stream(&[0]))));
    let run =
        |target: &str| finish(desk.command(&format!("run {target} {LOAD}")).env("http_proxy", proxy.url()));
    run("sim").exits(0);
    finish(
        desk.command(&format!("run 127.0.0.1:{} {LOAD}", free_port()))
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
        let desk = Desk::new();
        let mut command = desk.command(&format!("run {} {LOAD} --model m --no-probe", server.url()));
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
    let (desk, server) = (Desk::new(), Mock::start(listing(|_| stream(&[0]))));
    for value in
        ["http://127.0.0.1:80 80", "127.0.0.1:99999", "ftp://127.0.0.1", "http://me:sesame/x@127.0.0.1"]
    {
        let outcome = finish(desk.command(&format!("run {} {LOAD}", server.url())).env("ALL_PROXY", value));
        assert!(!outcome.exits(2).says("ALL_PROXY").stderr.contains("sesame"));
    }
    assert!(server.requests().is_empty());
}

#[test]
fn http2_carries_long_prompts_and_many_requests_at_once() {
    let (desk, (_sim, url)) = (Desk::new(), sim(""));
    let flags =
        "--http2 --concurrency 300 --requests 600 --output-tokens 4 --input-tokens 8..20000 --out run";
    desk.run(&format!("run {url} {flags}")).exits(0);
    assert!(
        desk.records()
            .iter()
            .all(|record| record["chunks"] == 4 && record["input_tokens"] == record["planned_input_tokens"])
    );
    let old = Mock::start(|_| whole(505, &json!({})));
    desk.run(&format!("run {} --http2 {LOAD}", old.url())).exits(1).says("HTTP/2");
}

#[test]
fn ipv6_works_where_the_machine_has_it() {
    if std::net::TcpListener::bind("[::1]:0").is_ok() {
        let mock = Mock::start_at("[::1]:0", listing(|_| stream(&[0])));
        Desk::new().run(&format!("run [::1]:{} {LOAD}", mock.port)).exits(0);
        assert!(mock.posts()[0].head.contains(&format!("host: [::1]:{}\r\n", mock.port)));
    }
}

#[test]
fn an_azure_deployment_needs_only_its_url_and_key() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[0])));
    let path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21";
    finish(desk.command(&format!("run {}{path} {LOAD}", mock.url())).env("LOADLINE_API_KEY", "abc123"))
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
    let elsewhere = Mock::start(listing(|_| stream(&[0])));
    let location = format!("location: http://{}/v1?key=1", elsewhere.url());
    let mock = Mock::start(move |_| with_header(&location, whole(308, &json!({}))));
    for flags in ["", "--model m", "--model m --no-probe"] {
        Desk::new()
            .run(&format!("run {} {LOAD} {flags}", mock.url()))
            .exits(1)
            .says(&elsewhere.url())
            .says("never followed");
    }
    assert!(elsewhere.requests().is_empty());
}
