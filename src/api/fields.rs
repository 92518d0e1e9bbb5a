//! What each kind of row goes by, and can be filtered and sorted by. A field has its column's name.

use std::borrow::Cow;

use super::paging::{Cell, Field, Listed};
use super::{AttestationRow, Item, RowId, RunRow, Skill, StoredEvent, TaskLine};
use crate::network::{
    AgentId, AgentRow, AgentState, AlertGroup, ChannelRow, ChannelState, Clue, EventKind,
    ExchangeSample, Finding, ObserverRow, ProcessRow, Silence, SurfaceRow,
};

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Cell<'a> {
    Cell::Text(text.into())
}

fn number(number: f64) -> Cell<'static> {
    Cell::Number(Some(number))
}

impl Listed for AgentRow {
    const FIELDS: &[Field<Self>] = &[
        ("agent", |own| text(own.agent_id.as_str())),
        ("state", |own| {
            let term = match own.state {
                AgentState::Attenuated => "attenuated",
                AgentState::Severed => "severed",
                _ => "",
            };
            Cell::State(own.state as u8, own.word(), term)
        }),
        ("trust", |own| number(own.trust.get())),
        ("drift", |own| Cell::Number(own.drift)),
        ("role", |own| text(own.role.to_string())),
        ("rate", |own| number(own.rate)),
        ("seen", |own| Cell::Time(own.seen_at)),
        ("why", |own| text(&own.why)),
    ];

    fn id(&self) -> RowId {
        RowId::Agent(self.agent_id.clone())
    }

    fn item(&self) -> Item {
        Item::Agent(self.clone())
    }

    fn urgency(&self) -> f64 {
        (self.state as u8).into()
    }
}

impl Listed for ChannelRow {
    const FIELDS: &[Field<Self>] = &[
        ("from", |own| text(own.channel_id.source.as_str())),
        ("to", |own| text(own.channel_id.target.as_str())),
        ("state", |own| {
            let term = match own.state {
                ChannelState::Active => "active",
                ChannelState::Attenuated => "attenuated",
                ChannelState::Quarantined => "quarantined",
                ChannelState::Severed => "severed",
            };
            Cell::State(own.state as u8, own.word(), term)
        }),
        ("strength", |own| number(own.strength.get())),
        ("rate", |own| number(own.rate)),
        ("refused", |own| number(own.refused as f64)),
        ("why", |own| text(&own.remarks)),
    ];

    fn id(&self) -> RowId {
        RowId::Channel(self.channel_id.clone())
    }

    fn item(&self) -> Item {
        Item::Channel(self.clone())
    }

    /// By tenths of strength, so that rows do not change places with every call.
    fn urgency(&self) -> f64 {
        f64::from(self.state as u8) * 100.0 - (self.strength.get() * 10.0).floor()
    }
}

/// A line of the view of alerts.
pub enum Notice {
    Alerts(Box<AlertGroup>),
    /// It covers no alert just now, and stays listed.
    Silence(Silence),
}

impl From<AlertGroup> for Notice {
    fn from(group: AlertGroup) -> Self {
        Self::Alerts(group.into())
    }
}

impl Notice {
    fn either<'a, T>(
        &'a self,
        alerts: impl Fn(&'a AlertGroup) -> T,
        silence: impl Fn(&'a Silence) -> T,
    ) -> T {
        match self {
            Self::Alerts(group) => alerts(group),
            Self::Silence(own) => silence(own),
        }
    }
}

impl Listed for Notice {
    const FIELDS: &[Field<Self>] = &[
        ("severity", |own| {
            let word =
                |group: &AlertGroup| ["notice", "warning", "critical"][group.severity as usize];
            own.either(
                |group| Cell::State(1 + group.severity as u8, word(group), ""),
                |_| Cell::State(0, "", ""),
            )
        }),
        ("subject", |own| {
            let names = |group: &'_ AlertGroup| {
                let others = group.subjects.iter().map(AgentId::as_str);
                Vec::from_iter([group.lead.subject()].into_iter().chain(others)).join(" ")
            };
            own.either(|group| text(names(group)), |silence| text(silence.subject()))
        }),
        ("what", |own| {
            let said = |group: &AlertGroup| {
                let all = [&group.lead].into_iter().chain(&group.others);
                String::from_iter(all.map(|alert| format!("{} {} ", alert.summary, alert.signal)))
            };
            own.either(
                |group| text(said(group)),
                |silence| text(format!("{} {}", silence.signal, silence.reason)),
            )
        }),
        ("age", |own| Cell::Time(Some(own.either(|group| group.opened_at, |silence| silence.at)))),
        ("count", |own| Cell::Number(own.either(|group| Some(group.count.into()), |_| None))),
        ("owner", |own| {
            own.either(
                |group| text(group.handler().unwrap_or_default()),
                |silence| text(&silence.by),
            )
        }),
        ("state", |own| text(own.either(AlertGroup::word, |_| "silenced"))),
    ];

    fn id(&self) -> RowId {
        RowId::Key(
            self.either(|group| group.key.clone(), |silence| format!("silence/{}", silence.id)),
        )
    }

    fn item(&self) -> Item {
        self.either(
            |group| Item::Alerts(group.clone().into()),
            |silence| Item::Silence(silence.clone()),
        )
    }

    fn urgency(&self) -> f64 {
        let of_group = |group: &AlertGroup| match (group.is_firing(), &group.silence, &group.owner)
        {
            (false, ..) => 0,
            (_, Some(_), _) => 2,
            (_, _, owner) => 3 + 3 * u8::from(owner.is_none()) + group.severity as u8,
        };
        self.either(of_group, |_| 1).into()
    }
}

/// The rest differ only in their fields, their id and their kind of item.
macro_rules! listed {
    ($($type:ty => $item:ident, |$own:ident| $id:expr, [$($field:expr),+ $(,)?];)+) => {$(
        impl Listed for $type {
            const FIELDS: &[Field<Self>] = &[$($field),+];

            fn id(&self) -> RowId {
                let $own = self;
                $id
            }

            fn item(&self) -> Item {
                Item::$item(self.clone().into())
            }
        }
    )+};
}

listed! {
    SurfaceRow => Surface, |own| RowId::Agent(own.agent_id.clone()), [
        ("agent", |own| text(own.agent_id.as_str())),
        ("skill", |own| text(String::from_iter(own.regions().map(|name| format!("{name} "))))),
        ("policy", |own| text(own.uncovered_policy.to_string())),
    ];
    Skill => Skill, |own| RowId::Key(own.name.clone()), [
        ("skill", |own| text(&own.name)),
        ("score", |own| Cell::Number(own.result.as_ref().map(|result| result.score.get()))),
        ("age", |own| Cell::Time(own.result.as_ref().map(|result| result.run_at))),
    ];
    RunRow => Run, |own| RowId::Key(own.run_id.clone()), [
        ("agent", |own| text(own.agent_id.as_str())),
        ("skill", |own| text(&own.region_id)),
        ("battery", |own| text(own.battery_digest.short())),
        ("result", |own| text(own.word())),
        ("score", |own| Cell::Number(own.score())),
        ("change", |own| Cell::Number(own.change())),
        ("age", |own| Cell::Time(Some(own.started_at.time()))),
        ("by", |own| text(&own.by)),
    ];
    TaskLine => Task, |own| RowId::Key(own.number.to_string()), [
        ("outcome", |own| text(own.word())),
        ("asked", |own| text(&own.prompt)),
        ("expected", |own| text(&own.expected)),
        ("replied", |own| text(&own.reply)),
    ];
    AttestationRow => Attestation, |own| RowId::Key(own.key()), [
        ("subject", |own| text(own.agent_id.as_str())),
        ("signer", |own| text(own.signer.as_deref().unwrap_or_default())),
        ("age", |own| Cell::Time(own.issued_at.map(|at| at.time()))),
        ("verdict", |own| text(own.standing.word())),
    ];
    ObserverRow => Observer, |own| RowId::Key(own.observer_id.to_string()), [
        ("observer", |own| text(own.observer_id.as_str())),
        ("state", |own| text(format!("{} {}", own.word(), own.state))),
    ];
    ProcessRow => Process, |own| RowId::Key(own.process.id.to_string()), [
        ("process", |own| text(own.process.id.as_str())),
        ("role", |own| text(own.process.role.to_string())),
        ("host", |own| text(&own.process.host)),
        ("state", |own| text(own.word())),
    ];
    Finding => Rule, |own| RowId::Key(own.rule.clone()), [
        ("verdict", |own| text(own.verdict.to_string())),
        ("rule", |own| text(&own.rule)),
        ("name", |own| text(&own.name)),
        ("what", |own| text(&own.detail)),
    ];
    Clue => Clue, |own| own.alert.as_ref().map_or_else(
        || RowId::Key(own.name.clone()),
        |alert| RowId::Alert(alert.lead.id),
    ), [
        ("signal", |own| text(&own.name)),
        ("what", |own| text(&own.sentence)),
    ];
    ExchangeSample => Sample, |own| RowId::Key(format!("{own:?}")), [
        ("time", |own| Cell::Time(Some(own.at))),
        ("from", |own| text(own.channel_id.source.as_str())),
        ("to", |own| text(own.channel_id.target.as_str())),
        ("id", |own| text(own.reference.as_deref().unwrap_or_default())),
    ];
    StoredEvent => Event, |own| RowId::Key(own.id.to_string()), [
        ("time", |own| Cell::Time(Some(own.event.at))),
        ("what", |own| text(&own.event.summary)),
        ("by", |own| match &own.event.kind {
            EventKind::OperatorAction(command) => text(format!("operator {}", command.by)),
            _ => text("nerve"),
        }),
    ];
}
