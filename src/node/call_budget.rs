//! The cap `[prober] daily_calls`, which the node's own probes and its canaries share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::engine::Engine;
use crate::prober::Origin;
use crate::support::{Result, clock};

/// Caps and quotas count the calls of this long.
pub const DAY: Duration = Duration::from_secs(86_400);
pub(super) const CAP_REMEDY: &str = "raise `daily_calls` under [prober]";

/// The number of calls that running probes have reserved. Clones share it.
#[derive(Clone, Default)]
pub(super) struct CallBudget(Arc<Mutex<usize>>);

impl CallBudget {
    /// The guard must be held from [`count_unused_calls`] until the new calls are reserved or
    /// committed, so that a probe and a canary batch cannot both take the same remainder.
    pub(super) async fn lock_reserved(&self) -> MutexGuard<'_, usize> {
        self.0.lock().await
    }
}

/// Returns `cap` minus the calls of finished probes and started canary batches in the last day.
pub(super) fn count_unused_calls(engine: &Engine, cap: usize) -> Result<usize> {
    let now = clock::now();
    let count_probe_calls = |origin| engine.store().calls_since(origin, now - DAY);
    let probe_calls = count_probe_calls(Origin::Schedule)? + count_probe_calls(Origin::Alert)?;
    Ok(cap.saturating_sub(probe_calls + engine.network().count_canary_calls(now) as usize))
}
