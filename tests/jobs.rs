//! Several processes that make one run.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fixture::{Fixture, Shared};
use crate::support::job::{Job, SECRET};
use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::{
    Outcome, Process, TestDir, finish, free_port, json_lines, number, retry_after_a_stall, sim, wait_for,
    warning_codes, wrapped,
};
use crate::wording;

fn quick_server() -> Mock {
    Mock::start(with_model_list(|_| stream(&[5, 5])))
}

fn values(records: &[Value], key: &str) -> BTreeSet<u64> {
    records.iter().map(|record| record[key].as_u64().unwrap()).collect()
}

/// What a job and a single process sent for one plan.
struct SameRun {
    job_outcome: Outcome,
    job_server: Mock,
    single_server: Mock,
}

/// A job of three tasks in `run`, and the same run from one process in `single`.
static JOB: Shared<SameRun> = Shared::new(|| {
    Fixture::new(|dir| {
        let [job_server, single_server] = [(); 2].map(|()| {
            Mock::start(with_model_list(|request| match request.body.get("ignore_eos") {
                Some(_) => json_reply(400, &json!({"error": "unknown field ignore_eos"})),
                None => stream(&[5, 5]),
            }))
        });
        let flags =
            "--rate 50,100 --requests 31 --input-tokens 8..40 --output-tokens 2..9 --salt s --slo ttft=9s";
        dir.run(&format!("run {} {flags} --out single", single_server.url())).exits(0);
        let job = Job::new(dir, 3, &format!("run {} {flags}", job_server.url()));
        SameRun { job_outcome: job.finish(job.start()).exits(0), job_server, single_server }
    })
});

#[test]
fn a_job_sends_what_one_process_would() {
    let bodies = |mock: &Mock| {
        let mut bodies: Vec<String> = mock.posts().iter().map(|post| post.body.to_string()).collect();
        bodies.sort();
        bodies
    };
    assert_eq!(bodies(&JOB.value.job_server), bodies(&JOB.value.single_server));
}

#[test]
fn requests_are_due_when_they_would_be_in_one_process() {
    let dir = JOB.dir();
    let [job, single] = ["run", "single"].map(|folder| {
        let records = json_lines(&dir.read(&format!("{folder}/requests.jsonl")));
        let first_step = records.iter().filter(|record| record["step"] == 0);
        let mut dues: Vec<f64> = first_step.map(|record| number(&record["due_ms"])).collect();
        dues.sort_by(f64::total_cmp);
        dues.iter().map(|due| due - dues[0]).collect::<Vec<f64>>()
    });
    assert!(job.iter().zip(single).all(|(a, b)| (a - b).abs() < 0.003));
}

#[test]
fn the_tasks_take_conversations_in_turn() {
    let records = JOB.dir().records();
    assert!(records.len() == 62 && values(&records, "id") == (0..62).collect());
    assert!(records.iter().all(|record| record["task"] == record["conversation"].as_u64().unwrap() % 3));
}

#[test]
fn one_report_judges_the_requests_of_all_tasks() {
    let dir = JOB.dir();
    let report = dir.report();
    for step in report["steps"].as_array().unwrap() {
        assert!(step["ttft_ms"]["n"] == 31 && step["verdict"] == "pass", "{step}");
    }
    assert_eq!(dir.run("report run --json").exits(0).json(), report);
}

#[test]
fn the_report_lists_the_tasks() {
    let dir = JOB.dir();
    let report = dir.report();
    let requests: Vec<&Value> =
        report["tasks"].as_array().unwrap().iter().map(|task| &task["requests"]).collect();
    assert_eq!(requests, [22, 20, 20]);
    JOB.value.job_outcome.clone().prints(wording::THREE_TASKS);
    dir.run("report run --export markdown").exits(0).prints("| 2 | node |");
}

#[test]
fn the_plan_of_a_job_does_not_run_outside_a_job() {
    JOB.dir().run("run --plan run/plan.toml").exits(2).prints(wording::NOT_IN_A_JOB);
}

#[test]
fn counts_and_limits_hold_for_the_whole_job_however_its_load_is_split() {
    let trace: String = (0..12).map(|nth| format!("{},8,2\n", nth * 50)).collect();
    for (flags, sent, measured) in [
        ("--concurrency 1,4 --requests 9 --no-probe", 18, 18),
        ("--rate 100 --max-requests 26 --warmup 0s", 26, 25),
        ("--concurrency 1 --max-requests 20 --no-probe", 20, 20),
        ("--rate 100 --input-tokens 8 --output-tokens 2 --max-total-tokens 300 --no-probe", 30, 30),
        ("--trace trace.csv --warmup 170ms --no-probe", 12, 8),
    ] {
        let (dir, mock) = (TestDir::new(), quick_server());
        dir.write("trace.csv", &format!("timestamp_ms,input_tokens,output_tokens\n{trace}"));
        let job = Job::new(&dir, 3, &format!("run {} {flags}", mock.url()));
        job.finish(job.start()).exits(0);
        let recorded = dir.records().iter().filter(|record| record["measured"] == true).count();
        assert_eq!((mock.posts().len(), recorded), (sent, measured), "{flags}");
    }
}

/// Starts three tasks, and waits until the first step has passed and the second is under way.
fn start_run<'a>(dir: &'a TestDir, mock: &Mock) -> (Job<'a>, Vec<Process>) {
    let job =
        Job::new(dir, 3, &format!("run {} --pattern 30:1s,30:10m --slo ttft=9s --no-probe", mock.url()));
    let tasks = job.start();
    let in_second = || dir.read("run/requests.jsonl").matches("\"step\":1,").count();
    wait_for(60, || dir.path("run/requests.jsonl").exists() && in_second() > 60);
    (job, tasks)
}

#[test]
fn a_task_that_is_killed_cut_off_or_evicted_makes_its_step_invalid_and_ends_the_run() {
    for (signal, why) in [
        ("-KILL", wording::CONNECTION_CLOSED),
        ("-STOP", wording::TASK_SILENT),
        ("-TERM", wording::STOPPED_BY_SIGNAL),
    ] {
        let (dir, mock) = (TestDir::new(), quick_server());
        let (job, mut tasks) = start_run(&dir, &mock);
        tasks[2].signal(signal);
        job.outcome(0, &mut tasks[0]).exits(1).prints(wording::TASK_2_LOST).prints(why);
        job.outcome(1, &mut tasks[1]).exits(0);
        let report = dir.report();
        let verdicts: Vec<&Value> =
            report["steps"].as_array().unwrap().iter().map(|step| &step["verdict"]).collect();
        assert!(verdicts == ["pass", "invalid"] && report["status"] == "failed", "{report}");
        assert!(
            report["tasks"][2]["health"] == "lost" && number(&report["steps"][1]["requests"]["ok"]) > 50.0
        );
        assert!(warning_codes(&report).contains(&"task_lost"));
    }
}

#[test]
fn the_time_limit_holds_while_a_task_is_silent() {
    retry_after_a_stall(|| {
        let (dir, mock) = (TestDir::new(), quick_server());
        let job = Job::new(
            &dir,
            2,
            &format!("run {} --rate 40 --duration 1m --max-time 3s --no-probe", mock.url()),
        );
        let mut tasks = job.start();
        wait_for(60, || mock.posts().len() > 20);
        tasks[1].signal("-STOP");
        job.outcome(0, &mut tasks[0]);
        let last = dir.records().iter().map(|record| number(&record["due_ms"])).fold(0.0, f64::max);
        assert!((2000.0..5000.0).contains(&last), "{last}");
    });
}

#[test]
fn a_sweep_sets_the_users_of_every_task() {
    // `shared/tests/logic/end_to_end.rs` checks the capacity of this sweep in virtual time.
    let (dir, (_sim, url)) = (TestDir::new(), sim("--slots 8 --ttft-ms 20 --itl-ms 10"));
    let job = Job::new(&dir, 3, &format!("sweep {url} --output-tokens 8 --effort quick --max-time 15s"));
    job.finish(job.start());
    let (report, records) = (dir.report(), dir.records());
    let steps = report["steps"].as_array().unwrap().iter().enumerate();
    let holds = steps.filter(|(_, step)| step["kind"] == "hold" && number(&step["concurrency"]) >= 3.0);
    let tasks = |(index, _)| {
        values(&records.iter().filter(|record| record["step"] == index).cloned().collect::<Vec<_>>(), "task")
            .len()
    };
    assert_eq!(holds.map(tasks).max(), Some(3), "{report}");
    assert!(number(&report["capacity"]["rps"]) > 0.0, "{report}");
}

#[test]
fn a_task_that_cannot_reach_the_server_fails_the_job_before_any_load() {
    let dir = TestDir::new();
    let flags = format!("run 127.0.0.1:{} --rate 5 --model m --no-probe", free_port());
    let job = Job::new(&dir, 2, &flags);
    job.outcome(0, &mut job.start()[0]).exits(1).prints(wording::TASK_CANNOT_CONNECT);
    assert!(!dir.path("run").exists());
}

#[test]
fn a_task_that_does_not_get_ready_fails_the_job_before_any_load() {
    let (dir, elsewhere) = (TestDir::new(), TestDir::new());
    let flags = format!("run 127.0.0.1:{} --rate 5 --model m --no-probe", free_port());
    // Nothing is ever written to task 1's pipe.
    for dir in [&dir, &elsewhere] {
        finish(Command::new("mkfifo").arg(dir.path("prompts.txt"))).exits(0);
    }
    let job = Job::new(&dir, 2, &format!("{flags} --data prompts.txt --join-timeout 5s"));
    let mut tasks = job.start_with(|rank, command| {
        command.current_dir([&dir, &elsewhere][rank].path(""));
    });
    dir.write("prompts.txt", "one\n");
    job.outcome(0, &mut tasks[0]).exits(1).prints(wording::TASK_NOT_READY);
    assert!(!dir.path("run").exists());
}

#[test]
fn rank_0_catches_a_signal_while_it_waits_for_the_tasks() {
    let dir = TestDir::new();
    let job = Job::new(&dir, 3, "run localhost:1 --rate 5 --join-timeout 10m");
    let mut first = job.spawn(0, &mut job.command(0));
    wait_for(60, || dir.read("0.err").contains(wording::WAITING_FOR_TASKS));
    first.signal("-TERM");
    job.outcome(0, &mut first).exits(130);
}

#[test]
fn a_task_catches_a_signal_while_it_joins() {
    let dir = TestDir::new();
    let job = Job::new(&dir, 3, "run localhost:1 --rate 5 --join-timeout 10m");
    let listener = TcpListener::bind(("127.0.0.1", job.port)).unwrap();
    let mut other = job.spawn(1, &mut job.command(1));
    let _connection = listener.accept().unwrap();
    other.signal("-TERM");
    job.outcome(1, &mut other).exits(1).prints(wording::STOPPED_BY_SIGNAL);
}

#[test]
fn when_rank_0_is_killed_or_cut_off_the_others_stop_sending() {
    for signal in ["-KILL", "-STOP"] {
        let (dir, mock) = (TestDir::new(), quick_server());
        let (job, mut tasks) = start_run(&dir, &mock);
        tasks[0].signal(signal);
        for (rank, task) in tasks.iter_mut().enumerate().skip(1) {
            task.status_within(20);
            job.outcome(rank, task).exits(1).prints(wording::RANK_0_GONE);
        }
        let report = dir.run("report run --json").json();
        assert!(report["status"] == "interrupted" && report["steps"][0]["verdict"] == "pass", "{report}");
    }
}

#[test]
fn a_signal_to_every_task_is_an_interrupt_that_loses_nothing() {
    let (dir, mock) = (TestDir::new(), quick_server());
    let (job, tasks) = start_run(&dir, &mock);
    tasks.iter().for_each(|task| task.signal("-TERM"));
    job.finish(tasks).exits(130);
    let records = dir.records();
    assert!(
        records.len() >= mock.posts().len() && values(&records, "id") == (0..records.len() as u64).collect()
    );
    assert_eq!(dir.report()["steps"][1]["lost_task"], false);
}

#[test]
fn a_task_with_a_wrong_secret_fails_the_job_before_any_load() {
    let (dir, mock) = (TestDir::new(), quick_server());
    let job = Job::new(&dir, 4, &format!("run {} --rate 5 --join-timeout 8s", mock.url()));
    let mut wrong = job.spawn(2, job.command(2).env("LOADLINE_CLUSTER_SECRET", "another"));
    let [mut right, mut first] = [1, 0].map(|rank| job.spawn(rank, &mut job.command(rank)));
    job.outcome(2, &mut wrong).exits(2).prints(wording::WRONG_SECRET);
    job.outcome(0, &mut first).exits(1).prints(wording::TASKS_NEVER_JOINED);
    job.outcome(1, &mut right).exits(1).prints(wording::RANK_0_GONE);
    assert!(mock.requests().is_empty() && !dir.path("run").exists());
}

#[test]
fn a_job_needs_a_secret() {
    let dir = TestDir::new();
    let job = Job::new(&dir, 4, "run localhost:1 --rate 5");
    finish(job.command(0).env_remove("LOADLINE_CLUSTER_SECRET")).exits(2).prints(wording::NO_SECRET);
}

#[test]
fn a_task_gives_up_when_there_is_no_rank_0() {
    let dir = TestDir::new();
    let alone = Job::new(&dir, 2, "run localhost:1 --rate 5 --join-timeout 1s");
    finish(&mut alone.command(1)).exits(1).prints(wording::NO_RANK_0);
}

#[test]
fn a_task_that_would_send_something_else_fails_the_job_before_any_load() {
    let (dir, elsewhere, mock) = (TestDir::new(), TestDir::new(), quick_server());
    dir.write("prompts.txt", "one\n");
    elsewhere.write("prompts.txt", "two\n");
    let job = Job::new(&dir, 2, &format!("run {} --rate 5 --data prompts.txt", mock.url()));
    let (mut seeded, mut moved) = (job.command(1), job.command(1));
    for (cause, other) in [
        (wording::TASK_HAS_ANOTHER_PLAN, seeded.arg("--seed=1")),
        (wording::TASK_HAS_ANOTHER_FILE, moved.current_dir(elsewhere.path(""))),
    ] {
        let mut tasks = [job.spawn(0, &mut job.command(0)), job.spawn(1, other)];
        (0..2).for_each(|rank| drop(job.outcome(rank, &mut tasks[rank]).exits(2).prints(cause)));
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn a_task_whose_dataset_names_another_image_fails_the_job_before_any_load() {
    let (dir, elsewhere, mock) = (TestDir::new(), TestDir::new(), quick_server());
    for (folder, image) in [(&dir, "GIF89a one"), (&elsewhere, "GIF89a two")] {
        folder.write("rows.csv", "prompt,image\nDescribe it,a.gif");
        folder.write("a.gif", image);
    }
    let job = Job::new(&dir, 2, &format!("run {} --rate 5 --data rows.csv --no-probe", mock.url()));
    let mut tasks =
        [job.spawn(0, &mut job.command(0)), job.spawn(1, job.command(1).current_dir(elsewhere.path("")))];
    job.outcome(0, &mut tasks[0]).prints(wording::TASK_HAS_OTHER_MEDIA);
    job.outcome(1, &mut tasks[1]).exits(2);
    assert!(mock.posts().is_empty());
}

/// Relays connections to `port`, and returns its own port and all the bytes that pass. On the way to `port`, it flips
/// a bit of the byte at the offset `changed`.
fn relay(port: u16, changed: Option<usize>) -> (u16, Arc<Mutex<Vec<u8>>>) {
    let (listener, traffic) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (relay_port, kept) = (listener.local_addr().unwrap().port(), traffic.clone());
    let pass = move |mut from: TcpStream, mut to: TcpStream| {
        let changed = changed.filter(|_| to.peer_addr().is_ok_and(|peer| peer.port() == port));
        let (mut passed, mut bytes) = (0, [0; 4096]);
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            if let Some(at) = changed.filter(|at| (passed..passed + length).contains(at)) {
                bytes[at - passed] ^= 1;
            }
            passed += length;
            kept.lock().unwrap().extend(&bytes[..length]);
            let _ = to.write_all(&bytes[..length]);
        }
        let _ = to.shutdown(std::net::Shutdown::Write);
    };
    std::thread::spawn(move || {
        for task in listener.incoming().flatten() {
            let Ok(first) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            for (from, to) in [(task.try_clone().unwrap(), first.try_clone().unwrap()), (first, task)] {
                let pass = pass.clone();
                std::thread::spawn(move || pass(from, to));
            }
        }
    });
    (relay_port, traffic)
}

#[test]
fn a_relay_between_tasks_sees_no_plain_text() {
    let dir = TestDir::new();
    dir.write("prompts.txt", "sesame is what this prompt says\n");
    let mock = Mock::start(with_model_list(|request| json_reply(500, &json!({"error": request.head}))));
    let flags = "--rate 50 --requests 4 --no-probe --data prompts.txt --header x-token:sesame-in-a-header";
    let job = Job::new(&dir, 2, &format!("run {} {flags}", mock.url()));
    let (port, traffic) = relay(job.port, None);
    let tasks = job.start_with(|rank, command| {
        command.env("LOADLINE_API_KEY", format!("sesame-key-of-{rank}"));
        command.env("MASTER_PORT", [job.port, port][rank].to_string());
    });
    job.finish(tasks).exits(1);
    assert_eq!(mock.posts().iter().filter(|post| post.head.contains("Bearer sesame-key-of-1")).count(), 2);
    assert!(dir.records().iter().any(|record| record["task"] == 1 && record["error"]["status"] == 500));
    let text = String::from_utf8_lossy(&traffic.lock().unwrap()).into_owned();
    assert!(text.len() > 1000 && SECRET.contains("sesame"));
    for word in ["sesame", "Prepare", "HTTP 500", "fingerprint", "Records", "version"] {
        assert!(!text.contains(word), "{word}");
    }
}

#[test]
fn a_byte_that_is_changed_on_a_link_loses_the_task() {
    let (dir, mock) = (TestDir::new(), quick_server());
    let job = Job::new(&dir, 2, &format!("run {} --rate 50 --duration 1m --warmup 0 --no-probe", mock.url()));
    let (port, _) = relay(job.port, Some(20_000));
    let mut tasks = job.start_with(|rank, command| {
        command.env("MASTER_PORT", [job.port, port][rank].to_string());
    });
    job.outcome(0, &mut tasks[0]).exits(1).prints(wording::TASK_1_LOST);
    assert_eq!(dir.report()["steps"][0]["lost_task"], true);
}

#[test]
#[ignore = "needs faketime"]
fn clocks_that_are_5_s_off_change_no_latency_and_misplace_no_request() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 200 --itl-ms 20"));
    let job =
        Job::new(&dir, 3, &format!("run {url} --rate 20 --arrival constant --requests 60 --output-tokens 4"));
    let start = |(rank, shift): (usize, &str)| {
        let mut command =
            wrapped(&["faketime", "-m", "--exclude-monotonic", "-f", shift], &job.command(rank));
        job.spawn(rank, &mut command)
    };
    // A task's monotonic clock starts with the task, so this delay sets those clocks apart too.
    let early = start((2, "-5s"));
    std::thread::sleep(std::time::Duration::from_secs(1));
    job.finish(vec![start((0, "+0s")), start((1, "+5s")), early]).exits(0);

    for (task, ahead) in dir.report()["tasks"].as_array().unwrap().iter().zip([0.0, 5000.0, -5000.0]) {
        let uncertainty = number(&task["clock_uncertainty_ms"]);
        assert!(
            uncertainty < 200.0 && (number(&task["clock_offset_ms"]) - ahead).abs() < uncertainty + 50.0,
            "{task}"
        );
    }
    let records = dir.records();
    let first = records.iter().map(|record| number(&record["sent_ms"])).fold(f64::MAX, f64::min);
    assert_eq!(records.len(), 60);
    for record in records {
        let late = number(&record["sent_ms"]) - first - 50.0 * number(&record["conversation"]);
        assert!(late.abs() < 1000.0 && (200.0..1200.0).contains(&number(&record["ttft_ms"])), "{record}");
    }
}

/// A server's URL, and a function that returns how many requests it has served. The server is a mock, unless the
/// variable `REFEREE` has the path of the referee's binary.
fn counting_server() -> (String, Box<dyn FnOnce() -> usize>) {
    let Some(program) = std::env::var_os("REFEREE") else {
        let mock = quick_server();
        return (mock.url(), Box::new(move || mock.posts().len()));
    };
    let mut referee = Process(Command::new(program).stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(referee.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let truth = format!("{url}/truth");
    let count = move || {
        let _referee = referee;
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let truth: Value =
            serde_json::from_reader(agent.get(truth).call().unwrap().into_body().into_reader()).unwrap();
        assert!(truth["cancelled"] == 0 && truth["rejected"] == 0);
        truth["requests"].as_array().unwrap().len()
    };
    (url, Box::new(count))
}

#[test]
#[ignore = "needs Slurm, and root to start it"]
fn under_slurm_four_tasks_on_two_nodes_send_exactly_what_was_asked() {
    let (dir, (url, served)) = (TestDir::new(), counting_server());
    let run = dir
        .command(&format!("run {url} --distributed --rate 200 --requests 1001 --output-tokens 8 --no-probe"));
    let slurm =
        [concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-slurm"), "srun", "-N2", "-n4", "--time=3"];
    finish(wrapped(&slurm, &run).env("LOADLINE_CLUSTER_SECRET", SECRET)).exits(0).prints("n2");
    let folders: Vec<_> = std::fs::read_dir(dir.path("results")).unwrap().collect();
    assert_eq!(folders.len(), 1);
    std::fs::rename(folders[0].as_ref().unwrap().path(), dir.path("run")).unwrap();
    let records = dir.records();
    assert_eq!((served(), records.len()), (1001, 1001));
    assert!(records.iter().all(|record| record["outcome"] == "ok" && record["measured"] == true));
    assert_eq!(["id", "conversation", "task"].map(|key| values(&records, key).len()), [1001, 1001, 4]);
}
