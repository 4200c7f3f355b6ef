//! The guide's recipes for DuckDB, pandas and MLflow run, and get the figures of the report.

use std::process::Command;

use super::guide::{Action, Guide};
use super::project;
use crate::support::{TestDir, finish, number};

#[test]
#[ignore = "needs a Python with DuckDB, pandas and MLflow"]
fn the_recipes_get_the_p99_of_the_report() {
    let dir = TestDir::new();
    let flags = "--rate 20,40 --duration 3s --output-tokens 2..12 --label tp=4 --out results/tp4";
    let report = dir.run(&format!("run sim {flags} --json")).exits(0).json();
    let export = dir.command("report results/tp4 --export parquet").output().unwrap();
    std::fs::write(dir.path("tp4.parquet"), export.stdout).unwrap();
    for action in Guide::read("docs/guides/own-tools.md".into()).actions {
        if let Action::Write { file, contents } = action {
            dir.write(&file, &contents);
        }
    }
    for recipe in ["with_duckdb.py", "with_pandas.py", "with_mlflow.py"] {
        let mut command = Command::new(project().join("scripts/recipes-python"));
        command
            .arg(recipe)
            .current_dir(dir.path(""))
            .env("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
            .env("DO_NOT_TRACK", "true");
        let printed = finish(command.env("MLFLOW_DISABLE_TELEMETRY", "true")).exits(0).stdout;
        let figures: Vec<f64> = printed
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .filter_map(|word| word.parse().ok())
            .collect();
        for step in report["steps"].as_array().unwrap() {
            let p99 = number(&step["ttft_ms"]["p99"]);
            assert!(
                figures.iter().any(|figure| (figure - p99).abs() < 1e-5),
                "{recipe} lacks {p99}:\n{printed}"
            );
        }
    }
}
