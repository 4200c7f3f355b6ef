//! The loadline binary: everything that needs a socket, a file or a clock.
//!
//! The modules are layers, and each imports only those that come before it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `error` | The error type |
//! | `os` | The clock, signals, processes, kernel timing, the environment and text files |
//! | `net` | Sockets, TLS, proxies, pools and HTTP |
//! | `input` | Datasets, traces, tokenizers and prompts |
//! | `store` | The folders of runs and tunes |
//! | `check` | Reads the text of replies, and grades it |
//! | `drive` | The run loop and the load threads |
//! | `session` | Connecting, probing, and the stages of a run |
//! | `modes` | A single run, a batch, a distributed job, a tune, a dry run, an import and a comparison |
//! | `sim`, `terminal`, `web`, `cli` | The ways in and out. Only these print, and only `cli` chooses an exit status. |

mod check;
mod cli;
mod drive;
mod error;
mod exporter;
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
