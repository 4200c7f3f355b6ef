//! Makes the page of commands and flags from the binary's help.

use super::{loadline, table};
use crate::support::finish;

/// A flag, an argument or a command, as the help lists it.
#[derive(PartialEq)]
pub struct Entry {
    /// The heading that it stands under.
    section: String,
    /// Its name and the name of its value, such as `--plan <FILE>`.
    syntax: String,
    pub text: String,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.syntax.split(' ').next().unwrap()
    }
}

pub struct Help {
    about: String,
    usage: String,
    pub entries: Vec<Entry>,
}

impl Help {
    pub fn of(command: &str) -> Self {
        // On so wide a terminal, each entry takes one line.
        let text = finish(loadline(&format!("{command} -h")).env("COLUMNS", "10000")).exits(0).stdout;
        let (text, _examples) = text.split_once("\nExample").expect(command);
        let (about, rest) = text.split_once("\n\nUsage: ").unwrap();
        let (usage, sections) = rest.split_once("\n\n").unwrap();
        let mut entries = Vec::new();
        for section in sections.trim_end().split("\n\n") {
            let (heading, lines) = section.split_once(":\n").expect(section);
            for line in lines.lines().map(str::trim).filter(|line| !line.starts_with("-h, --help")) {
                let (syntax, text) = line.split_once("  ").expect(line);
                entries.push(Entry {
                    section: heading.into(),
                    syntax: syntax.into(),
                    text: text.trim().into(),
                });
            }
        }
        Self { about: about.into(), usage: usage.into(), entries }
    }
}

/// Escapes the characters of plain text that Markdown would read as formatting.
pub fn escaped(text: &str) -> String {
    let escape = |(nth, part): (usize, &str)| match nth % 2 {
        0 => ["<", "*", "~", "$"].iter().fold(part.to_owned(), |part, c| part.replace(c, &format!("\\{c}"))),
        _ => part.to_owned(),
    };
    text.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

fn row(entry: &Entry) -> [String; 2] {
    [format!("`{}`", entry.syntax), escaped(&entry.text)]
}

/// The page has the flags that `sweep` and `run` have in common only once.
pub fn page() -> String {
    let [top, sweep, run, batch] = ["", "sweep", "run", "batch"].map(Help::of);
    let is_flag = |entry: &&Entry| entry.syntax.starts_with('-');
    let common: Vec<&Entry> =
        sweep.entries.iter().filter(is_flag).filter(|entry| run.entries.contains(entry)).collect();
    let commands: Vec<&Entry> =
        top.entries.iter().filter(|entry| entry.section == "Commands" && entry.syntax != "help").collect();

    let link = |entry: &&Entry| [format!("[`{0}`](#loadline-{0})", entry.syntax), escaped(&entry.text)];
    let mut page = format!("\n## Commands\n\n{}", table(["Command", "Purpose"], commands.iter().map(link)));
    for command in commands.iter().map(|entry| entry.name()) {
        let Help { about, usage, mut entries } = Help::of(command);
        page += &format!("\n## loadline {command}\n\n{}.\n\n```text\n{usage}\n```\n", escaped(&about));
        let takes_common_flags = ["sweep", "run", "tune", "batch"].contains(&command);
        entries.retain(|entry| !(takes_common_flags && common.contains(&entry)));
        page += &format!("\n{}", table(["Argument or flag", "Meaning"], entries.iter().map(row)));
        if takes_common_flags {
            page += "\nSee also [the common flags](#common-flags).\n";
        }
    }

    page += "\n## Common flags\n\n`sweep` and `run` take all of these, and `tune` all but those of a distributed run,\n`--all-steps` and `--python`. `batch` takes those with a tick.\n";
    for section in common.chunk_by(|a, b| a.section == b.section) {
        let rows = section.iter().map(|entry| {
            let [flag, meaning] = row(entry);
            [flag, meaning, if batch.entries.contains(entry) { "✓" } else { "" }.into()]
        });
        page += &format!("\n### {}\n\n{}", section[0].section, table(["Flag", "Meaning", "`batch`"], rows));
    }
    page
}
