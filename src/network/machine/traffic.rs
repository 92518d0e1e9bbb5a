//! Traffic makes channels, sets their rates and strengthens or weakens them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Key, Network};
use crate::network::channel::Channel;
use crate::network::{Case, ChannelId, ChannelState, EventKind, Tally, Timestamp};

/// The most open tasks that a channel keeps the ids of, and how long it keeps a silent one.
const MAX_TASKS: usize = 200;
const TASK_LIFETIME: Duration = Duration::from_secs(86_400);

impl Network {
    pub(super) fn record_traffic(&mut self, tallies: BTreeMap<ChannelId, Tally>) {
        let now = self.now;
        let carried = tallies.values().map(|tally| tally.exchanges).sum();
        let refused = tallies.values().flat_map(|tally| tally.refused.values()).sum();
        self.traffic.record(now, carried, false, &self.settings);
        self.refusals.record(now, refused, false, &self.settings);
        for (id, tally) in tallies {
            self.ensure_channel(&id);
            let exchanges = tally.exchanges;

            let channel = self.channels.get_mut(&id).expect("made above");
            note_tasks(&mut channel.tasks, now, &tally.tasks);
            channel.record_operations(now, &tally);
            self.record_provenance(&id, &tally);
            self.record_models(&id.target, &tally);
            self.check_conduct(&id, &tally);
            self.reinforce(&id, &tally);
            let channel = self.channels.get_mut(&id).expect("made above");
            let restricted = channel.state != ChannelState::Active;

            channel.rate.record(now, exchanges, restricted, &self.settings);
            channel.kind = tally.kind.unwrap_or(channel.kind);
            channel.advisory = tally.advisory && (channel.advisory || channel.used_at.is_none());
            channel.used_at = Some(now);
            channel.ingested_at = tally.advisory.then_some(now).or(channel.ingested_at);
            channel.cascade_depth = tally.cascade_depth;
            channel.exchanges += exchanges;
            channel.failures += tally.failed;
            add_counts(&mut channel.refused, &tally.refused);
            add_counts(&mut channel.would_refuse, &tally.would_refuse);
            let carried = &mut self.ledger.carried;
            carried.exchanges += exchanges;
            carried.failures += tally.failed;
            add_counts(&mut carried.refusals, &tally.refused);
            if exchanges == 0 {
                continue;
            }
            if self.current_surface(&id.target).is_some() {
                self.agent_mut(&id.target).note_coverage(tally.covered, exchanges);
            }
            for end in id.ends() {
                let restricted = self.policy.restricted.contains_key(end);
                let agent = self.agents.get_mut(end).expect("made with the channel");
                agent.rate.record(now, exchanges, restricted, &self.settings);
                agent.observed_at = Some(now);
            }
            let declared = self.settings.agents.get(&id.target);
            if !tally.advisory && declared.is_some_and(|declared| !declared.canaries.is_empty()) {
                self.agent_mut(&id.target).canaries.exchange_count += exchanges;
            }
        }
    }

    /// An agent is advisory until its first message reaches a gateway, and never again.
    fn record_provenance(&mut self, id: &ChannelId, tally: &Tally) {
        for end in id.ends() {
            let agent = self.agents.get_mut(end).expect("made with the channel");
            agent.advisory = tally.advisory && !agent.is_relayed();
            if !agent.advisory && agent.ingested_loss > 0.0 {
                self.refund_ingested_loss(end);
            }
        }
    }

    pub(super) fn reinforce(&mut self, id: &ChannelId, tally: &Tally) {
        let suspect = self.agents[&id.target].cases.iter().any(Case::is_concern);
        let channel = self.channels.get_mut(id).expect("only a known channel is reinforced");
        channel.learn(tally, suspect, &self.settings.trust);
        self.review_adherence(id);
    }

    /// Makes the channel and its ends if need be, and marks all three as changed.
    pub(super) fn ensure_channel(&mut self, id: &ChannelId) {
        for end in id.ends() {
            self.agent_mut(end);
        }
        let known = self.channels.get_mut(id);
        if !self.may_lag || known.is_none() {
            self.unsaved.insert(Key::Channel(id.clone()));
        }
        if let Some(channel) = known {
            if self.may_lag && !std::mem::replace(&mut channel.lags, true) {
                self.lagging.push_back(Key::Channel(id.clone()));
            }
            return;
        }
        let mut channel =
            Channel::new(id.clone(), self.now, self.settings.channels.myelination_level);
        channel.set_state(self.policy.state(id));
        self.channels.insert(id.clone(), channel);
        self.link(id);
        let summary = format!("new channel {} → {}", id.source, id.target);
        let kind = EventKind::NewChannel { channel_id: id.clone() };
        self.emit(id.ends().map(Clone::clone).into(), summary, kind);
    }
}

fn note_tasks(
    open: &mut BTreeMap<String, Timestamp>,
    now: Timestamp,
    news: &BTreeMap<String, bool>,
) {
    if news.is_empty() {
        return;
    }
    open.retain(|task, at| now - *at < TASK_LIFETIME && !news.contains_key(task));
    open.extend(news.iter().filter(|(_, is_open)| **is_open).map(|(task, _)| (task.clone(), now)));
    if open.len() > MAX_TASKS {
        let mut tasks = Vec::from_iter(std::mem::take(open));
        tasks.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        open.extend(tasks.into_iter().take(MAX_TASKS));
    }
}

fn add_counts(totals: &mut BTreeMap<String, u64>, counts: &BTreeMap<String, u64>) {
    for (code, count) in counts {
        *totals.entry(code.clone()).or_default() += count;
    }
}
