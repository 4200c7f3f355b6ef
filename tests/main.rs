//! The binary, run as users run it, against servers that the tests start on loopback.

mod bad_input;
mod connections;
mod folder;
mod llama;
mod requests;
mod runs;
mod support;
