//! States, times and figures as they are shown.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::style::{LEVELS, Tone, bar};
use crate::network::{
    AgentRow, AgentState, ChannelRow, ChannelState, Evidence, Headlines, HomeostasisState,
    Severity, Timestamp, rough_duration,
};

pub(super) fn agent_tone(agent: &AgentRow) -> Tone {
    match agent.state {
        AgentState::Caller => Tone::Idle,
        AgentState::Healthy => Tone::Good,
        AgentState::Learning | AgentState::Changing => Tone::Pending,
        AgentState::Severed => Tone::Bad,
        _ => Tone::Warning,
    }
}

pub(super) fn agent_state(agent: &AgentRow) -> Span<'static> {
    match agent.learning.filter(|_| agent.state == AgentState::Learning) {
        Some(learning) => {
            Tone::Pending.mark(format!("learning {}/{}", learning.seen, learning.needed))
        }
        None => agent_tone(agent).mark(agent.word()),
    }
}

/// Its latest trust on a fixed scale from 0 to 1, so that trends can be compared. Where nothing is
/// amiss it is a thin line, and the eye goes to the others.
pub(super) fn trend(agent: &AgentRow, width: usize) -> Span<'static> {
    let (levels, tone): (&[char], _) = match agent.state <= AgentState::Learning {
        true => (&['⣀', '⠤', '⠒', '⠉'], Tone::Idle),
        false => (&LEVELS, agent_tone(agent)),
    };
    let latest = agent.trend[agent.trend.len().saturating_sub(width)..].iter();
    let level = |trust: f64| levels[((trust * levels.len() as f64) as usize).min(levels.len() - 1)];
    Span::styled(String::from_iter(latest.map(|trust| level(trust.get()))), tone.style())
}

/// Evidence of a change that is slight, or excused, is no warning.
pub(super) fn drift_tone(agent: &AgentRow) -> Tone {
    if agent.drift >= Some(1.0) && agent.state > AgentState::Learning {
        Tone::Warning
    } else {
        Tone::Pending
    }
}

pub(super) fn channel_state(channel: &ChannelRow) -> Span<'static> {
    let tone = match channel.state {
        ChannelState::Active => Tone::Good,
        ChannelState::Attenuated => Tone::Warning,
        ChannelState::Quarantined | ChannelState::Severed => Tone::Bad,
    };
    tone.mark(channel.word())
}

pub(super) fn strength(channel: &ChannelRow) -> Line<'static> {
    let level = channel.strength;
    bar(level.get(), 8, Tone::Pending).into_iter().chain([format!(" {level}").into()]).collect()
}

pub(super) fn health_tone(state: HomeostasisState) -> Tone {
    match state {
        HomeostasisState::Stable => Tone::Good,
        HomeostasisState::Stressed | HomeostasisState::Recovery => Tone::Warning,
        HomeostasisState::Critical => Tone::Bad,
    }
}

pub(super) fn severity_tone(severity: Severity) -> Tone {
    match severity {
        Severity::Notice => Tone::Idle,
        Severity::Warning => Tone::Warning,
        Severity::Critical => Tone::Bad,
    }
}

/// An unknown value is never shown as zero.
pub(super) fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "--".into(), |value| value.to_string())
}

pub(super) fn age(now: Timestamp, then: Option<Timestamp>) -> String {
    or_unknown(then.map(|then| rough_duration(now - then)))
}

pub(super) fn no_alerts(network: &Headlines) -> String {
    match network.scanned_at {
        Some(at) => format!("No alerts. Last scan {} ago.", rough_duration(network.at - at)),
        None => "No alerts. The first scan is yet to come.".into(),
    }
}

/// A whole number of minutes, hours or days.
pub(super) fn span(range: Duration) -> String {
    match range.as_secs() / 60 {
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..1440 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

pub(super) fn percent(share: Option<f64>) -> String {
    or_unknown(share.map(|share| format!("{:.0}%", share * 100.0)))
}

/// Without a unit that is too long for a column.
pub(super) fn figure(evidence: &Evidence, value: f64) -> String {
    let whole = evidence.value(value);
    // Without its `%`, a share of the baseline would read as the number itself.
    let long_unit = evidence.unit.trim_start_matches('%');
    let number = whole.strip_suffix(long_unit).filter(|_| long_unit.len() > 4);
    number.unwrap_or(&whole).into()
}

pub(super) fn sentence(words: &str) -> String {
    let mut chars = words.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}
