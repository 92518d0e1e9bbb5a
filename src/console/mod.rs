//! The terminal console. `update` decides, `view` only draws, and `session` does the I/O.

mod dialog;
mod export;
mod field;
mod help;
mod keys;
mod model;
mod navigation;
mod palette;
mod proposal;
mod screen;
mod session;
mod source;
mod terminal;
#[cfg(test)]
mod tests;
mod update;
mod view;
mod welcome;

pub use model::{Attack, Look, Setting};
pub use session::run;
pub use source::{Recording, Source};
pub use terminal::require_terminal;
pub use welcome::{Choice, welcome};
