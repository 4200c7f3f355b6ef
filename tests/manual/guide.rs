//! Reads a guide as a list of things to do. "Writing a guide" in `CONTRIBUTING.md` lists the comments that steer it.

use std::ops::Range;
use std::path::PathBuf;

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::{markdown, read};

pub struct Guide {
    pub path: PathBuf,
    pub text: String,
    pub actions: Vec<Action>,
    pub pictures: Vec<Picture>,
    /// Texts in the commands and files, each with the text that replaces it whenever the guide is run.
    pub replacements: Vec<(String, String)>,
    /// Further replacements, which make the test's runs shorter than those whose output is shown.
    pub shortenings: Vec<(String, String)>,
    /// The labels of lines that a run of the guide has or lacks by chance.
    pub occasional_labels: Vec<String>,
}

pub enum Action {
    /// Runs shell commands, which must end with this exit status.
    Run {
        script: String,
        status: i32,
    },
    Write {
        file: String,
        contents: String,
    },
    /// Shows the part of the latest output that `selection` names. `place` is where the guide has that part.
    Show {
        selection: String,
        place: Range<usize>,
    },
}

/// A picture of the elements that match `selector`.
pub struct Picture {
    /// A file that the guide's commands wrote, or a route of the app if it begins with a slash.
    pub page: String,
    pub selector: String,
    /// Where the picture is saved, from the project's root.
    pub file: PathBuf,
}

impl Guide {
    pub fn read(path: PathBuf) -> Self {
        let text = read(&path);
        let mut guide = Self {
            path,
            text: text.clone(),
            actions: Vec::new(),
            pictures: Vec::new(),
            replacements: Vec::new(),
            shortenings: Vec::new(),
            occasional_labels: Vec::new(),
        };
        // The comment that applies to the next block or picture.
        let mut pending = None;
        for (event, range) in markdown(&text).into_offset_iter() {
            let source = &text[range.clone()];
            match event {
                Event::Start(Tag::HtmlBlock) => {
                    assert_eq!(pending, None, "nothing follows this comment in {:?}", guide.path);
                    pending = guide.take_comment(source);
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let (first_line_end, closing_fence) = (source.find('\n'), source.rfind("```"));
                    let place =
                        range.start + first_line_end.unwrap() + 1..range.start + closing_fence.unwrap();
                    guide.take_block(&language, place, pending.take());
                }
                Event::Start(Tag::Image { dest_url, .. }) => guide.take_picture(&dest_url, pending.take()),
                _ => {}
            }
        }
        guide
    }

    pub fn runs_a_sweep(&self) -> bool {
        let is_sweep = |script: &str| script.contains("loadline sweep ") && !script.contains("--dry-run");
        self.actions
            .iter()
            .any(|action| matches!(action, Action::Run { script, status: 0 } if is_sweep(script)))
    }

    /// Acts on a comment that stands alone. Any other comment is returned, as its keyword and its value.
    fn take_comment<'a>(&mut self, html: &'a str) -> Option<(&'a str, &'a str)> {
        let comment = html.trim().strip_prefix("<!--")?.strip_suffix("-->")?.trim();
        let (keyword, value) = comment.split_once(": ").expect(comment);
        let pair = || value.split_once(" => ").map(|(from, to)| (from.into(), to.into())).expect(comment);
        match keyword {
            "setup" => self.actions.push(Action::Run { script: value.into(), status: 0 }),
            "replace" => self.replacements.push(pair()),
            "shorten" => self.shortenings.push(pair()),
            "sometimes" => self.occasional_labels.extend(value.split("; ").map(String::from)),
            _ => return Some((keyword, value)),
        }
        None
    }

    fn take_block(&mut self, language: &str, place: Range<usize>, comment: Option<(&str, &str)>) {
        let contents = self.text[place.clone()].to_owned();
        self.actions.push(match (language, comment) {
            ("sh", None) => Action::Run { script: contents, status: 0 },
            ("sh", Some(("exits", status))) => {
                Action::Run { script: contents, status: status.parse().unwrap() }
            }
            ("sh", Some(("dry run", _))) => Action::Run { script: as_dry_run(contents), status: 0 },
            ("sh", Some(("not run", _))) | ("math", None) => return,
            ("text", None) => Action::Show { selection: String::new(), place },
            ("text", Some(("output", selection))) => Action::Show { selection: selection.into(), place },
            (_, Some(("file", file))) => Action::Write { file: file.into(), contents },
            _ => panic!("in {:?}, a block of {language} cannot follow the comment {comment:?}", self.path),
        });
    }

    /// A picture without a comment is one that another guide takes.
    fn take_picture(&mut self, link: &str, comment: Option<(&str, &str)>) {
        let Some((keyword, value)) = comment else { return };
        assert_eq!(keyword, "picture", "in {:?}", self.path);
        let (page, selector) = value.split_once(' ').expect(value);
        let file = self.path.with_file_name(link);
        self.pictures.push(Picture { page: page.into(), selector: selector.into(), file });
    }
}

fn as_dry_run(script: String) -> String {
    let commands = ["loadline sweep ", "loadline run ", "loadline batch "];
    commands.iter().fold(script, |script, command| script.replace(command, &format!("{command}--dry-run ")))
}
