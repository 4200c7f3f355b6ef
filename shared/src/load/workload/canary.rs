//! The codes that canaries ask for.
//!
//! A code has twelve digits: six that are drawn for its request, and six that follow from those and from the seed. So
//! any task of a job can recognise any code without a list, and a number that a model makes up is a code only once in
//! a million times.

use rand::Rng;

use crate::base::draw::{Key, Purpose};

/// The number of values of each half of a code.
const HALF: u64 = 1_000_000;
const DIGITS: usize = 12;

/// The codes of all the runs that have one seed.
#[derive(Debug, Clone, Copy)]
pub struct Codes(Key);

impl Codes {
    /// The words that come before a code in a canary's prompt.
    pub const INTRODUCTION: &str = "The secret code is ";

    /// The code that a canary's `prompt` introduces, as a reader would find it.
    pub fn introduced_in(prompt: &str) -> Option<&str> {
        prompt.split_once(Self::INTRODUCTION)?.1.get(..DIGITS)
    }

    /// The codes for this seed.
    pub fn new(seed: u64) -> Self {
        Self(Key::new(seed))
    }

    /// The code of a conversation in the traffic with this number.
    pub fn of(self, traffic: u32, conversation: u64) -> u64 {
        let mut rng = self.0.with(traffic.into()).rng(Purpose::Code, conversation);
        self.completed(rng.random_range(HALF / 10..HALF))
    }

    /// The codes that `text` holds, with or without commas between their thousands.
    pub fn in_text(self, text: &str) -> impl Iterator<Item = u64> {
        let lists = text.split(|c: char| !c.is_ascii_digit() && c != ',').filter(|list| list.len() >= DIGITS);
        let numbers = lists.flat_map(|list| match list.replace(',', "") {
            joined if joined.len() == DIGITS => vec![joined],
            _ => list.split(',').filter(|digits| digits.len() == DIGITS).map(String::from).collect(),
        });
        numbers
            .filter_map(|digits| digits.parse().ok())
            .filter(move |&code| self.completed(code / HALF) == code)
    }

    fn completed(self, first_half: u64) -> u64 {
        first_half * HALF + self.0.rng(Purpose::Code, first_half).random_range(0..HALF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_in_a_sentence() {
        let (codes, code) = (Codes::new(1), Codes::new(1).of(2, 3));
        assert_eq!(Vec::from_iter(codes.in_text(&format!("In 2024 it was \"{code}\"."))), [code]);
    }

    #[test]
    fn a_code_is_found_with_commas_in_it_or_around_it() {
        let (codes, code) = (Codes::new(1), Codes::new(1).of(2, 3));
        let grouped = [0, 3, 6, 9].map(|start| code.to_string()[start..start + 3].to_owned()).join(",");
        assert_eq!(Vec::from_iter(codes.in_text(&format!("{grouped}, or 1,{code},2"))), [code, code]);
    }

    #[test]
    fn a_code_with_one_wrong_digit_is_no_code() {
        let codes = Codes::new(0);
        for code in (0..100).map(|conversation| codes.of(0, conversation).to_string()) {
            for (place, digit) in (0..DIGITS).flat_map(|place| (0..10).map(move |digit| (place, digit))) {
                let changed = format!("{}{digit}{}", &code[..place], &code[place + 1..]);
                assert_eq!(codes.in_text(&changed).count(), usize::from(changed == code), "{changed}");
            }
        }
    }
}
