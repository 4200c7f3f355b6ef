//! Several processes that make one run.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::job::{Job, SECRET};
use crate::support::mock::{Mock, listing, stream, whole};
use crate::support::{Desk, Running, finish, free_port, number, sim, wait_for, warning_codes, wrapped};

fn quick() -> Mock {
    Mock::start(listing(|_| stream(&[5, 5])))
}

fn values(records: &[Value], key: &str) -> BTreeSet<u64> {
    records.iter().map(|record| record[key].as_u64().unwrap()).collect()
}

#[test]
fn a_job_sends_what_one_process_would_and_gives_one_report() {
    let picky = || {
        Mock::start(listing(|request| match request.body.get("ignore_eos") {
            Some(_) => whole(400, &json!({"error": "unknown field ignore_eos"})),
            None => stream(&[5, 5]),
        }))
    };
    let flags =
        "--rate 50,100 --requests 31 --input-tokens 8..40 --output-tokens 2..9 --salt s --slo ttft=9s";
    let (alone, desk, one, many) = (Desk::new(), Desk::new(), picky(), picky());
    alone.run(&format!("run {} {flags} --out run", one.url())).exits(0);
    let job = Job::new(&desk, 3, &format!("run {} {flags}", many.url()));
    job.finish(job.start()).exits(0).says("The generator’s 3 tasks");

    let bodies = |mock: &Mock| {
        let mut bodies: Vec<String> = mock.posts().iter().map(|post| post.body.to_string()).collect();
        bodies.sort();
        bodies
    };
    assert_eq!(bodies(&many), bodies(&one));
    let (records, report) = (desk.records(), desk.report());
    assert!(records.len() == 62 && values(&records, "id") == (0..62).collect());
    assert!(records.iter().all(|own| own["task"] == own["conversation"].as_u64().unwrap() % 3));
    let dues = |desk: &Desk| {
        let first = desk.records().into_iter().filter(|record| record["step"] == 0);
        let mut dues: Vec<f64> = first.map(|record| number(&record["due_ms"])).collect();
        dues.sort_by(f64::total_cmp);
        dues.iter().map(|due| due - dues[0]).collect::<Vec<f64>>()
    };
    assert!(dues(&desk).iter().zip(dues(&alone)).all(|(a, b)| (a - b).abs() < 0.003));
    for step in report["steps"].as_array().unwrap() {
        assert!(step["ttft_ms"]["n"] == 31 && step["verdict"] == "pass", "{step}");
    }
    let each: Vec<&Value> =
        report["tasks"].as_array().unwrap().iter().map(|task| &task["requests"]).collect();
    assert_eq!(each, [22, 20, 20]);
    assert_eq!(desk.run("report run --json").exits(0).json(), report);
    desk.run("report run --export markdown").exits(0).says("| 2 | node |");
    desk.run("run --plan run/plan.toml").exits(2).says("no task of a job");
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
        let (desk, mock) = (Desk::new(), quick());
        desk.write("trace.csv", &format!("timestamp_ms,input_tokens,output_tokens\n{trace}"));
        let job = Job::new(&desk, 3, &format!("run {} {flags}", mock.url()));
        job.finish(job.start()).exits(0);
        let found = desk.records().iter().filter(|record| record["measured"] == true).count();
        assert_eq!((mock.posts().len(), found), (sent, measured), "{flags}");
    }
}

/// Three tasks whose second step is under way, after a first that has passed.
fn under_way<'a>(desk: &'a Desk, mock: &Mock) -> (Job<'a>, Vec<Running>) {
    let job =
        Job::new(desk, 3, &format!("run {} --pattern 30:1s,30:10m --slo ttft=9s --no-probe", mock.url()));
    let tasks = job.start();
    let in_second = || desk.read("run/requests.jsonl").matches("\"step\":1,").count();
    wait_for(60, || desk.path("run/requests.jsonl").exists() && in_second() > 60);
    (job, tasks)
}

#[test]
fn a_task_that_is_killed_cut_off_or_evicted_makes_its_step_invalid_and_ends_the_run() {
    for (signal, why) in
        [("-KILL", "its connection closed"), ("-STOP", "for 5 s"), ("-TERM", "stopped by a signal")]
    {
        let (desk, mock) = (Desk::new(), quick());
        let (job, mut tasks) = under_way(&desk, &mock);
        tasks[2].signal(signal);
        job.outcome(0, &mut tasks[0]).exits(1).says("Task 2 on node was lost").says(why);
        job.outcome(1, &mut tasks[1]).exits(0);
        let report = desk.report();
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
    let (desk, mock) = (Desk::new(), quick());
    let job =
        Job::new(&desk, 2, &format!("run {} --rate 40 --duration 1m --max-time 3s --no-probe", mock.url()));
    let mut tasks = job.start();
    wait_for(60, || mock.posts().len() > 20);
    tasks[1].signal("-STOP");
    job.outcome(0, &mut tasks[0]);
    let last = desk.records().iter().map(|record| number(&record["due_ms"])).fold(0.0, f64::max);
    assert!((2000.0..5000.0).contains(&last), "{last}");
}

#[test]
fn a_sweep_sets_the_users_of_every_task() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--slots 8 --ttft-ms 20 --itl-ms 10"));
    let job = Job::new(&desk, 3, &format!("sweep {url} --output-tokens 8 --effort quick --max-time 15s"));
    job.finish(job.start());
    let (report, records) = (desk.report(), desk.records());
    let steps = report["steps"].as_array().unwrap().iter().enumerate();
    let crowded = steps.filter(|(_, step)| step["kind"] == "hold" && number(&step["concurrency"]) >= 3.0);
    let tasks = |(index, _)| {
        values(&records.iter().filter(|own| own["step"] == index).cloned().collect::<Vec<_>>(), "task").len()
    };
    assert_eq!(crowded.map(tasks).max(), Some(3), "{report}");
    assert!((40.0..110.0).contains(&number(&report["capacity"]["rps"])), "{report}");
}

#[test]
fn a_task_that_cannot_reach_the_server_or_get_ready_fails_the_job_before_any_load() {
    let (desk, elsewhere) = (Desk::new(), Desk::new());
    let flags = format!("run 127.0.0.1:{} --rate 5 --model m --no-probe", free_port());
    let job = Job::new(&desk, 2, &flags);
    job.outcome(0, &mut job.start()[0]).exits(1).says("task 1 on node left before the run: cannot connect");

    // Nothing is ever written to task 1's pipe.
    for desk in [&desk, &elsewhere] {
        finish(Command::new("mkfifo").arg(desk.path("prompts.txt"))).exits(0);
    }
    let job = Job::new(&desk, 2, &format!("{flags} --data prompts.txt --join-timeout 5s"));
    let mut tasks = job.start_with(|rank, command| {
        command.current_dir([&desk, &elsewhere][rank].path(""));
    });
    desk.write("prompts.txt", "one\n");
    job.outcome(0, &mut tasks[0]).exits(1).says("task 1 on node joined, but was not ready within 5s");
    assert!(!desk.path("run").exists());
}

#[test]
fn a_signal_is_caught_while_the_tasks_are_joining() {
    let desk = Desk::new();
    let job = Job::new(&desk, 3, "run localhost:1 --rate 5 --join-timeout 10m");
    let mut first = job.spawn(0, &mut job.command(0));
    wait_for(60, || desk.read("0.err").contains("is waiting"));
    first.signal("-TERM");
    job.outcome(0, &mut first).exits(130);

    let door = TcpListener::bind(("127.0.0.1", job.port)).unwrap();
    let mut other = job.spawn(1, &mut job.command(1));
    let _knock = door.accept().unwrap();
    other.signal("-TERM");
    job.outcome(1, &mut other).exits(1).says("stopped by a signal");
}

#[test]
fn when_rank_0_is_killed_or_cut_off_the_others_stop_sending() {
    for signal in ["-KILL", "-STOP"] {
        let (desk, mock) = (Desk::new(), quick());
        let (job, mut tasks) = under_way(&desk, &mock);
        tasks[0].signal(signal);
        for (rank, task) in tasks.iter_mut().enumerate().skip(1) {
            task.status_within(20);
            job.outcome(rank, task).exits(1).says("rank 0 has gone");
        }
        let report = desk.run("report run --json").json();
        assert!(report["status"] == "interrupted" && report["steps"][0]["verdict"] == "pass", "{report}");
    }
}

#[test]
fn a_signal_to_every_task_is_an_interrupt_that_loses_nothing() {
    let (desk, mock) = (Desk::new(), quick());
    let (job, tasks) = under_way(&desk, &mock);
    tasks.iter().for_each(|task| task.signal("-TERM"));
    job.finish(tasks).exits(130);
    let records = desk.records();
    assert!(
        records.len() >= mock.posts().len() && values(&records, "id") == (0..records.len() as u64).collect()
    );
    assert_eq!(desk.report()["steps"][1]["lost_task"], false);
}

#[test]
fn a_task_with_a_wrong_secret_is_refused_and_the_run_fails_by_name_before_any_load() {
    let (desk, mock) = (Desk::new(), quick());
    let job = Job::new(&desk, 4, &format!("run {} --rate 5 --join-timeout 8s", mock.url()));
    let mut wrong = job.spawn(2, job.command(2).env("LOADLINE_CLUSTER_SECRET", "another"));
    let [mut right, mut first] = [1, 0].map(|rank| job.spawn(rank, &mut job.command(rank)));
    job.outcome(2, &mut wrong).exits(2).says("task 2 on node has another LOADLINE_CLUSTER_SECRET");
    job.outcome(0, &mut first)
        .exits(1)
        .says("task 2 and task 3 never joined within 8s; a process at 127.0.0.1 has another");
    job.outcome(1, &mut right).exits(1).says("rank 0 has gone");
    assert!(mock.requests().is_empty() && !desk.path("run").exists());
    finish(job.command(0).env_remove("LOADLINE_CLUSTER_SECRET"))
        .exits(2)
        .says("LOADLINE_CLUSTER_SECRET is not set");
    let alone = Job::new(&desk, 2, "run localhost:1 --rate 5 --join-timeout 1s");
    finish(&mut alone.command(1)).exits(1).says("task 1 on node found no rank 0 at 127.0.0.1");
}

#[test]
fn a_task_that_would_send_something_else_fails_the_job_before_any_load() {
    let (desk, elsewhere, mock) = (Desk::new(), Desk::new(), quick());
    desk.write("prompts.txt", "one\n");
    elsewhere.write("prompts.txt", "two\n");
    let job = Job::new(&desk, 2, &format!("run {} --rate 5 --data prompts.txt", mock.url()));
    let (mut seeded, mut moved) = (job.command(1), job.command(1));
    for (cause, other) in [
        ("task 1 on node has another plan", seeded.arg("--seed=1")),
        ("task 1 on node has another copy of prompts.txt", moved.current_dir(elsewhere.path(""))),
    ] {
        let mut tasks = [job.spawn(0, &mut job.command(0)), job.spawn(1, other)];
        (0..2).for_each(|rank| drop(job.outcome(rank, &mut tasks[rank]).exits(2).says(cause)));
    }
    assert!(mock.requests().is_empty());
}

/// Passes bytes to and from `port`, and keeps them. On the way to `port`, it changes the byte at the offset `changed`.
fn relay(port: u16, changed: Option<usize>) -> (u16, Arc<Mutex<Vec<u8>>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (own, kept) = (listener.local_addr().unwrap().port(), heard.clone());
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
    (own, heard)
}

#[test]
fn a_relay_between_tasks_sees_no_plain_text() {
    let desk = Desk::new();
    desk.write("prompts.txt", "sesame is what this prompt says\n");
    let mock = Mock::start(listing(|request| whole(500, &json!({"error": request.head}))));
    let flags = "--rate 50 --requests 4 --no-probe --data prompts.txt --header x-token:sesame-in-a-header";
    let job = Job::new(&desk, 2, &format!("run {} {flags}", mock.url()));
    let (port, heard) = relay(job.port, None);
    let tasks = job.start_with(|rank, command| {
        command.env("LOADLINE_API_KEY", format!("sesame-key-of-{rank}"));
        command.env("MASTER_PORT", [job.port, port][rank].to_string());
    });
    job.finish(tasks).exits(1);
    assert_eq!(mock.posts().iter().filter(|post| post.head.contains("Bearer sesame-key-of-1")).count(), 2);
    assert!(desk.records().iter().any(|record| record["task"] == 1 && record["error"]["status"] == 500));
    let text = String::from_utf8_lossy(&heard.lock().unwrap()).into_owned();
    assert!(text.len() > 1000 && SECRET.contains("sesame"));
    for word in ["sesame", "Prepare", "HTTP 500", "fingerprint", "Records", "version"] {
        assert!(!text.contains(word), "{word}");
    }
}

#[test]
fn a_byte_that_is_changed_on_a_link_loses_the_task() {
    let (desk, mock) = (Desk::new(), quick());
    let job =
        Job::new(&desk, 2, &format!("run {} --rate 50 --duration 1m --warmup 0 --no-probe", mock.url()));
    let (port, _) = relay(job.port, Some(20_000));
    let mut tasks = job.start_with(|rank, command| {
        command.env("MASTER_PORT", [job.port, port][rank].to_string());
    });
    job.outcome(0, &mut tasks[0]).exits(1).says("Task 1 on node was lost");
    assert_eq!(desk.report()["steps"][0]["lost_task"], true);
}

#[test]
#[ignore = "needs faketime"]
fn clocks_that_are_5_s_off_change_no_latency_and_misplace_no_request() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--ttft-ms 200 --itl-ms 20"));
    let job = Job::new(
        &desk,
        3,
        &format!("run {url} --rate 20 --arrival constant --requests 60 --output-tokens 4"),
    );
    let start = |(rank, shift): (usize, &str)| {
        let mut command =
            wrapped(&["faketime", "-m", "--exclude-monotonic", "-f", shift], &job.command(rank));
        job.spawn(rank, &mut command)
    };
    // Their own clocks start with them, so these are apart too.
    let early = start((2, "-5s"));
    std::thread::sleep(std::time::Duration::from_secs(1));
    job.finish(vec![start((0, "+0s")), start((1, "+5s")), early]).exits(0);

    for (task, ahead) in desk.report()["tasks"].as_array().unwrap().iter().zip([0.0, 5000.0, -5000.0]) {
        let uncertainty = number(&task["clock_uncertainty_ms"]);
        assert!(
            uncertainty < 200.0 && (number(&task["clock_offset_ms"]) - ahead).abs() < uncertainty + 50.0,
            "{task}"
        );
    }
    let records = desk.records();
    let first = records.iter().map(|record| number(&record["sent_ms"])).fold(f64::MAX, f64::min);
    assert_eq!(records.len(), 60);
    for record in records {
        let late = number(&record["sent_ms"]) - first - 50.0 * number(&record["conversation"]);
        assert!(late.abs() < 1000.0 && (200.0..1200.0).contains(&number(&record["ttft_ms"])), "{record}");
    }
}

/// A server's URL, and a way to ask how many requests it has served. `REFEREE` may name an independent one.
fn counting_server() -> (String, Box<dyn FnOnce() -> usize>) {
    let Some(program) = std::env::var_os("REFEREE") else {
        let mock = quick();
        return (mock.url(), Box::new(move || mock.posts().len()));
    };
    let mut referee = Running(Command::new(program).stdout(Stdio::piped()).spawn().unwrap());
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
    let (desk, (url, served)) = (Desk::new(), counting_server());
    let run = desk
        .command(&format!("run {url} --distributed --rate 200 --requests 1001 --output-tokens 8 --no-probe"));
    let slurm =
        [concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-slurm"), "srun", "-N2", "-n4", "--time=3"];
    finish(wrapped(&slurm, &run).env("LOADLINE_CLUSTER_SECRET", SECRET)).exits(0).says("n2");
    let folders: Vec<_> = std::fs::read_dir(desk.path("results")).unwrap().collect();
    assert_eq!(folders.len(), 1);
    std::fs::rename(folders[0].as_ref().unwrap().path(), desk.path("run")).unwrap();
    let records = desk.records();
    assert_eq!((served(), records.len()), (1001, 1001));
    assert!(records.iter().all(|record| record["outcome"] == "ok" && record["measured"] == true));
    assert_eq!(["id", "conversation", "task"].map(|key| values(&records, key).len()), [1001, 1001, 4]);
}
