//! Interrupts: Ctrl-C and SIGTERM, or word from the app.

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::exit::Exit;
use crate::runtime;

/// `timeout` and others signal a process and then its whole group, which is one interrupt.
const ECHO: Duration = Duration::from_millis(50);

/// They are kept from its creation on, so that none is missed between two waits.
pub struct Interrupts(UnboundedReceiver<()>);

impl Interrupts {
    /// Interrupts that come from the sender.
    pub fn channel() -> (UnboundedSender<()>, Self) {
        let (sender, receiver) = unbounded_channel();
        (sender, Self(receiver))
    }

    /// The first signal is an interrupt. A second ends the process, whatever its other threads are stuck in.
    pub fn catch() -> io::Result<Self> {
        let runtime = runtime::one_thread()?;
        let mut signals = {
            let _within = runtime.enter();
            listen()?
        };
        let (sender, interrupts) = Self::channel();
        let watch = async move {
            let mut next =
                async || drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await);
            next().await;
            let first = Instant::now();
            let _ = sender.send(());
            loop {
                next().await;
                if first.elapsed() > ECHO {
                    std::process::exit(Exit::Interrupted as i32);
                }
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))?;
        Ok(interrupts)
    }

    pub async fn next(&mut self) {
        if self.0.recv().await.is_none() {
            std::future::pending().await
        }
    }
}

/// Makes a write past `ulimit -f` fail as it would on a full disk, where it would kill the process.
pub fn survive_size_limit() {
    #[cfg(unix)]
    drop(signal_hook::flag::register(libc::SIGXFSZ, Default::default()));
}

#[cfg(unix)]
fn listen() -> io::Result<[tokio::signal::unix::Signal; 2]> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?])
}

#[cfg(windows)]
fn listen() -> io::Result<[tokio::signal::windows::CtrlC; 1]> {
    Ok([tokio::signal::windows::ctrl_c()?])
}
