//! Every request in flight is a file descriptor.

/// Raises the limit as far as it goes. If that fails, records will say when descriptors run out.
/// To be called before any thread is started.
pub fn make_room() {
    if let Ok(limit) = rlimit::increase_nofile_limit(u64::MAX) {
        grow_table(limit);
    }
}

/// Linux doubles a process's table of descriptors as it fills, and in a process with threads each
/// doubling stalls the caller for 10 to 20 ms. Touching a high descriptor now grows it once, for free.
#[cfg(target_os = "linux")]
fn grow_table(limit: u64) {
    use nix::fcntl::{FcntlArg, fcntl};

    /// A table of one mebibyte.
    const ENOUGH: u64 = 1 << 17;
    let highest = limit.min(ENOUGH).saturating_sub(1) as i32;
    let _ = fcntl(std::io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(highest)).and_then(nix::unistd::close);
}

#[cfg(not(target_os = "linux"))]
fn grow_table(_: u64) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn the_table_is_grown_before_it_is_needed() {
        super::make_room();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size: u64 =
            status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap().trim().parse().unwrap();
        let (limit, most) = rlimit::Resource::NOFILE.get().unwrap();
        assert!(size >= limit.min(1 << 17) && limit >= most.min(1 << 17), "{size} of {limit} of {most}");
    }
}
