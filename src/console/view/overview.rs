//! View 1: is anything wrong? The network's health, then the worst first.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::layout::{FILL, beside, stack};
use super::style::{Tone, fit, quiet};
use super::table::{Column, List};
use super::words::{
    channel_state, health_tone, no_alerts, percent, sentence, severity_tone, span, strength,
};
use super::{Shown, agents, channels, charts, history};
use crate::console::screen::Zoom;
use crate::network::{ChannelState, HomeostasisState, grouped};

/// The width from which there is a second column.
const WIDE: u16 = 110;

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let (scene, pane) = (shown.scene, shown.screen.pane);
    let lists: [fn(&mut Canvas<'_>, Shown<'_>, Rect); 3] =
        [agents::summary, weakest, history::recent];
    match shown.screen.zoom {
        Zoom::List => return lists[pane](canvas, shown, area),
        Zoom::Detail => {
            let [top, bottom] = stack(area, [3, FILL]);
            health(canvas, shown, top);
            return distributions(canvas, shown, beside(bottom, area.width / 2));
        }
        Zoom::None => {}
    }
    let rest = area.height.saturating_sub(7);
    let needed = scene.pages.iter().take(2).map(|page| page.total + 1).max().unwrap_or(0);
    let recent = (rest / 3).max(rest.saturating_sub(needed.clamp(4, 99) as u16)).min(rest * 3 / 5);
    let [top, middle, bottom] = stack(area, [3, FILL, if rest < 7 { 0 } else { recent }]);
    let side = if area.width >= WIDE { 45 } else { 0 };
    let ([left, right], [changes, spreads]) = (beside(middle, side), beside(bottom, side));
    health(canvas, shown, top);
    // A pane that has no room of its own takes that of the agents while it has the focus.
    let is_hidden = [false, right.is_empty(), changes.is_empty()][pane];
    lists[if is_hidden { pane } else { 0 }](canvas, shown, left);
    weakest(canvas, shown, right);
    history::recent(canvas, shown, changes);
    distributions(canvas, shown, stack(spreads, [FILL, spreads.height.saturating_sub(3) / 2]));
}

fn distributions(canvas: &mut Canvas<'_>, shown: Shown<'_>, [first, second]: [Rect; 2]) {
    charts::histogram(canvas, first, "Agents by trust", shown.scene.trust_spread);
    charts::histogram(canvas, second, "Channels by strength", shown.scene.strength_spread);
}

fn health(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let (inside, network) =
        (canvas.panel(area, "Network health (homeostasis)", ""), &shown.scene.summary.network);
    let trace = &network.homeostasis;
    let effect = match trace.homeostasis_state {
        HomeostasisState::Stable => "",
        _ if trace.advisory => " Advisory, so not enforced.",
        HomeostasisState::Stressed | HomeostasisState::Recovery => " Context limits are tighter.",
        HomeostasisState::Critical => " Channels carry task data only.",
    };
    let state = match shown.model.lost {
        Some(_) => {
            format!("Unknown. At {} it was {}.", shown.now.time_of_day(), trace.homeostasis_state)
                .into()
        }
        None => {
            let word = sentence(&trace.homeostasis_state.to_string()).replace('.', ":");
            let word = Span::styled(word, health_tone(trace.homeostasis_state).style());
            Line::from(vec![word, format!(" {}.{effect}", trace.cause).into()])
        }
    };
    let worst = match &network.worst {
        Some(alert) => {
            severity_tone(alert.severity).says(format!("{}: {}", alert.subject(), alert.summary))
        }
        None if network.silenced > 0 => Tone::Idle.says("Every alert is silenced."),
        None => quiet(no_alerts(network)).into(),
    };
    let figures = Line::from(vec![
        quiet("  Observers agree "),
        percent((network.watched > 0).then_some(trace.observer_consensus_rate)).into(),
        quiet("  Refused "),
        format!(
            "{} of {}/min",
            grouped(network.refusals),
            grouped(network.traffic + network.refusals)
        )
        .into(),
    ]);
    let label = quiet(format!("Last {} ", span(shown.model.range())));
    // In steps, so that it does not twitch as the figures change.
    let room = usize::from(inside.width)
        .saturating_sub(label.width() + figures.width().max(48).next_multiple_of(4));
    let past = [label].into_iter().chain(charts::timeline(shown, room.max(8))).chain(figures);
    canvas.lines(inside, [state, worst, past.collect()]);
}

fn weakest(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let columns = vec![Column::rest("CHANNEL", 10), Column::text("STRENGTH", 13)];
    let list =
        List { pane: 1, ..List::new("Channel strength (myelination)", &channels::NONE, columns) };
    let half = usize::from(area.width).saturating_sub(23) / 2;
    list.draw(canvas, shown, area, |row| {
        let channel = row.channel()?;
        let (id, is_open) = (&channel.channel_id, channel.state == ChannelState::Active);
        let mut ends = fit(id.source.to_string().into(), half);
        ends.extend([quiet(" → "), id.target.to_string().into()]);
        Some(vec![ends, if is_open { strength(channel) } else { channel_state(channel).into() }])
    });
}
