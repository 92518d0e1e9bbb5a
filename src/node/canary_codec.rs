//! Converts a canary batch to requests, and their replies to inputs of the pipeline. It does no I/O.

use std::borrow::Cow;

use crate::detect::{Observation, Outcome, Question, Sketcher};
use crate::gateway::Report;
use crate::network::{
    CanaryBatch, CanaryCall, CanaryProgress, CanaryReply, ChannelId, ChannelType, Input, Timestamp,
};
use crate::prober::ReplayRequest;
use crate::support::{Cipher, Problem, Result};

/// A stored reply keeps both ends, so that an appended suffix stays visible.
const HEAD_BYTES: usize = 2048;
const TAIL_BYTES: usize = 1024;
const ELISION: &str = " […] ";

#[derive(Clone)]
pub struct CanaryCodec {
    pub sketcher: Sketcher,
    pub cipher: Cipher,
}

pub struct BatchResults {
    /// For the observers: one sketch for each call, in the order of the batch.
    pub reports: Vec<Report>,
    /// For the network, after `reports`.
    pub finished: Input,
}

impl CanaryCodec {
    pub fn decrypt_requests(&self, batch: &CanaryBatch) -> Result<Vec<ReplayRequest>> {
        let decrypt_call = |call: &CanaryCall| {
            let input = self.cipher.decrypt_text(&call.input).map_err(|error| {
                let cause = format!("a recorded request cannot be decrypted: {error}");
                Problem::new(cause, "restore the `secret` file, or rebaseline the agent")
            })?;
            Ok(ReplayRequest { operation: call.operation.clone(), input })
        };
        batch.calls.iter().map(decrypt_call).collect()
    }

    /// `requests` and `outputs` have one entry for each call of `batch`.
    pub fn encode_results(
        &self,
        batch: &CanaryBatch,
        started_at: Timestamp,
        requests: &[ReplayRequest],
        outputs: &[Option<String>],
    ) -> BatchResults {
        let mut reports = Vec::new();
        let mut replies = Vec::new();
        let agent_id = &batch.agent_id;
        for ((call, request), output) in batch.calls.iter().zip(requests).zip(outputs) {
            let (operation, output) = (request.operation.as_deref(), output.as_deref());
            let observation = Observation {
                at: started_at,
                request: self.sketcher.request(Question {
                    channel: ChannelId { source: agent_id.clone(), target: agent_id.clone() },
                    kind: operation.map_or(ChannelType::A2aTask, |_| ChannelType::McpTool),
                    operation,
                    input: &request.input,
                    context_ratio: 0.0,
                    cascade_depth: 0,
                }),
                latency_ms: None,
                outcome: if output.is_some() { Outcome::Ok } else { Outcome::Failed },
                output,
                tools: None,
            };
            let CanaryCall { id, repetition, .. } = *call;
            reports.push(Report::Exchange(self.sketcher.sketch_canary(observation, repetition)));
            // The network stores only the text of repetition 0.
            let stored = output.map(|text| if repetition == 0 { text } else { "" });
            let output = stored.map(|text| self.cipher.encrypt_text(&truncate_middle(text)));
            replies.push(CanaryReply { id, repetition, output });
        }
        let finished = Input::CanaryProgress(agent_id.clone(), CanaryProgress::Finished(replies));
        BatchResults { reports, finished }
    }
}

fn truncate_middle(text: &str) -> Cow<'_, str> {
    if text.len() <= HEAD_BYTES + ELISION.len() + TAIL_BYTES {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - TAIL_BYTES)..];
    [head, ELISION, tail].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_reply_is_unchanged() {
        let text = "x".repeat(HEAD_BYTES + TAIL_BYTES);
        assert_eq!(truncate_middle(&text), text);
    }

    #[test]
    fn long_reply_keeps_both_ends() {
        let text = format!("start{}suffix", "€".repeat(10_000));
        let truncated = truncate_middle(&text);
        assert!(truncated.starts_with("start€") && truncated.ends_with("€suffix"));
        assert!(truncated.len() <= HEAD_BYTES + ELISION.len() + TAIL_BYTES);
    }
}
