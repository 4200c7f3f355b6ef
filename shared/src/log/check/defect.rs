//! Recognises text that no working model writes. `docs/methods/quality.md` has the measurements behind the thresholds.

/// The longest piece of text whose repetition is looked for, in bytes. Healthy models often repeat whole sentences.
const MAX_PIECE_BYTES: usize = 32;
/// A text is one repeated piece if that piece begins at least this many times.
const MIN_REPEATS: usize = 4;
/// A loop at the end of a text repeats its piece at least this many times.
const MIN_REPEATS_IN_A_LOOP: usize = 8;
/// A loop is at least this long, in bytes, so that a large round number is none.
const MIN_LOOP_BYTES: usize = 32;
/// A reply that is cut within a character ends in a broken one, so a few are normal.
const MIN_BROKEN_CHARS: usize = 3;
/// At least 1 in this many characters must be broken.
const CHARS_PER_BROKEN_CHAR: usize = 20;

keywords! {
    /// The way in which a reply's text is degenerate.
    pub enum Defect: "a defect" {
        /// The text is empty, or only white space.
        Empty = "empty",
        /// The text is nothing but one short piece, repeated.
        Repeated = "repeated",
        /// At least the second half of the text is one short piece, repeated.
        Looping = "looping",
        /// The text has many replacement characters or control characters.
        Broken = "broken",
    }
}

impl Defect {
    /// How `text` is degenerate, if it is.
    pub fn of(text: &str) -> Option<Self> {
        let text = text.trim();
        let tails = || (1..=MAX_PIECE_BYTES).map(|piece| (piece, repeating_tail(text.as_bytes(), piece)));
        let is_repeated =
            |(piece, tail): (usize, usize)| tail == text.len() && tail.div_ceil(piece) >= MIN_REPEATS;
        let is_loop = |(piece, tail): (usize, usize)| {
            tail * 2 >= text.len() && tail >= MIN_LOOP_BYTES.max(piece * MIN_REPEATS_IN_A_LOOP)
        };
        if text.is_empty() {
            Some(Self::Empty)
        } else if is_broken(text) {
            Some(Self::Broken)
        } else if tails().any(is_repeated) {
            Some(Self::Repeated)
        } else {
            tails().any(is_loop).then_some(Self::Looping)
        }
    }
}

/// The length of the longest end of `text` that repeats itself every `piece` bytes.
fn repeating_tail(text: &[u8], piece: usize) -> usize {
    let pairs = text.iter().rev().zip(text.iter().rev().skip(piece));
    piece + pairs.take_while(|(later, earlier)| later == earlier).count()
}

fn is_broken(text: &str) -> bool {
    let is_broken = |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    let broken = text.chars().filter(is_broken).count();
    broken >= MIN_BROKEN_CHARS && broken * CHARS_PER_BROKEN_CHAR >= text.chars().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_has_no_defect() {
        for text in
            ["Yes", "!!!", "1000000000", "Ha ha ha!", "It ends within a character: \u{fffd}", "你好，世界"]
        {
            assert_eq!(Defect::of(text), None, "{text}");
        }
    }

    #[test]
    fn white_space_alone_is_empty() {
        assert_eq!([Defect::of(""), Defect::of(" \n\n\t")], [Some(Defect::Empty); 2]);
    }

    #[test]
    fn one_piece_again_and_again_is_repeated_wherever_it_is_cut() {
        for text in ["!!!!", " the the the the", "ababababa", "的的的的\n", &"I am sorry. ".repeat(9)[3..80]]
        {
            assert_eq!(Defect::of(text), Some(Defect::Repeated), "{text}");
        }
    }

    #[test]
    fn a_loop_must_take_half_of_the_text() {
        let start = "A model that has lost its way may begin with an ordinary sentence";
        let ending_in = |repeats: usize| Defect::of(&(start.to_owned() + &" and".repeat(repeats)));
        assert_eq!([ending_in(10), ending_in(20)], [None, Some(Defect::Looping)]);
    }

    #[test]
    fn many_replacement_or_control_characters_are_broken() {
        for text in ["a\u{fffd}b\u{fffd}c\u{fffd}d", "x\0y\u{1}z\u{2}"] {
            assert_eq!(Defect::of(text), Some(Defect::Broken));
        }
    }
}
