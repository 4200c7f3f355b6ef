//! Runs that several tests share, so that splitting a test costs no time.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use walkdir::WalkDir;

use super::{Outcome, TestDir};

pub type Shared<T> = LazyLock<Fixture<T>>;

/// What a piece of set-up returned, and the files that it left. Each test gets its own copy of the files.
pub struct Fixture<T> {
    pub value: T,
    /// The files are kept in memory, since a static is never dropped and would leave its folder behind.
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl<T> Fixture<T> {
    pub fn new(set_up: impl FnOnce(&TestDir) -> T) -> Self {
        let dir = TestDir::new();
        let value = set_up(&dir);
        let root = dir.path("");
        let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        let read = |path: PathBuf| (path.strip_prefix(&root).unwrap().to_owned(), fs::read(&path).unwrap());
        Self { value, files: paths.filter(|path| path.is_file()).map(read).collect() }
    }

    /// A new directory with a copy of the files.
    pub fn dir(&self) -> TestDir {
        let dir = TestDir::new();
        self.copy("", &dir.path(""));
        dir
    }

    fn copy(&self, folder: &str, destination: &Path) {
        for (path, bytes) in &self.files {
            if let Ok(relative) = path.strip_prefix(folder) {
                let copy = destination.join(relative);
                fs::create_dir_all(copy.parent().unwrap()).unwrap();
                fs::write(copy, bytes).unwrap();
            }
        }
    }
}

/// The arguments of a run of eight requests that meets its SLO.
pub const SHORT_RUN: &str = "run sim --rate 40 --requests 8 --output-tokens 4 --slo ttft=1m";

/// [`SHORT_RUN`], saved to `run`.
pub static SHORT: Shared<Outcome> =
    Shared::new(|| Fixture::new(|dir| dir.run(&format!("{SHORT_RUN} --out run")).exits(0)));

/// A directory with a copy of the short run in each of `folders`.
pub fn dir_with_short_runs(folders: &[&str]) -> TestDir {
    let dir = TestDir::new();
    for folder in folders {
        SHORT.copy("run", &dir.path(folder));
    }
    dir
}
