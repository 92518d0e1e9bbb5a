//! Selects the live requests that are offered to the network as canaries.

use std::collections::{BTreeSet, HashMap};

use super::Warden;
use crate::detect::Request;
use crate::network::{AgentId, CanaryId, MAX_CANARIES, RecordedRequest};
use crate::protocol::{Protocol, Work};

const MAX_INPUT_BYTES: usize = 16 << 10;

/// Limits the recorded requests in one batch of reports to those that the network could store.
#[derive(Default)]
pub struct RecordingLimiter {
    /// By target and operation.
    ids: HashMap<(AgentId, Option<String>), BTreeSet<CanaryId>>,
}

impl RecordingLimiter {
    /// Returns false for a duplicate, and after `MAX_CANARIES` requests of the same operation.
    pub fn admit_request(&mut self, request: &RecordedRequest) -> bool {
        let key = (request.channel.target.clone(), request.operation.clone());
        let ids = self.ids.entry(key).or_default();
        ids.len() < MAX_CANARIES && ids.insert(request.id)
    }
}

impl Warden {
    /// Returns `work` with its input encrypted, if its target is recording that operation.
    pub(super) fn record_request(
        &self,
        protocol: Protocol,
        work: &Work,
        request: &Request,
    ) -> Option<Box<RecordedRequest>> {
        let postures = self.board.postures();
        let operations = &postures.of(&request.channel.target).recorded_operations;
        let is_recorded =
            operations.includes(work.operation.as_deref()) && is_replayable(protocol, work);
        is_recorded.then(|| {
            Box::new(RecordedRequest {
                channel: request.channel.clone(),
                id: request.canary_id(),
                operation: work.operation.clone(),
                input: self.canary_cipher.encrypt_text(&work.input),
            })
        })
    }
}

/// Whether `work` starts a new task, and can be rebuilt from its operation and input.
fn is_replayable(protocol: Protocol, work: &Work) -> bool {
    if work.task.is_some() || work.input.len() > MAX_INPUT_BYTES {
        return false;
    }
    match protocol {
        Protocol::A2a => !work.input.trim().is_empty(),
        Protocol::Mcp => {
            work.thread.is_none()
                && work.operation.is_some()
                && (matches!(&*work.input, "" | "null") || work.input.starts_with('{'))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Ciphertext;

    fn build_work(input: &str) -> Work {
        Work { operation: Some("quote".into()), input: input.into(), ..Work::default() }
    }

    fn build_request(operation: &str, id: u32) -> RecordedRequest {
        RecordedRequest {
            channel: "planner:pricing".parse().unwrap(),
            id: CanaryId(id),
            operation: Some(operation.into()),
            input: Ciphertext(String::new()),
        }
    }

    #[test]
    fn input_size_is_limited() {
        let input = "x".repeat(MAX_INPUT_BYTES);
        assert!(is_replayable(Protocol::A2a, &build_work(&input)));
        assert!(!is_replayable(Protocol::A2a, &build_work(&(input + "x"))));
    }

    #[test]
    fn blank_message_is_skipped() {
        assert!(!is_replayable(Protocol::A2a, &build_work(" ")));
    }

    #[test]
    fn task_continuation_is_skipped() {
        let work = Work { task: Some("t1".into()), ..build_work("yes") };
        assert!(!is_replayable(Protocol::A2a, &work));
    }

    #[test]
    fn request_state_is_skipped() {
        let work = Work { thread: Some("state".into()), ..build_work("{}") };
        assert!(!is_replayable(Protocol::Mcp, &work));
    }

    #[test]
    fn arguments_must_be_object_or_absent() {
        for (input, expected) in [("", true), ("null", true), (r#"{"a":1}"#, true), ("[1]", false)]
        {
            assert_eq!(is_replayable(Protocol::Mcp, &build_work(input)), expected, "{input}");
        }
    }

    #[test]
    fn limiter_drops_duplicates() {
        let mut limiter = RecordingLimiter::default();
        assert!(limiter.admit_request(&build_request("quote", 1)));
        assert!(!limiter.admit_request(&build_request("quote", 1)));
    }

    #[test]
    fn limiter_caps_each_operation() {
        let mut limiter = RecordingLimiter::default();
        let admitted = (0..100).filter(|id| limiter.admit_request(&build_request("quote", *id)));
        assert_eq!(admitted.count(), MAX_CANARIES);
        assert!(limiter.admit_request(&build_request("search", 100)));
    }
}
