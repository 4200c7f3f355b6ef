//! What Slurm says about the job step that this process belongs to.

use std::process::Command;

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::text::Invalid;
use rand::Rng;

use super::hostlist;
use crate::os::env::Environment;

/// The ports to choose from. They are below Linux's ephemeral ports, and below PyTorch's default.
const PORTS: std::ops::Range<u16> = 20_000..29_000;

/// The id of the step, as `JOB.STEP`.
pub fn step(variable: Environment<'_>) -> Option<String> {
    Some(format!("{}.{}", variable("SLURM_JOB_ID")?, variable("SLURM_STEP_ID").unwrap_or_default()))
}

/// The port of a step. It is derived from the step's id, so that jobs can share a node.
pub fn port(step: &str) -> u16 {
    Key::new(0).with_text(step).rng(Purpose::Salt, 0).random_range(PORTS)
}

/// The nodes of the step. Rank 0 is on the first.
pub fn nodes(variable: Environment<'_>) -> Result<Vec<String>, Invalid> {
    let lists = ["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"];
    let Some(list) = lists.into_iter().find_map(variable) else { return Ok(Vec::new()) };
    hostlist::expand(&list)
        .ok_or_else(|| Invalid::value(&list, "a list of nodes", "Set MASTER_ADDR to the address of rank 0"))
}

/// The address of a node, whose Slurm name need not be a host name. Without `scontrol`, as in a container, the name is
/// used.
pub fn address(node: &str) -> String {
    let output = Command::new("scontrol").args(["--oneliner", "show", "node", node]).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    text.split_whitespace().find_map(|word| word.strip_prefix("NodeAddr=")).unwrap_or(node).into()
}
