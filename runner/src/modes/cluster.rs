//! One run from the tasks of a Slurm or Kubernetes job, which places, starts and cleans up the processes.
//!
//! Rank 0 conducts, and writes the folder. Every task makes its own shard's load from its own plan, files
//! and key, so none of those crosses a link. `docs/distributed.md` is the manual.

mod channel;
mod fingerprint;
mod follower;
mod followers;
mod handshake;
mod hostlist;
mod join;
pub mod kubernetes;
mod link;
mod message;
mod placement;
mod probe_results;
mod sender;
mod slurm;

pub use self::follower::follow;
pub use self::followers::Followers;
pub use self::placement::Placement;
pub use self::sender::JobSender;
