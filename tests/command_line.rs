//! What every command does for a terminal or a script: help, completions, `NO_COLOR` and closed pipes.

mod billing;
mod settings;

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::support::{TestDir, finish};

/// The commands that `--help` lists, each with its help text.
static HELPS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let dir = TestDir::new();
    let top = dir.run("--help").exits(0).stdout;
    let listed =
        top.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let verbs =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let helps: Vec<_> = verbs
        .filter(|verb| *verb != "help")
        .map(|verb| (verb.to_owned(), dir.run(&format!("{verb} -h")).exits(0).stdout))
        .collect();
    assert!(helps.len() >= 11, "{top}");
    helps
});

#[test]
fn every_command_has_an_example() {
    for (verb, help) in &*HELPS {
        let (_, examples) = help.split_once("\nExample").expect(verb);
        assert!(examples.contains(&format!("loadline {verb} ")), "{verb}");
    }
}

#[test]
fn every_flag_is_in_the_reference() {
    let reference = include_str!("../docs/reference/flags.md");
    let documented: Vec<&str> = reference.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
    for (verb, help) in &*HELPS {
        let (flags, _) = help.split_once("\nExample").expect(verb);
        for flag in flags.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()) {
            assert!(documented.contains(&format!("--{flag}").as_str()), "{verb} --{flag}");
        }
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(
        TestDir::new().run("--version").exits(0).stdout.trim(),
        concat!("loadline ", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn each_shell_gets_a_script_that_knows_the_flags() {
    for shell in ["bash", "zsh", "fish", "PowerShell", "elvish"] {
        TestDir::new().run(&format!("completions {shell}")).exits(0).prints("max-total-tokens");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_a_flag() {
    let script = TestDir::new().run("completions bash").exits(0).stdout;
    let ask = "COMP_WORDS=(loadline sweep --max-to) COMP_CWORD=2; _loadline loadline --max-to sweep; echo $COMPREPLY";
    let completed = finish(Command::new("bash").args(["-c", &format!("{script}\n{ask}")])).exits(0);
    assert_eq!(completed.stdout.trim(), "--max-total-tokens");
}

#[test]
fn no_color_is_obeyed() {
    for arguments in ["--help", "sweep --nonsense"] {
        let coloured = |no_color: &str| {
            let dir = TestDir::new();
            let shown = finish(dir.command(arguments).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color));
            (shown.stdout + &shown.stderr).contains('\x1b')
        };
        assert!(coloured("") && !coloured("1"), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status_and_loses_no_run() {
    let dir = TestDir::new();
    for (arguments, status) in [
        ("run sim --rate inf --requests 4 --output-tokens 2 --out run", 0),
        ("run sim --rate inf --requests 4 --dry-run", 0),
        ("report run --slo e2el=0.001ms", 3),
        ("report run --json", 0),
        ("report run --export html", 0),
        ("compare run run", 0),
        ("schema report", 0),
        ("completions zsh", 0),
        ("--help", 0),
        ("--version", 0),
        ("report nowhere", 2),
        ("sweep --nonsense", 2),
    ] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let ended = dir.command(arguments).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
    }
    assert_eq!(dir.report()["steps"][0]["requests"]["ok"], 4);
}
