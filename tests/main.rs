//! The binary, run as users run it, against servers that the tests start on loopback.

mod app;
mod bad_input;
mod batches;
mod browser;
mod budgets;
mod comparisons;
mod connections;
mod examples;
mod exports;
mod faults;
mod folder;
mod guards;
mod imports;
mod lengths;
mod llama;
mod metrics;
mod nginx;
mod overload;
mod probe;
mod requests;
mod routes;
mod runs;
mod secrets;
mod support;
mod workloads;
