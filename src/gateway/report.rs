//! What a gateway tells the node. None of it holds readable text of a message.

use std::borrow::Cow;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::RecordingLimiter;
use crate::detect::{Reported, Sketch};
use crate::network::{ChannelId, Cleared, Direction, Listing, RecordedRequest, Tally};
use crate::support::lock;

/// Reports that the node has not taken yet. Past this they are dropped, and traffic goes on.
const MAX_WAITING_REPORTS: usize = 200_000;
/// The most digests, hops or checkpoints that one tally archives for each end of a channel.
const MAX_ARCHIVED: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    Exchange(Sketch),
    /// An exchange that did not pass through a gateway.
    #[serde(skip)]
    Reported(Reported),
    Listing(Listing),
    /// The one report that holds the text of a message, encrypted.
    Recorded(RecordedRequest),
    Incident(ChannelId, Direction, Incident),
}

impl Report {
    pub fn channel(&self) -> &ChannelId {
        match self {
            Self::Exchange(sketch) | Self::Reported(Reported { sketch, .. }) => &sketch.channel,
            Self::Listing(Listing { channel, .. })
            | Self::Recorded(RecordedRequest { channel, .. })
            | Self::Incident(channel, ..) => channel,
        }
    }
}

/// Something about one message that is not in its sketch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Incident {
    /// `shadowed` means that the message went through all the same.
    Refused {
        code: Cow<'static, str>,
        shadowed: bool,
    },
    ContextRatio(f64),
    /// At this cascade depth.
    Validated(u32),
    Cleared(Cleared),
    Task {
        id: String,
        is_open: bool,
    },
    /// Push notifications were set up that will not pass through the gateway.
    Bypass,
}

impl Incident {
    pub fn add_to(self, tally: &mut Tally, direction: Direction) {
        fn append<T>(archive: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
            archive.extend(more.into_iter().take(MAX_ARCHIVED.saturating_sub(archive.len())));
        }
        let conduct = tally.conduct.entry(direction).or_default();
        match self {
            Self::Refused { code, shadowed } => {
                let counts = if shadowed { &mut tally.would_refuse } else { &mut tally.refused };
                *counts.entry(code.to_string()).or_default() += 1;
                conduct.refusals.insert(code.into());
            }
            Self::ContextRatio(ratio) => conduct.context_ratio = conduct.context_ratio.max(ratio),
            Self::Validated(depth) => append(&mut conduct.validated, [depth]),
            Self::Cleared(cleared) => {
                append(&mut conduct.cleared.stale_parts, cleared.stale_parts);
                append(&mut conduct.cleared.folded_hops, cleared.folded_hops);
            }
            Self::Task { id, is_open } => drop(tally.tasks.insert(id, is_open)),
            Self::Bypass => tally.bypassed = true,
        }
    }
}

#[derive(Default)]
pub struct Outbox(Mutex<PendingReports>);

#[derive(Default)]
struct PendingReports {
    reports: Vec<Report>,
    dropped: u64,
    limiter: RecordingLimiter,
}

impl Outbox {
    pub(super) fn push(&self, report: Report) {
        let PendingReports { reports, dropped, limiter } = &mut *lock(&self.0);
        if matches!(&report, Report::Recorded(request) if !limiter.admit_request(request)) {
            return;
        }
        if reports.len() < MAX_WAITING_REPORTS { reports.push(report) } else { *dropped += 1 }
    }

    /// For a sender that can wait: all are taken, or none if that would crowd out the gateway's.
    pub fn offer(&self, more: Vec<Report>) -> bool {
        let reports = &mut lock(&self.0).reports;
        let fits = reports.len() < MAX_WAITING_REPORTS / 2;
        reports.extend(fits.then_some(more).into_iter().flatten());
        fits
    }

    /// The waiting reports, and how many were dropped since the last call.
    pub fn take(&self) -> (Vec<Report>, u64) {
        let PendingReports { reports, dropped, .. } = std::mem::take(&mut *lock(&self.0));
        (reports, dropped)
    }
}
