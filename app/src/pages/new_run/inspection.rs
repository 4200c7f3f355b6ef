//! Asks the runner to read a plan's files while the form is being filled in.

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::{Plan, PlanFile, Target};
use loadline_view::protocol::{ApiKey, Inspection, Launch};

use crate::connection::Runner;

/// How long typing must pause before the files are read. A large file takes seconds to read.
const TYPING_PAUSE_MS: u32 = 300;

/// The state of the runner's reading of the files.
#[derive(Clone, PartialEq)]
pub enum FileCheck {
    NoFiles,
    Reading,
    Read(Result<Inspection, Invalid>),
}

/// A request with only the parts of the plan that affect its files. Returns `None` if the plan names no file.
fn files_request(plan: &Plan) -> Option<Launch> {
    let Target { api, model, tokenizer, .. } = plan.target.clone();
    let target = Target { url: Some(Address::Sim), api, model, tokenizer, ..Target::default() };
    let PlanFile { load, classes, .. } = plan.to_file();
    let mut plan = PlanFile { target, load, classes, ..PlanFile::default() };
    plan.classes
        .iter_mut()
        .for_each(|class| (class.slo, class.extra_body, class.headers) = Default::default());
    let has_files = plan.files_mut().next().is_some() || plan.target.tokenizer.is_some();
    Some(Launch { plan: plan.to_toml().ok().filter(|_| has_files)?, key: ApiKey::None })
}

/// Watches `plan`, and asks the runner to read its files whenever the files or their use change.
pub fn watch_files(runner: Runner, plan: Signal<Option<Plan>>) -> RwSignal<FileCheck> {
    let (files, request) =
        (RwSignal::new(FileCheck::NoFiles), Memo::new(move |_| plan.read().as_ref().and_then(files_request)));
    Effect::new(move || {
        let Some(launch) = request.get() else { return files.set(FileCheck::NoFiles) };
        files.set(FileCheck::Reading);
        spawn_local(async move {
            let is_current = || request.read_untracked().as_ref() == Some(&launch);
            TimeoutFuture::new(TYPING_PAUSE_MS).await;
            if is_current() {
                let inspection = runner.inspect(&launch).await;
                if is_current() {
                    files.set(FileCheck::Read(inspection));
                }
            }
        });
    });
    files
}
