//! Removes the Markdown code fence from a file that was copied from a chat or a README.

use loadline_shared::analysis::warning::files::RowChange;

use super::Notes;
use super::row::Position;
use crate::os::text_file::Lines;

/// The limit on the non-blank lines above the fence, and on those below it.
const MAX_LINES_OUTSIDE: usize = 30;

/// The inside of a code fence.
pub struct Fenced {
    /// The text inside the fence. Empty lines are put before it, so that its line numbers match the file's.
    pub text: String,
    /// The word after the opening fence, in lower case.
    pub language: String,
}

/// If `line` is a fence, the language that it names, which may be empty.
pub fn language(line: &str) -> Option<&str> {
    let language = line.trim().strip_prefix("```")?.trim_start_matches('`').trim();
    language.chars().all(char::is_alphanumeric).then_some(language)
}

/// Finds a fence around `text`. Unless the file `may_have_prose`, the fence must enclose all of it, because every line
/// of plain text is a prompt.
pub fn find(text: &str, may_have_prose: bool, notes: &mut Notes) -> Option<Fenced> {
    let offset = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
    let lines = || text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let search_lines = if may_have_prose { MAX_LINES_OUTSIDE + 1 } else { 1 };
    // The search stops at a quotation mark, since a later fence may be inside a table's cell.
    let opening = lines()
        .take(search_lines)
        .take_while(|line| !line.contains('"'))
        .find(|line| language(line).is_some())?;
    let start = offset(opening) + opening.len();
    let closing =
        lines().rev().take(search_lines).find(|line| offset(line) > start && language(line) == Some(""))?;
    let end = offset(closing) + closing.len();

    let mut outside =
        lines().take(1).filter(|line| offset(line) < offset(opening)).chain(Some(text[end..].trim()));
    if let Some(prose) = outside.find(|prose| !prose.is_empty()) {
        notes.add(RowChange::OutsideCodeFence, Position::Line(Lines::new(text).of(prose)));
    }
    let lines_above = Lines::new(text).of(opening) as usize - 1;
    Some(Fenced {
        text: "\n".repeat(lines_above) + &text[start..offset(closing)],
        language: language(opening)?.to_lowercase(),
    })
}
