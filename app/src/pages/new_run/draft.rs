//! The state of the form, and what it asks of the runner.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::form::{Errors, Form, Group, Rules, field};
use loadline_shared::plan::Plan;
use loadline_shared::protocol::{ApiKey, Connection, Launch};
use loadline_shared::text::Invalid;

use crate::connection::Runner;
use crate::{address, browser};

#[derive(Clone, Copy)]
pub struct Draft {
    pub runner: Runner,
    pub form: RwSignal<Form>,
    pub rules: RwSignal<Rules>,
    pub key: RwSignal<ApiKey>,
    pub plan: Memo<Result<Plan, Errors>>,
    /// The check of the server as the form now has it, if there has been one.
    pub check: Memo<Check>,
    pub is_starting: RwSignal<bool>,
    /// Why the runner would not start it.
    pub refusal: RwSignal<Option<Invalid>>,
    /// The latest check, with what it asked.
    checked: RwSignal<Option<(Launch, Check)>>,
    /// The server that the key was last sent to.
    key_holder: StoredValue<Option<String>>,
}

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
            let question = form.read().connection().and_then(|plan| launch(&plan, key.get()).ok());
            checked
                .get()
                .filter(|(asked, _)| Some(asked) == question.as_ref())
                .map_or(Check::NotYet, |(_, check)| check)
        });
        let (is_starting, refusal, key_holder) = Default::default();
        Self { runner, form, rules, key, plan, check, is_starting, refusal, checked, key_holder }
    }

    pub fn error(self, name: &str) -> Option<Invalid> {
        self.plan.read().as_ref().err()?.get(name).cloned()
    }

    pub fn has_error_in(self, group: Group) -> bool {
        self.plan
            .read()
            .as_ref()
            .err()
            .is_some_and(|errors| errors.keys().any(|name| field(name).group == group))
    }

    /// A plan file names a server of its own choosing, so no key goes with it.
    pub fn open(self, text: &str) -> Result<(), Invalid> {
        let form = Form::open(text)?;
        self.rules.set(form.rules());
        self.form.set(form);
        self.key.set(ApiKey::None);
        self.check();
        Ok(())
    }

    /// The key for the plan's server. One that was given for another server is dropped.
    fn key_for(self, plan: &Plan) -> ApiKey {
        let Some(server) = plan.address().ok().and_then(|address| address.origin()) else {
            return ApiKey::None;
        };
        if self.key_holder.read_value().as_ref().is_some_and(|holder| *holder != server) {
            self.key.set(ApiKey::None);
        }
        let key = self.key.get_untracked();
        self.key_holder.set_value((key != ApiKey::None).then_some(server));
        key
    }

    pub fn set_key(self, key: ApiKey) {
        self.key_holder.set_value(None);
        self.key.set(key);
    }

    /// Asks the runner to try the server, unless it is doing just that.
    pub fn check(self) {
        let Some(plan) = self.form.read_untracked().connection() else { return };
        let Ok(sent) = launch(&plan, self.key_for(&plan)) else { return };
        let asked = Launch { key: self.key.get_untracked(), ..sent.clone() };
        let waiting = Some((asked.clone(), Check::Waiting));
        if *self.checked.read_untracked() == waiting {
            return;
        }
        self.checked.set(waiting.clone());
        spawn_local(async move {
            let found = self.runner.check(&sent).await;
            let found = found
                .unwrap_or_else(|problem| Connection { problem: Some(problem), ..Connection::default() });
            if *self.checked.read_untracked() == waiting {
                self.checked.set(Some((asked, Check::Done(found))));
            }
        });
    }

    pub fn start(self) {
        let Ok(plan) = self.plan.get_untracked() else { return browser::focus("[aria-invalid=true]") };
        if self.is_starting.get_untracked() {
            return;
        }
        self.is_starting.set(true);
        self.refusal.set(None);
        spawn_local(async move {
            let started = async { self.runner.start(&launch(&plan, self.key_for(&plan))?).await };
            match started.await {
                Ok(name) => address::go_to(&address::of_run(&name)),
                Err(problem) => self.refusal.set(Some(problem)),
            }
            self.is_starting.set(false);
        });
    }
}
