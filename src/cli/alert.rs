//! `nerve alert`.

use super::context::{Context, Reason, seconds};
use super::output;
use crate::api::{AlertDetail, CanaryComparison};
use crate::network::{
    Action, Alert, AlertProbe, CanaryRound, Evidence, Focus, NetworkStatus, Signal, Silence,
    Timestamp, rough_duration,
};
use crate::support::{Problem, Result};

/// The widths of a value and of each reply in `alert show`, which fits in 80 columns.
const VALUE_WIDTH: usize = 62;
const REPLY_WIDTH: usize = 39;
/// How much of the common prefix of a canary's replies `alert show` prints.
const CONTEXT_CHARS: usize = 200;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the alerts that are firing, worst first
    List {
        /// List the latest that have resolved instead
        #[arg(long)]
        resolved: bool,
    },
    /// Show an alert in full, with an example canary if the token has the `operate` role
    Show {
        /// The id of an alert that is firing or has recently resolved
        id: u64,
    },
    /// Take ownership of alerts, until they resolve or worsen
    Ack(Order),
    /// Corroborate alerts: the agent itself has changed, so it loses trust and is restricted
    Confirm(Order),
    /// Resolve alerts as harmless; later changes in the same feature are only notices
    Dismiss(Order),
    /// Keep alerts from calling for attention for a time; enforcement goes on
    Silence {
        #[command(flatten)]
        order: Order,
        /// How long the silence lasts
        #[arg(long = "for", value_name = "TIME", default_value = "2h")]
        span: String,
    },
    /// End silences early
    Unsilence(Order),
    /// List the silences
    Silences,
}

#[derive(clap::Args)]
pub(super) struct Order {
    /// An id, or a subject to mean all that it has
    #[arg(value_name = "ID|SUBJECT", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    reason: Reason,
}

pub(super) async fn run(command: Command, context: &Context) -> Result<()> {
    let network = context.client()?.status(Focus { agent: None, brief: true }).await?.network;
    let firing = Vec::from_iter(network.alerts.iter().map(|alert| (alert.id, alert.subject())));
    match command {
        Command::List { resolved } => {
            let alerts = if resolved { &network.resolved_alerts } else { &network.alerts };
            context.show(alerts, || table(network.at, alerts));
        }
        Command::Show { id } => {
            let detail = context.client()?.get_alert(id).await?;
            context.show(&detail, || print_detail(&detail));
        }
        Command::Confirm(Order { targets, reason }) => {
            let ids = resolve_verdict_ids(&targets, &network.alerts, Signal::can_be_confirmed)?;
            context.order(Action::ConfirmAlert { ids }, reason).await?;
        }
        Command::Dismiss(Order { targets, reason }) => {
            let ids = resolve_verdict_ids(&targets, &network.alerts, Signal::can_be_dismissed)?;
            context.order(Action::DismissAlert { ids }, reason).await?;
        }
        Command::Silences => context.show(&network.silences, || silences(&network)),
        Command::Ack(Order { targets, reason }) => {
            context
                .order(Action::AcknowledgeAlert { ids: ids(&targets, &firing)? }, reason)
                .await?;
        }
        Command::Silence { order: Order { reason: Reason { reason: None }, .. }, .. } => {
            return Err(Problem::new("a silence needs a reason", "add --reason TEXT"));
        }
        Command::Silence { order: Order { targets, reason }, span } => {
            let action =
                Action::SilenceAlert { ids: ids(&targets, &firing)?, seconds: seconds(&span)? };
            context.order(action, reason).await?;
        }
        Command::Unsilence(Order { targets, reason }) => {
            let silences =
                Vec::from_iter(network.silences.iter().map(|own| (own.id, own.subject())));
            context.order(Action::EndSilence { ids: ids(&targets, &silences)? }, reason).await?;
        }
    }
    Ok(())
}

/// A number is always an id, and it is for the node to say whether there is such a one.
fn ids(targets: &[String], known: &[(u64, &str)]) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    for target in targets {
        let of_subject = known.iter().filter(|(_, subject)| subject == target).map(|(id, _)| *id);
        let found = target.parse().map_or_else(|_| of_subject.collect(), |id| vec![id]);
        if found.is_empty() {
            let remedy = "`nerve alert list` and `nerve alert silences` show the ids and subjects";
            return Err(Problem::new(
                format!("`{target}` is not an id, or the subject of one"),
                remedy,
            ));
        }
        ids.extend(found);
    }
    Ok(ids)
}

/// A subject stands for those of its alerts that take the verdict. If it has none, all are sent, so
/// that the node's error gives the reason.
fn resolve_verdict_ids(
    targets: &[String],
    alerts: &[Alert],
    is_eligible: fn(Signal) -> bool,
) -> Result<Vec<u64>> {
    let resolve_among = |is_included: fn(Signal) -> bool| {
        let included = alerts.iter().filter(|alert| is_included(alert.signal));
        ids(targets, &Vec::from_iter(included.map(|alert| (alert.id, alert.subject()))))
    };
    resolve_among(is_eligible).or_else(|_| resolve_among(|_| true))
}

fn format_severity(alert: &Alert) -> String {
    format!("{}{}", alert.severity, if alert.silenced { " (silenced)" } else { "" })
}

fn format_evidence(evidence: &Evidence) -> String {
    let (baseline, now) = (evidence.value(evidence.baseline), evidence.value(evidence.now));
    let comparison = match evidence.unit == Evidence::RELATIVE_UNIT {
        true => now,
        false => format!("{now}, against {baseline}"),
    };
    let size = (evidence.baseline_exchanges > 0)
        .then(|| format!("; the baseline has {} exchanges", evidence.baseline_exchanges));
    format!(
        "{}: {comparison}, since {}{}",
        evidence.feature,
        evidence.since,
        size.unwrap_or_default()
    )
}

fn print_detail(AlertDetail { alert, canary_example }: &AlertDetail) {
    let involved = Vec::from_iter(alert.involved.iter().map(ToString::to_string)).join(", ");
    let corroboration = match alert.corroborated_by {
        Some(source) => Some(source.format_source()),
        None => alert.signal.can_be_confirmed().then_some("nothing"),
    };
    let format_round = |round: &CanaryRound| {
        let CanaryRound { number, started_at, changed_count, answered_count, .. } = round;
        let summary = round.format_summary();
        format!(
            "{summary} (round {number} at {started_at}, {changed_count} of {answered_count} replies differ)"
        )
    };
    let references = alert.samples.iter().filter_map(|sample| sample.reference.as_deref());
    let references = Vec::from_iter(references).join(" ");
    let fields = [
        ("subject", Some(alert.subject().into())),
        ("involves", Some(involved).filter(|names| !names.is_empty())),
        ("signal", Some(alert.signal.to_string())),
        ("severity", Some(format_severity(alert))),
        ("opened", Some(alert.opened_at.to_string())),
        ("resolved", alert.resolved_at.map(|at| at.to_string())),
        ("owner", alert.acknowledged.as_ref().map(|acknowledgement| acknowledgement.by.clone())),
        ("summary", Some(alert.summary.clone())),
        ("evidence", alert.evidence.as_ref().map(format_evidence)),
        ("samples", Some(references).filter(|references| !references.is_empty())),
        ("corroborated by", corroboration.map(Into::into)),
        ("probe", alert.probe.as_ref().map(AlertProbe::sentence)),
        ("canaries", alert.canary_round.as_ref().map(format_round)),
        ("next step", alert.get_next_step().map(Into::into)),
        ("canary request", canary_example.as_ref().map(CanaryComparison::format_request)),
    ];
    let mut rows = Vec::new();
    for (name, value) in fields {
        let lines = value.into_iter().flat_map(|value| output::wrap_text(&value, VALUE_WIDTH));
        let names = [name].into_iter().chain(std::iter::repeat(""));
        rows.extend(names.zip(lines).map(|(name, line)| [name.to_owned(), line]));
    }
    output::table(["alert", &alert.id.to_string()], rows);
    canary_example.iter().for_each(print_replies);
}

fn print_replies(example: &CanaryComparison) {
    let excerpt = example.make_excerpt(CONTEXT_CHARS);
    let columns =
        [excerpt.reference, excerpt.present].map(|reply| output::wrap_text(&reply, REPLY_WIDTH));
    let row_count = columns[0].len().max(columns[1].len());
    let get_row =
        |index| columns.each_ref().map(|rows| rows.get(index).cloned().unwrap_or_default());
    output::line("");
    output::table(["REFERENCE REPLY", "PRESENT REPLY"], (0..row_count).map(get_row));
}

pub(super) fn table(now: Timestamp, alerts: &[Alert]) {
    if alerts.is_empty() {
        return output::line("No alerts.");
    }
    let row = |alert: &Alert| {
        let owner = alert.acknowledged.as_ref().map_or("--", |own| &own.by);
        [
            alert.id.to_string(),
            format_severity(alert),
            alert.subject().into(),
            rough_duration(now - alert.opened_at),
            owner.into(),
            alert.summary.clone(),
        ]
    };
    output::table(["ID", "ALERT", "SUBJECT", "AGE", "OWNER", "WHAT"], alerts.iter().map(row));
    if alerts.iter().any(|alert| alert.sentence() != alert.summary) {
        output::line("`nerve alert show ID` adds an alert's probe, canary round and next step.");
    }
}

fn silences(network: &NetworkStatus) {
    if network.silences.is_empty() {
        return output::line("No silences.");
    }
    let row = |own: &Silence| {
        let left = rough_duration(own.until - network.at);
        [
            own.id.to_string(),
            own.subject().into(),
            own.signal.to_string(),
            left,
            own.by.clone(),
            own.reason.clone(),
        ]
    };
    output::table(
        ["ID", "SUBJECT", "SIGNAL", "LEFT", "BY", "WHY"],
        network.silences.iter().map(row),
    );
}
