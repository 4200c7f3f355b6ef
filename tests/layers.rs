//! Reads the workspace's sources, and fails if an import goes against the architecture.

mod checks;
mod modules;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use modules::Crate;

/// The top-level modules of `shared`. Each may import only those before it.
const SHARED_LAYERS: &[&str] =
    &["base", "plan", "log", "load", "summary", "verdict", "model", "analysis", "control", "report", "tune"];

/// The top-level modules of `runner`. Each may import only those before it.
const RUNNER_LAYERS: &[&str] = &[
    "error", "os", "net", "input", "store", "check", "exporter", "drive", "session", "modes", "sim",
    "terminal", "web", "cli",
];

/// The layers of `runner` that may print and choose an exit status. The others return an outcome.
const RUNNER_FRONT_ENDS: &[&str] = &["sim", "terminal", "web", "cli"];

/// The folders of the crates. Each may depend only on crates of an earlier row, except in its tests.
const CRATE_LAYERS: &[&[&str]] =
    &[&["shared"], &["wire", "sim", "view"], &["runner", "app"], &["benches", "fuzz"]];

/// The crate that must share no code with the others.
const REFEREE: &str = "referee";

static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(|| {
    let here = env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("Cargo.lock").exists()).unwrap().to_owned()
});

fn manifest(folder: &Path) -> toml::Table {
    fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap()
}

fn members() -> Vec<String> {
    manifest(&WORKSPACE)["workspace"]["members"].clone().try_into().unwrap()
}

fn sources(member: &str) -> Crate {
    let folder = WORKSPACE.join(member).join("src");
    Crate::read(&|file| fs::read_to_string(folder.join(file)).ok())
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn the_imports_of_shared_follow_its_layers() {
    assert_none(&checks::against_order(&sources("shared"), SHARED_LAYERS));
}

#[test]
fn the_imports_of_the_runner_follow_its_layers() {
    assert_none(&checks::against_order(&sources("runner"), RUNNER_LAYERS));
}

#[test]
fn every_module_of_shared_is_in_a_layer() {
    assert_none(&checks::outside_layers(&sources("shared"), SHARED_LAYERS));
}

#[test]
fn every_module_of_the_runner_is_in_a_layer() {
    assert_none(&checks::outside_layers(&sources("runner"), RUNNER_LAYERS));
}

#[test]
fn sibling_modules_form_no_cycle() {
    let mut violations = Vec::new();
    for member in members() {
        violations.extend(checks::cycles(&sources(&member)).iter().map(|cycle| format!("{member}: {cycle}")));
    }
    assert_none(&violations);
}

#[test]
fn crates_depend_only_on_earlier_crates() {
    let manifests: Vec<_> =
        members().into_iter().map(|member| (manifest(&WORKSPACE.join(&member)), member)).collect();
    assert_none(&checks::crate_dependencies(&manifests, CRATE_LAYERS, REFEREE));
}

#[test]
fn only_the_front_ends_print_or_choose_an_exit_status() {
    assert_none(&checks::printing_or_exiting(&sources("runner"), RUNNER_FRONT_ENDS));
}
