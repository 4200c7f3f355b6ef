//! Through a real proxy: nginx, with TLS, with HTTP/2, and with buffering.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use crate::support::mock::certificate;
use crate::support::{Process, TestDir, free_port, number, sim, wait_for, warning_codes};

fn nginx(dir: &TestDir, upstream: &str, settings: &str) -> (Process, String) {
    let ((certificate, key), port) = (certificate(), free_port());
    // As root, nginx looks up a default group that not every system has. As any other user, it ignores `user`.
    let config = format!(
        "user root root; daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
            server {{
                listen 127.0.0.1:{port} ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                keepalive_requests 3;
                location / {{ proxy_pass {upstream}; {settings} }}
            }}
        }}"
    );
    for (name, text) in
        [("cert.pem", certificate.pem()), ("key.pem", key.serialize_pem()), ("nginx.conf", config)]
    {
        fs::write(dir.path(name), text).unwrap();
    }
    let mut command = Command::new("nginx");
    let server =
        Process(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path("")).spawn().unwrap());
    wait_for(30, || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, format!("https://localhost:{port}"))
}

#[test]
#[ignore = "needs nginx"]
fn streams_keep_their_timing_through_nginx_unless_it_buffers_them() {
    let (_sim, upstream) = sim("--ttft-ms 100 --itl-ms 50");
    for (settings, buffers) in
        [("proxy_buffering off;", false), ("proxy_buffering on; proxy_http_version 1.0;", true)]
    {
        let dir = TestDir::new();
        let (_nginx, url) = nginx(&dir, &upstream, settings);
        for version in ["", "--http2"] {
            let flags = "--ca-cert cert.pem --concurrency 2 --requests 16 --output-tokens 8 --json";
            let report = dir.run(&format!("run {url} {flags} {version}")).exits(0).json();
            let step = &report["steps"][0];
            assert!(step["requests"]["ok"] == 16 && report["meta"]["clock"] == "kernel", "{report}");
            assert_eq!(warning_codes(&report).contains(&"buffered_stream"), buffers, "{report}");
            assert_eq!(step["tpot_ms"].is_null(), buffers, "{report}");
            assert!(buffers || number(&step["tpot_ms"]["p50"]) >= 25.0, "{report}");
        }
    }
}
