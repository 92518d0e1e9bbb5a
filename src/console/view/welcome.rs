//! The first run without a config.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use super::chrome::{Side, hint, spread};
use super::style::{ACCENT, Tone, quiet};
use super::words::sentence;
use crate::console::model::Look;
use crate::console::welcome::Step;

pub(in crate::console) fn welcome(step: &Step, look: Look, frame: &mut Frame<'_>) {
    Canvas::paint(frame, look, |canvas, screen| {
        let [body, footer] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(screen);
        let inside = canvas.panel(
            body.centered(Constraint::Length(80), Constraint::Length(13)),
            Span::styled("nerve", ACCENT),
            "",
        );
        let hints: &[_] = match step {
            Step::Menu(is_second) => {
                let choice = |label: &'static str, is_chosen: bool| {
                    if is_chosen {
                        format!("> {label} ").reversed()
                    } else {
                        format!("  {label}").into()
                    }
                };
                canvas.text(inside, vec![
                    "nerve watches the traffic between AI agents, says which one changed and why, and isolates it.".into(),
                    Line::default(),
                    "There is no nerve.toml in this folder.".into(),
                    Line::default(),
                    choice("Watch the demo", !is_second).into(),
                    quiet("    A dozen live agents and eight attacks. It leaves nothing behind.").into(),
                    Line::default(),
                    choice("Add your first agent", *is_second).into(),
                    quiet("    Give the URL of an A2A agent or MCP server. It writes nerve.toml.").into(),
                ]);
                &[("enter", "choose"), ("↑↓", "move"), ("q", "quit")]
            }
            Step::Form(form) => {
                let [words, name, url, outcome] =
                    Layout::vertical([3, 1, 2, 5].map(Constraint::Length)).areas(inside);
                canvas.text(
                    words,
                    vec![
                        "Add your first agent".bold().into(),
                        quiet(
                            "Such as pricing, at http://127.0.0.1:9001. nerve asks it what it is.",
                        )
                        .into(),
                    ],
                );
                canvas.field(name, "Name  ", &form.fields[0], form.focus == 0);
                canvas.field(url, "URL   ", &form.fields[1], form.focus == 1);
                let problem = form
                    .problem
                    .iter()
                    .flat_map(|own| [Tone::Bad.says(&own.cause), sentence(&own.remedy).into()]);
                canvas.text(
                    outcome,
                    problem.chain(form.is_asking.then(|| Tone::Pending.says("Asking…"))).collect(),
                );
                &[("enter", "next, then add"), ("esc", "back")]
            }
            Step::Added(url, is_copied) => {
                canvas.text(
                    inside,
                    vec![
                        Tone::Good.says(
                            "Wrote nerve.toml in shadow mode, which blocks only what you isolate.",
                        ),
                        Line::default(),
                        "Give your client this URL in place of the agent's own:".into(),
                        Line::default(),
                        url.clone().bold().into(),
                        quiet(if *is_copied { "Sent to the terminal's clipboard." } else { "" })
                            .into(),
                        Line::default(),
                        quiet("It holds a secret, which `nerve agent token default` prints again.")
                            .into(),
                    ],
                );
                &[("enter", "open the console"), ("c", "copy"), ("q", "quit")]
            }
        };
        spread(
            canvas,
            footer,
            hints.iter().map(|(key, meaning)| hint(0, key, meaning, Side::Left)).collect(),
        );
    });
}
