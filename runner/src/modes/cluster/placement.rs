//! This process's place in its job, from the variables that the launcher sets.

use std::str::FromStr;
use std::time::Duration;

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::load::shard::Shard;
use loadline_shared::plan::Plan;

use super::channel::Secret;
use super::slurm;
use crate::os::env::{self, Environment};

pub const SECRET: &str = "LOADLINE_CLUSTER_SECRET";
pub const ADDRESS: &str = "MASTER_ADDR";
pub const PORT: &str = "MASTER_PORT";
pub const COUNT: &str = "WORLD_SIZE";
/// PyTorch's.
pub const USUAL_PORT: u16 = 29_500;
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_HOST: usize = 64;

const SLURM: &str = "SLURM_PROCID";
const KUBERNETES: &str = "JOB_COMPLETION_INDEX";
/// The variables with the rank and with the number of tasks. The last two are for starting tasks by hand.
const LAUNCHERS: [(&str, &str); 3] = [(SLURM, "SLURM_NTASKS"), (KUBERNETES, COUNT), ("RANK", COUNT)];

#[derive(Clone)]
pub struct Placement {
    pub shard: Shard,
    pub(super) host: String,
    /// Where rank 0 listens.
    pub(super) address: String,
    pub(super) port: u16,
    /// Empty unless the launcher names it.
    pub(super) job: String,
    pub(super) secret: Secret,
    /// For the others to join.
    pub(super) wait: Duration,
    layout: Layout,
}

/// What is known of where the tasks are, before they have said.
#[derive(Clone)]
enum Layout {
    Nodes(Vec<String>),
    /// A pod's host name is its Job's and its index.
    Pods,
    Unknown,
}

impl Placement {
    pub fn find(plan: &Plan) -> Result<Self, Invalid> {
        Self::within(plan, &env::var)
    }

    /// Whether this is rank 0, or in no job at all.
    pub fn is_first() -> bool {
        LAUNCHERS.iter().find_map(|(rank, _)| env::var(rank)).is_none_or(|rank| rank == "0")
    }

    pub(super) fn within(plan: &Plan, variable: Environment<'_>) -> Result<Self, Invalid> {
        let (launcher, shard) = shard(variable)?;
        plan.check_tasks(shard.count)?;
        let secret = variable(SECRET).ok_or_else(|| {
            let remedy = format!("Give every task the same, as in `export {SECRET}=$(openssl rand -hex 16)`");
            Invalid::new(format!("{SECRET} is not set, so any process could join the job"), remedy)
        })?;
        let (step, named) = (slurm::step(variable).filter(|_| launcher == SLURM), variable(ADDRESS));
        let nodes = match slurm::nodes(variable) {
            Err(invalid) if launcher == SLURM && named.is_none() => return Err(invalid),
            nodes => nodes.ok().filter(|_| launcher == SLURM).unwrap_or_default(),
        };
        let address = named.or_else(|| nodes.first().map(|node| slurm::address(node))).ok_or_else(|| {
            Invalid::new(format!("{ADDRESS} is not set"), "Set it to the host name or the address of rank 0")
        })?;
        let port = number::<std::num::NonZeroU16>(variable, PORT, "a port")?.map(Into::into);
        let host = variable("SLURMD_NODENAME")
            .unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into());
        Ok(Self {
            shard,
            host: excerpt(&host, LONGEST_HOST),
            address: address.trim_matches(['[', ']']).into(),
            port: port.or(step.as_deref().map(slurm::port)).unwrap_or(USUAL_PORT),
            job: step.unwrap_or_default(),
            secret: Secret::new(&secret),
            wait: plan.join_timeout.map_or(USUAL_WAIT, |span| span.0),
            layout: match launcher {
                SLURM => Layout::Nodes(nodes),
                KUBERNETES => Layout::Pods,
                _ => Layout::Unknown,
            },
        })
    }

    /// `tasks 2 and 3 (on n2)`, as far as that is known from the `hosts` of those that have joined.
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

fn listed(mut names: Vec<String>) -> String {
    const MOST: usize = 16;
    let more = names.len().saturating_sub(MOST);
    names.truncate(MOST);
    let last = if more > 0 { format!("{more} more") } else { names.pop().unwrap_or_default() };
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

fn number<T: FromStr>(variable: Environment<'_>, name: &str, what: &str) -> Result<Option<T>, Invalid> {
    let parse = |text: String| {
        text.parse().map_err(|_| Invalid::value(&text, what, "Give a whole number, in digits alone").at(name))
    };
    variable(name).map(parse).transpose()
}

/// With the variable that gave the rank.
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
            "the run is distributed, and this is no task of a job: none of {SLURM}, {KUBERNETES} and RANK is set"
        ),
        "Start it with srun or `loadline kubernetes`; or leave out --distributed, and that key of the plan",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placement(variables: &str) -> Result<Placement, Invalid> {
        let all = format!("{variables} {SECRET}=s");
        let value = |name: &str| {
            all.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=').map(Into::into))
        };
        Placement::within(&Plan::default(), &value)
    }

    #[test]
    fn rank_0_is_on_the_first_node_of_the_step_at_a_port_of_that_step() {
        let step = |step: u32| {
            let nodes = "SLURM_JOB_NODELIST=a[1-9] SLURM_STEP_NODELIST=no-gpu[008-010,12],cpu1 SLURMD_NODENAME=no-gpu008";
            placement(&format!("SLURM_PROCID=3 SLURM_NTASKS=8 SLURM_JOB_ID=77 SLURM_STEP_ID={step} {nodes}"))
                .unwrap()
        };
        assert_eq!((step(0).shard, &*step(0).address), (Shard { rank: 3, count: 8 }, "no-gpu008"));
        assert!(step(0).port == step(0).port && step(0).port != step(1).port);
        assert_eq!(
            step(0).name_missing(&[4, 5, 7], &["no-gpu009", "no-gpu12"]),
            "task 4, task 5 and task 7 (none came from no-gpu010 and cpu1)"
        );
    }

    #[test]
    fn the_address_and_port_of_a_pytorch_job_come_first() {
        let found =
            placement("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_NODELIST=n[ MASTER_ADDR=[::1] MASTER_PORT=77")
                .unwrap();
        assert_eq!((&*found.address, found.port), ("::1", 77));
        let pod = placement("JOB_COMPLETION_INDEX=0 WORLD_SIZE=3 MASTER_ADDR=j-0.j").unwrap();
        assert_eq!(pod.port, USUAL_PORT);
        assert_eq!(
            Placement { host: "j-0".into(), ..pod }.name_missing(&[2], &[]),
            "task 2 (none came from j-2)"
        );
    }

    #[test]
    fn a_variable_that_is_missing_or_wrong_is_named() {
        for (variables, cause) in [
            ("", "no task of a job"),
            ("JOB_COMPLETION_INDEX=1", "WORLD_SIZE is not"),
            ("RANK=-1 WORLD_SIZE=2", "RANK: \"-1\" is not a rank"),
            ("RANK=2 WORLD_SIZE=2", "RANK is 2, and WORLD_SIZE is 2"),
            ("RANK=0 WORLD_SIZE=99999999999", "the number of tasks is too large"),
            ("RANK=0 WORLD_SIZE=2", "MASTER_ADDR is not set"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=0", "MASTER_PORT: \"0\" is not a port"),
            ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_NODELIST=n[1-", "is not a list of nodes"),
        ] {
            let found = placement(variables).err().unwrap().cause;
            assert!(found.contains(cause), "{variables}: {found}");
        }
    }
}
