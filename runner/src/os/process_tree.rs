//! The programs that this process starts, with all that they start in turn.
//!
//! On Unix each program gets a process group of its own. On Linux this process also adopts the processes that leave
//! their group and lose their parent, as daemons do. Elsewhere only the programs themselves are known.

use std::io;
use std::process::{Child, Command, ExitStatus};

/// How a process is asked to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Force {
    /// SIGTERM, which lets the process clean up.
    Terminate,
    /// SIGKILL.
    Kill,
}

struct Program {
    child: Child,
    /// Whether the program and its whole group have ended. The group's id may then be given to other processes.
    is_gone: bool,
}

/// All the descendants of this process. A process may have only one such tree.
pub struct ProcessTree {
    programs: Vec<Program>,
    /// The groups that have had SIGTERM. Some servers take a second one as an order to end without cleaning up.
    terminated: Vec<u32>,
}

impl ProcessTree {
    pub fn new() -> Self {
        // Where a sandbox forbids this, the process groups still cover all but daemons.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        Self { programs: Vec::new(), terminated: Vec::new() }
    }

    /// Starts a program, and returns its index.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<usize> {
        self.programs.push(Program { child: in_own_group(command).spawn()?, is_gone: false });
        Ok(self.programs.len() - 1)
    }

    /// How the program at `index` ended, if it has.
    pub fn status(&mut self, index: usize) -> Option<ExitStatus> {
        self.programs[index].child.try_wait().ok().flatten()
    }

    /// Whether every process has ended.
    pub fn is_empty(&mut self) -> bool {
        self.groups().is_empty()
    }

    /// Signals every process that is known now. Others become known when their parents end, so call this until the tree
    /// is empty.
    pub fn end(&mut self, force: Force) {
        for group in self.groups() {
            if force == Force::Kill || !self.terminated.contains(&group) {
                self.terminated.push(group);
                self.signal(group, force);
            }
        }
    }

    /// Collects the processes that have ended, and returns the id of each group that still has one.
    fn groups(&mut self) -> Vec<u32> {
        let own: Vec<u32> =
            self.programs.iter().filter(|each| !each.is_gone).map(|each| each.child.id()).collect();
        let mut groups = Vec::new();
        for Program { child, is_gone } in self.programs.iter_mut().filter(|program| !program.is_gone) {
            *is_gone = !matches!(child.try_wait(), Ok(None)) && !has_members(child.id());
            groups.extend((!*is_gone).then(|| child.id()));
        }
        // The orphans are listed last, since a program that has just ended may have left some.
        groups.extend(groups_of_orphans(&own));
        groups
    }

    #[cfg(unix)]
    fn signal(&mut self, group: u32, force: Force) {
        use nix::sys::signal::{Signal, killpg};
        let _ = killpg(pid(group), if force == Force::Kill { Signal::SIGKILL } else { Signal::SIGTERM });
    }

    #[cfg(not(unix))]
    fn signal(&mut self, group: u32, _force: Force) {
        let programs = self.programs.iter_mut().filter(|program| program.child.id() == group);
        programs.for_each(|program| drop(program.child.kill()));
    }
}

/// Keeps the signals for this process's group, such as Ctrl-C, from the program that `command` starts.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}

/// A command that runs this very program under another `name`. On Linux that works even if the program's file has been
/// replaced, and `pkill` then knows the process only by that name.
pub fn this_program(name: &str) -> io::Result<Command> {
    let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    cfg_select! {
        unix => { std::os::unix::process::CommandExt::arg0(&mut command, name); }
        _ => { let _ = (&mut command, name); }
    }
    Ok(command)
}

#[cfg(unix)]
fn pid(id: u32) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(id.cast_signed())
}

fn has_members(group: u32) -> bool {
    cfg_select! {
        unix => { nix::sys::signal::killpg(pid(group), None) != Err(nix::errno::Errno::ESRCH) }
        _ => { let _ = group; false }
    }
}

/// Collects the adopted processes that have ended, and returns the groups of the others. `own` are not adopted.
#[cfg(target_os = "linux")]
fn groups_of_orphans(own: &[u32]) -> Vec<u32> {
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
    // Linux gives an orphan to the main thread.
    let children = std::fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id()));
    let ids =
        children.iter().flat_map(|list| list.split_whitespace()).filter_map(|id| id.parse::<u32>().ok());
    let is_alive = |&id: &u32| waitpid(pid(id), Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
    let orphans: Vec<u32> = ids.filter(|id| !own.contains(id)).collect();
    if !orphans.iter().all(is_alive) {
        // An orphan that has ended may have left orphans of its own.
        return groups_of_orphans(own);
    }
    let groups = orphans.into_iter().filter_map(|id| nix::unistd::getpgid(Some(pid(id))).ok());
    groups.map(|group| group.as_raw().cast_unsigned()).collect()
}

#[cfg(not(target_os = "linux"))]
fn groups_of_orphans(_own: &[u32]) -> Vec<u32> {
    Vec::new()
}
