//! Whether N-16 to N-18 hold now. Probing is by choice, so without it they are only declared.

use super::Network;
use super::audit::{Outcome, RuleVerdict};
use crate::network::agent::Agent;
use crate::network::{Signal, Timestamp};

impl Network {
    pub(super) fn audit_surfaces(&self, now: Timestamp) -> [(&'static str, Outcome); 3] {
        let follows_surface = |agent: &Agent| {
            self.current_surface(&agent.id).is_none_or(|record| {
                let (surface, coverage) = (&record.latest.surface, self.policy.coverage(&agent.id));
                surface.regions.keys().all(|region| {
                    coverage.map(|own| own.covers(Some(region), now))
                        == Some(surface.covers(region, now))
                })
            })
        };
        let uses_own_battery = |agent: &Agent| {
            let is_measured = self.policy.coverage(&agent.id).is_some_and(|own| own.is_measured());
            is_measured == self.current_surface(&agent.id).is_some()
        };
        let has_told_changes = |agent: &Agent| {
            self.current_surface(&agent.id).is_none_or(|record| {
                let (surface, announced) = (&record.latest.surface, record.announced());
                let mut covered =
                    surface.regions.keys().filter(|region| surface.covers(region, now));
                covered.all(|region| announced.contains(region))
                    && (record.lost.is_empty()
                        || self.severity_of(&agent.id, Signal::Coverage).is_some())
            })
        };
        let is_called = |agent: &&Agent| {
            self.callers.contains_key(&agent.id) || self.battery_of(&agent.id).is_some()
        };
        let called = || self.agents.values().filter(is_called);
        let (all, measured) = (
            called().count(),
            called().filter(|own| self.current_surface(&own.id).is_some()).count(),
        );
        let check =
            |claim: &str, holds: &dyn Fn(&Agent) -> bool| match self.each_agent(claim, holds) {
                (RuleVerdict::Holds, _) if measured < all.max(1) => (
                    RuleVerdict::DeclaredOnly,
                    format!("an agent {claim}, but {measured} of {all} have a surface"),
                ),
                outcome => outcome,
            };
        [
            (
                "Coverage-conditional drift",
                check("is flagged only where it has a fresh pass", &follows_surface),
            ),
            (
                "Battery maintenance",
                check("is measured by the battery that it declares", &uses_own_battery),
            ),
            (
                "Surface integrity",
                check("has each change in its surface reported", &has_told_changes),
            ),
        ]
    }
}
