//! Numbered lines from a plain or gzipped stream, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

pub const MAX_LINE_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 1 << 18;
const GZIP_MAGIC: u8 = 0x1f;

pub(super) struct Lines {
    pub(super) input: BufReader<Box<dyn Read + Send>>,
    /// Without its ending. Of a line that is too long, just enough to show that it is.
    pub(super) line: Vec<u8>,
    /// Counted from 1.
    pub(super) number: u64,
}

impl Lines {
    pub(super) fn new(input: impl Read + Send + 'static) -> io::Result<Self> {
        let mut input = BufReader::new(input);
        let input: Box<dyn Read + Send> = match input.fill_buf()?.first() {
            Some(&GZIP_MAGIC) => Box::new(MultiGzDecoder::new(input)),
            _ => Box::new(input),
        };
        Ok(Self {
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            line: Vec::new(),
            number: 0,
        })
    }

    /// False at the end. Blank lines are passed over.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        loop {
            self.line.clear();
            let limit = MAX_LINE_BYTES as u64 + 1;
            if self.input.by_ref().take(limit).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(false);
            }
            self.number += 1;
            if self.line.pop_if(|byte| *byte == b'\n').is_none() && self.line.len() > MAX_LINE_BYTES
            {
                self.input.skip_until(b'\n')?;
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }
}
