//! Alerts on a change in an agent's card or tools.

use super::{Key, Network};
use crate::network::definitions::Definitions;
use crate::network::{AgentId, Corroboration, Listing, Severity, Signal};

impl Network {
    pub(super) fn record_listing(&mut self, listing: Listing) {
        let id = listing.channel.target.clone();
        self.agent_mut(&id);
        let definitions = self.definitions.entry(id.clone()).or_default();
        definitions.record(listing);
        definitions.date_changes(self.now);
        self.review_definitions(&id);
        if !self.agents[&id].cases.is_empty() {
            self.review_cases(&id);
        }
    }

    pub(super) fn confirm_definition_change(&mut self, id: &AgentId) {
        let Some(summary) = self.definitions.get(id).and_then(Definitions::difference) else {
            return;
        };
        let alert = self.raise(Some(id), Signal::Definition, Severity::Critical, summary);
        alert.corroborated_by = Some(Corroboration::Operator);
        self.announce(Some(id), Signal::Definition, vec![id.clone()]);
    }

    pub(super) fn accept_definitions(&mut self, id: &AgentId) {
        if let Some(definitions) = self.definitions.get_mut(id) {
            definitions.accept();
            self.review_definitions(id);
        }
    }

    fn review_definitions(&mut self, id: &AgentId) {
        self.unsaved.insert(Key::Definitions(id.clone()));
        let Some(difference) = self.definitions[id].difference() else {
            return self.resolve(Some(id), Signal::Definition);
        };
        let severity = match &self.agents[id] {
            agent if agent.expects_change() => Severity::Notice,
            agent if agent.has_confirmed_definition_change() => Severity::Critical,
            _ => Severity::Warning,
        };
        let before = self.firing.get(&(Some(id.clone()), Signal::Definition));
        if before.is_none_or(|alert| alert.summary != difference) {
            let count = before.map_or(1, |alert| alert.count.saturating_add(1));
            // A description that differs in every listing must not page anyone each time.
            let is_news = count.is_power_of_two();
            self.raise(Some(id), Signal::Definition, severity, difference).count = count;
            if is_news {
                self.announce(Some(id), Signal::Definition, vec![id.clone()]);
            }
        }
    }
}
