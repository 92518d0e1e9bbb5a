//! Panes that share their borders. Where there is no room, the last of them goes first.

use ratatui::layout::Rect;

use crate::console::screen::Zoom;

/// The pane that takes whatever room is left, and is never left out.
pub(super) const FILL: u16 = u16::MAX;
const LEAST_FILL: u16 = 4;

/// Panes one above the other, by the rows inside each. One of no rows is left out.
pub(super) fn stack<const N: usize>(area: Rect, mut rows: [u16; N]) -> [Rect; N] {
    let cost = |own: &u16| match *own {
        0 => 0,
        FILL => LEAST_FILL + 1,
        own => own + 1,
    };
    let needed = |rows: &[u16; N]| 1 + rows.iter().map(cost).sum::<u16>();
    for at in (0..N).rev() {
        if needed(&rows) > area.height && rows[at] != FILL {
            rows[at] = 0;
        }
    }
    let (fill, mut y) = ((area.height + LEAST_FILL + 1).saturating_sub(needed(&rows)), area.y);
    rows.map(|own| {
        let step = if own == FILL { fill } else { cost(&own) };
        let pane = Rect { y, height: if step == 0 { 0 } else { step + 1 }, ..area };
        y += step;
        pane.intersection(area)
    })
}

/// As [`stack`], unless the list, which is the pane that fills, or the one at `detail` is enlarged.
pub(super) fn zoomed<const N: usize>(
    area: Rect,
    zoom: Zoom,
    rows: [u16; N],
    detail: usize,
) -> [Rect; N] {
    match zoom {
        Zoom::None => stack(area, rows),
        Zoom::List => stack(area, rows.map(|own| if own == FILL { FILL } else { 0 })),
        Zoom::Detail => stack(area, std::array::from_fn(|at| if at == detail { FILL } else { 0 })),
    }
}

/// Two panes side by side, by the width of the second. With none, it is left out.
pub(super) fn beside(area: Rect, width: u16) -> [Rect; 2] {
    match width.min(area.width) {
        0 => [area, Rect::ZERO],
        width => [
            Rect { width: area.width - width + 1, ..area },
            Rect { x: area.right() - width, width, ..area },
        ],
    }
}
