//! The loadline binary: everything that needs a socket, a file or a clock.

mod batch;
mod cli;
mod client;
mod clock;
mod cluster;
mod compare;
mod drive;
mod env;
mod exit;
mod import;
mod kernel;
mod page;
mod prompt;
mod run;
mod runtime;
mod signal;
mod sim;
mod source;
mod store;
mod terminal;
mod text_file;
mod tokenizer;
mod web;

use std::process::ExitCode;

fn main() -> ExitCode {
    let exit = cli::Cli::read().execute().unwrap_or_else(|error| {
        terminal::note("error", &error.problem.to_string());
        error.exit
    });
    ExitCode::from(exit as u8)
}
