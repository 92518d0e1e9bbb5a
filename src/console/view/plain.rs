//! `--ascii` and `NO_COLOR`, applied to a finished frame so that no view has to know of them.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

use crate::console::model::Look;

pub(super) fn simplify(buffer: &mut Buffer, look: Look) {
    if !look.colour {
        buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
    if look.ascii {
        for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
            cell.set_char(cell.symbol().chars().next().map_or('?', ascii));
        }
    }
}

fn ascii(symbol: char) -> char {
    match symbol {
        '─' | '┄' | '⠒' | '⠉' => '-',
        '│' => '|',
        '━' | '▓' | '▅' | '▆' => '=',
        '┃' | '█' | '▇' => '#',
        '\u{2500}'..='\u{257f}' => '+',
        '▁' | '▂' | '⣀' => '_',
        '·' | '⠤' => '.',
        '▃' | '▄' | '░' => ':',
        '●' | '\u{2801}'..='\u{28ff}' => '*',
        '○' => 'o',
        '▲' => '!',
        '×' => 'x',
        '…' => '~',
        '→' | '›' => '>',
        '←' => '<',
        '↑' => '^',
        '↓' => 'v',
        _ => '?',
    }
}
