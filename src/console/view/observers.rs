//! View 8: who watches the agents, and whether the papers' rules hold.

use ratatui::layout::Rect;

use super::Shown;
use super::canvas::Canvas;
use super::layout::{FILL, zoomed};
use super::style::{Tone, quiet};
use super::table::{Column, List};
use super::words::{age, percent, sentence};
use crate::api::Item;
use crate::network::{ActivationState, ProcessRole, ProcessRow, RuleVerdict, grouped};

pub(super) fn draw(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let observers = shown.scene.pages.get(1).map_or(0, |page| page.total) as u16;
    let [above, list, below] =
        zoomed(area, shown.screen.zoom, [observers.min(area.height / 2) + 1, FILL, 3], 2);
    let rows = shown.scene.pages.get(1).map_or(&[][..], |page| &page.rows);
    match rows.first().map(|row| &row.item) {
        Some(Item::Process(_)) => draw_processes(canvas, shown, above),
        _ => draw_observers(canvas, shown, above),
    }
    let columns = vec![
        Column::text("RULE", 4),
        Column::text("VERDICT", 15),
        Column::text("NAME", 26).spare(1),
        Column::rest("WHAT", 40),
    ];
    List::new("Rules (invariants)", &[], columns).draw(canvas, shown, list, |row| {
        let Item::Rule(own) = &row.item else { return None };
        let tone = match own.verdict {
            RuleVerdict::Holds => Tone::Good,
            RuleVerdict::DeclaredOnly => Tone::Idle,
            RuleVerdict::Broken => Tone::Bad,
        };
        Some(vec![
            own.rule.clone().into(),
            tone.mark(own.verdict).into(),
            own.name.clone().into(),
            sentence(&own.detail).into(),
        ])
    });
    let (title, lines) = match shown.selected() {
        Some(Item::Rule(own)) => {
            let caveat = (own.verdict == RuleVerdict::DeclaredOnly)
                .then(|| quiet("Nothing is known against it, but it is not proven."));
            (
                format!("{} {}", own.rule, own.name),
                [sentence(&own.detail).into()].into_iter().chain(caveat.map(Into::into)).collect(),
            )
        }
        Some(Item::Observer(own)) => {
            let said = match own.state {
                ActivationState::Surveilling => "It holds no case against any agent.",
                ActivationState::Activated => {
                    "It holds a case. Trust moves only if another observer agrees (N-6)."
                }
                ActivationState::Cascading => {
                    "Two observers disagree on an agent, so a third has joined them."
                }
            };
            (own.observer_id.to_string(), vec![said.into()])
        }
        Some(Item::Process(ProcessRow { process, .. })) => {
            let said = match process.role {
                _ if process.is_lost => "It has fallen silent, and others have its work.",
                ProcessRole::Controller => {
                    "The active one decides, and a standby takes over if it goes."
                }
                ProcessRole::Gateway => "It relays calls by the latest policy that it has had.",
                ProcessRole::Observer => {
                    "It judges a share of the agents, each together with another."
                }
                ProcessRole::Homeostasis => {
                    "It judges the network as a whole, and does nothing else."
                }
            };
            (process.id.to_string(), vec![said.into()])
        }
        _ => Default::default(),
    };
    canvas.text_panel(below, &title, "", lines);
}

fn draw_observers(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let columns = vec![
        Column::snug("OBSERVER"),
        Column::rest("STATE", 15),
        Column::number("AGENTS", 6),
        Column::number("CASES", 5).spare(1),
        Column::number("LAST SCAN", 9).spare(2),
        Column::number("AGREES", 6),
    ];
    List { pane: 1, ..List::new("Observers (microglia)", &[], columns) }.draw(
        canvas,
        shown,
        area,
        |row| {
            let Item::Observer(own) = &row.item else { return None };
            let tone =
                if own.state == ActivationState::Surveilling { Tone::Good } else { Tone::Warning };
            Some(vec![
                own.observer_id.to_string().into(),
                vec![tone.mark(own.word()), quiet(format!(" ({})", own.state))].into(),
                grouped(own.agents as f64).into(),
                grouped(own.cases as f64).into(),
                age(shown.now, own.reported_at).into(),
                percent(own.agreement).into(),
            ])
        },
    );
}

fn draw_processes(canvas: &mut Canvas<'_>, shown: Shown<'_>, area: Rect) {
    let columns = vec![
        Column::snug("PROCESS"),
        Column::text("ROLE", 11),
        Column::text("STATE", 15),
        Column::rest("HOST", 10),
        Column::number("LAG", 6),
        Column::number("AGENTS", 6),
        Column::number("AGREES", 6).spare(1),
    ];
    List { pane: 1, ..List::new("Processes", &[], columns) }.draw(canvas, shown, area, |row| {
        let Item::Process(own @ ProcessRow { process, observer }) = &row.item else { return None };
        let is_busy =
            observer.as_ref().is_some_and(|own| own.state != ActivationState::Surveilling);
        let tone = match (process.is_lost, is_busy) {
            (true, _) => Tone::Bad,
            (_, true) => Tone::Warning,
            _ => Tone::Good,
        };
        Some(vec![
            process.id.to_string().into(),
            process.role.to_string().into(),
            tone.mark(own.word()).into(),
            process.host.clone().into(),
            if process.is_lost {
                "--".into()
            } else {
                format!("{:.1}s", process.lag_ms as f64 / 1000.0).into()
            },
            observer.as_ref().map_or("--".into(), |own| grouped(own.agents as f64)).into(),
            percent(observer.as_ref().and_then(|own| own.agreement)).into(),
        ])
    });
}
