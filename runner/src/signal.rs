//! Interrupts: Ctrl-C and SIGTERM, or word from the app.

use std::io;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// They are kept from its creation on, so that none is missed between two waits.
pub struct Interrupts(UnboundedReceiver<()>);

impl Interrupts {
    /// Interrupts that come from the sender.
    pub fn channel() -> (UnboundedSender<()>, Self) {
        let (sender, receiver) = unbounded_channel();
        (sender, Self(receiver))
    }

    /// Interrupts that come from the process's signals.
    pub fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        let (sender, interrupts) = Self::channel();
        for mut signal in signals {
            let sender = sender.clone();
            tokio::spawn(async move { while signal.recv().await.is_some() && sender.send(()).is_ok() {} });
        }
        Ok(interrupts)
    }

    pub async fn next(&mut self) {
        if self.0.recv().await.is_none() {
            std::future::pending().await
        }
    }
}
