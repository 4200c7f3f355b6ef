//! What Slurm says of the step that this process is a task of.

use std::process::Command;

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::text::Invalid;
use rand::Rng;

use super::hostlist;
use crate::os::env::Environment;

/// Below the ports that Linux hands to outgoing connections, and PyTorch's.
const PORTS: std::ops::Range<u16> = 20_000..29_000;

/// `JOB.STEP`.
pub fn step(variable: Environment<'_>) -> Option<String> {
    Some(format!("{}.{}", variable("SLURM_JOB_ID")?, variable("SLURM_STEP_ID").unwrap_or_default()))
}

/// Each step has one of its own, so that jobs can share a node.
pub fn port(step: &str) -> u16 {
    Key::new(0).with_text(step).rng(Purpose::Salt, 0).random_range(PORTS)
}

/// Rank 0 is on the first.
pub fn nodes(variable: Environment<'_>) -> Result<Vec<String>, Invalid> {
    let lists = ["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"];
    let Some(list) = lists.into_iter().find_map(variable) else { return Ok(Vec::new()) };
    hostlist::expand(&list)
        .ok_or_else(|| Invalid::value(&list, "a list of nodes", "Set MASTER_ADDR to the address of rank 0"))
}

/// A node's name need not be that of a host. A container has no `scontrol`, and then the name must do.
pub fn address(node: &str) -> String {
    let said = Command::new("scontrol").args(["--oneliner", "show", "node", node]).output();
    let said = said.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    said.split_whitespace().find_map(|word| word.strip_prefix("NodeAddr=")).unwrap_or(node).into()
}
