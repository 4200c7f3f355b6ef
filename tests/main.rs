//! The binary, run as users run it, against servers that the tests start on loopback.

mod app;
mod bad_input;
mod browser;
mod connections;
mod exports;
mod folder;
mod guards;
mod llama;
mod requests;
mod runs;
mod support;
