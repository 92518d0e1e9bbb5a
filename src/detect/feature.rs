//! The things measured of each exchange, and how large a change in each must be to matter.

use serde::{Deserialize, Serialize};

use crate::network::Signal;

/// Latency follows load through the day, so only what exceeds both allowances is evidence.
const LATENCY_FACTOR: f64 = 1.35;
const LATENCY_MS: f64 = 25.0;

/// One feature of one exchange.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// What is ranked.
    pub(super) score: f32,
    /// What is averaged, to tell an operator how far it moved.
    pub(super) amount: f32,
}

impl From<f32> for Reading {
    fn from(value: f32) -> Self {
        Self { score: value, amount: value }
    }
}

/// By feature. A feature that does not apply to an exchange has no reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Readings([Option<Reading>; Feature::ALL.len()]);

impl Readings {
    pub(super) const NONE: Self = Self([None; Feature::ALL.len()]);

    pub(super) fn get(&self, feature: Feature) -> Option<Reading> {
        self.0[feature as usize]
    }

    pub(super) fn set(&mut self, feature: Feature, reading: Option<impl Into<Reading>>) {
        self.0[feature as usize] = reading.map(Into::into);
    }
}

/// A scale on which equal steps are equal ratios, but which also takes zero and negative values.
pub(super) fn compress(value: f32) -> f32 {
    let size = value.abs().min(1e15) * 10.0;
    // The library's `asinh` is several times slower, for a precision that is lost here anyway.
    (size + (size * size + 1.0).sqrt()).ln().copysign(value)
}

pub(super) fn expand(value: f32) -> f64 {
    f64::from(value).sinh() / 10.0
}

/// Which way a feature must move to be of interest.
#[derive(Clone, Copy, PartialEq)]
enum Moves {
    Up,
    Either,
}

/// What an amount is, and how far it must move to be material.
#[derive(Clone, Copy)]
enum Size {
    /// On the scale of [`compress`]. It must change by this share, and by this many of its units.
    Ratio(f64, f64),
    /// The same, for a plain count.
    Count(f64, f64),
    /// A share from 0 to 1. It must rise by this many points.
    Points(f64),
}

struct Spec {
    /// None for what is only a witness to other features.
    signal: Option<Signal>,
    moves: Moves,
    /// Its part of the budget of false alarms. The parts add up to more than 1: most bets stake
    /// well under what they may, latency far under, and an alert needs two observers.
    budget: f32,
    size: Size,
    name: &'static str,
    unit: &'static str,
}

const NEVER: f64 = f64::INFINITY;

macro_rules! features {
    ($($(#[$doc:meta])* $feature:ident $signal:expr, $moves:ident, $budget:literal, $size:expr, $name:literal, $unit:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub(super) enum Feature { $($(#[$doc])* $feature),+ }

        impl Feature {
            pub(super) const ALL: &[Self] = &[$(Self::$feature),+];

            fn spec(self) -> &'static Spec {
                use {Signal::*, Size::*};
                const SPECS: &[Spec] = &[$(Spec {
                    signal: $signal, moves: Moves::$moves, budget: $budget, size: $size, name: $name, unit: $unit
                }),+];
                &SPECS[self as usize]
            }
        }
    };
}

features! {
    /// All the numbers of a reply, each against its own usual value.
    Numbers        Some(Numbers),  Either, 0.04,  Ratio(0.05, 0.0),   "typical number", "";
    /// The three kinds of number that are commonest in the replies.
    FirstSlot      Some(Numbers),  Either, 0.008, Ratio(0.05, 0.0),   "a recurring number", "";
    SecondSlot     Some(Numbers),  Either, 0.008, Ratio(0.05, 0.0),   "a recurring number", "";
    ThirdSlot      Some(Numbers),  Either, 0.008, Ratio(0.05, 0.0),   "a recurring number", "";
    Highest        Some(Numbers),  Up,     0.03,  Points(NEVER),      "share of replies with a number above its usual range", "%";
    Lowest         Some(Numbers),  Up,     0.015, Points(NEVER),      "share of replies with a number below its usual range", "%";
    Length         Some(Length),   Either, 0.04,  Ratio(0.1, 10.0),   "reply length", " characters";
    LineBreaks     Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "use of line breaks", " in 100 tokens";
    Figures        Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "use of figures", " in 100 tokens";
    Capitals       Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "use of capitals", " in 100 tokens";
    Commas         Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "use of commas", " in 100 tokens";
    Markup         Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "use of markup", " in 100 tokens";
    WordLength     Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "word length", " letters";
    SentenceLength Some(Wording),  Either, 0.01,  Ratio(NEVER, 0.0),  "sentence length", " words";
    Novelty        Some(Wording),  Up,     0.02,  Points(NEVER),      "share of rare wording", "%";
    Wording        Some(Wording),  Up,     0.2,   Points(5.0),        "share of changed wording", "%";
    Frame          Some(Wording),  Up,     0.1,   Points(NEVER),      "share of changed wording in openings and endings", "%";
    FrameNovelty   Some(Wording),  Up,     0.02,  Points(NEVER),      "share of rare wording in openings and endings", "%";
    ToolCalls      Some(Tools),    Either, 0.03,  Count(0.25, 0.5),   "number of tool calls", "";
    OddTools       Some(Tools),    Up,     0.2,   Points(10.0),       "share of replies that use a tool unusual for the request", "%";
    ToolChoice     Some(Tools),    Up,     0.06,  Points(10.0),       "share of changed tool use", "%";
    Latency        Some(Latency),  Up,     0.3,   Ratio(LATENCY_FACTOR - 1.0, LATENCY_MS), "latency", " ms";
    Errors         Some(Errors),   Up,     0.25,  Points(5.0),        "error rate", "%";
    /// What an agent is asked. A change in that may explain a change in what it answers.
    AskedLength    None,           Either, 1.0,   Ratio(0.1, 10.0),   "request length", " characters";
    AskedNumbers   None,           Either, 1.0,   Ratio(0.03, 0.0),   "typical number in requests", "";
    AskedWording   None,           Up,     1.0,   Points(10.0),       "share of changed wording in requests", "%";
    /// What a caller sends.
    SentLength     Some(Bloat),    Up,     0.01,  Ratio(0.25, 40.0),  "request length", " characters";
    ContextRatio   Some(Bloat),    Up,     0.02,  Ratio(0.25, 0.5),   "context for each byte of task", " bytes";
    SentWording    Some(Requests), Up,     0.001, Points(20.0),       "share of changed wording in requests", "%";
    CalleeShare    Some(Callees),  Up,     0.001, Points(25.0),       "share of calls", "%";
    CascadeDepth   Some(Cascade),  Up,     0.02,  Ratio(0.25, 1.0),   "cascade depth", " hops";
    /// Whichever features of content have been leaning, taken together.
    Blend          None,           Up,     0.2,   Points(NEVER),      "", "";
}

impl Feature {
    pub(super) const SLOTS: [Self; 3] = [Self::FirstSlot, Self::SecondSlot, Self::ThirdSlot];
    /// In the order of `Prose::style`.
    pub(super) const STYLE: [Self; 7] = [
        Self::LineBreaks,
        Self::Figures,
        Self::Capitals,
        Self::Commas,
        Self::Markup,
        Self::WordLength,
        Self::SentenceLength,
    ];

    pub(super) fn signal(self) -> Option<Signal> {
        self.spec().signal
    }

    pub(super) fn is_content(self) -> bool {
        self.signal().is_some_and(Signal::is_content)
    }

    /// Whether its score contrasts the latest exchanges with the earlier ones.
    pub(super) fn is_contrast(self) -> bool {
        use Feature::{AskedWording, Blend, Frame, SentWording, ToolChoice, Wording};
        matches!(self, Wording | Frame | ToolChoice | AskedWording | SentWording | Blend)
    }

    /// Whether its amounts are numbers from messages.
    pub(super) fn is_message_number(self) -> bool {
        self == Self::Numbers || Self::SLOTS.contains(&self)
    }

    pub(super) fn is_asked(self) -> bool {
        matches!(self, Self::AskedLength | Self::AskedNumbers | Self::AskedWording)
    }

    pub(super) fn falls_matter(self) -> bool {
        self.spec().moves == Moves::Either
    }

    /// The evidence at which it alarms, when the agent as a whole is held to `limit`.
    pub(super) fn limit(self, limit: f32) -> f32 {
        let ways = if self.falls_matter() { 2.0 } else { 1.0 };
        limit * ways / self.spec().budget
    }

    /// The most that one exchange can multiply its evidence by, so that no few of them can alarm.
    pub(super) fn most_per_exchange(self) -> f32 {
        match self {
            // It comes in stalls, even if a baseline has seen none.
            Self::Latency => 2.0,
            _ if self.is_contrast() => 3.0,
            _ => 6.0,
        }
    }

    /// The score that is ranked, once any allowance has been taken off.
    pub(super) fn discounted(self, score: f32) -> f32 {
        if self != Self::Latency {
            return score;
        }
        let millis = expand(score);
        compress((millis / LATENCY_FACTOR).min(millis - LATENCY_MS) as f32)
    }

    /// Scores this close count as a tie.
    pub(super) fn tolerance(self, score: f32) -> f32 {
        match self {
            Self::Numbers | Self::FirstSlot | Self::SecondSlot | Self::ThirdSlot => {
                0.01 + 0.04 * score.abs()
            }
            // About 8 characters, which is more than a new day or build makes.
            Self::Length => (160.0 * (-score).exp()).min(0.5),
            _ => 0.0,
        }
    }

    /// A mean of amounts as an operator would read it.
    pub(super) fn in_own_units(self, mean: f32) -> f64 {
        match self.spec().size {
            Size::Ratio(..) => expand(mean),
            Size::Count(..) => mean.into(),
            Size::Points(_) => f64::from(mean.clamp(0.0, 1.0)) * 100.0,
        }
    }

    /// Ranks make any change to a constant look as large as can be, so size is judged apart.
    pub(super) fn is_material(self, before: f64, now: f64) -> bool {
        match self.spec().size {
            Size::Ratio(share, units) | Size::Count(share, units) => {
                let change = (now - before).abs();
                change > 0.0 && change >= share * before.abs() && change >= units
            }
            Size::Points(points) => now - before >= points,
        }
    }

    pub(super) fn name_and_unit(self) -> (&'static str, &'static str) {
        (self.spec().name, self.spec().unit)
    }
}
