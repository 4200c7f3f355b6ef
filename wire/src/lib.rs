//! The wire formats of the APIs that loadline speaks: request bodies, and the decoders of replies and metrics.
//!
//! This crate has no I/O and no clock. Bytes go in with the times at which they arrived, so the same code reads a
//! socket, a capture and a fuzzer's input. [`BodyShape`] writes a request, and [`Reply`] reads the answer:
//!
//! ```
//! use std::time::Duration;
//!
//! use loadline_shared::plan::endpoint::Api;
//! use loadline_wire::Reply;
//!
//! let token = b"data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n";
//! let mut reply = Reply::new(Api::Chat);
//! reply.feed(token, Duration::from_millis(50)).unwrap();
//! reply.feed(token, Duration::from_millis(60)).unwrap();
//! reply.feed(b"data: [DONE]\n\n", Duration::from_millis(60)).unwrap();
//! assert!(reply.end(None).is_ok());
//! assert_eq!(reply.timing.chunks(), 2);
//! ```

#![warn(missing_docs)]

mod api;
mod audio;
mod body;
mod bounds;
mod counts;
mod error;
mod formats;
mod json;
pub mod length_histograms;
pub mod metrics;
pub mod multipart;
pub mod offered_tools;
mod prometheus;
pub mod prompt;
mod reply;
mod reply_text;
pub mod sse;
mod stages;
mod template;
pub mod tools;
mod transcript;
pub mod wav;

pub use self::api::SimulatedReply;
pub use self::body::BodyShape;
pub use self::bounds::Bounds;
pub use self::error::refusal;
pub use self::formats::Formats;
pub use self::reply::Reply;
pub use self::reply_text::{ReplyText, ToolCall};
pub use self::transcript::Transcript;
