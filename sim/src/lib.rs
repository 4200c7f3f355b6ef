//! A simulated LLM server, and a rig that plays whole runs against it in virtual time.

pub mod engine;
pub mod rig;
