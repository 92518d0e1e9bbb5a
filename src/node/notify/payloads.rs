//! An alert as each kind of receiver expects it.

use serde_json::{Value, json};

use crate::network::{Alert, Digest, to_hex};
use crate::support::printable;

/// How Go writes a time that is not set.
const NO_END: &str = "0001-01-01T00:00:00Z";

/// Version 4 of what Alertmanager posts to a webhook. Each alert is a group of its own, since
/// receivers open and close an incident for each `groupKey`.
pub(super) fn alertmanager(receiver: &str, network: &str, alert: &Alert) -> Value {
    let status = if alert.resolved_at.is_some() { "resolved" } else { "firing" };
    let (name, subject) = (format!("nerve_{}", alert.signal), printable(alert.subject()));
    let key = format!("{{}}:{{agent={subject:?}, alertname={name:?}, network={network:?}}}");
    let group = json!({"alertname": name, "agent": subject, "network": network});
    let mut labels = group.clone();
    labels["severity"] = json!(alert.paged);
    let mut annotations = json!({
        "summary": format!("{subject}: {}", printable(&alert.summary)),
        "description": printable(&alert.sentence()),
        "alert_id": alert.id.to_string(),
    });
    let round = alert.canary_round.as_ref();
    let findings = [
        ("corroborated_by", json!(alert.corroborated_by)),
        ("canary_outcome", json!(round.map(|round| round.outcome))),
        ("next_step", json!(alert.get_next_step().map(printable))),
    ];
    // Receivers parse annotations as a map of strings, so an absent value has no key.
    for (name, value) in findings.into_iter().filter(|(_, value)| !value.is_null()) {
        annotations[name] = value;
    }
    json!({
        "version": "4",
        "groupKey": key,
        "truncatedAlerts": 0,
        "status": status,
        "receiver": receiver,
        "groupLabels": group,
        "commonLabels": labels,
        "commonAnnotations": annotations,
        "externalURL": "",
        "alerts": [{
            "status": status,
            "labels": labels,
            "annotations": annotations,
            "startsAt": alert.opened_at,
            "endsAt": alert.resolved_at.map_or(NO_END.into(), |at| at.to_string()),
            "generatorURL": "",
            "fingerprint": to_hex(&Digest::of(&key).bytes()[..8]),
        }],
    })
}

/// Plain text, in which no name can mention a channel or make a link.
pub(super) fn slack(network: &str, alerts: &[Alert]) -> Value {
    let line = |alert: &Alert| {
        let state = alert.resolved_at.map_or(alert.severity.to_string(), |_| "resolved".into());
        let (state, id, subject) = (state.to_uppercase(), alert.id, alert.subject());
        // `printable` truncates, and a long summary must not displace the next step.
        let finding = Alert { next_step: None, ..alert.clone() }.sentence();
        let text = printable(&format!("[{state}] {network}, alert {id}: {subject}: {finding}"));
        alert.get_next_step().iter().fold(text, |text, step| text + "; " + &printable(step))
    };
    let lines = Vec::from_iter(alerts.iter().map(line));
    let block = |line| json!({"type": "section", "text": {"type": "plain_text", "text": line, "emoji": false}});
    let escaped =
        |line: &String| line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let lines = Vec::from_iter(lines.iter().map(escaped));
    json!({
        "text": lines.join("\n"),
        "blocks": Vec::from_iter(lines.iter().map(|line| &line[..line.floor_char_boundary(3000)]).map(block)),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
    })
}
