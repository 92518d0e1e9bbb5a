//! A file of traffic: observations a line, or OTLP exports as an exporter sends them or the
//! Collector writes them.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use super::lines::Lines;
use super::otlp::{self, Encoding, MAX_EXPORT_BYTES, Traces};
use super::read;
use crate::detect::{Reported, Sketcher};
use crate::network::Timestamp;
use crate::support::Problem;

/// The tag of an export's only field, which is also a line feed.
const FIRST_TAG: u8 = 0x0a;
const HEAD_BYTES: usize = 64;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Recording {
    lines: Lines,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Lines,
    /// Protobuf exports one after another, which is itself one export.
    Protobuf,
    /// Each after its length in four bytes.
    Framed,
}

pub struct Entry<'a> {
    /// Of its line, or of its export in a binary file.
    pub number: u64,
    pub content: Content,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Observation,
    Spans(Encoding),
}

impl Recording {
    pub fn new(input: impl Read + Send + 'static) -> io::Result<Self> {
        let mut lines = Lines::new(input)?;
        let head = lines.input.fill_buf()?;
        let head = &head[..head.len().min(HEAD_BYTES)];
        let is_binary = head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
        let layout = match head {
            [FIRST_TAG, ..] if is_binary => Layout::Protobuf,
            [0, _, _, _, FIRST_TAG, ..] => Layout::Framed,
            _ => Layout::Lines,
        };
        Ok(Self { lines, layout })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry<'_>>> {
        let content = match self.layout {
            Layout::Lines => self.lines.advance()?.then(|| self.read_text()).transpose()?,
            _ => self.read_binary()?.then_some(Content::Spans(Encoding::Protobuf)),
        };
        let Lines { line, number, .. } = &self.lines;
        let bytes = line.strip_prefix(BOM).unwrap_or(line);
        Ok(content.map(|content| Entry { number: *number, content, bytes }))
    }

    /// Whether the next line is already here, so that reading it cannot wait on its writer.
    pub fn has_line_ready(&self) -> bool {
        self.lines.input.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// An export that is spread over lines takes the rest of the file with it.
    fn read_text(&mut self) -> io::Result<Content> {
        let Lines { input, line, .. } = &mut self.lines;
        let names_spans = |text: &[u8]| text.trim_ascii_start().starts_with(b"\"resourceSpans\"");
        match line.strip_prefix(BOM).unwrap_or(line).trim_ascii().strip_prefix(b"{") {
            Some([]) if names_spans(input.fill_buf()?) => {
                input.take(MAX_EXPORT_BYTES as u64).read_to_end(line)?;
                io::copy(input, &mut io::sink())?;
            }
            Some(rest) if names_spans(rest) => {}
            _ => return Ok(Content::Observation),
        }
        Ok(Content::Spans(Encoding::Json))
    }

    fn read_binary(&mut self) -> io::Result<bool> {
        let Lines { input, line, number } = &mut self.lines;
        if input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        *number += 1;
        line.clear();
        let length = if self.layout == Layout::Framed {
            let mut length = [0; 4];
            input.read_exact(&mut length)?;
            u32::from_be_bytes(length) as usize
        } else {
            // The tag, and then a length whose last byte has no high bit.
            while line.len() < 2 || (line[line.len() - 1] >= 0x80 && line.len() < 11) {
                line.push(input.bytes().next().ok_or(io::ErrorKind::UnexpectedEof)??);
            }
            prost::decode_length_delimiter(&line[1..])?
        };
        if length > MAX_EXPORT_BYTES {
            return Err(io::Error::other(otlp::BadExport::TooLarge));
        }
        let start = line.len();
        line.resize(start + length, 0);
        input.read_exact(&mut line[start..]).map(|()| true)
    }
}

/// The exchanges of a recording, and each entry that is none with its number.
pub struct Tape {
    recording: Recording,
    sketcher: Sketcher,
    traces: Traces,
    /// The latest end of a span.
    now: Timestamp,
    ready: VecDeque<Reported>,
    /// Once it has ended, whether it could be read to its end.
    pub ending: Option<io::Result<()>>,
}

impl Tape {
    pub fn new(recording: Recording, sketcher: Sketcher) -> Self {
        let (traces, now, ready) = Default::default();
        Self { recording, sketcher, traces, now, ready, ending: None }
    }
}

impl Iterator for Tape {
    type Item = Result<Reported, (u64, Problem)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.ending.is_none() {
            match self.recording.next_entry() {
                Ok(Some(Entry { number, content: Content::Observation, bytes })) => {
                    return Some(
                        read(bytes, &self.sketcher).map_err(|error| (number, error.into())),
                    );
                }
                Ok(Some(Entry { number, content: Content::Spans(encoding), bytes })) => {
                    let spans = match otlp::decode(bytes, encoding) {
                        Ok(spans) => spans,
                        Err(error) => return Some(Err((number, error.into()))),
                    };
                    self.now = spans.iter().map(otlp::Span::ended_at).fold(self.now, Ord::max);
                    self.ready.extend(self.traces.advance(self.now, spans, &self.sketcher));
                }
                end => {
                    self.ending = Some(end.map(drop));
                    self.ready.extend(self.traces.finish(&self.sketcher));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
