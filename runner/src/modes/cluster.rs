//! One run that is sent by all the tasks of a Slurm or Kubernetes job. The job's scheduler places, starts and cleans
//! up the processes.
//!
//! Rank 0 is the leader: it runs the conductor and writes the folder. Every task makes its share of the load from its
//! own copy of the plan, the files and the key, so none of those crosses the network.
//! `docs/reference/distributed.md` is the manual.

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
