//! `loadline batch`, against servers and against a shell script that stands in for the Python driver.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::mock::{Mock, Request, listing, stream};
use crate::support::ui::Ui;
use crate::support::{Desk, finish, free_port, number, warning_codes};

const SMALL: &str = "--batch-size 2 --repeats 2 --input-tokens 20 --output-tokens 3 --out run";

fn prompts(posts: &[Request]) -> BTreeSet<String> {
    posts.iter().map(|post| post.body["messages"].to_string()).collect()
}

#[test]
fn each_server_gets_the_same_prompts_and_none_twice() {
    let (desk, [quick, slow]) = (Desk::new(), [1, 150].map(|wait| Mock::start(move |_| stream(&[wait; 3]))));
    let engines = format!("quick={} slow={} again={}", quick.url(), slow.url(), quick.url());
    desk.run(&format!("batch {engines} {SMALL} --model m --no-probe"))
        .exits(0)
        .says("throughput, not latency");
    assert_eq!(prompts(&quick.posts()[..6]), prompts(&slow.posts()));
    assert_eq!((quick.posts().len(), prompts(&quick.posts()).len()), (12, 12));
    let report = desk.report();
    let slow = &report["batch"][1];
    assert!(slow["engine"] == "slow" && slow["batch_size"] == 2 && slow["tokens"] == 6.0, "{slow}");
    assert!((0.44..5.0).contains(&number(&slow["seconds"])) && number(&slow["ratio"]) < 1.0, "{slow}");
    desk.run("report run --slo ttft=1s").exits(2).says("no verdicts");
    desk.run("report run --export vllm").exits(2).says("--step 'again, batch of 2, repeat 2'");
    assert_eq!(desk.run("report run --json").exits(0).json(), report);
    assert!(
        desk.run("report run --export csv")
            .exits(0)
            .stdout
            .starts_with("\"engine\",\"class\",\"batch_size\",\"tps\"")
    );
    assert!(desk.run("report run --export markdown").exits(0).stdout.contains("| slow | 2 |"));
    assert_eq!(desk.run("run --plan run/plan.toml --json").exits(0).json()["batch"][2]["engine"], "again");
}

#[test]
fn a_server_has_its_own_key_and_model_and_each_length_its_own_rows() {
    let (desk, [a, b]) = (Desk::new(), [(); 2].map(|()| Mock::start(|_| stream(&[1]))));
    let flags = "--api-key-env b=OWN --engine-option b.model=x,y --batch-size 1 --repeats 1 --input-tokens 8,16 --model m";
    let mut command = desk.command(&format!("batch a={} b={} {flags} --out run", a.url(), b.url()));
    finish(command.env("OWN", "b-secret-key").env("LOADLINE_API_KEY", "another-key")).exits(0);
    assert!(a.posts().iter().all(|post| !post.head.contains("Bearer") && post.body["model"] == "m"));
    assert!(b.posts().iter().all(|post| post.head.contains("b-secret-key")));
    let report = desk.report();
    let rows: Vec<_> =
        report["batch"].as_array().unwrap().iter().map(|row| json!([row["engine"], row["class"]])).collect();
    assert_eq!(
        (rows.len(), &rows[2], &rows[3]),
        (6, &json!(["b model=y", "prompt-8"]), &json!(["a", "prompt-16"]))
    );
    desk.run("run sim --rate 1 --input-tokens 1,024").exits(2).says("only a batch takes several");
}

#[test]
fn an_engine_that_is_not_there_stops_the_batch_before_any_is_measured() {
    let (desk, up) = (Desk::new(), Mock::start(|_| stream(&[1])));
    desk.run(&format!("batch a={} gone=127.0.0.1:{} {SMALL} --model m", up.url(), free_port()))
        .exits(1)
        .says("gone: ");
    desk.run(&format!("batch a={} hf=transformers:m --python ./none {SMALL} --model m", up.url()))
        .exits(1)
        .says("hf: cannot run ./none");
    assert!(up.posts().len() == 2 && !desk.path("run").exists());
    desk.run("batch").exits(2).says("there is no engine");
    desk.run("batch a=sim --engine-option b.x=1").exits(2).says("\"b\" is not an engine");
}

#[test]
fn a_plan_alone_cannot_make_an_engine_run_code() {
    let desk = Desk::new();
    for option in ["trust_remote_code = true", "worker_cls = 'some.Class'", "config = {backend = 'x'}"] {
        desk.write(
            "plan.toml",
            &format!("[[engine]]\nname = 'a'\ntarget = 'vllm:m'\noptions = {{{option}}}"),
        );
        desk.run("run --plan plan.toml").exits(2).says("If you trust the plan");
        desk.run("batch --plan plan.toml --python ./none").exits(1).says("cannot run ./none");
    }
}

#[test]
fn the_app_loads_no_model_unless_it_was_started_with_a_python() {
    let desk = Desk::new();
    let reply =
        Ui::start(&desk).post("/api/runs", "engine = [{name = 'a', target = 'vllm:m'}]", json!("none"));
    assert!(reply.status == 400 || reply.status == 422, "{}", reply.status);
    assert!(reply.body.contains("ui --python"), "{}", reply.body);
}

#[test]
fn the_trials_of_all_engines_share_the_limits() {
    let mock = Mock::start(listing(|_| stream(&[0])));
    let engines = ["a", "b", "c"].map(|name| format!("{name}={}", mock.url())).join(" ");
    Desk::new()
        .run(&format!("batch {engines} --max-requests 2"))
        .exits(2)
        .says("--max-requests leaves no room");
    assert_eq!(mock.posts().len(), 2);
}

#[cfg(unix)]
mod in_process {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Stdio;

    use super::*;
    use crate::support::{Running, wait_for};

    const DONE: &str = r#"sleep 0.5; echo '{"done": {"seconds": 0.5, "replies": [
        {"input_tokens": 10, "output_tokens": 3, "times": [0.1, 0.2, 0.3]},
        {"input_tokens": 30, "output_tokens": 3, "times": [0.2, 0.5]}]}}'"#;

    /// It takes its time to load, and does `each` for every batch.
    fn python(desk: &Desk, name: &str, missing: &str, each: &str) {
        let loaded = r#"{"loaded": {"description": "fake 1.0", "settings": {"block_size": 16}}}"#;
        let each = each.replace('\n', "");
        let script = format!(
            "#!/bin/sh\n[ $# = 2 ] && echo '[{missing}]' && exit\nread -r load; echo \"$load\" >>loads; echo noise >&2; sleep 1\n\
             echo '{loaded}'\nwhile read -r batch; do {each}; done\n"
        );
        desk.write(name, &script);
        std::fs::set_permissions(desk.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    #[test]
    fn its_own_times_give_the_figures_and_its_settings_are_recorded() {
        let desk = Desk::new();
        python(&desk, "py", "", DONE);
        desk.run(&format!("batch v=vllm:m --engine-option v.max_num_seqs=1,2 --python ./py {SMALL}"))
            .exits(0);
        let (report, loads) = (desk.report(), crate::support::json_lines(&desk.read("loads")));
        let row = &report["batch"][1];
        for (key, truth) in
            [("tps", 6.0 / 0.5), ("prefill_tps", 40.0 / 0.2), ("decode_tps", 4.0 / 0.4), ("ratio", 1.0)]
        {
            assert!((number(&row[key]) / truth - 1.0).abs() < 1e-3, "{key} in {row}");
        }
        assert!(
            row["engine"] == "v max_num_seqs=2"
                && row["options"] == json!({"max_num_seqs": 2})
                && loads[1]["options"] == row["options"]
        );
        assert_eq!(report["meta"]["engines"][0]["settings"]["block_size"], 16);
        assert_eq!(
            (desk.read("run/engines.log"), warning_codes(&report).contains(&"not_streamed")),
            ("noise\nnoise\n".into(), false)
        );
    }

    #[test]
    fn a_missing_package_is_named_with_what_to_install() {
        let desk = Desk::new();
        python(&desk, "py", "\"myvllm\"", DONE);
        desk.run("batch m=minivllm:m --python ./py")
            .exits(1)
            .says("m: ./py has no package myvllm")
            .says("pip install -e");
    }

    #[test]
    fn one_that_fails_dies_or_hangs_costs_the_others_nothing() {
        for (each, why) in [
            (r#"echo '{"error": "OutOfMemoryError"}'"#, "OutOfMemoryError"),
            ("kill -9 $$", "signal: 9"),
            ("echo what", "something else"),
            (":", "--timeout"),
        ] {
            let desk = Desk::new();
            python(&desk, "bad", "", each);
            python(&desk, "good", "", DONE);
            desk.run(&format!(
                "batch a=vllm:m b=vllm:m --python ./good --python a=./bad --timeout 5s {SMALL}"
            ))
            .exits(1)
            .says(why);
            let report = desk.report();
            assert!(report["batch"][0]["tps"].is_null() && report["batch"][1]["repeats"] == 2, "{report}");
        }
    }

    #[test]
    fn an_interrupt_keeps_what_was_measured() {
        let desk = Desk::new();
        python(&desk, "py", "", DONE);
        let mut command =
            desk.command("batch a=vllm:m b=vllm:m --python ./py --batch-size 2 --repeats 100 --out run");
        let mut batch = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_for(60, || {
            std::fs::read_to_string(desk.path("run/requests.jsonl"))
                .is_ok_and(|text| text.contains("\"measured\":true"))
        });
        batch.signal("-INT");
        assert_eq!(batch.status_within(60), Some(130));
        assert!(desk.report()["batch"][0]["tps"].is_f64() && desk.read("loads").lines().count() == 1);
    }
}
