//! Runs the commands of one guide, in a directory of its own and against simulated servers.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::guide::{Action, Guide};
use super::{binary, excerpt, is_rewriting, loadline, project};
use crate::predictions::save_sweeps_of_the_guide;
use crate::support::{Outcome, Process, TestDir, finish, free_port, wrapped};

/// The port at which the tasks of a job meet, as the guides write it.
const JOB_PORT: &str = "29500";
/// Carries the exported variables from one block of commands to the next.
const KEEP_VARIABLES: &str = "[ ! -f .variables ] || . ./.variables; trap 'export -p >.variables' EXIT";
/// The width at which sentences are wrapped, so that they fit a page of the manual.
const COLUMNS: &str = "100";

/// The folder of `$SWEEPS`: sweeps in virtual time, which stand in for real ones that must end with a model.
const SWEEPS: &str = ".sweeps";

struct Server {
    /// The address that the guide uses, such as `localhost:8000`.
    shown: String,
    real: String,
    _process: Process,
}

pub struct Session<'a> {
    pub guide: &'a Guide,
    pub dir: TestDir,
    servers: Vec<Server>,
    /// The real output for each of the guide's output blocks, in order.
    pub outputs: Vec<String>,
}

impl<'a> Session<'a> {
    /// Does all that the guide says, and checks each exit status.
    pub fn play(guide: &'a Guide) -> Self {
        let mut session = Self { guide, dir: TestDir::new(), servers: Vec::new(), outputs: Vec::new() };
        let mut latest = None;
        for action in &guide.actions {
            match action {
                Action::Write { file, contents } => session.dir.write(file, &session.adapted(contents)),
                Action::Run { script, status } => latest = Some(session.run(script, *status)),
                Action::Show { selection, .. } => {
                    let Outcome { stdout, stderr, .. } = latest.as_ref().expect("a command comes first");
                    let printed = if stdout.is_empty() { stderr } else { stdout };
                    let Some(selected) = excerpt::select(printed, selection) else {
                        panic!("{:?} shows {selection:?}, which is not in:\n{printed}", guide.path)
                    };
                    session.outputs.push(session.with_shown_addresses(selected));
                }
            }
        }
        session
    }

    /// Applies the guide's replacements to commands or to the contents of a file.
    fn adapted(&self, text: &str) -> String {
        let shortenings = self.guide.shortenings.iter().filter(|_| !is_rewriting());
        let replacements = self.guide.replacements.iter().chain(shortenings);
        replacements.fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    fn run(&mut self, script: &str, status: i32) -> Outcome {
        let mut commands = String::new();
        for line in self.adapted(script).lines() {
            match line.strip_prefix("loadline sim --port ").and_then(|rest| rest.split_once('&')) {
                Some((port_and_flags, _)) => self.start_server(port_and_flags),
                None => commands += &format!("{line}\n"),
            }
        }
        let commands = self.with_real_addresses(&commands).replace(JOB_PORT, &free_port().to_string());
        if commands.contains("$SWEEPS") {
            save_sweeps_of_the_guide(&self.dir, SWEEPS);
        }
        let mut shell =
            wrapped(&["sh", "-ec", &format!("{KEEP_VARIABLES}\n{commands}")], &self.dir.command(""));
        let path = env::var_os("PATH").unwrap();
        let folders = [binary().with_file_name("")].into_iter().chain(env::split_paths(&path));
        let outcome = finish(
            shell
                .env("PATH", env::join_paths(folders).unwrap())
                .env("PROJECT", project())
                .env("SWEEPS", SWEEPS)
                .env("COLUMNS", COLUMNS),
        );
        let (page, Outcome { stdout, stderr, .. }) = (&self.guide.path, &outcome);
        assert_eq!(outcome.status, status, "the exit status in {page:?} of:\n{commands}\n{stdout}\n{stderr}");
        outcome
    }

    /// Starts a simulated server on a free port, in place of the port that the guide names.
    fn start_server(&mut self, port_and_flags: &str) {
        let (port, flags) = port_and_flags.split_once(' ').unwrap();
        let mut process = Process(loadline(&format!("sim {flags}")).stdout(Stdio::piped()).spawn().unwrap());
        let url = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let real = format!("localhost:{}", url::Url::parse(&url).unwrap().port().unwrap());
        self.servers.push(Server { shown: format!("localhost:{port}"), real, _process: process });
    }

    /// Aims the commands at the session's servers. Any other address is refused, so that no load can reach it.
    fn with_real_addresses(&self, commands: &str) -> String {
        let others =
            self.servers.iter().fold(commands.to_owned(), |text, server| text.replace(&server.shown, ""));
        assert!(
            !others.contains("localhost") && !others.contains("://"),
            "{:?} names a server that it has not started:\n{commands}",
            self.guide.path
        );
        self.servers.iter().fold(commands.into(), |text, server| text.replace(&server.shown, &server.real))
    }

    fn with_shown_addresses(&self, output: String) -> String {
        self.servers.iter().fold(output, |text, server| text.replace(&server.real, &server.shown))
    }
}
