//! Keeps the rows of a dataset during a run: in memory while they are few, and then in a temporary file.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::Result;
use super::contents::{MAX_IN_MEMORY_BYTES, no_room};

/// Where some bytes are in a [`Spool`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    start: u64,
    length: u32,
}

impl Extent {
    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

/// Bytes that are all added first, and then read by any thread but a load thread.
#[derive(Debug)]
pub struct Spool {
    file: Mutex<BufWriter<SpooledTempFile>>,
    length: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: Mutex::new(BufWriter::new(SpooledTempFile::new(MAX_IN_MEMORY_BYTES))), length: 0 }
    }
}

impl Spool {
    /// Appends `bytes`, which are at most a row.
    pub fn add(&mut self, bytes: &[u8]) -> Result<Extent> {
        self.file.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(bytes).map_err(no_room)?;
        let extent = Extent { start: self.length, length: bytes.len() as u32 };
        self.length += bytes.len() as u64;
        Ok(extent)
    }

    /// Writes out what has been added, so that a full disk shows before the run.
    pub fn flush(&mut self) -> Result<()> {
        self.file.get_mut().unwrap_or_else(PoisonError::into_inner).flush().map_err(no_room)
    }

    pub fn read(&self, Extent { start, length }: Extent) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) =
            (self.file.lock().unwrap_or_else(PoisonError::into_inner), vec![0; length as usize]);
        file.seek(SeekFrom::Start(start))?;
        file.get_mut().read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
