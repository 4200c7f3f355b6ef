//! `loadline schema`: prints a JSON Schema.

use clap::Args;
use loadline_view::schema::Document;

use super::exit::Exit;
use crate::error::Result;
use crate::terminal;

/// Print the JSON Schema of a plan or of report.json
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  loadline schema plan > plan.schema.json    then begin a plan with the line  #:schema ./plan.schema.json")]
pub struct Schema {
    /// plan or report
    #[arg(value_name = "FILE_KIND")]
    document: Document,
}

impl Schema {
    pub fn execute(self) -> Result<Exit> {
        terminal::print(&self.document.schema())?;
        Ok(Exit::Done)
    }
}
