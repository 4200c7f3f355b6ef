//! How loadline presents a run: sentences, tables, charts, exports, the plan form and the web app's protocol.
//!
//! `loadline-shared` computes the figures, and this crate turns them into text and layouts. It does no I/O, so the
//! terminal, the web app and the exports all show the same words. Start from [`words`] for sentences, [`table`] and
//! [`sheet`] for tables, [`chart`] for charts, and [`export`] for files.
//!
//! ```
//! use loadline_shared::plan::PlanFile;
//! use loadline_view::words;
//!
//! let toml = "target.url = 'localhost:8000'\nload.kind = 'sweep'\n[[class]]\noutput_tokens = 16";
//! let plan = PlanFile::from_toml(toml).unwrap().resolve().unwrap();
//! assert!(words::purpose(&plan).contains("capacity"));
//! ```

#![warn(missing_docs)]

pub mod chart;
pub mod edit;
pub mod export;
pub mod form;
pub mod json;
pub mod live;
pub mod protocol;
pub mod replay;
pub mod schema;
pub mod sheet;
pub mod table;
pub mod trial;
pub mod words;
