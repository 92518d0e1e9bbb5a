//! Sums up the reports of each channel until the network is told of them.

use std::collections::BTreeMap;

use crate::detect::{Outcome, Reported, Sketch};
use crate::gateway::{Incident, Report};
use crate::network::{
    ChannelId, Direction, Listing, MAX_OPERATIONS, Policy, RecordedRequest, Tally, Timestamp,
};

pub(super) type Tallies = BTreeMap<ChannelId, Tally>;

/// What is left of a report once it has been counted.
pub(super) enum Rest {
    /// For the observers.
    Sketch(Sketch),
    /// These two are for the network.
    Listing(Listing),
    Recorded(RecordedRequest),
    Nothing,
}

/// Adds `report` to the tally of its channel. A canary is not traffic, and has no tally.
pub(super) fn count(
    tallies: &mut Tallies,
    now: Timestamp,
    policy: &Policy,
    report: Report,
) -> Rest {
    let is_ingested = matches!(report, Report::Reported(_));
    let report = match report {
        Report::Exchange(sketch) | Report::Reported(Reported { sketch, .. })
            if sketch.is_canary() =>
        {
            return Rest::Sketch(sketch.with_origin(is_ingested));
        }
        report => report,
    };
    let tally = match tallies.get_mut(report.channel()) {
        Some(tally) => tally,
        None => {
            let tally = Tally { advisory: true, ..Tally::default() };
            tallies.entry(report.channel().clone()).or_insert(tally)
        }
    };
    tally.advisory &= is_ingested;
    let (mut sketch, valence) = match report {
        Report::Exchange(sketch) => (sketch, None),
        Report::Reported(Reported { sketch, valence }) => (sketch, valence),
        Report::Listing(listing) => return Rest::Listing(listing),
        Report::Recorded(request) => return Rest::Recorded(request),
        Report::Incident(_, direction, incident) => {
            incident.add_to(tally, direction);
            return Rest::Nothing;
        }
    };
    sketch.is_ingested = is_ingested;
    for (names, name) in
        [(&mut tally.operations, &sketch.operation), (&mut tally.models, &sketch.model)]
    {
        names.extend(name.clone().filter(|_| names.len() < MAX_OPERATIONS));
    }
    let valence = valence.unwrap_or(match sketch.outcome {
        Outcome::Ok => 1.0,
        Outcome::Failed => -1.0,
        Outcome::Neutral => 0.0,
    });
    tally.kind = Some(sketch.kind);
    tally.cascade_depth = tally.cascade_depth.max(sketch.cascade_depth());
    if is_ingested && sketch.context_ratio() > 0.0 {
        Incident::ContextRatio(sketch.context_ratio()).add_to(tally, Direction::Request);
    }
    if let Some(coverage) = policy.coverage(&sketch.channel.target) {
        let is_covered = coverage.covers(sketch.region().map(|region| &**region), now);
        tally.covered += u64::from(is_covered);
        sketch.is_uncovered = coverage.is_measured() && !is_covered;
    }
    tally.exchanges += 1;
    tally.failed += u64::from(sketch.outcome == Outcome::Failed);
    tally.reward += valence.max(0.0);
    tally.penalty -= valence.min(0.0);
    Rest::Sketch(sketch)
}
