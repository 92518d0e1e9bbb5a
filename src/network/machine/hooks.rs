//! Where the consent and welfare layers around nerve meet it (NERVE section 6.4).

use super::Network;
use crate::network::{
    AgentId, Case, ChannelId, CommandError, EventKind, Feedback, HomeostasisState, Tally, Trust,
    WelfareCause,
};

/// The weight of the latest feedback in a channel's welfare, and the level that counts as low.
/// Three of the worst outcomes running take a neutral channel there.
const WELFARE_WEIGHT: f64 = 0.1;
const LOW_WELFARE: f64 = -0.25;
/// A channel regains this much strength before it is cleared, so that it does not flap.
const ADHERENCE_MARGIN: f64 = 0.1;

impl Network {
    pub(super) fn take_feedback(&mut self, feedback: Feedback) -> Result<(), CommandError> {
        let Feedback { channel_id: id, valence, task_id } = feedback;
        if !(-1.0..=1.0).contains(&valence) {
            return Err(CommandError::BadValence(valence));
        }
        if !self.channels.contains_key(&id) {
            return Err(CommandError::UnknownChannel(id));
        }
        self.ensure_channel(&id);
        let (reward, penalty) = (valence.max(0.0), (-valence).max(0.0));
        self.reinforce(&id, &Tally { reward, penalty, ..Tally::default() });
        let myelination_level = self.channels[&id].myelination;
        let kind = EventKind::OutcomeFeedback {
            channel_id: id.clone(),
            task_id,
            valence,
            myelination_level,
        };
        self.emit_on(
            &id,
            format_args!("feedback of {valence:+}; strength {myelination_level}"),
            kind,
        );
        self.review_welfare(&id, valence);
        Ok(())
    }

    fn review_welfare(&mut self, id: &ChannelId, valence: f64) {
        let hooks = &mut self.channels.get_mut(id).expect("feedback is on a known channel").hooks;
        hooks.welfare += WELFARE_WEIGHT * (valence - hooks.welfare);
        let (welfare, was_low) = (hooks.welfare, hooks.welfare_is_low);
        hooks.welfare_is_low = welfare < if was_low { 0.0 } else { LOW_WELFARE };
        if was_low || !hooks.welfare_is_low {
            return;
        }
        let is_suspect = |end: &AgentId| self.agents[end].cases.iter().any(Case::is_concern);
        let is_anomalous =
            self.health() != HomeostasisState::Stable || id.ends().into_iter().any(is_suspect);
        let (cause, reading) = match is_anomalous {
            true => (WelfareCause::Security, "as nerve sees anomalies, which points to an attack"),
            false => {
                (WelfareCause::ServiceQuality, "with no anomaly, which points to poor service")
            }
        };
        let kind = EventKind::WelfareDecline { channel_id: id.clone(), welfare, cause };
        self.emit_on(id, format_args!("outcomes are turning bad {reading}"), kind);
    }

    pub(super) fn review_adherence(&mut self, id: &ChannelId) {
        let channel = self.channels.get_mut(id).expect("only a known channel is reinforced");
        let (level, before) = (channel.myelination, channel.hooks.needs_adherence);
        let margin = if before { ADHERENCE_MARGIN } else { 0.0 };
        let required = level < self.settings.trust.adherence_threshold.moved_by(margin);
        channel.hooks.needs_adherence = required;
        if required != before {
            let need = if required { "needs" } else { "no longer needs" };
            let kind = EventKind::AdherenceRequired {
                channel_id: id.clone(),
                myelination_level: level,
                required,
            };
            self.emit_on(
                id,
                format_args!("at strength {level} it {need} stricter adherence"),
                kind,
            );
        }
    }

    pub(super) fn review_consent(&mut self, id: &AgentId, previous: Trust) {
        let (trust_score, limit) = (self.agents[id].trust, self.settings.trust.consent_threshold);
        if trust_score < limit && limit <= previous {
            let kind = EventKind::ConsentInvalidated { agent_id: id.clone(), trust_score };
            self.emit(vec![id.clone()], format!("{id}: consent is void below trust {limit}"), kind);
        }
    }

    pub(super) fn expire_consent(&mut self) {
        let summary = "consent expires, as the network is critical";
        self.emit(Vec::new(), summary.into(), EventKind::ConsentExpired);
    }
}
