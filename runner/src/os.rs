//! What loadline needs of the operating system: the clock, signals, processes, kernel timing, the environment and text files.

pub mod clock;
pub mod env;
pub mod kernel;
pub mod process_tree;
pub mod runtime;
pub mod signal;
pub mod text_file;
