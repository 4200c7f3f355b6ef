//! The plans under `examples/`.

use std::fs;

use crate::support::{TestDir, finish, retry_after_a_stall, sim};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
const BATCH_PLAN: &str = "three-engines.toml";
/// On a busy machine, a reply of a few milliseconds may be read in one piece, and then has no TPOT to judge.
const SERVER: &str = "--ttft-ms 1 --itl-ms 10";

#[test]
fn every_example_run_meets_its_objectives() {
    let (_server, url) = sim(SERVER);
    let files = fs::read_dir(EXAMPLES).unwrap().map(|file| file.unwrap().path());
    let plans: Vec<_> = files.filter(|path| path.extension().unwrap() == "toml").collect();
    assert!(plans.len() >= 4);
    for plan in plans.iter().filter(|plan| !plan.ends_with(BATCH_PLAN)) {
        finish(TestDir::new().command("run sim --dry-run --plan").arg(plan)).exits(0);
        let load = if plan.ends_with("replay.toml") { "--speed 10" } else { "--concurrency 8 --requests 24" };
        retry_after_a_stall(|| {
            let dir = TestDir::new();
            finish(dir.command(&format!("run {url} {load} --out run --plan")).arg(plan)).exits(0);
            let records = dir.records();
            assert!(
                records.len() >= 24 && records.iter().all(|record| record["outcome"] == "ok"),
                "{plan:?}"
            );
        });
    }
}

#[test]
fn the_example_batch_has_a_dry_run() {
    let outcome =
        finish(TestDir::new().command("batch --dry-run --plan").arg(format!("{EXAMPLES}/{BATCH_PLAN}")));
    assert_eq!(outcome.exits(0).stdout.lines().count(), 12);
}

#[test]
fn the_example_batch_runs_against_a_server() {
    // The plan's own engines need a GPU.
    let (dir, (_server, url)) = (TestDir::new(), sim(SERVER));
    let mut command = dir.command(&format!("batch a={url} --output-tokens 4 --out run --plan"));
    finish(command.arg(format!("{EXAMPLES}/{BATCH_PLAN}"))).exits(0);
    assert_eq!(dir.report()["batch"][0]["tokens"], 12.0);
}
