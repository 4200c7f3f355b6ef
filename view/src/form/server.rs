//! The server that a form names, and the fields that follow it.

use loadline_shared::plan::endpoint::{Address, Api};
use loadline_shared::plan::{Engine, EngineTarget, Mode, Preset, Target};
use serde::{Deserialize, Serialize};

use super::{Form, Source};

/// The target that stands for the simulated server.
pub(super) const SIM: &str = "sim";

/// The URL and the model of a real server, which are kept while the simulated server is chosen.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct RealServer {
    pub url: String,
    pub model: String,
}

/// The engines of a batch that measures only `target`.
pub(super) fn engines_for(target: &str) -> String {
    if target.trim().is_empty() { String::new() } else { format!("a={}", target.trim()) }
}

fn is_sim(target: &str) -> bool {
    target.parse() == Ok(Address::Sim)
}

impl Form {
    /// Whether the target is the simulated server.
    pub fn is_sim(&self) -> bool {
        is_sim(self.get("target"))
    }

    /// The text of the URL field. The field keeps its text while the simulated server is chosen.
    pub fn url(&self) -> &str {
        if self.is_sim() { &self.real_server.url } else { self.get("target") }
    }

    /// The scheme, host and port of the target, if it is a real server, and of its other replicas. For a batch, those of
    /// all its servers.
    pub fn origin(&self) -> Option<String> {
        if self.mode == Mode::Batch {
            let origins = self.engine_servers().filter_map(|address| address.origin());
            return origins.reduce(|all, next| format!("{all} {next}"));
        }
        let replicas =
            self.get("other-replicas").lines().filter_map(|line| line.parse::<Address>().ok()?.origin());
        self.target_origin().into_iter().chain(replicas).reduce(|all, next| format!("{all} {next}"))
    }

    /// The API that is chosen, or else the one that the URL names.
    pub fn api(&self) -> Api {
        Target {
            api: self.get("api").parse().ok(),
            url: self.get("target").parse().ok(),
            ..Target::default()
        }
        .api()
    }

    fn target_origin(&self) -> Option<String> {
        self.get("target").parse::<Address>().ok()?.origin()
    }

    /// The addresses of the engines that are servers.
    fn engine_servers(&self) -> impl Iterator<Item = Address> {
        self.get("engine").lines().filter_map(|line| match line.parse::<Engine>().ok()?.target {
            EngineTarget::Server(address) => Some(address),
            EngineTarget::InProcess(..) => None,
        })
    }

    /// Sets the text of the URL field. The model is cleared if the text names another server.
    pub fn aim(&mut self, url: String) {
        self.choose_real_server();
        let earlier = self.target_origin();
        if is_sim(&url) {
            self.real_server.url.clone_from(&url);
        }
        self.set_target(url);
        if self.target_origin() != earlier {
            self.set("model", "");
        }
    }

    /// Switches to the simulated server, and keeps the URL and the model for a switch back.
    pub fn choose_sim(&mut self) {
        if !self.is_sim() {
            self.real_server = RealServer { url: self.get("target").into(), model: self.get("model").into() };
            self.set_target(SIM.into());
            self.set("model", "");
        }
    }

    /// Switches from the simulated server back to the URL and the model that the form had before.
    pub fn choose_real_server(&mut self) {
        if self.is_sim() {
            let RealServer { url, model } = std::mem::take(&mut self.real_server);
            self.set_target(if is_sim(&url) { String::new() } else { url });
            self.set("model", model);
        }
    }

    /// Sets the target. A batch's engines and the workloads follow it, unless the user has chosen them.
    fn set_target(&mut self, target: String) {
        if self.get("engine") == engines_for(self.get("target")) {
            self.set("engine", engines_for(&target));
        }
        self.set_with_workloads("target", target);
    }

    /// Sets the target or the API. A class follows with its workload, unless the user has chosen that.
    pub(super) fn set_with_workloads(&mut self, name: &'static str, value: String) {
        let follows = |&class: &usize| {
            !self.classes[class].is_source_chosen && self.source_of(class) == Some(self.default_source())
        };
        let following: Vec<usize> = (0..self.classes.len()).filter(follows).collect();
        self.store(0, name, value);
        following.into_iter().for_each(|class| self.fill_source(class, self.default_source()));
    }

    fn default_source(&self) -> Source {
        match (self.api().generates(), self.is_sim()) {
            (false, _) => Source::Synthetic,
            (true, true) => Source::QuickLook,
            (true, false) => Source::Preset(Preset::Chat),
        }
    }

    /// A plan has either a target or engines. This fills in the other, for a switch to another kind of run.
    pub(super) fn share_server(&mut self) {
        if self.mode == Mode::Batch {
            let first = self.engine_servers().next();
            self.set("target", first.map(|address| address.to_string()).unwrap_or_default());
        } else {
            self.set("engine", engines_for(self.get("target")));
        }
    }
}
