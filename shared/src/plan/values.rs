//! Small types for the values of plan keys.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::Serialize;

use super::stage;
use crate::base::text::Invalid;

keywords! {
    /// The value of `load.kind`.
    pub enum LoadKind: "a kind of load" {
        /// A search for the capacity and the SLO load.
        Sweep = "sweep",
    }
}

keywords! {
    /// A kind of run, without its settings.
    pub enum Mode: "a kind of load" {
        /// A search for the capacity and the SLO load.
        Sweep = "sweep",
        /// Fixed rates.
        Rate = "rate",
        /// Fixed numbers of users.
        Concurrency = "concurrency",
        /// Rates that follow each other without a drain.
        Pattern = "pattern",
        /// The replay of a trace.
        Trace = "trace",
        /// The same prompts, sent at once to each of several engines.
        Batch = "batch",
    }
}

keywords! {
    /// What a sweep's steps vary, and so the unit of its SLO load.
    #[derive(Default)]
    pub enum By: "a kind of load to sweep" {
        /// Requests a second: an open load.
        #[default]
        Rate = "rate",
        /// Numbers of users: a closed load.
        Concurrency = "concurrency",
    }
}

keywords! {
    /// How a sweep finds the SLO load.
    #[derive(Default)]
    pub enum Method: "a method of sweeping" {
        /// Fits a model to the server and checks it with a few steps. Where no model suits, this is like `steps`.
        #[default]
        Model = "model",
        /// Counts the misses in many steps near the SLO load.
        Steps = "steps",
    }
}

keywords! {
    /// How a sweep finds capacity.
    #[derive(Default)]
    pub enum Peak: "a way to find capacity" {
        /// Ramps up, and then holds requests in flight until the throughput stops rising.
        #[default]
        Hold = "hold",
        /// Doubles the rate until completions fall short of it.
        Ramp = "ramp",
        /// Measures the throughput at one fixed, high concurrency.
        Fixed = "fixed",
    }
}

keywords! {
    /// How much time a sweep spends on narrowing its confidence intervals.
    #[derive(Default)]
    pub enum Effort: "a level of effort" {
        /// Short steps, for a first look.
        Quick = "quick",
        /// The default for a real server.
        #[default]
        Normal = "normal",
        /// Long steps, for the narrowest intervals.
        Thorough = "thorough",
    }
}

/// Free text, which a plan may also give as a bare number: `tp = 4`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Text(pub String);

impl FromStr for Text {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

read_as_text!(Text, {"type": ["string", "number", "boolean"]});

/// Words that mark a header as private. `token` and `key` alone are not among them, since rate-limit and cache headers
/// have those words.
const PRIVATE_HEADERS: [&str; 7] =
    ["cookie", "authorization", "apikey", "secret", "password", "authtoken", "accesstoken"];

/// The name of a reply header to record, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeaderName(String);

impl FromStr for HeaderName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // An error never quotes what follows a colon, since it may be a secret.
        let (name, value) = text.split_once(':').unwrap_or((text, ""));
        match stage::name(name).filter(|_| value.trim().is_empty()) {
            Some(name) if PRIVATE_HEADERS.iter().any(|word| name.replace(['-', '_'], "").contains(word)) => {
                Err(Invalid::new(
                    format!("{name} may hold a credential, and recorded values go into the page"),
                    "Record another header",
                ))
            }
            Some(name) => Ok(Self(name)),
            None => Err(Invalid::new(
                "that is not the name of a header",
                "Give the name alone, such as x-replica",
            )),
        }
    }
}

impl Display for HeaderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

stored_as_text!(HeaderName);

/// A salt that the user chose. Without one, each run draws its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Salt {
    /// Prompts get no salt.
    None,
    /// The salt is made from this text.
    Text(String),
}

impl FromStr for Salt {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim() {
            "" => {
                Err(Invalid::new("the salt is empty", "Give any text, or the word none to turn the salt off"))
            }
            word if word.eq_ignore_ascii_case("none") => Ok(Self::None),
            word => Ok(Self::Text(word.into())),
        }
    }
}

impl Display for Salt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Text(text) => text,
        })
    }
}

stored_as_text!(Salt, {"type": ["string", "number"]});
