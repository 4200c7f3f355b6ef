//! The plan: everything that a user can say about a run.
//!
//! A [`PlanFile`] is a plan as it is typed. TOML, flags and the app's form all edit it, through the table of
//! [`settings`], and any key may be missing. [`PlanFile::resolve`] fills in the defaults, checks the keys against
//! each other, and gives a [`Plan`]. The rest of loadline works with the `Plan`, and matches on its [`RunKind`].

mod api_prices;
pub mod arrival;
mod audio;
mod bounds;
pub mod budget;
mod check;
mod chosen;
mod class;
mod cost;
mod credentials;
pub mod endpoint;
mod engines;
mod extra_body;
mod file;
mod fleet;
mod grading;
mod hub_dataset;
mod inferred;
mod kind;
pub mod length;
mod limits;
mod listen;
mod load;
pub mod metric;
mod parsed;
pub mod pattern;
mod preset;
mod resolve;
mod secrets;
pub mod settings;
pub mod slo;
pub mod stage;
mod target;
pub mod tune;
mod tuning;
mod turns;
mod unused;
mod values;
mod wait;
mod what_if;

pub use self::api_prices::ApiPrices;
pub use self::audio::AudioSeconds;
pub use self::bounds::{
    MAX_DATA_BYTES, MAX_IN_FLIGHT, MAX_INPUTS, MAX_PLAN_BYTES, MAX_STEPS, MAX_TASKS, MAX_TURNS,
    check_data_size, check_size,
};
pub use self::chosen::{Chosen, ChosenCeilings, ChosenSlo, PerClass};
pub use self::class::{Class, ImageSize};
pub use self::cost::Cost;
pub(crate) use self::credentials::is_secret;
pub use self::credentials::{
    MIN_SECRET_LENGTH, is_provider_key, is_secret_field, is_secret_header, is_secret_variable,
};
pub use self::engines::{Engine, EngineTarget, Library, OptionValues, Variant, named};
pub use self::extra_body::{ExtraBody, merge_fields};
pub use self::file::{PlanFile, check_format, file_name, not_unicode};
pub use self::fleet::{Balancer, Replicas};
pub use self::grading::{CanaryShare, Grader};
pub use self::hub_dataset::HubDataset;
pub use self::inferred::Inferred;
pub use self::kind::{BatchOptions, RunKind, StepLength, StepTiming, SweepOptions};
pub use self::limits::{Limits, TokenLimit};
pub use self::listen::ListenAddress;
pub use self::load::LoadPlan;
pub use self::parsed::Plan;
pub use self::preset::Preset;
pub use self::resolve::DEFAULT_SPOKEN_INPUT;
pub use self::secrets::Withheld;
pub use self::target::Target;
pub use self::tuning::{SHOWN_PORT, Tuning};
pub use self::turns::Turns;
pub use self::unused::{Unused, no_effect};
pub use self::values::{By, Effort, HeaderName, LoadKind, Method, Mode, Peak, Salt, Text};
pub use self::wait::{Cancel, WaitTime};
pub use self::what_if::{ClassWeights, WhatIf};
