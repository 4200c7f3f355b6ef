//! Finds this process's place in its job, from the environment variables that the launcher sets.

use std::str::FromStr;
use std::time::Duration;

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::load::shard::Shard;
use loadline_shared::plan::Plan;

use super::channel::Secret;
use super::slurm;
use crate::os::env::{self, Environment};

pub const SECRET_VARIABLE: &str = "LOADLINE_CLUSTER_SECRET";
pub const ADDRESS_VARIABLE: &str = "MASTER_ADDR";
pub const PORT_VARIABLE: &str = "MASTER_PORT";
pub const TASK_COUNT_VARIABLE: &str = "WORLD_SIZE";
/// The default port, which is also PyTorch's.
pub const DEFAULT_PORT: u16 = 29_500;
const DEFAULT_JOIN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HOST_CHARS: usize = 64;

const SLURM_RANK: &str = "SLURM_PROCID";
const KUBERNETES_RANK: &str = "JOB_COMPLETION_INDEX";
/// For each launcher, the variables with the rank and with the number of tasks. The last pair is for starting tasks by
/// hand.
const LAUNCHERS: [(&str, &str); 3] =
    [(SLURM_RANK, "SLURM_NTASKS"), (KUBERNETES_RANK, TASK_COUNT_VARIABLE), ("RANK", TASK_COUNT_VARIABLE)];

/// This task's rank, and how it reaches rank 0.
#[derive(Clone)]
pub struct Placement {
    pub shard: Shard,
    pub(super) host: String,
    /// The host on which rank 0 listens.
    pub(super) address: String,
    pub(super) port: u16,
    /// The id of the job, which is empty unless the launcher gives one.
    pub(super) job: String,
    pub(super) secret: Secret,
    /// How long to wait for the other tasks to join.
    pub(super) wait: Duration,
    layout: Layout,
}

/// What is known about the tasks' hosts before they have joined.
#[derive(Clone)]
enum Layout {
    /// Slurm's list of nodes.
    Nodes(Vec<String>),
    /// Kubernetes pods, whose host names are the Job's name and an index.
    Pods,
    Unknown,
}

impl Placement {
    pub fn find(plan: &Plan) -> Result<Self, Invalid> {
        Self::from_variables(plan, &env::var)
    }

    /// Whether this process is rank 0, or is not in a job.
    pub fn is_first() -> bool {
        LAUNCHERS.iter().find_map(|(rank, _)| env::var(rank)).is_none_or(|rank| rank == "0")
    }

    pub(super) fn from_variables(plan: &Plan, variable: Environment<'_>) -> Result<Self, Invalid> {
        let (launcher, shard) = shard(variable)?;
        plan.check_tasks(shard.count)?;
        let secret = variable(SECRET_VARIABLE).ok_or_else(|| {
            let remedy =
                format!("Give every task the same, as in `export {SECRET_VARIABLE}=$(openssl rand -hex 16)`");
            Invalid::new(format!("{SECRET_VARIABLE} is not set, so any process could join the job"), remedy)
        })?;
        let step = slurm::step(variable).filter(|_| launcher == SLURM_RANK);
        let named = variable(ADDRESS_VARIABLE);
        let nodes = match slurm::nodes(variable) {
            Err(invalid) if launcher == SLURM_RANK && named.is_none() => return Err(invalid),
            nodes => nodes.ok().filter(|_| launcher == SLURM_RANK).unwrap_or_default(),
        };
        let address = named.or_else(|| nodes.first().map(|node| slurm::address(node))).ok_or_else(|| {
            Invalid::new(
                format!("{ADDRESS_VARIABLE} is not set"),
                "Set it to the host name or the address of rank 0",
            )
        })?;
        let port = number::<std::num::NonZeroU16>(variable, PORT_VARIABLE, "a port")?.map(Into::into);
        let host = variable("SLURMD_NODENAME")
            .unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into());
        Ok(Self {
            shard,
            host: excerpt(&host, MAX_HOST_CHARS),
            address: address.trim_matches(['[', ']']).into(),
            port: port.or(step.as_deref().map(slurm::port)).unwrap_or(DEFAULT_PORT),
            job: step.unwrap_or_default(),
            secret: Secret::new(&secret),
            wait: plan.join_timeout.map_or(DEFAULT_JOIN_TIMEOUT, |span| span.0),
            layout: match launcher {
                SLURM_RANK => Layout::Nodes(nodes),
                KUBERNETES_RANK => Layout::Pods,
                _ => Layout::Unknown,
            },
        })
    }

    /// Names the tasks that have not joined, and any expected hosts that are not among the `hosts` that have.
    pub(super) fn name_missing(&self, ranks: &[u64], hosts: &[&str]) -> String {
        let places: Vec<String> = match (&self.layout, self.host.strip_suffix("-0")) {
            (Layout::Nodes(nodes), _) => nodes
                .iter()
                .filter(|node| **node != self.host && !hosts.contains(&node.as_str()))
                .cloned()
                .collect(),
            (Layout::Pods, Some(job)) => ranks.iter().map(|rank| format!("{job}-{rank}")).collect(),
            _ => Vec::new(),
        };
        let tasks = listed(ranks.iter().map(|rank| format!("task {rank}")).collect());
        if places.is_empty() { tasks } else { format!("{tasks} (none came from {})", listed(places)) }
    }
}

/// Joins names as in `a, b and c`, and shortens a long list.
fn listed(mut names: Vec<String>) -> String {
    const MAX_LISTED: usize = 16;
    let more = names.len().saturating_sub(MAX_LISTED);
    names.truncate(MAX_LISTED);
    let last = if more > 0 { format!("{more} more") } else { names.pop().unwrap_or_default() };
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

fn number<T: FromStr>(variable: Environment<'_>, name: &str, what: &str) -> Result<Option<T>, Invalid> {
    let parse = |text: String| {
        text.parse().map_err(|_| Invalid::value(&text, what, "Give a whole number, in digits alone").at(name))
    };
    variable(name).map(parse).transpose()
}

/// This task's rank and the number of tasks, with the name of the variable that gave the rank.
fn shard(variable: Environment<'_>) -> Result<(&'static str, Shard), Invalid> {
    for (launcher, total) in LAUNCHERS {
        let Some(rank) = number(variable, launcher, "a rank")? else { continue };
        let count = number(variable, total, "a number of tasks")?.ok_or_else(|| {
            Invalid::new(format!("{launcher} is set, and {total} is not"), "Set it to the number of tasks")
        })?;
        if rank >= count {
            let cause = format!("{launcher} is {rank}, and {total} is {count}");
            return Err(Invalid::new(cause, "Ranks run from 0 to one less than the number of tasks"));
        }
        return Ok((launcher, Shard { rank, count }));
    }
    Err(Invalid::new(
        format!(
            "the run is distributed, but this process is not a task of a job: none of {SLURM_RANK}, {KUBERNETES_RANK} and RANK is set"
        ),
        "Start it with srun or `loadline kubernetes`; or leave out --distributed, and that key of the plan",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(variables: &str) -> Result<Placement, Invalid> {
        let all = format!("{variables} {SECRET_VARIABLE}=s");
        let value = |name: &str| {
            all.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=').map(Into::into))
        };
        Placement::from_variables(&Plan::default(), &value)
    }

    /// Rank 3 of 8, in the step `step` of a Slurm job.
    fn slurm_task(step: u32) -> Placement {
        let nodes =
            "SLURM_JOB_NODELIST=a[1-9] SLURM_STEP_NODELIST=no-gpu[008-010,12],cpu1 SLURMD_NODENAME=no-gpu008";
        placement(&format!("SLURM_PROCID=3 SLURM_NTASKS=8 SLURM_JOB_ID=77 SLURM_STEP_ID={step} {nodes}"))
            .unwrap()
    }

    fn first_pod() -> Placement {
        placement("JOB_COMPLETION_INDEX=0 WORLD_SIZE=3 MASTER_ADDR=j-0.j").unwrap()
    }

    #[test]
    fn rank_0_is_on_the_first_node_of_the_slurm_step() {
        let task = slurm_task(0);
        assert_eq!((task.shard, &*task.address), (Shard { rank: 3, count: 8 }, "no-gpu008"));
    }

    #[test]
    fn each_slurm_step_has_its_own_port() {
        assert_eq!(slurm_task(0).port, slurm_task(0).port);
        assert_ne!(slurm_task(0).port, slurm_task(1).port);
    }

    #[test]
    fn missing_slurm_tasks_are_named_with_the_nodes_that_sent_none() {
        assert_eq!(
            slurm_task(0).name_missing(&[4, 5, 7], &["no-gpu009", "no-gpu12"]),
            "task 4, task 5 and task 7 (none came from no-gpu010 and cpu1)"
        );
    }

    #[test]
    fn master_addr_and_master_port_override_slurm() {
        let task =
            placement("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_NODELIST=n[ MASTER_ADDR=[::1] MASTER_PORT=77")
                .unwrap();
        assert_eq!((&*task.address, task.port), ("::1", 77));
    }

    #[test]
    fn a_pod_uses_the_default_port() {
        assert_eq!(first_pod().port, DEFAULT_PORT);
    }

    #[test]
    fn a_missing_pod_is_named_by_its_host() {
        assert_eq!(
            Placement { host: "j-0".into(), ..first_pod() }.name_missing(&[2], &[]),
            "task 2 (none came from j-2)"
        );
    }

    #[test]
    fn a_variable_that_is_missing_or_wrong_is_named() {
        for (variables, cause) in [
            ("", "not a task of a job"),
            ("JOB_COMPLETION_INDEX=1", "WORLD_SIZE is not"),
            ("RANK=-1 WORLD_SIZE=2", "RANK: \"-1\" is not a rank"),
            ("RANK=2 WORLD_SIZE=2", "RANK is 2, and WORLD_SIZE is 2"),
            ("RANK=0 WORLD_SIZE=99999999999", "the number of tasks is too large"),
            ("RANK=0 WORLD_SIZE=2", "MASTER_ADDR is not set"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=0", "MASTER_PORT: \"0\" is not a port"),
            ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_NODELIST=n[1-", "is not a list of nodes"),
        ] {
            let actual = placement(variables).err().unwrap().cause;
            assert!(actual.contains(cause), "{variables}: {actual}");
        }
    }
}
