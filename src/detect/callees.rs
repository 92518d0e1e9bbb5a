//! Whom a caller calls: someone new, or one of its usual callees far more than before.

use serde::{Deserialize, Serialize};

use super::Method;
use super::feature::{Feature, Reading};
use super::track::Track;
use crate::network::{AgentId, Case, Evidence, Signal, Timestamp};

const MAX_KNOWN: usize = 256;
/// Shares are tested for this many of the commonest callees.
const MAX_TRACKED: usize = 8;
/// A new callee is news for this many calls.
const NEW_FOR: u32 = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Callees {
    known: Vec<AgentId>,
    /// The baseline's calls, as indexes into `known`, until there are enough.
    calls: Vec<u16>,
    shares: Option<Vec<(u16, Track)>>,
    /// When the latest of `known` was first called, and the calls since.
    newcomer: Option<(Timestamp, u32)>,
}

impl Callees {
    /// Whether a case was opened or confirmed.
    pub(super) fn observe(
        &mut self,
        at: Timestamp,
        callee: &AgentId,
        limit: f32,
        method: Method,
    ) -> bool {
        let mut index = self.known.iter().position(|known| known == callee);
        let mut news = false;
        if index.is_none() && self.known.len() < MAX_KNOWN {
            index = Some(self.known.len());
            self.known.push(callee.clone());
            news = self.shares.is_some();
            self.newcomer = news.then_some((at, 0));
        }
        let index = index.map_or(u16::MAX, |index| index as u16);
        let Some(shares) = &mut self.shares else {
            self.calls.push(index);
            if self.calls.len() >= method.baseline_exchanges as usize {
                self.learn();
            }
            return false;
        };
        self.newcomer =
            self.newcomer.map(|(at, calls)| (at, calls + 1)).filter(|new| new.1 < NEW_FOR);
        for (tracked, track) in shares {
            track.observe(at, f32::from(*tracked == index).into(), true);
            let (way, evidence) = track.leading();
            news |= evidence >= Feature::CalleeShare.limit(limit) && track.alarm(way);
        }
        news
    }

    fn learn(&mut self) {
        let calls = std::mem::take(&mut self.calls);
        let mut commonest: Vec<u16> = (0..self.known.len() as u16).collect();
        commonest.sort_by_cached_key(|index| calls.iter().filter(|call| *call != index).count());
        commonest.truncate(if commonest.len() > 1 { MAX_TRACKED } else { 0 });
        let track = |index: u16| {
            let readings: Vec<Reading> =
                calls.iter().map(|call| f32::from(*call == index).into()).collect();
            (index, Track::learn(Feature::CalleeShare, 0.0, &readings).0)
        };
        self.shares = Some(commonest.into_iter().map(track).collect());
    }

    pub(super) fn cases(&self) -> Vec<Case> {
        let shifts = self.shares.iter().flatten().filter_map(|(index, track)| {
            let mut case = track.case()?;
            case.evidence.callee = self.known.get(usize::from(*index)).cloned();
            Some(case)
        });
        let newcomer = self.newcomer.zip(self.known.last()).map(|((since, _), callee)| {
            let counts = [self.known.len() - 1, self.known.len()].map(|count| count as f64);
            let detail = Some(format!("it had never called {callee}"));
            let evidence =
                Evidence { detail, ..Evidence::new("number of agents called", counts, "", since) };
            // A first call is a fact, and needs no second alarm.
            Case::new(Signal::Callees, 2, true, evidence)
        });
        let mut cases = Vec::from_iter(shifts);
        cases.extend(newcomer);
        cases
    }

    pub(super) fn drop_evidence(&mut self) {
        self.newcomer = None;
        self.shares.iter_mut().flatten().for_each(|(_, track)| track.drop_evidence());
    }
}
