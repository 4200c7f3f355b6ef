//! `loadline batch`, against servers and against a shell script that stands in for the Python driver.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::fixture::{Fixture, Shared};
use crate::support::mock::{Mock, Request, stream, with_model_list};
use crate::support::ui::Ui;
use crate::support::{Outcome, TestDir, finish, free_port, number, warning_codes};
use crate::wording;

const SMALL: &str = "--batch-size 2 --repeats 2 --input-tokens 20 --output-tokens 3 --out run";

fn prompts(posts: &[Request]) -> BTreeSet<String> {
    posts.iter().map(|post| post.body["messages"].to_string()).collect()
}

/// A batch of the engines `quick`, `slow` and `again`. The first and the last are one server.
static THREE_ENGINES: Shared<(Outcome, [Mock; 2])> = Shared::new(|| {
    Fixture::new(|dir| {
        let [quick, slow] = [1, 150].map(|wait| Mock::start(move |_| stream(&[wait; 3])));
        let engines = format!("quick={} slow={} again={}", quick.url(), slow.url(), quick.url());
        (dir.run(&format!("batch {engines} {SMALL} --model m --no-probe")).exits(0), [quick, slow])
    })
});

#[test]
fn each_server_gets_the_same_prompts_and_none_twice() {
    let (_, [quick, slow]) = &THREE_ENGINES.value;
    assert_eq!(prompts(&quick.posts()[..6]), prompts(&slow.posts()));
    assert_eq!((quick.posts().len(), prompts(&quick.posts()).len()), (12, 12));
}

#[test]
fn a_row_has_the_tokens_and_the_time_of_its_batch() {
    let rows = THREE_ENGINES.dir().report()["batch"].take();
    let (quick, slow) = (&rows[0], &rows[1]);
    assert!(slow["engine"] == "slow" && slow["batch_size"] == 2 && slow["tokens"] == 6.0, "{slow}");
    assert!((0.44..5.0).contains(&number(&slow["seconds"])) && number(&slow["ratio"]) < 1.0, "{slow}");
    assert_eq!(number(&slow["ratio"]) < 1.0, number(&slow["tps"]) < number(&quick["tps"]), "{rows}");
}

#[test]
fn a_batch_measures_throughput_and_takes_no_slo() {
    THREE_ENGINES.value.0.clone().prints(wording::BATCH_IS_THROUGHPUT);
    THREE_ENGINES.dir().run("report run --slo ttft=1s").exits(2).prints(wording::BATCH_HAS_NO_VERDICTS);
}

#[test]
fn the_vllm_export_of_a_batch_needs_a_step() {
    THREE_ENGINES.dir().run("report run --export vllm").exits(2).prints(wording::BATCH_STEP);
}

#[test]
fn the_report_of_a_batch_is_rebuilt_the_same() {
    let dir = THREE_ENGINES.dir();
    let saved = dir.report();
    assert_eq!(dir.run("report run --json").exits(0).json(), saved);
}

#[test]
fn the_table_of_a_batch_is_exported() {
    let dir = THREE_ENGINES.dir();
    let csv = dir.run("report run --export csv").exits(0).stdout;
    assert!(csv.starts_with(r#""engine","class","batch_size","tps""#));
    assert!(dir.run("report run --export markdown").exits(0).stdout.contains("| slow | 2 |"));
}

#[test]
fn the_saved_plan_of_a_batch_runs_again() {
    let dir = THREE_ENGINES.dir();
    // New servers take the requests, since another test counts those of the fixture's servers.
    let replacements = [(); 2].map(|()| Mock::start(|_| stream(&[1])));
    let mut plan = dir.read("run/plan.toml");
    for (old, new) in THREE_ENGINES.value.1.iter().zip(&replacements) {
        plan = plan.replace(&old.url(), &new.url());
    }
    dir.write("run/plan.toml", &plan);
    assert_eq!(dir.run("run --plan run/plan.toml --json").exits(0).json()["batch"][2]["engine"], "again");
}

/// A batch at two prompt lengths, of the server `a` and of two models on the server `b`.
static TWO_LENGTHS: Shared<[Mock; 2]> = Shared::new(|| {
    Fixture::new(|dir| {
        let [a, b] = [(); 2].map(|()| Mock::start(|_| stream(&[1])));
        let options = "--api-key-env b=B_KEY --engine-option b.model=x,y";
        let flags = "--batch-size 1 --repeats 1 --input-tokens 8,16 --model m --out run";
        let mut command = dir.command(&format!("batch a={} b={} {options} {flags}", a.url(), b.url()));
        finish(command.env("B_KEY", "b-secret-key").env("LOADLINE_API_KEY", "another-key")).exits(0);
        [a, b]
    })
});

#[test]
fn each_server_has_its_own_key_and_model() {
    let [a, b] = &TWO_LENGTHS.value;
    assert!(a.posts().iter().all(|post| !post.head.contains("Bearer") && post.body["model"] == "m"));
    assert!(b.posts().iter().all(|post| post.head.contains("b-secret-key")));
}

#[test]
fn each_option_and_each_length_has_its_own_row() {
    let dir = TWO_LENGTHS.dir();
    let report = dir.report();
    let rows: Vec<_> =
        report["batch"].as_array().unwrap().iter().map(|row| json!([row["engine"], row["class"]])).collect();
    assert_eq!(
        (rows.len(), &rows[2], &rows[3]),
        (6, &json!(["b model=y", "prompt-8"]), &json!(["a", "prompt-16"]))
    );
}

#[test]
fn only_a_batch_takes_several_lengths() {
    let dir = TestDir::new();
    dir.run("run sim --rate 1 --input-tokens 1,024").exits(2).prints(wording::SEVERAL_LENGTHS);
}

#[test]
fn an_engine_that_is_not_there_stops_the_batch_before_any_is_measured() {
    let (dir, up) = (TestDir::new(), Mock::start(|_| stream(&[1])));
    dir.run(&format!("batch a={} gone=127.0.0.1:{} {SMALL} --model m", up.url(), free_port()))
        .exits(1)
        .prints("gone: ");
    dir.run(&format!("batch a={} hf=transformers:m --python ./none {SMALL} --model m", up.url()))
        .exits(1)
        .prints(wording::ENGINE_CANNOT_RUN);
    assert!(up.posts().len() == 2 && !dir.path("run").exists());
}

#[test]
fn a_batch_needs_an_engine() {
    let dir = TestDir::new();
    dir.run("batch").exits(2).prints(wording::NO_ENGINE);
}

#[test]
fn an_option_must_name_an_engine() {
    let dir = TestDir::new();
    dir.run("batch a=sim --engine-option b.x=1").exits(2).prints(wording::UNKNOWN_ENGINE);
}

#[test]
fn a_plan_alone_cannot_make_an_engine_run_code() {
    let dir = TestDir::new();
    for option in ["trust_remote_code = true", "worker_cls = 'some.Class'", "config = {backend = 'x'}"] {
        dir.write("plan.toml", &format!("[[engine]]\nname = 'a'\ntarget = 'vllm:m'\noptions = {{{option}}}"));
        dir.run("run --plan plan.toml").exits(2).prints(wording::UNTRUSTED_OPTION);
        dir.run("batch --plan plan.toml --python ./none").exits(1).prints(wording::CANNOT_RUN_PYTHON);
    }
}

#[test]
fn the_app_loads_no_model_unless_it_was_started_with_a_python() {
    let dir = TestDir::new();
    let reply =
        Ui::start(&dir).post("/api/runs", "engine = [{name = 'a', target = 'vllm:m'}]", json!("none"));
    assert!(reply.status == 400 || reply.status == 422, "{}", reply.status);
    assert!(reply.body.contains(wording::APP_NEEDS_PYTHON), "{}", reply.body);
}

#[test]
fn the_trials_of_all_engines_share_the_limits() {
    let mock = Mock::start(with_model_list(|_| stream(&[0])));
    let engines = ["a", "b", "c"].map(|name| format!("{name}={}", mock.url())).join(" ");
    TestDir::new()
        .run(&format!("batch {engines} --max-requests 2"))
        .exits(2)
        .prints(wording::NO_ROOM_FOR_TRIALS);
    assert_eq!(mock.posts().len(), 2);
}

#[cfg(unix)]
mod in_process {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::support::wait_for;

    const DONE: &str = r#"sleep 0.5; echo '{"done": {"seconds": 0.5, "replies": [
        {"input_tokens": 10, "output_tokens": 3, "times": [0.1, 0.2, 0.3]},
        {"input_tokens": 30, "output_tokens": 3, "times": [0.2, 0.5]}]}}'"#;

    /// Writes a script that stands in for Python. The script reports the packages `missing`, takes a second to load a
    /// model, and runs the shell code `each` for every batch.
    fn python(dir: &TestDir, name: &str, missing: &str, each: &str) {
        let loaded = r#"{"loaded": {"description": "fake 1.0", "settings": {"block_size": 16}}}"#;
        let each = each.replace('\n', "");
        let script = format!(
            "#!/bin/sh\n[ $# = 2 ] && echo '[{missing}]' && exit\nread -r load; echo \"$load\" >>loads; echo noise >&2; sleep 1\n\
             echo '{loaded}'\nwhile read -r batch; do {each}; done\n"
        );
        dir.write(name, &script);
        std::fs::set_permissions(dir.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    #[test]
    fn the_drivers_times_and_settings_are_reported() {
        let dir = TestDir::new();
        python(&dir, "py", "", DONE);
        dir.run(&format!("batch v=vllm:m --engine-option v.max_num_seqs=1,2 --python ./py {SMALL}")).exits(0);
        let (report, loads) = (dir.report(), crate::support::json_lines(&dir.read("loads")));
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
            (dir.read("run/engines.log"), warning_codes(&report).contains(&"not_streamed")),
            ("noise\nnoise\n".into(), false)
        );
    }

    #[test]
    fn a_missing_package_is_named_with_what_to_install() {
        let dir = TestDir::new();
        python(&dir, "py", "\"myvllm\"", DONE);
        dir.run("batch m=minivllm:m --python ./py")
            .exits(1)
            .prints(wording::MISSING_PACKAGE)
            .prints("pip install -e");
    }

    #[test]
    fn an_engine_that_fails_dies_or_hangs_costs_the_others_nothing() {
        for (each, why) in [
            (r#"echo '{"error": "OutOfMemoryError"}'"#, "OutOfMemoryError"),
            ("kill -9 $$", "signal: 9"),
            ("echo what", wording::UNEXPECTED_DRIVER_OUTPUT),
            (":", "--timeout"),
        ] {
            let dir = TestDir::new();
            python(&dir, "bad", "", each);
            python(&dir, "good", "", DONE);
            dir.run(&format!(
                "batch a=vllm:m b=vllm:m --python ./good --python a=./bad --timeout 5s {SMALL}"
            ))
            .exits(1)
            .prints(why);
            let report = dir.report();
            assert!(report["batch"][0]["tps"].is_null() && report["batch"][1]["repeats"] == 2, "{report}");
        }
    }

    #[test]
    fn an_interrupt_keeps_what_was_measured() {
        let dir = TestDir::new();
        python(&dir, "py", "", DONE);
        let mut batch =
            dir.start("batch a=vllm:m b=vllm:m --python ./py --batch-size 2 --repeats 100 --out run");
        wait_for(60, || {
            std::fs::read_to_string(dir.path("run/requests.jsonl"))
                .is_ok_and(|text| text.contains("\"measured\":true"))
        });
        batch.signal("-INT");
        assert_eq!(batch.status_within(60), Some(130));
        assert!(dir.report()["batch"][0]["tps"].is_f64() && dir.read("loads").lines().count() == 1);
    }
}
