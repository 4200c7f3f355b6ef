//! Checks that any bytes give the same events however they are split.

#![no_main]

use loadline_wire::sse::{Decoder, Event};

fn events(bytes: &[u8], size: usize) -> Vec<[Vec<u8>; 2]> {
    let (mut decoder, mut events) = (Decoder::default(), Vec::new());
    let mut keep = |event: Event<'_>| {
        events.push([event.name.into(), event.data.into()]);
        Ok(())
    };
    let fed = bytes.chunks(size).try_for_each(|part| decoder.feed(part, &mut keep));
    fed.and_then(|()| decoder.finish(keep)).expect("an input is far below the limit");
    events
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(events(bytes, 1 + bytes.len() % 13), events(bytes, usize::MAX));
});
