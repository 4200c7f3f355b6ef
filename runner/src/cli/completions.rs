//! `loadline completions`: prints a shell's completion script.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::exit::Exit;
use crate::error::Result;
use crate::terminal;

/// Print a script that completes loadline's commands and flags in a shell
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  source <(loadline completions bash)    in ~/.bashrc
  source <(loadline completions zsh)     in ~/.zshrc, after compinit
  loadline completions fish > ~/.config/fish/completions/loadline.fish")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<Exit> {
        // The script goes to a buffer first, because the generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
        terminal::print_lines([script])?;
        Ok(Exit::Done)
    }
}
