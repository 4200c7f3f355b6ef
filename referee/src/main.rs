//! An OpenAI-compatible server whose capacity is known, and which records what it really did.
//!
//! The referee shares no code with loadline, so that loadline is not checked against itself. It runs on one
//! thread, which leaves the other core of a small machine to the load generator. `README.md` has the flags,
//! the capacity formulas and the reply of `GET /truth`.

// Other systems lack the event loop, but still build and test the rest.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod engine;
mod flags;
mod http;
mod openai;
mod request;
#[cfg(target_os = "linux")]
mod server;
mod truth;

use std::io;

use clap::Parser;

fn main() -> io::Result<()> {
    serve(&flags::Flags::parse())
}

#[cfg(target_os = "linux")]
use server::serve;

#[cfg(not(target_os = "linux"))]
fn serve(_: &flags::Flags) -> io::Result<()> {
    Err(io::Error::other("the referee needs Linux, for the kernel's receive timestamps"))
}
