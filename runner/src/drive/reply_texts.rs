//! Parses the kept events of replies, and counts their tokens where the server did not.
//!
//! A tokenizer reads about half a million tokens a second, which is less than a large machine's load threads receive.
//! So the work is divided among several threads.

use std::thread;

use loadline_wire::ReplyText;

use super::state::EndedAttempt;
use crate::input::tokenizer::Tokenizer;

/// The text of one reply.
pub struct CountedText {
    pub text: ReplyText,
    /// The tokenizer's count. It is `None` if the server gave a count, if there is no tokenizer, or if it found no token.
    pub tokens: Option<u32>,
}

/// Reads the text of each attempt that kept it, on `threads` threads. The calling thread is one of them.
pub fn read_all(
    attempts: &[EndedAttempt],
    tokenizer: Option<&Tokenizer>,
    threads: usize,
) -> Vec<Option<CountedText>> {
    let read_part =
        |part: &[EndedAttempt]| part.iter().map(|attempt| read(attempt, tokenizer)).collect::<Vec<_>>();
    let mut parts = attempts.chunks(attempts.len().div_ceil(threads).max(1));
    let own_part = parts.next().unwrap_or_default();
    thread::scope(|scope| {
        let others: Vec<_> = parts.map(|part| scope.spawn(move || read_part(part))).collect();
        let mut texts = read_part(own_part);
        texts.extend(others.into_iter().flat_map(|other| other.join().expect("reading does not panic")));
        texts
    })
}

fn read(attempt: &EndedAttempt, tokenizer: Option<&Tokenizer>) -> Option<CountedText> {
    let text = attempt.transcript.as_ref()?.read();
    let tokenizer = tokenizer.filter(|_| !attempt.record.has_usage());
    let tokens = tokenizer.map(|tokenizer| tokenizer.count(&text.reasoning) + tokenizer.count(&text.answer));
    Some(CountedText { text, tokens: tokens.filter(|&tokens| tokens > 0) })
}

#[cfg(test)]
mod tests {
    use loadline_shared::base::units::Time;
    use loadline_shared::log::record::Record;
    use loadline_shared::plan::endpoint::Api;
    use loadline_wire::{Reply, Transcript};

    use super::*;

    fn attempt_with_text(text: &str) -> EndedAttempt {
        let mut reply = Reply::new(Api::Completions);
        reply.transcript = Some(Transcript::new(Api::Completions));
        let event = format!("data: {{\"choices\":[{{\"text\":\"{text}\"}}]}}\n\n");
        reply.feed(event.as_bytes(), Time::ZERO).unwrap();
        EndedAttempt { record: Record::default(), transcript: reply.transcript, expectation: None }
    }

    #[test]
    fn each_attempt_gets_its_own_text_on_any_number_of_threads() {
        for (count, threads) in [(0, 4), (1, 4), (7, 1), (7, 3), (8, 4)] {
            let texts: Vec<String> = (0..count).map(|nth| format!("reply {nth}")).collect();
            let attempts: Vec<_> = texts.iter().map(|text| attempt_with_text(text)).collect();
            let read = read_all(&attempts, None, threads).into_iter().map(|read| read.unwrap().text.answer);
            assert_eq!(read.collect::<Vec<_>>(), texts);
        }
    }
}
