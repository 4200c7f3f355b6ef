//! The plans under `examples/`.

use crate::support::{Desk, finish, sim};

#[test]
fn every_example_plan_runs_and_meets_its_objectives() {
    // A reply of a few milliseconds may be read in one piece on a busy machine, and then has no TPOT to judge.
    let (_server, url) = sim("--ttft-ms 1 --itl-ms 10");
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap();
    let plans: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "toml").collect();
    assert!(plans.len() >= 4);
    for plan in plans {
        let desk = Desk::new();
        if plan.ends_with("three-engines.toml") {
            // Its own engines need a GPU.
            assert_eq!(
                finish(desk.command("batch --dry-run --plan").arg(&plan)).exits(0).stdout.lines().count(),
                12
            );
            finish(desk.command(&format!("batch a={url} --output-tokens 4 --out run --plan")).arg(&plan))
                .exits(0);
            assert_eq!(desk.report()["batch"][0]["tokens"], 12.0);
            continue;
        }
        finish(desk.command("run sim --dry-run --plan").arg(&plan)).exits(0);
        let load = if plan.ends_with("replay.toml") { "--speed 10" } else { "--concurrency 8 --requests 24" };
        finish(desk.command(&format!("run {url} {load} --out run --plan")).arg(&plan)).exits(0);
        assert!(
            desk.records().len() >= 24 && desk.records().iter().all(|record| record["outcome"] == "ok"),
            "{plan:?}"
        );
    }
}
