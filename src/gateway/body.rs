//! Bodies: read within limits of size, pace and memory, and decoded.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::io::AsyncRead;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::io::{ReaderStream, StreamReader};

use super::failure::Failure;
use crate::network::AgentId;
use crate::support::{http as web, lock};

/// A body up to this size needs no share of the budget.
pub(super) const SMALL_BYTES: usize = 256 << 10;
/// How many bodies of the largest size one caller, and all of them, may have in memory.
const CALLER_BODIES: usize = 4;
const ALL_BODIES: usize = 16;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(60);
/// A sender may pause for this long, and fall this far behind a byte a millisecond.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// Bounds the memory in large bodies. One that finds no room waits, and its sender with it.
pub(super) struct Budget {
    pub(super) limit: usize,
    all: Arc<Semaphore>,
    by_caller: Mutex<HashMap<AgentId, Arc<Semaphore>>>,
}

/// A share of the budget, in KiB.
pub(super) struct Room([OwnedSemaphorePermit; 2]);

/// A whole body as it was sent, and without its `Content-Encoding`.
#[derive(Clone)]
pub(super) struct Whole {
    pub(super) sent: Bytes,
    pub(super) plain: Bytes,
}

/// Whose body it is decides what is expected of it, and who is blamed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Caller,
    Agent,
}

impl Side {
    fn too_large(self, limit: usize) -> Failure {
        if self == Self::Caller { Failure::TooLarge(limit) } else { Failure::ReplyTooLarge(limit) }
    }

    pub(super) fn broken(self, error: &io::Error) -> Failure {
        if self == Self::Caller {
            Failure::BrokenBody
        } else {
            Failure::Interrupted(web::root_cause(error))
        }
    }

    pub(super) fn undecodable(self) -> Failure {
        match self {
            Self::Caller => Failure::BadEncoding,
            Self::Agent => Failure::Interrupted("its Content-Encoding cannot be decoded".into()),
        }
    }
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            all: Semaphore::new(ALL_BODIES * kibibytes(limit)).into(),
            by_caller: Mutex::default(),
        }
    }

    pub(super) async fn reserve(&self, caller: &AgentId, bytes: usize) -> Result<Room, Failure> {
        let new = || Semaphore::new(CALLER_BODIES * kibibytes(self.limit)).into();
        let own = lock(&self.by_caller).entry(caller.clone()).or_insert_with(new).clone();
        let share = kibibytes(bytes) as u32;
        let both = async {
            let own = own.acquire_many_owned(share).await.ok()?;
            Some(Room([own, self.all.clone().acquire_many_owned(share).await.ok()?]))
        };
        timeout(WAIT_FOR_ROOM, both).await.ok().flatten().ok_or(Failure::Busy)
    }

    /// `limit` is at most the budget's own.
    pub(super) async fn read(
        &self,
        (caller, side): (&AgentId, Side),
        limit: usize,
        headers: &HeaderMap,
        body: &mut Incoming,
    ) -> Result<Whole, Failure> {
        let length =
            body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let chunks = body.into_data_stream().map_err(io::Error::other);
        let sent = self.gather((caller, side), limit, length, chunks).await?;
        if sent.is_empty() || !headers.contains_key(header::CONTENT_ENCODING) {
            return Ok(Whole { plain: sent.clone(), sent });
        }
        let plain = decoded(headers, stream::iter([Ok(sent.clone())]).boxed())
            .ok_or_else(|| side.undecodable())?;
        match Box::pin(self.gather((caller, side), limit, None, plain)).await {
            Err(Failure::BrokenBody) => Err(side.undecodable()),
            plain => Ok(Whole { sent, plain: plain? }),
        }
    }

    async fn gather(
        &self,
        (caller, side): (&AgentId, Side),
        limit: usize,
        length: Option<usize>,
        mut chunks: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> Result<Bytes, Failure> {
        if length.is_some_and(|length| length > limit) {
            return Err(side.too_large(limit));
        }
        let (mut bytes, mut room, mut due) = (Vec::new(), None, Instant::now() + PATIENCE);
        loop {
            let chunk = match side {
                Side::Caller => {
                    timeout_at(due, chunks.next()).await.map_err(|_| Failure::BrokenBody)?
                }
                Side::Agent => chunks.next().await,
            };
            let Some(chunk) = chunk.transpose().map_err(|error| side.broken(&error))? else {
                break;
            };
            let size = bytes.len() + chunk.len();
            if size > limit {
                return Err(side.too_large(limit));
            }
            if size <= SMALL_BYTES && length == Some(chunk.len()) {
                return Ok(chunk);
            }
            due = (due + Duration::from_millis(chunk.len() as u64)).min(Instant::now() + PATIENCE);
            if size > SMALL_BYTES && room.is_none() {
                // All at once, or bodies that each hold a part could wait for each other.
                room = Some(Box::pin(self.reserve(caller, length.unwrap_or(limit))).await?);
                bytes.reserve_exact(length.unwrap_or(limit) - bytes.len());
                due = Instant::now() + PATIENCE;
            }
            bytes.extend_from_slice(&chunk);
            // A decoder never waits, and would keep the thread to itself.
            tokio::task::consume_budget().await;
        }
        Ok(match room {
            Some(room) => room.holding(bytes),
            None => bytes.into(),
        })
    }
}

impl Room {
    /// Keeps only as much as the bytes need, for as long as they are in use.
    pub(super) fn holding(mut self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        for permit in &mut self.0 {
            drop(
                permit.split(permit.num_permits().saturating_sub(kibibytes(bytes.as_ref().len()))),
            );
        }
        Bytes::from_owner(Held(bytes, self))
    }
}

impl Whole {
    /// Puts changed content in its place, and the headers in line with that.
    pub(super) fn replaced(
        self,
        content: Option<impl Into<Bytes>>,
        headers: &mut HeaderMap,
    ) -> Bytes {
        let Some(content) = content.map(Into::into) else { return self.sent };
        for name in ["content-encoding", "content-digest", "repr-digest", "etag"] {
            headers.remove(name);
        }
        headers.insert(header::CONTENT_LENGTH, content.len().into());
        Bytes::from_owner(Held(content, self.plain))
    }
}

/// Bytes, and whatever keeps their room in the budget for as long as they are in use.
struct Held<T, R>(T, R);

impl<T: AsRef<[u8]>, R> AsRef<[u8]> for Held<T, R> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

fn kibibytes(bytes: usize) -> usize {
    bytes.div_ceil(1024)
}

/// None for an encoding that is not known.
pub(super) fn decoded(headers: &HeaderMap, chunks: Chunks) -> Option<Chunks> {
    fn stream(reader: impl AsyncRead + Send + 'static) -> Option<Chunks> {
        Some(ReaderStream::with_capacity(reader, 32 << 10).boxed())
    }
    let names: Vec<_> = headers.get_all(header::CONTENT_ENCODING).iter().collect();
    let name = match names[..] {
        [] => return Some(chunks),
        [name] => name.as_bytes().to_ascii_lowercase(),
        _ => return None,
    };
    match &name[..] {
        b"" | b"identity" => Some(chunks),
        b"gzip" | b"x-gzip" => {
            let mut decoder = GzipDecoder::new(StreamReader::new(chunks));
            decoder.multiple_members(true);
            stream(decoder)
        }
        b"zstd" => {
            let mut decoder = ZstdDecoder::new(StreamReader::new(chunks));
            decoder.multiple_members(true);
            stream(decoder)
        }
        b"deflate" => stream(ZlibDecoder::new(StreamReader::new(chunks))),
        b"br" => stream(BrotliDecoder::new(StreamReader::new(chunks))),
        _ => None,
    }
}

/// Reads on for a while, since closing on a sender loses it the answer that says why.
pub(super) fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(
            PATIENCE,
            async move { while let Some(Ok(_)) = body.frame().await {} },
        ));
    }
}

/// Does work on a body without holding up the other requests on this thread.
pub(super) fn crunch<T>(size: usize, work: impl FnOnce() -> T) -> T {
    match size > SMALL_BYTES * 4 && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread
    {
        true => tokio::task::block_in_place(work),
        false => work(),
    }
}

#[cfg(test)]
mod tests {
    use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn each_known_encoding_is_undone_however_it_is_cut_up() {
        let plain = &b"what an agent said, and said again, and again"[..];
        let encoders: [(&str, Box<dyn AsyncRead + Unpin>); 4] = [
            ("GZIP", Box::new(GzipEncoder::new(plain))),
            ("deflate", Box::new(ZlibEncoder::new(plain))),
            ("br", Box::new(BrotliEncoder::new(plain))),
            ("zstd", Box::new(ZstdEncoder::new(plain))),
        ];
        for (name, mut encoder) in encoders {
            let mut packed = Vec::new();
            encoder.read_to_end(&mut packed).await.unwrap();
            let chunks = stream::iter(packed).map(|byte| Ok(Bytes::from(vec![byte]))).boxed();
            let headers = [(header::CONTENT_ENCODING, name.parse().unwrap())].into_iter().collect();
            let pieces: Vec<_> = decoded(&headers, chunks).unwrap().try_collect().await.unwrap();
            assert_eq!(pieces.concat(), plain, "{name}");
        }
    }
}
