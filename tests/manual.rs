//! The manual: its links work, its generated pages are current, and its guides do what they show.
//!
//! `scripts/manual` runs these tests with `REWRITE_MANUAL` set to the path of a binary. They then write that binary's
//! output into the manual, instead of checking the manual.

mod excerpt;
mod flags;
mod guide;
mod guides;
mod keys;
mod links;
mod pictures;
mod recipes;
mod reference;
mod session;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pulldown_cmark::{Options, Parser};
use walkdir::{DirEntry, WalkDir};

const REWRITE: &str = "REWRITE_MANUAL";
/// The folders that hold no tracked file.
const UNTRACKED: [&str; 6] = [".git", "target", "results", "dist", "corpus", "artifacts"];

fn is_rewriting() -> bool {
    env::var_os(REWRITE).is_some()
}

/// The binary that the manual describes.
fn binary() -> PathBuf {
    env::var_os(REWRITE).map_or(env!("CARGO_BIN_EXE_loadline").into(), PathBuf::from)
}

fn loadline(arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments.split_whitespace());
    command
}

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files under a folder of the project, by their paths from the project's root.
fn files_in(folder: &str) -> Vec<PathBuf> {
    let is_tracked = |entry: &DirEntry| !UNTRACKED.iter().any(|name| entry.file_name() == *name);
    let entries = WalkDir::new(project().join(folder)).min_depth(1).sort_by_file_name().into_iter();
    entries
        .filter_entry(is_tracked)
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.path().strip_prefix(project()).unwrap().to_owned())
        .collect()
}

/// The Markdown files under a folder of the project.
fn pages_in(folder: &str) -> Vec<PathBuf> {
    files_in(folder)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(project().join(path)).unwrap()
}

fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::write(project().join(path), contents).unwrap();
}

fn markdown(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// A Markdown table.
fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line =
        |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let body: String = rows.into_iter().map(line).collect();
    format!("{}|{}\n{body}", line(heads.map(String::from)), "---|".repeat(N))
}
