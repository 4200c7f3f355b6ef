//! A file that was copied from a chat or a README, with the Markdown code fence around it.

use super::Notes;
use super::row::Position;
use crate::os::text_file::Lines;

/// How many lines with anything on them may stand above the fence, and how many below it.
const MOST_OUTSIDE: usize = 30;

pub struct Fenced {
    /// What stands inside, after as many empty lines as keep the numbers of its lines.
    pub text: String,
    /// The word after the opening fence, in lower case.
    pub language: String,
}

/// The language that a line names, if the line is a fence.
pub fn language(line: &str) -> Option<&str> {
    let language = line.trim().strip_prefix("```")?.trim_start_matches('`').trim();
    language.chars().all(char::is_alphanumeric).then_some(language)
}

/// In plain text every line is a prompt. So unless the file `may_have_prose`, the fence must enclose all of it.
pub fn find(text: &str, may_have_prose: bool, notes: &mut Notes) -> Option<Fenced> {
    let offset = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
    let lines = || text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let reach = if may_have_prose { MOST_OUTSIDE + 1 } else { 1 };
    // A fence after a quotation mark may lie inside a cell of a table.
    let opening =
        lines().take(reach).take_while(|line| !line.contains('"')).find(|line| language(line).is_some())?;
    let start = offset(opening) + opening.len();
    let closing =
        lines().rev().take(reach).find(|line| offset(line) > start && language(line) == Some(""))?;
    let end = offset(closing) + closing.len();

    let mut outside =
        lines().take(1).filter(|line| offset(line) < offset(opening)).chain(Some(text[end..].trim()));
    if let Some(prose) = outside.find(|prose| !prose.is_empty()) {
        notes.add("text outside the Markdown fence is not read", Position::Line(Lines::new(text).of(prose)));
    }
    let lines_above = Lines::new(text).of(opening) as usize - 1;
    Some(Fenced {
        text: "\n".repeat(lines_above) + &text[start..offset(closing)],
        language: language(opening)?.to_lowercase(),
    })
}
