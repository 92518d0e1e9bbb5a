//! When the wall clock is set, every wait that is running keeps its true length. Otherwise a jump
//! forward would end silences and announced changes, and one back would halt the loss of trust.

use super::{Key, Network};
use crate::network::{EventKind, Jump};

impl Network {
    pub(super) fn follow_clock(&mut self, jump: Jump) {
        for agent in self.agents.values_mut().chain(self.retired.agents.values_mut()) {
            jump.carry([&mut agent.losses.0, &mut agent.rate.updated]);
            let latest = [
                &mut agent.evaluated_at,
                &mut agent.observed_at,
                &mut agent.pruned_at,
                &mut agent.broke_rule_at,
                &mut agent.cascaded_at,
                &mut agent.flooded_at,
            ];
            jump.carry(latest.into_iter().flatten());
            jump.carry(&mut agent.canaries.last_sent_at);
            jump.carry(agent.plan.iter_mut().flat_map(|plan| [&mut plan.from, &mut plan.until]));
            jump.carry(agent.cases.iter_mut().map(|case| &mut case.evidence.since));
            for assessment in agent.assessments.values_mut() {
                jump.carry([&mut assessment.at]);
                jump.carry(assessment.cases.iter_mut().map(|case| &mut case.evidence.since));
            }
            self.unsaved.insert(Key::Agent(agent.id.clone()));
        }
        for channel in self.channels.values_mut() {
            jump.carry([&mut channel.rate.updated]);
            jump.carry(
                [&mut channel.used_at, &mut channel.ingested_at, &mut channel.bypassed_at]
                    .into_iter()
                    .flatten(),
            );
            jump.carry(channel.tasks.values_mut());
            self.unsaved.insert(Key::Channel(channel.id.clone()));
        }
        for ((subject, signal), silence) in &mut self.silences {
            jump.carry([&mut silence.until]);
            self.unsaved.insert(Key::Silence(subject.clone(), *signal));
        }
        let ledger = &mut self.ledger;
        jump.carry([&mut ledger.reported_at, &mut ledger.replaced_at]);
        jump.carry([&mut self.traffic.updated, &mut self.refusals.updated]);
        jump.carry(ledger.spells.iter_mut().map(|(since, _)| since));
        if let Some(trace) = &mut ledger.trace {
            jump.carry([&mut trace.computed_at, &mut trace.state_since]);
            jump.carry(&mut trace.calm_since);
        }
        self.emit(Vec::new(), jump.to_string(), EventKind::ClockJump { by_ms: jump });
    }
}
