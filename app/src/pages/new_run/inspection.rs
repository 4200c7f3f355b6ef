//! Asks the runner to read a form's files while the form is being filled in.

use std::collections::BTreeMap;

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Mix;
use loadline_view::form::{FileRequest, Form};
use loadline_view::protocol::{ApiKey, Inspection, Launch};

use crate::connection::Runner;

/// How long typing must pause before a file is read. A large file takes seconds to read.
const TYPING_PAUSE_MS: u32 = 300;

/// The state of the runner's reading of one file.
#[derive(Clone, PartialEq)]
pub enum FileCheck {
    Reading,
    Read(Result<Inspection, Invalid>),
}

/// What the runner has read in the form's files.
#[derive(Clone, Copy)]
pub struct Files {
    requests: Memo<Vec<FileRequest>>,
    /// The check of each request, by the request's plan.
    checks: RwSignal<BTreeMap<String, FileCheck>>,
}

impl Files {
    /// Watches `form`, and has each file read whenever the file or its use changes.
    pub fn watch(runner: Runner, form: RwSignal<Form>) -> Self {
        let checks = RwSignal::new(BTreeMap::new());
        let is_readable = move |request: &FileRequest| {
            matches!(checks.read().get(&request.plan), Some(FileCheck::Read(Ok(_))))
        };
        let files = Self { requests: Memo::new(move |_| form.read().file_requests(is_readable)), checks };
        Effect::new(move || {
            let requests = files.requests.get();
            checks.update(|checks| {
                checks.retain(|plan, _| requests.iter().any(|request| request.plan == *plan))
            });
            for FileRequest { plan, .. } in requests {
                if !checks.read_untracked().contains_key(&plan) {
                    files.read(runner, plan);
                }
            }
        });
        files
    }

    fn read(self, runner: Runner, plan: String) {
        self.checks.write().insert(plan.clone(), FileCheck::Reading);
        spawn_local(async move {
            let launch = Launch { plan, key: ApiKey::None };
            let is_wanted = || self.checks.read_untracked().get(&launch.plan) == Some(&FileCheck::Reading);
            TimeoutFuture::new(TYPING_PAUSE_MS).await;
            if is_wanted() {
                let inspection = runner.inspect(&launch).await;
                if is_wanted() {
                    self.checks.write().insert(launch.plan, FileCheck::Read(inspection));
                }
            }
        });
    }

    /// Reads each file again whose error passes the test, since the cause may have been fixed outside the page.
    pub fn retry(self, runner: Runner, may_be_fixed: impl Fn(&Invalid) -> bool) {
        for (plan, check) in self.checks.get_untracked() {
            if matches!(&check, FileCheck::Read(Err(problem)) if may_be_fixed(problem)) {
                self.read(runner, plan);
            }
        }
    }

    /// The check of the file in a field, or `None` if the field is blank.
    pub fn of(self, field: &str, class: usize) -> Option<FileCheck> {
        let is_for_field =
            |request: &FileRequest| request.field == field && request.class.is_none_or(|its| its == class);
        let request = self.requests.get().into_iter().find(is_for_field)?;
        self.checks.read().get(&request.plan).cloned()
    }

    /// The mix of requests that each file gives, or `None` unless every file has been read.
    pub fn mixes(self) -> Option<Vec<(FileRequest, Mix)>> {
        let with_mix = |request: FileRequest| match self.checks.read().get(&request.plan)? {
            FileCheck::Read(Ok(inspection)) => Some((request, inspection.mix.clone())),
            FileCheck::Reading | FileCheck::Read(Err(_)) => None,
        };
        self.requests.get().into_iter().map(with_mix).collect()
    }
}
