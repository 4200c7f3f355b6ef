//! Interrupts: Ctrl-C, SIGTERM, SIGHUP, or a message from the app.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::runtime;

/// Signals that come within this time count as one, because `timeout` and similar tools signal a process and then its
/// whole group.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(50);

static HAS_HUNG_UP: AtomicBool = AtomicBool::new(false);

#[cfg(unix)]
type Signal = tokio::signal::unix::Signal;
#[cfg(windows)]
type Signal = tokio::signal::windows::CtrlC;

struct Listener {
    signal: Signal,
    is_hangup: bool,
}

/// A queue of interrupts. They are kept from its creation on, so that none is missed between two waits.
pub struct Interrupts(UnboundedReceiver<()>);

impl Interrupts {
    /// A queue of interrupts that come from the returned sender, and not from signals.
    pub fn channel() -> (UnboundedSender<()>, Self) {
        let (sender, receiver) = unbounded_channel();
        (sender, Self(receiver))
    }

    /// Catches signals from now on. The first signal is an interrupt. A second one calls `abort`, whatever the other
    /// threads are doing. SIGHUP never counts as the second, because a closing terminal and its shell each send one.
    pub fn catch(abort: fn() -> !) -> io::Result<Self> {
        let runtime = runtime::one_thread()?;
        let mut listeners = {
            let _within = runtime.enter();
            listen()?
        };
        let (sender, interrupts) = Self::channel();
        let watch = async move {
            let mut first: Option<Instant> = None;
            loop {
                let signals = listeners.iter_mut().map(|listener| Box::pin(listener.signal.recv()));
                let index = select_all(signals).await.1;
                let is_hangup = listeners[index].is_hangup;
                HAS_HUNG_UP.fetch_or(is_hangup, Relaxed);
                match first {
                    None => {
                        first = Some(Instant::now());
                        let _ = sender.send(());
                    }
                    Some(first) if !is_hangup && first.elapsed() > DUPLICATE_WINDOW => abort(),
                    Some(_) => {}
                }
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))?;
        Ok(interrupts)
    }

    /// Takes the next interrupt, if one has come.
    pub fn has_come(&mut self) -> bool {
        self.0.try_recv().is_ok()
    }

    /// Waits for the next interrupt. If no more can come, this never returns.
    pub async fn next(&mut self) {
        if self.0.recv().await.is_none() {
            std::future::pending().await
        }
    }
}

/// Makes Ctrl-C, SIGTERM and SIGHUP set `flag`, in place of ending the process.
pub fn set_at_any_interrupt(flag: &Arc<AtomicBool>) -> io::Result<()> {
    use signal_hook::consts::signal;
    #[cfg(unix)]
    signal_hook::flag::register(signal::SIGHUP, flag.clone())?;
    [signal::SIGINT, signal::SIGTERM]
        .into_iter()
        .try_for_each(|each| signal_hook::flag::register(each, flag.clone()).map(drop))
}

/// Whether a SIGHUP has arrived, after which the terminal may be gone.
pub fn has_hung_up() -> bool {
    HAS_HUNG_UP.load(Relaxed)
}

/// Makes a write past `ulimit -f` fail with an error, as on a full disk. By default it would kill the process.
pub fn survive_size_limit() {
    #[cfg(unix)]
    drop(signal_hook::flag::register(libc::SIGXFSZ, Default::default()));
}

#[cfg(unix)]
fn listen() -> io::Result<Vec<Listener>> {
    use tokio::signal::unix::{SignalKind, signal};
    let hangup = (!may_ignore_hangups()).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    kinds.map(|kind| Ok(Listener { signal: signal(kind)?, is_hangup: Some(kind) == hangup })).collect()
}

/// Whether the process may have been started with SIGHUP ignored, as `nohup` does. Catching the signal would undo
/// that.
///
/// Linux states it in `/proc`. Elsewhere, a terminal on stderr rules out `nohup`, which redirects stderr.
#[cfg(unix)]
fn may_ignore_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & (1 << (libc::SIGHUP - 1)) != 0,
        None => !io::IsTerminal::is_terminal(&io::stderr()),
    }
}

#[cfg(windows)]
fn listen() -> io::Result<Vec<Listener>> {
    Ok(vec![Listener { signal: tokio::signal::windows::ctrl_c()?, is_hangup: false }])
}
