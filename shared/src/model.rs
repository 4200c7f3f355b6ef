//! A model of the server's engine, which a sweep fits to the requests that it has measured.
//!
//! - `replay` plays requests through a model, and gives each one's latencies.
//! - `fit` finds the model whose replay of the measured requests is most like the measurement.
//! - `forecast` and `curve` play hours of the run's workload through that model, at each rate.
//! - `correction` compares the model with measured steps, arrival for arrival.
//! - `long_run` and `fleet` play other workloads through several servers, for a prediction.
//!
//! `docs/methods/model.md` explains the method. Within this layer, times are in milliseconds.

mod aim;
mod cause;
pub(crate) mod correction;
pub(crate) mod curve;
mod fit;
mod fitter;
mod fleet;
mod forecast;
mod long_run;
mod replay;
mod request;
mod segment;

pub(crate) use self::aim::{Aim, Choice, Goal};
pub(crate) use self::cause::{Wait, longest_wait};
pub(crate) use self::fit::ensemble;
pub(crate) use self::fitter::{Detail, Fitter};
pub(crate) use self::fleet::replay_fleet;
pub(crate) use self::forecast::{ClassChange, Forecast};
pub(crate) use self::long_run::LongRun;
pub(crate) use self::request::{Latency, METRICS, Request};
pub(crate) use self::segment::Segment;
