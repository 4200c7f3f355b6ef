//! What is sent in each API, and how its replies are read. Bytes go in with the times at which they
//! arrived, so the same code reads a socket, a capture and a fuzzer's input.

mod body;
mod bounds;
mod counts;
mod dialect;
mod error;
mod json;
pub mod metrics;
pub mod prompt;
mod reply;
pub mod sse;
mod stages;
mod template;
mod transcript;

pub use self::body::BodyShape;
pub use self::bounds::Bounds;
pub use self::error::refusal;
pub use self::reply::Reply;
pub use self::transcript::{ReplyText, Transcript};
