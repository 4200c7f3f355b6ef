//! Several TARGETs in one run.

use serde_json::json;

use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::{TestDir, finish, free_port, retry_after_a_stall, sim, warning_codes};

#[test]
fn of_three_replicas_the_one_that_is_twice_as_slow_is_named() {
    let servers = [100, 200, 100].map(|ttft_ms| sim(&format!("--ttft-ms {ttft_ms}")));
    let urls = servers.each_ref().map(|(_, url)| url.trim_start_matches("http://"));
    retry_after_a_stall(|| {
        let dir = TestDir::new();
        dir.run(&format!("run {} --concurrency 4 --requests 48 --output-tokens 1 --out run", urls.join(" ")))
            .exits(0)
            .prints(&format!("The replica {} takes", urls[1]));
        let report = dir.report();
        assert_eq!(warning_codes(&report).iter().filter(|&&code| code == "slow_replica").count(), 1);
        for split in report["steps"][0]["by_replica"].as_array().unwrap() {
            assert!(
                urls.contains(&split["value"].as_str().unwrap()) && split["requests"]["ok"] == 16,
                "{split}"
            );
        }
    });
}

fn replica() -> Mock {
    Mock::start(with_model_list(|_| stream(&[0])))
}

#[test]
fn each_replica_gets_only_the_login_of_its_own_url_and_none_is_saved() {
    let (dir, [first, second]) = (TestDir::new(), [replica(), replica()]);
    let urls = format!("http://{} http://user:second-secret@{}", first.url(), second.url());
    dir.run(&format!("run {urls} --concurrency 1 --requests 4 --out run")).exits(0);
    let has_login =
        |mock: &Mock| Vec::from_iter(mock.posts().iter().map(|post| post.head.contains("Basic ")));
    assert!(!has_login(&first).contains(&true) && has_login(&second) == [true; 3]);
    for file in ["plan.toml", "events.jsonl", "requests.jsonl", "report.json"] {
        assert!(!dir.read(&format!("run/{file}")).contains("second-secret"), "{file}");
    }
}

#[test]
fn a_replica_that_is_down_or_has_another_model_is_named_before_any_load() {
    let (first, other) = (replica(), Mock::start(|_| json_reply(200, &json!({"data": [{"id": "other"}]}))));
    for (second, status) in [(format!("127.0.0.1:{}", free_port()), 1), (other.url(), 2)] {
        TestDir::new()
            .run(&format!("run {} {second} --concurrency 1", first.url()))
            .exits(status)
            .prints(&second);
    }
    assert!(first.posts().is_empty());
}

#[test]
fn a_providers_key_is_not_sent_to_another_server_as_its_replica() {
    // Every request would go to this proxy, so none leaves the machine even if the refusal fails.
    let (dir, proxy) = (TestDir::new(), replica());
    let mut command =
        dir.command("run https://api.openai.com http://gpu-1:8000 --concurrency 1 --requests 1");
    finish(command.env("LOADLINE_API_KEY", "key").env("all_proxy", format!("http://{}", proxy.url())))
        .exits(2)
        .prints("no replica of OpenAI");
    assert!(proxy.requests().is_empty());
}
