//! What load to offer next: the searches, and the conductor that carries them out.

pub mod conductor;
pub mod job;
pub mod search;
pub mod spending;
