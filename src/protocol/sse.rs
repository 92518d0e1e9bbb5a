//! Finds the events in a server-sent stream, however it is cut into chunks, and keeps their bytes.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};

#[derive(Debug, Default)]
pub struct EventSplitter {
    buffer: BytesMut,
    /// Where the unfinished line starts, and how far it has been searched for its end.
    line_start: usize,
    searched: usize,
    /// The last line ended in a CR that an LF may yet follow.
    after_cr: bool,
}

/// An event with its closing blank line, or a comment or blank line between events.
#[derive(Debug, PartialEq)]
pub struct Frame(pub Bytes);

impl EventSplitter {
    pub fn feed(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The size of the event that has not ended yet.
    pub fn pending(&self) -> usize {
        self.buffer.len()
    }

    /// What was left when the stream ended. Some clients act on that too.
    pub fn finish(&mut self) -> Frame {
        Frame(std::mem::take(self).buffer.freeze())
    }
}

impl Iterator for EventSplitter {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        loop {
            let rest = &self.buffer[self.searched..];
            let Some(at) = memchr::memchr2(b'\n', b'\r', rest) else {
                self.after_cr &= rest.is_empty();
                self.searched = self.buffer.len();
                return None;
            };
            let is_late_lf = self.after_cr && rest[0] == b'\n';
            let line = &self.buffer[self.line_start..self.searched + at];
            let is_last = match self.line_start {
                0 => line.first().is_none_or(|first| *first == b':'),
                _ => line.is_empty() && !is_late_lf,
            };
            self.after_cr = &rest[at..] == b"\r";
            self.searched += at + if rest[at..].starts_with(b"\r\n") { 2 } else { 1 };
            self.line_start = self.searched;
            if is_last {
                self.line_start = 0;
                return Some(Frame(
                    self.buffer.split_to(std::mem::take(&mut self.searched)).freeze(),
                ));
            }
        }
    }
}

impl Frame {
    /// An event that the gateway itself sends.
    pub fn new(name: Option<&str>, data: &str) -> Self {
        let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
        Self(name.into()).with_data(data)
    }

    pub fn data(&self) -> Option<Cow<'_, [u8]>> {
        let values = lines(&self.0).filter_map(data_of).map(Cow::Borrowed);
        values.reduce(|mut data, more| {
            data.to_mut().push(b'\n');
            data.to_mut().extend_from_slice(&more);
            data
        })
    }

    /// Whether a client could resume the stream after it.
    pub fn has_id(&self) -> bool {
        lines(&self.0).any(|line| line.starts_with(b"id:"))
    }

    /// The same event, with its id and name, around other data.
    #[must_use]
    pub fn with_data(&self, data: &str) -> Self {
        let mut event = Vec::with_capacity(self.0.len() + data.len());
        for line in lines(&self.0).filter(|line| data_of(line).is_none()) {
            event.extend([line, b"\n"].concat());
        }
        for line in lines(data.as_bytes()) {
            event.extend([b"data: ", line, b"\n"].concat());
        }
        event.push(b'\n');
        Self(event.into())
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
        .filter(|line| !line.is_empty())
}

fn data_of(line: &[u8]) -> Option<&[u8]> {
    let value = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).strip_prefix(b"data:")?;
    Some(value.strip_prefix(b" ").unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_and_bytes_are_the_same_for_every_line_end_and_chunk_size() {
        for end in ["\n", "\r\n", "\r"] {
            let stream = "\u{feff}data: 0\n\n: ping\n\nid: 1\ndata: a\n: x\ndata:b\n\nevent: x\ndata: c\n\ndata: cut"
                .replace('\n', end);
            for size in 1..stream.len() {
                let (mut splitter, mut frames) = (EventSplitter::default(), Vec::new());
                for chunk in stream.as_bytes().chunks(size) {
                    splitter.feed(chunk);
                    frames.extend(&mut splitter);
                }
                frames.push(splitter.finish());
                let data: Vec<_> = frames.iter().filter_map(Frame::data).collect();
                assert_eq!(data, ["0", "a\nb", "c", "cut"].map(str::as_bytes));
                assert_eq!(
                    frames.iter().flat_map(|frame| frame.0.to_vec()).collect::<Vec<_>>(),
                    stream.as_bytes()
                );
            }
        }
    }

    #[test]
    fn a_comment_that_keeps_a_stream_alive_is_not_held_back() {
        let mut splitter = EventSplitter::default();
        splitter.feed(b": ping\ndata: a\n");
        assert_eq!(splitter.collect::<Vec<_>>(), [Frame(": ping\n".into())]);
    }

    #[test]
    fn new_data_keeps_the_id_and_cannot_end_the_event() {
        let frame = Frame("id: 7\r\ndata: old\r\n\r\n".into()).with_data("{\n\n}");
        assert_eq!(frame.0, "id: 7\ndata: {\ndata: }\n\n");
    }
}
