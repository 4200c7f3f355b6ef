//! The promises about files: what a release saved still opens, and the schemas are correct.
//!
//! Each folder under `formats` has files that the release of that name wrote. They are never generated again, and a
//! `report.json` changes only where a figure in it was wrong.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{TestDir, finish};
use crate::wording;

pub const RUN_FILES: [&str; 3] = ["plan.toml", "events.jsonl", "requests.jsonl"];
/// The keys that hold sentences, which any release may reword.
const PROSE: [&str; 5] = ["message", "title", "evidence", "to_decide", "covers"];

fn in_project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn listed(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(in_project(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn is_plan(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "toml")
}

/// The runs or the plans of every release. `kind` is the name of their subfolder.
fn released(kind: &str) -> impl Iterator<Item = PathBuf> {
    listed("tests/formats").flat_map(move |release| listed(release.join(kind)))
}

fn json_at(path: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn toml_at(path: &Path) -> Value {
    toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// A directory with a copy of a run's three files, in `run`.
fn dir_with(run: &Path) -> TestDir {
    let dir = TestDir::new();
    for file in RUN_FILES {
        dir.write(&format!("run/{file}"), &fs::read_to_string(run.join(file)).unwrap());
    }
    dir
}

/// A directory with a sweep in `run`, as the first release saved it.
pub fn saved_sweep() -> TestDir {
    dir_with(&in_project("tests/formats/0.1.0/runs/sweep"))
}

/// Checks that `new` has every key and value that `old` had. `new` may have more keys.
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().for_each(|(key, value)| {
            let kept = new.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
            if !PROSE.contains(&key.as_str()) {
                assert_keeps(value, kept, &format!("{place}.{key}"));
            }
        }),
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "{place}");
            old.iter().zip(new).for_each(|(old, new)| assert_keeps(old, new, &format!("{place}[]")));
        }
        (Value::Number(old), Value::Number(new)) => {
            let (old, new) = (old.as_f64().unwrap(), new.as_f64().unwrap());
            assert!((old - new).abs() <= 1e-6 * old.abs(), "{place} was {old}, and is {new}");
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

fn schema(name: &str) -> Value {
    TestDir::new().run(&format!("schema {name}")).exits(0).json()
}

fn validator(name: &str) -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:schema", schema(name)).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    move |value| schemas.validate(value, index).map_err(|error| format!("{error:#}"))
}

#[test]
fn released_runs_give_the_report_that_they_gave_then() {
    let (runs, validate) = (released("runs").collect::<Vec<_>>(), validator("report"));
    assert_eq!(runs.len(), 13);
    for run in runs {
        let dir = dir_with(&run);
        let new = dir.run("report run --json").json();
        assert_keeps(&json_at(&run.join("report.json")), &new, &run.to_string_lossy());
        validate(&new).unwrap();
        assert!(dir.path("run/report.html").exists());
    }
}

#[test]
fn a_released_tune_gives_the_ranking_that_it_gave_then() {
    let (dir, tune) = (TestDir::new(), in_project("tests/formats/0.2.0/tune"));
    for file in walkdir::WalkDir::new(&tune).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        let name = Path::new("tune").join(file.path().strip_prefix(&tune).unwrap());
        dir.write(name.to_str().unwrap(), &fs::read_to_string(file.path()).unwrap());
    }
    let new = dir.run("report tune --json").exits(0).json();
    assert_keeps(&json_at(&tune.with_extension("json")), &new, "tune");
}

#[test]
fn released_plans_send_what_they_sent_then() {
    let plans: Vec<_> = released("plans").filter(|path| is_plan(path)).collect();
    assert_eq!(plans.len(), 9);
    for plan in plans {
        let bodies = finish(TestDir::new().command("run --dry-run --plan").arg(&plan)).exits(0).stdout;
        assert_eq!(bodies, fs::read_to_string(plan.with_extension("bodies.jsonl")).unwrap(), "{plan:?}");
    }
}

#[test]
fn a_newer_format_is_refused_by_its_number_whatever_else_it_holds() {
    let dir = saved_sweep();
    dir.write("run/plan.toml", "format = 2\n[future]\nkey = true");
    dir.write("run/events.jsonl", "{\"event\":\"future\"}\n");
    for arguments in ["report run", "compare run run", "run --plan run/plan.toml"] {
        dir.run(arguments).exits(2).prints(wording::NEWER_FORMAT).prints(wording::NEEDS_A_LATER_RELEASE);
    }
}

#[test]
fn the_schemas_are_current() {
    for name in ["plan", "report"] {
        let file = format!("schemas/{name}.schema.json");
        assert!(json_at(&in_project(&file)) == schema(name), "run: cargo run -- schema {name} > {file}");
    }
}

#[test]
fn the_plans_schema_takes_typed_and_saved_plans() {
    let validate = validator("plan");
    let saved = released("runs").map(|run| run.join("plan.toml"));
    for plan in listed("examples").chain(released("plans")).filter(|path| is_plan(path)).chain(saved) {
        validate(&toml_at(&plan)).unwrap_or_else(|error| panic!("{plan:?}: {error}"));
    }
}

#[test]
fn the_plans_schema_refuses_mistakes() {
    let validate = validator("plan");
    for mistake in [
        json!({"load": {"rates": [1]}}),
        json!({"load": {"effort": "most"}}),
        json!({"load": {"duration": 30}}),
        json!({"cost": {"gpus": 0}}),
        json!({"class": {"name": "one"}}),
    ] {
        assert!(validate(&mistake).is_err(), "{mistake}");
    }
}

#[test]
fn every_key_of_a_plan_is_in_the_reference() {
    let reference = fs::read_to_string(in_project("docs/reference/plan-keys.md")).unwrap();
    let documented: Vec<&str> = reference.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let schema = schema("plan");
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> =
        tables.filter_map(|table| table["properties"].as_object()).flat_map(|all| all.keys()).collect();
    assert!(keys.len() > 80, "{keys:?}");
    let missing: Vec<_> = keys.iter().filter(|key| !documented.contains(&key.as_str())).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
