//! The loadline binary: everything that needs a socket, a file or a clock.

mod cli;
mod drive;
mod error;
mod input;
mod modes;
mod net;
mod os;
mod session;
mod sim;
mod store;
mod terminal;
mod web;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
