//! The state of the new-run form, and its requests to the runner.

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::settings::{Group, setting};
use loadline_view::form::{Errors, Form, Rules};
use loadline_view::protocol::{ApiKey, Connection, Launch};

use super::blocker::Blocker;
use super::inspection::Files;
use super::storage;
use crate::connection::{Runner, unreachable};
use crate::{address, browser};

/// How often the form asks whether another run is going.
const BLOCKER_POLL_MS: u32 = 2000;

/// The signals that the components of the form share.
#[derive(Clone, Copy)]
pub struct Draft {
    pub runner: Runner,
    pub form: RwSignal<Form>,
    pub rules: RwSignal<Rules>,
    pub key: RwSignal<ApiKey>,
    /// The field whose path is being typed, and the text so far. The form gets a path only when it is complete.
    pub unfinished_path: RwSignal<Option<(&'static str, String)>>,
    pub plan: Memo<Result<Plan, Errors>>,
    /// The check of the server that the form now names.
    pub check: Memo<Check>,
    pub files: Files,
    pub is_starting: RwSignal<bool>,
    pub blocker: RwSignal<Option<Blocker>>,
    /// Why the runner refused to start the run.
    refusal: RwSignal<Option<(Invalid, Obstacle)>>,
    /// The latest check, with the request that it was made for.
    checked: RwSignal<Option<(Launch, Check)>>,
    /// Whether credentials were dropped when the server last changed.
    pub has_dropped_keys: RwSignal<bool>,
    /// The real server that the form last named. The key and the secret headers are meant for that server only.
    credentials_server: RwSignal<Option<String>>,
}

/// The state of the check of the server.
#[derive(Clone, PartialEq)]
pub enum Check {
    NotYet,
    Waiting,
    Done(Connection),
}

/// What stood in the way of a start. The refusal is shown until that obstacle is gone, or the form is edited.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    AnotherRun,
    Server,
    Runner,
    Other,
}

fn launch(plan: &Plan, key: ApiKey) -> Result<Launch, Invalid> {
    Ok(Launch { plan: plan.to_toml()?, key })
}

impl Draft {
    /// The form as the browser has stored it.
    pub fn new(runner: Runner) -> Self {
        let draft = Self::of(runner, storage::load(runner));
        Effect::new(move || draft.store());
        draft
    }

    /// A fresh form of a sweep, which the browser does not store. It has no server of its own, and no key for another.
    pub fn unstored(runner: Runner) -> Self {
        Self::of(runner, (Form::for_tune(), ApiKey::None))
    }

    fn of(runner: Runner, (stored, key): (Form, ApiKey)) -> Self {
        let (rules, key) = (RwSignal::new(stored.rules()), RwSignal::new(key));
        let (credentials_server, form) = (RwSignal::new(stored.origin()), RwSignal::new(stored));
        let checked = RwSignal::new(None::<(Launch, Check)>);
        let check = Memo::new(move |_| {
            let request = form.read().connection().and_then(|plan| launch(&plan, key.get()).ok());
            checked
                .get()
                .filter(|(checked_for, _)| Some(checked_for) == request.as_ref())
                .map_or(Check::NotYet, |(_, check)| check)
        });
        let (unfinished_path, is_starting, blocker, refusal, has_dropped_keys) = Default::default();
        let draft = Self {
            runner,
            form,
            rules,
            key,
            unfinished_path,
            plan: Memo::new(move |_| form.read().plan_with(&rules.read())),
            check,
            files: Files::watch(runner, form),
            is_starting,
            blocker,
            refusal,
            checked,
            has_dropped_keys,
            credentials_server,
        };
        draft.keep_messages_true();
        let follow_api = move |&api: &Api, earlier: Option<&Api>, _| {
            if let Some(&earlier) = earlier.filter(|&&earlier| earlier != api) {
                rules.update(|rules| rules.follow_api(earlier, api));
            }
        };
        Effect::watch(move || form.read().api(), follow_api, false);
        draft
    }

    fn store(self) {
        let mut form = self.form.get();
        form.set_rules(&self.rules.read());
        if let Some((field, path)) = self.unfinished_path.get() {
            form.set(field, path);
        }
        storage::save(self.runner, &form, &self.key.read(), self.credentials_server.get());
    }

    /// Watches for the changes, within the page and outside it, that make a message untrue.
    fn keep_messages_true(self) {
        Effect::watch(
            move || (self.plan.track(), self.key.track()),
            move |_, _, _| self.refusal.set(None),
            false,
        );
        // A user who comes back to the window may have started the server or fixed a file meanwhile.
        window_event_listener(leptos::ev::focus, move |_| {
            self.check_again_if(|connection| connection.problem.is_some() && !connection.wants_key);
            self.files.retry(self.runner, |_| true);
        });
        spawn_local(async move {
            loop {
                // The page's own start is not in its way.
                if !self.is_starting.get_untracked() && !document().hidden() {
                    self.look_for_blocker().await;
                }
                TimeoutFuture::new(BLOCKER_POLL_MS).await;
            }
        });
    }

    /// Asks the runner whether another run is in the way.
    pub async fn look_for_blocker(self) {
        let Ok(blocker) = Blocker::find(self.runner).await else { return };
        self.forget_refusal(Obstacle::Runner);
        self.check_again_if(|connection| connection.problem == Some(unreachable()));
        self.files.retry(self.runner, |problem| *problem == unreachable());
        if self.is_starting.get_untracked() {
            return;
        }
        if blocker.is_none() && self.blocker.read_untracked().is_some() {
            self.forget_refusal(Obstacle::AnotherRun);
            // A check sends no trial request while another run is going.
            self.check_again_if(|connection| connection.problem.is_none() && connection.trial.is_none());
        }
        self.blocker.set(blocker);
    }

    /// Why the runner refused to start the run, for as long as that holds.
    pub fn refusal(self) -> Option<Invalid> {
        self.refusal.get().map(|(problem, _)| problem)
    }

    /// Shows why the runner refused a request.
    pub fn refuse(self, problem: Invalid) {
        let obstacle = match *self.blocker.read_untracked() {
            _ if problem == unreachable() => Obstacle::Runner,
            Some(_) => Obstacle::AnotherRun,
            None => Obstacle::Other,
        };
        self.refusal.set(Some((problem, obstacle)));
    }

    fn forget_refusal(self, gone: Obstacle) {
        self.refusal.maybe_update(|refusal| refusal.take_if(|(_, obstacle)| *obstacle == gone).is_some());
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

    /// Fills the form from a plan file. `withheld` names the credentials that were left out of that file.
    pub fn open(self, text: &str, withheld: Vec<String>) -> Result<(), Invalid> {
        let mut form = Form::open(text)?;
        form.set_missing_secrets(withheld);
        self.replace(form);
        Ok(())
    }

    /// Replaces the whole form. The API key is dropped, since the new form may name any server.
    pub fn replace(self, form: Form) {
        self.rules.set(form.rules());
        self.form.set(form);
        self.key.set(ApiKey::None);
        self.unfinished_path.set(None);
        self.has_dropped_keys.set(false);
        self.credentials_server.set(None);
        self.check();
    }

    /// Drops the credentials that were given for another server. Call this before anything is sent.
    fn drop_foreign_credentials(self) {
        let Some(server) = self.form.read_untracked().origin() else { return };
        if self.credentials_server.read_untracked().as_ref().is_some_and(|earlier| *earlier != server) {
            let had_key = std::mem::take(&mut *self.key.write()) != ApiKey::None;
            let had_headers = self.form.write().drop_secret_headers();
            self.form.write().set_missing_secrets(Vec::new());
            self.has_dropped_keys.set(had_key || had_headers);
        }
        self.credentials_server.set(Some(server));
    }

    fn check_again_if(self, is_outdated: impl Fn(&Connection) -> bool) {
        if matches!(self.check.get_untracked(), Check::Done(connection) if is_outdated(&connection)) {
            self.check();
        }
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
            if *self.checked.read_untracked() != waiting {
                return;
            }
            if connection.problem.is_none() {
                self.forget_refusal(Obstacle::Server);
            } else if let Some((_, obstacle @ Obstacle::Other)) = &mut *self.refusal.write() {
                *obstacle = Obstacle::Server;
            }
            self.checked.set(Some((request, Check::Done(connection))));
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
            let started = async { self.runner.start(&launch(&plan, self.key.get_untracked())?).await }.await;
            self.is_starting.set(false);
            match started {
                Ok(name) => address::go_to(&address::of_run(&name)),
                Err(problem) => {
                    self.look_for_blocker().await;
                    self.refuse(problem);
                    // The server may have gone since it was found to answer.
                    self.check();
                }
            }
        });
    }
}
