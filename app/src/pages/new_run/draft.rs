//! The state of the new-run form, and its requests to the runner.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Plan;
use loadline_shared::plan::settings::{Group, setting};
use loadline_view::form::{Errors, Form, Rules};
use loadline_view::protocol::{ApiKey, Connection, Launch};

use super::inspection::{FileCheck, watch_files};
use crate::connection::Runner;
use crate::{address, browser};

/// The signals that the components of the form share.
#[derive(Clone, Copy)]
pub struct Draft {
    pub runner: Runner,
    pub form: RwSignal<Form>,
    pub rules: RwSignal<Rules>,
    pub key: RwSignal<ApiKey>,
    pub plan: Memo<Result<Plan, Errors>>,
    /// The check of the server that the form now names.
    pub check: Memo<Check>,
    /// What the runner has read in the plan's files.
    pub files: RwSignal<FileCheck>,
    pub is_starting: RwSignal<bool>,
    /// Why the runner refused to start the run.
    pub refusal: RwSignal<Option<Invalid>>,
    /// The latest check, with the request that it was made for.
    checked: RwSignal<Option<(Launch, Check)>>,
    /// Whether credentials were dropped when the server last changed.
    pub has_dropped_keys: RwSignal<bool>,
    /// The real server that the form last named. The key and the secret headers are meant for that server only.
    credentials_server: StoredValue<Option<String>>,
}

/// The state of the check of the server.
#[derive(Clone, PartialEq)]
pub enum Check {
    NotYet,
    Waiting,
    Done(Connection),
}

fn launch(plan: &Plan, key: ApiKey) -> Result<Launch, Invalid> {
    Ok(Launch { plan: plan.to_toml()?, key })
}

impl Draft {
    pub fn new(runner: Runner) -> Self {
        let form = RwSignal::new(Form::default());
        let (rules, key) = (RwSignal::new(form.read_untracked().rules()), RwSignal::new(ApiKey::None));
        let checked = RwSignal::new(None::<(Launch, Check)>);
        let plan = Memo::new(move |_| form.read().plan_with(&rules.read()));
        let check = Memo::new(move |_| {
            let request = form.read().connection().and_then(|plan| launch(&plan, key.get()).ok());
            checked
                .get()
                .filter(|(checked_for, _)| Some(checked_for) == request.as_ref())
                .map_or(Check::NotYet, |(_, check)| check)
        });
        let (is_starting, refusal, has_dropped_keys, credentials_server) = Default::default();
        Self {
            runner,
            form,
            rules,
            key,
            plan,
            check,
            files: watch_files(runner, Signal::derive(move || plan.get().ok())),
            is_starting,
            refusal,
            checked,
            has_dropped_keys,
            credentials_server,
        }
    }

    pub fn error(self, name: &str) -> Option<Invalid> {
        self.plan.read().as_ref().err()?.get(name).cloned()
    }

    pub fn has_error_in(self, group: Group) -> bool {
        self.plan
            .read()
            .as_ref()
            .err()
            .is_some_and(|errors| errors.keys().any(|name| setting(name).group == group))
    }

    /// Shows another class. An index past the last class adds a new one.
    pub fn show_class(self, nth: usize) {
        let rules = self.form.write().show_class(nth, &self.rules.read_untracked());
        self.rules.set(rules);
    }

    /// Fills the form from a plan file. The API key is dropped, since the file may name any server.
    pub fn open(self, text: &str) -> Result<(), Invalid> {
        let form = Form::open(text)?;
        self.rules.set(form.rules());
        self.form.set(form);
        self.key.set(ApiKey::None);
        self.credentials_server.set_value(None);
        self.check();
        Ok(())
    }

    /// Drops the credentials that were given for another server. Call this before anything is sent.
    fn drop_foreign_credentials(self) {
        let Some(server) = self.form.read_untracked().origin() else { return };
        if self.credentials_server.read_value().as_ref().is_some_and(|earlier| *earlier != server) {
            let had_key = std::mem::take(&mut *self.key.write()) != ApiKey::None;
            let had_headers = self.form.write().drop_secret_headers();
            self.has_dropped_keys.set(had_key || had_headers);
        }
        self.credentials_server.set_value(Some(server));
    }

    /// Asks the runner to try the server, unless the same check is already under way.
    pub fn check(self) {
        self.drop_foreign_credentials();
        let Some(plan) = self.form.read_untracked().connection() else { return };
        let Ok(request) = launch(&plan, self.key.get_untracked()) else { return };
        let waiting = Some((request.clone(), Check::Waiting));
        if *self.checked.read_untracked() == waiting {
            return;
        }
        self.checked.set(waiting.clone());
        spawn_local(async move {
            let connection = self.runner.check(&request).await;
            let connection = connection
                .unwrap_or_else(|problem| Connection { problem: Some(problem), ..Connection::default() });
            if *self.checked.read_untracked() == waiting {
                self.checked.set(Some((request, Check::Done(connection))));
            }
        });
    }

    /// Starts the run and goes to its page, or moves the focus to the first error.
    pub fn start(self) {
        self.drop_foreign_credentials();
        let Ok(plan) = self.plan.get_untracked() else { return browser::focus("[aria-invalid=true]") };
        if self.is_starting.get_untracked() {
            return;
        }
        self.is_starting.set(true);
        self.refusal.set(None);
        spawn_local(async move {
            let started = async { self.runner.start(&launch(&plan, self.key.get_untracked())?).await };
            match started.await {
                Ok(name) => address::go_to(&address::of_run(&name)),
                Err(problem) => self.refusal.set(Some(problem)),
            }
            self.is_starting.set(false);
        });
    }
}
