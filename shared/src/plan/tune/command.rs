//! The commands that start and stop a server. A command is split into words first, so a value never becomes syntax.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use super::template::placeholders;
use crate::base::text::Invalid;
use crate::plan::credentials;

const MAX_COMMAND_BYTES: usize = 64 << 10;
/// Words that only a shell could carry out.
const SHELL_OPERATORS: [&str; 9] = ["&&", "||", "|", "&", ";", ">", ">>", "2>", "2>&1"];

/// A program with its arguments and the variables that it gets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerCommand {
    /// The names and values of the variables to add to the environment.
    pub environment: Vec<(String, String)>,
    /// The program to run.
    pub program: String,
    /// The program's arguments.
    pub arguments: Vec<String>,
}

impl ServerCommand {
    /// All the words as they are written: `NAME=VALUE` for each variable, the program, and the arguments.
    pub fn words(&self) -> Vec<String> {
        let variables = self.environment.iter().map(|(name, value)| format!("{name}={value}"));
        variables.chain([self.program.clone()]).chain(self.arguments.clone()).collect()
    }

    /// The same command, with each value, the program and each argument passed through `change`.
    pub fn map_words(&self, change: impl Fn(&str) -> String) -> Self {
        Self {
            environment: self.environment.iter().map(|(name, value)| (name.clone(), change(value))).collect(),
            program: change(&self.program),
            arguments: self.arguments.iter().map(|word| change(word)).collect(),
        }
    }
}

/// Writes the command for a POSIX shell.
impl Display for ServerCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoter = shlex::Quoter::new().allow_nul(true);
        let Self { environment, program, arguments } =
            self.map_words(|word| quoter.quote(word).unwrap_or_default().into());
        environment.iter().try_for_each(|(name, value)| write!(f, "{name}={value} "))?;
        f.write_str(&program)?;
        arguments.iter().try_for_each(|word| write!(f, " {word}"))
    }
}

/// A command whose words may have placeholders.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandTemplate(pub ServerCommand);

impl CommandTemplate {
    /// The command for these settings. An argument that is empty only because its value is, is left out, so that a
    /// value can be a switch.
    pub fn filled(&self, settings: &Settings) -> ServerCommand {
        let mut command = self.0.clone();
        command.arguments.retain(|word| word.is_empty() || !settings.fill(word).is_empty());
        command.map_words(|word| settings.fill(word))
    }

    /// The command for a shell, with its placeholders and without any credential.
    pub fn without_secrets(&self) -> String {
        let found = credentials::in_command(&self.0.words());
        self.0.map_words(|word| credentials::blanked(word, &found)).to_string()
    }

    /// The names of the placeholders, in the order in which they occur.
    pub fn placeholders(&self) -> Vec<String> {
        self.0.words().iter().flat_map(|word| placeholders(word)).map(Into::into).collect()
    }
}

/// Splits a command as a POSIX shell does, but expands nothing. An error never quotes the command, which may hold a key.
impl FromStr for CommandTemplate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_COMMAND_BYTES {
            return Err(Invalid::new("the command is longer than 64 KiB", "Put it into a script"));
        }
        if text.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            return Err(Invalid::new(
                "the command has a no-break space or a similar character, which does not separate words",
                "Type its spaces again. Text that is copied from a web page often has such characters",
            ));
        }
        let words = shlex::split(text).ok_or_else(|| {
            Invalid::new("the command has a quote that is never closed", "Check its quotes")
        })?;
        if let Some(operator) = words.iter().find(|word| SHELL_OPERATORS.contains(&word.as_str())) {
            return Err(Invalid::new(
                format!("the command has `{operator}`, but no shell runs it"),
                "Give one program with its arguments, or a script. loadline saves the server’s output itself",
            ));
        }
        let environment: Vec<(String, String)> = words.iter().map_while(|word| assignment(word)).collect();
        let (program, arguments) = words[environment.len()..].split_first().ok_or_else(|| {
            Invalid::new("the command names no program", "Write it as 'vllm serve MODEL --port {port}'")
        })?;
        Ok(Self(ServerCommand { environment, program: program.clone(), arguments: arguments.into() }))
    }
}

/// The name and the value in a word such as `CUDA_VISIBLE_DEVICES=0`.
fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    let is_variable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_variable.then(|| (name.into(), value.into()))
}
