//! `loadline ui`: serves the app.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::text::whole;
use loadline_shared::plan::no_effect;
use loadline_shared::plan::tune::{CommandTemplate, TunePlan, placeholders};

use super::exit::{Exit, catch_interrupts};
use super::serving::Serving;
use crate::error::{Error, Result};
use crate::os::runtime::block_on;
use crate::store::{RESULTS, Results};
use crate::terminal;
use crate::web::{self, Guard, Shutdown};

const DEFAULT_PORT: u16 = 7878;

pub const EXAMPLES: &str = "\
Examples:
  loadline ui --results nightly/history
  loadline ui --serve 'vllm serve MODEL --port {port} --max-num-seqs {seqs}'    lets the app start a tune
  loadline ui --no-open --port 7878    on a remote host; then ssh -L 7878:127.0.0.1:7878 HOST";

#[derive(Debug, Args)]
pub struct Ui {
    /// The app's port [default: 7878, or a free one if that is taken]
    #[arg(long, value_name = "N", value_parser = whole::<u16>)]
    port: Option<u16>,
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
    host: String,
    /// Only print the app's URL
    #[arg(long)]
    no_open: bool,
    /// The folder that holds the runs
    #[arg(long, value_name = "DIR", default_value = RESULTS)]
    results: PathBuf,
    /// Let the app start batches with in-process engines, in this Python
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    #[command(flatten)]
    serving: Serving,
}

impl Ui {
    pub fn execute(self) -> Result<Exit> {
        if self.results.exists() && !self.results.is_dir() {
            let cause = format!("{} is not a folder", self.results.display());
            return Err(Error::bad_input(cause, "Name a folder of runs, or a new one, with --results"));
        }
        let serving = self.tune_commands()?;
        let (listener, address) = self.listen().map_err(|error| {
            let port = self.port.map(|port| format!(", port {port}")).unwrap_or_default();
            let cause = format!("cannot listen on {}{port}: {error}", self.host);
            Error::bad_input(cause, "Choose another --port or --host, or leave them out")
        })?;
        let guard = Guard::new(address.ip());
        block_on(async {
            let interrupts = catch_interrupts()?;
            self.announce(address, &guard)?;
            let shutdown =
                web::serve(listener, guard, Results(self.results), self.python, serving, interrupts).await?;
            Ok(match shutdown {
                Shutdown::Idle => Exit::Done,
                Shutdown::DuringRun => Exit::Interrupted,
            })
        })
    }

    /// The commands that the app may tune with, if it was given any.
    fn tune_commands(&self) -> Result<Option<TunePlan>> {
        let plan = self.serving.over(TunePlan::default());
        if plan.serve.is_none() && !plan.is_empty() {
            return Err(no_effect(if plan.stop.is_some() { "stop" } else { "url" }, "without --serve").into());
        }
        for command in plan.serve.iter().chain(&plan.stop) {
            if placeholders(&command.parse::<CommandTemplate>()?.0.program).next().is_some() {
                let cause = "the program is a placeholder, so the app could run any program";
                return Err(Error::bad_input(cause, "Name the program, or use `loadline tune`"));
            }
        }
        Ok(plan.serve.is_some().then_some(plan))
    }

    fn listen(&self) -> io::Result<(TcpListener, SocketAddr)> {
        // Only the name's first address is used. Otherwise a port that is taken on one address would look free.
        let mut addresses = (self.host.trim_matches(['[', ']']), 0).to_socket_addrs()?;
        let host = addresses.next().ok_or(io::ErrorKind::AddrNotAvailable)?.ip();
        let listener = match (TcpListener::bind((host, self.port.unwrap_or(DEFAULT_PORT))), self.port) {
            (Err(error), None) if error.kind() == io::ErrorKind::AddrInUse => TcpListener::bind((host, 0)),
            (bound, _) => bound,
        }?;
        listener.local_addr().map(|address| (listener, address))
    }

    fn announce(&self, address: SocketAddr, guard: &Guard) -> Result<()> {
        let port = address.port();
        let (local, shared) = match address.ip().is_unspecified() {
            true => (
                SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port).to_string(),
                format!("{}:{port}", gethostname::gethostname().to_string_lossy()),
            ),
            false => (address.to_string(), address.to_string()),
        };
        let url = format!("http://{local}/#token={}", guard.control_token);
        terminal::print(&format!("{url}\nView only: http://{shared}/runs#token={}", guard.view_token))?;
        let access_note = match address.ip().is_loopback() {
            true => format!("From another machine, forward the port first: ssh -L {port}:{address} HOST"),
            false => "Other machines can reach it, and nothing is encrypted: anyone on the network can read the access tokens and API keys.".into(),
        };
        terminal::note(&format!(
            "Open the first link to start and stop runs. The second link can only view them. Ctrl-C stops the app.\n{access_note}"
        ));
        // Without a desktop, the opener would start a text browser in this terminal, so no browser is opened.
        let has_desktop = !cfg!(target_os = "linux")
            || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"]
                .iter()
                .any(|name| std::env::var_os(name).is_some());
        if !self.no_open
            && has_desktop
            && open::that_detached(format!("http://{local}/#ticket={}", guard.ticket)).is_err()
        {
            terminal::note("No browser could be opened; paste the first link into one.");
        }
        Ok(())
    }
}
