//! Knows a reply again when its receiver passes it on whole (GL-3).

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hasher};

use memchr::memmem;

use crate::network::AgentId;

/// A shorter reply is its own summary.
const MIN_BYTES: usize = 64;
const KEPT: usize = 128;
/// Bounds the work on a text that repeats the opening of a reply many times.
const MAX_TRIES: usize = 4;

/// The latest replies that each agent was given.
#[derive(Debug, Default)]
pub(super) struct Echoes(HashMap<AgentId, VecDeque<Echo>>);

/// Enough of a reply to find it in a text. It never leaves the gateway's memory.
#[derive(Debug, PartialEq)]
pub struct Echo {
    opening: [u8; MIN_BYTES],
    length: usize,
    hash: u64,
}

impl Echo {
    pub fn of(reply: &str) -> Option<Self> {
        let reply = reply.trim().as_bytes();
        Some(Self { opening: *reply.first_chunk()?, length: reply.len(), hash: hash(reply) })
    }

    fn is_in(&self, text: &[u8]) -> bool {
        let mut starts = memmem::find_iter(text, &self.opening).take(MAX_TRIES);
        starts.any(|at| text.get(at..at + self.length).is_some_and(|run| hash(run) == self.hash))
    }
}

impl Echoes {
    pub(super) fn remember(&mut self, receiver: &AgentId, echo: Echo) {
        let echoes = self.0.entry(receiver.clone()).or_default();
        if echoes.front() != Some(&echo) {
            echoes.truncate(KEPT - 1);
            echoes.push_front(echo);
        }
    }

    pub(super) fn repeats_one(&self, sender: &AgentId, text: &str) -> bool {
        let mut fitting = self.0.get(sender).into_iter().flatten();
        fitting.any(|echo| echo.length <= text.len() && echo.is_in(text.as_bytes()))
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
