//! The outbox of alerts. It is part of the state, so a page is saved with the alert that it tells
//! of, and goes out even while nothing can be saved.

use super::{Key, Network};
use crate::network::Alert;

/// For each receiver. Past this its oldest page is dropped, and counted.
const MAX_PAGES: usize = 20_000;

impl Network {
    /// Oldest first, each with its number.
    pub fn pages(&self, receiver: &str) -> impl Iterator<Item = (&u64, &Alert)> {
        self.pages.get(receiver).into_iter().flatten()
    }

    /// At the end of an input, when an alert has all its details.
    pub(super) fn send_pages(&mut self) {
        for topic in std::mem::take(&mut self.paging) {
            if let Some(alert) = self.firing.get_mut(&topic).filter(|alert| !alert.silenced) {
                alert.paged = alert.paged.max(Some(alert.severity));
                let alert = alert.clone();
                self.page(&alert);
                self.unsaved.insert(Key::Alert(topic.0, topic.1));
            }
        }
    }

    /// Whoever was told that an alert is firing hears of its end too.
    pub(super) fn page(&mut self, alert: &Alert) {
        for (receiver, least) in &self.settings.receivers {
            if alert.paged < Some(*least) {
                continue;
            }
            let pages = self.pages.entry(receiver.clone()).or_default();
            self.ledger.pages += 1;
            pages.insert(self.ledger.pages, Alert { samples: Vec::new(), ..alert.clone() });
            let lost = (pages.len() > MAX_PAGES).then(|| pages.pop_first()).flatten();
            self.ledger.pages_lost += u64::from(lost.is_some());
            let numbers = lost.map(|(number, _)| number).into_iter().chain([self.ledger.pages]);
            self.unsaved.extend(numbers.map(|number| Key::Page(receiver.clone(), number)));
            self.unsaved.insert(Key::Ledger);
        }
    }

    pub(super) fn drop_pages(&mut self, receiver: &str, through: u64) {
        let Some(pages) = self.pages.get_mut(receiver) else { return };
        let taken = pages.extract_if(..=through, |_, _| true);
        self.unsaved.extend(taken.map(|(number, _)| Key::Page(receiver.into(), number)));
    }

    /// Pages for a receiver that has left the config would wait for ever.
    pub(super) fn review_receivers(&mut self) {
        let gone = self.pages.keys().filter(|name| !self.settings.receivers.contains_key(*name));
        for receiver in Vec::from_iter(gone.cloned()) {
            self.drop_pages(&receiver, u64::MAX);
        }
    }
}
