//! An operator's orders. Each is checked whole before any part of it takes effect.

use std::time::Duration;

use super::{Inquiry, Network};
use crate::network::agent::{Isolation, Plan};
use crate::network::{
    Action, AgentId, ChannelId, ChannelState, Command, CommandError, EventKind, HomeostasisState,
    Signal,
};

const MAX_SPAN_SECONDS: u64 = 30 * 86_400;

impl Network {
    pub(super) fn obey(&mut self, command: Command) -> Result<(), CommandError> {
        self.check(&command.action)?;
        if let Action::AcknowledgeAlert { ids }
        | Action::SilenceAlert { ids, .. }
        | Action::EndSilence { ids }
        | Action::ConfirmAlert { ids }
        | Action::DismissAlert { ids } = &command.action
        {
            return self.triage(&command, ids);
        }
        self.events.push(command.event(self.now));
        self.policy_is_stale = true;
        match &command.action {
            Action::IsolateAgent { names } => {
                let (by, reason) = (command.by.clone(), command.reason.clone());
                let isolation = Isolation { at: self.now, by, reason };
                for id in names {
                    self.agent_mut(id).isolation = Some(isolation.clone());
                }
            }
            Action::RestoreAgent { names, rebaseline } => {
                for id in names {
                    self.restore(id, &command.by);
                    if *rebaseline {
                        self.rebaseline(id);
                    }
                }
            }
            Action::Rebaseline { names } => names.iter().for_each(|id| self.rebaseline(id)),
            Action::ExpectChange { names, seconds } => {
                let plan = Plan {
                    from: self.now,
                    until: self.now + Duration::from_secs(*seconds),
                    done: false,
                };
                names.iter().for_each(|id| self.agent_mut(id).plan = Some(plan));
            }
            Action::QuarantineChannel { channel_id } => {
                self.hold(channel_id, Some(ChannelState::Quarantined));
            }
            Action::SeverChannel { channel_id } => {
                self.hold(channel_id, Some(ChannelState::Severed));
            }
            Action::RestoreChannel { channel_id } => self.hold(channel_id, None),
            // To step down, the homeostasis machine reads the event and answers with a trace.
            _ => {}
        }
        Ok(())
    }

    fn check(&self, action: &Action) -> Result<(), CommandError> {
        if let Some(id) = action.agents().into_iter().find(|id| !self.agents.contains_key(id)) {
            return Err(CommandError::UnknownAgent(id));
        }
        match action {
            Action::RestoreAgent { names, .. } => {
                let free = names.iter().find(|id| !self.policy.restricted.contains_key(*id));
                free.map_or(Ok(()), |id| Err(CommandError::NothingToRestore(id.clone())))
            }
            Action::RestoreChannel { channel_id }
                if !self.policy.holds.contains_key(channel_id) =>
            {
                Err(CommandError::ChannelNotHeld(channel_id.clone()))
            }
            Action::ExpectChange { seconds, .. } | Action::SilenceAlert { seconds, .. }
                if !(1..=MAX_SPAN_SECONDS).contains(seconds) =>
            {
                Err(CommandError::BadSpan)
            }
            Action::StepDown => match self.health() {
                HomeostasisState::Critical | HomeostasisState::Recovery => Ok(()),
                state => Err(CommandError::NothingToStepDown(state)),
            },
            Action::Probe { .. }
            | Action::ImportResults { .. }
            | Action::Publish { .. }
            | Action::Invite { .. }
            | Action::RotateKeys
            | Action::RevokeKey { .. }
            | Action::TrustKeys { .. } => Err(CommandError::NotAnOrder),
            _ => Ok(()),
        }
    }

    fn restore(&mut self, id: &AgentId, by: &str) {
        let agent = self.agent_mut(id);
        (agent.isolation, agent.pruned_at) = (None, None);
        agent.restore_count += 1;
        agent.ingested_loss = 0.0;
        let kind = EventKind::AgentRestored { agent_id: id.clone() };
        self.emit(vec![id.clone()], format!("{id}: back in the network"), kind);
        self.set_trust(id, self.settings.trust.attenuation_threshold, &format!("restored by {by}"));
        self.resolve(Some(id), Signal::Pruned);
        // It is judged on what it does from now on, against the same baseline.
        let assessments = self.agent_mut(id).assessments.values_mut();
        for assessment in assessments {
            (assessment.cases, assessment.drift, assessment.canary_round) = Default::default();
        }
        self.close_inquiry(id);
    }

    /// Whatever an agent has become when its announced change is due is its new normal.
    pub(super) fn conclude_plans(&mut self) {
        let due = self
            .agents
            .values()
            .filter(|agent| agent.plan.is_some_and(|plan| !plan.done && plan.until <= self.now));
        for id in due.map(|agent| agent.id.clone()).collect::<Vec<_>>() {
            self.rebaseline(&id);
        }
    }

    fn rebaseline(&mut self, id: &AgentId) {
        let now = self.now;
        let agent = self.agent_mut(id);
        agent.plan = agent.plan.map(|plan| Plan { until: plan.until.min(now), done: true, ..plan });
        agent.rebaseline_count += 1;
        agent.assessments.clear();
        let kind = EventKind::Rebaseline {
            agent_id: id.clone(),
            rebaseline_count: agent.rebaseline_count,
            previous_fingerprint: agent.fingerprint.take(),
        };
        self.emit(vec![id.clone()], format!("{id}: learning a new baseline"), kind);
        self.accept_surface(id);
        self.accept_definitions(id);
        self.forget_canaries(id);
        self.close_inquiry(id);
    }

    fn close_inquiry(&mut self, id: &AgentId) {
        self.set_recruited(id, false);
        let agent = self.agent_mut(id);
        agent.inquiry = Inquiry::default();
        agent.corroboration.reset();
        agent.canaries.drop_evidence();
        self.review_cases(id);
    }

    fn hold(&mut self, id: &ChannelId, hold: Option<ChannelState>) {
        self.ensure_channel(id);
        self.channels.get_mut(id).expect("made above").hold = hold;
    }
}
