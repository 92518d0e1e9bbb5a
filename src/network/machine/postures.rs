//! The network's standing, for gateways.

use super::Network;
use crate::network::agent::Agent;
use crate::network::{AgentId, Case, Flag, Posture, Postures};

impl Network {
    pub fn postures(&self) -> Postures {
        let newcomer = Agent::new(AgentId::anonymous(), self.now, self.settings.trust.trust_score);
        Postures {
            agents: self
                .agents
                .values()
                .map(|agent| (agent.id.clone(), self.posture(agent)))
                .collect(),
            strengths: self.channels.values().map(|c| (c.id.clone(), c.myelination)).collect(),
            newcomer: Posture { observers: self.seats[0][..2].into(), ..self.posture(&newcomer) },
            first_strength: self.settings.channels.myelination_level,
        }
    }

    fn posture(&self, agent: &Agent) -> Posture {
        let declared = self.settings.agents.get(&agent.id);
        let holds =
            declared.is_some_and(|declared| declared.holds_tools) && !agent.expects_change();
        let concerns = agent.cases.iter().filter(|case| case.is_concern());
        let flag = |case: &Case| if case.is_drift() { Flag::Drifting } else { Flag::Suspect };
        Posture {
            neuron_type: declared.map(|declared| declared.neuron_type).unwrap_or_default(),
            fingerprint: agent.fingerprint,
            trust: agent.trust,
            observers: self.observers_of(&agent.id).into(),
            evaluated_at: agent.evaluated_at,
            drift: agent.drift().unwrap_or(0.0),
            flag: concerns.map(flag).max().unwrap_or(Flag::None),
            recorded_operations: self.get_recorded_operations(agent),
            held: holds.then(|| self.definitions.get(&agent.id)?.settled().cloned()).flatten(),
        }
    }
}
