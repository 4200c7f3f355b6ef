//! Decides what load to offer next. A [`search`] chooses the steps, and the [`conductor`] carries them out within the
//! run's limits. Nothing here has a clock or a socket, so the same code runs in real and in virtual time.

pub mod conductor;
pub mod cutoff;
pub mod job;
pub mod search;
pub mod spending;
