//! One run from the tasks of a Slurm or Kubernetes job, which places, starts and cleans up the processes.
//!
//! Rank 0 conducts, and writes the folder. Every task makes its own shard's load from its own plan, files
//! and key, so none of those crosses a link. `docs/distributed.md` is the manual.

mod crew;
mod fingerprint;
mod fleet;
mod greeting;
mod hand;
mod join;
pub mod kubernetes;
mod link;
mod message;
mod seat;
mod slurm;

pub use self::crew::Crew;
pub use self::fleet::Fleet;
pub use self::hand::serve;
pub use self::seat::Seat;
