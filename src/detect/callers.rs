//! Which of an operation's callers see a change in it. One caller must not be able to get an agent
//! restricted for the others.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Sketch;
use crate::network::AgentId;

/// Pairs of a caller and an operation.
const MAX_CALLERS: usize = 32;
/// A caller is forgotten after this many exchanges of the agent without it.
const LAPSE_EXCHANGES: u64 = 3000;
/// What is left of a caller's sums after each of its exchanges.
const DECAY: f32 = 0.98;
/// Its sum of leans must be this many times the root of their count: 2.6 standard errors.
const MIN_SCORE: f32 = 1.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CallerAttribution(Vec<CallerEvidence>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CallerEvidence {
    id: AgentId,
    operation: Option<Arc<str>>,
    last_exchange: u64,
    lean_sum: f32,
    lean_count: f32,
}

impl CallerEvidence {
    fn compute_score(&self) -> f32 {
        self.lean_sum / self.lean_count.max(1.0).sqrt()
    }
}

impl CallerAttribution {
    /// `lean`, from -1 to 1, is how far the reply went the way of an open case, if there is one.
    pub(super) fn observe(&mut self, sketch: &Sketch, exchange: u64, lean: Option<f32>) {
        let (caller, operation) = (&sketch.channel.source, &sketch.operation);
        let index = self
            .0
            .iter()
            .position(|known| known.id == *caller && known.operation == *operation)
            .unwrap_or_else(|| {
                if self.0.len() == MAX_CALLERS {
                    self.0.sort_by_key(|known| std::cmp::Reverse(known.last_exchange));
                    self.0.pop();
                }
                let (id, operation) = (caller.clone(), operation.clone());
                self.0.push(CallerEvidence {
                    id,
                    operation,
                    last_exchange: 0,
                    lean_sum: 0.0,
                    lean_count: 0.0,
                });
                self.0.len() - 1
            });
        let evidence = &mut self.0[index];
        evidence.last_exchange = exchange;
        evidence.lean_sum = evidence.lean_sum * DECAY + lean.unwrap_or(0.0);
        evidence.lean_count = evidence.lean_count * DECAY + f32::from(lean.is_some());
    }

    /// The caller with the most evidence, if `operation` has others and none of them sees the change.
    pub(super) fn find_sole_caller(
        &self,
        operation: Option<&str>,
        exchange: u64,
    ) -> Option<&AgentId> {
        let recent = self.0.iter().filter(|known| {
            known.operation.as_deref() == operation
                && exchange - known.last_exchange <= LAPSE_EXCHANGES
        });
        let mut recent = Vec::from_iter(recent);
        recent.sort_by(|one, other| other.compute_score().total_cmp(&one.compute_score()));
        // Among very many callers none stays in the table long enough to gather evidence, so
        // theirs is pooled.
        let [first, others @ ..] = &recent[..] else { return None };
        let lean_sum = others.iter().map(|known| known.lean_sum).sum::<f32>();
        let lean_count = others.iter().map(|known| known.lean_count).sum::<f32>();
        let is_shared = lean_sum >= MIN_SCORE * lean_count.max(1.0).sqrt()
            || others.first()?.compute_score() >= MIN_SCORE;
        (!is_shared).then_some(&first.id)
    }

    pub(super) fn drop_evidence(&mut self) {
        self.0.iter_mut().for_each(|known| (known.lean_sum, known.lean_count) = (0.0, 0.0));
    }
}
