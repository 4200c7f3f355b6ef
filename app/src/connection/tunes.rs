//! The requests about tunes.

use gloo_net::http::Method;
use loadline_shared::base::text::Invalid;
use loadline_view::protocol::{Entry, TuneChoices, TuneCommand, TuneLaunch, TuneStatus};

use super::Runner;
use crate::address::encoded;

impl Runner {
    pub async fn tunes(self) -> Result<Vec<Entry>, Invalid> {
        self.call(Method::GET, "tunes").await
    }

    /// The tune as far as it has come, judged by `slo` unless that is blank.
    pub async fn tune(self, name: &str, slo: &str) -> Result<TuneStatus, Invalid> {
        self.call(Method::GET, &format!("tunes/{}?slo={}", encoded(name), encoded(slo))).await
    }

    /// The HTML of a tune's saved page, which opens with these `choices`.
    pub async fn tune_page(self, name: &str, choices: &TuneChoices) -> Result<String, Invalid> {
        self.post(&format!("tunes/{}/page", encoded(name)), choices).await
    }

    pub async fn tune_command(self) -> Result<TuneCommand, Invalid> {
        self.call(Method::GET, "tune-command").await
    }

    /// Starts a tune, and returns its name.
    pub async fn start_tune(self, launch: &TuneLaunch) -> Result<String, Invalid> {
        self.post("tunes", launch).await
    }

    pub async fn stop_tune(self, name: &str) -> Result<(), Invalid> {
        self.call(Method::POST, &format!("tunes/{}/stop", encoded(name))).await
    }
}
