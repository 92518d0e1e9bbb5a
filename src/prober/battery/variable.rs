//! A template's variables, and how their values are drawn.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attest::canonical::Json;
use crate::network::Digest;

const MAX_COUNT: u64 = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Variable {
    Choice(Vec<Json>),
    /// With a count, a list of so many different numbers.
    Range {
        min: i64,
        max: i64,
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<u64>,
    },
    /// A list of so many different entries, in any order.
    Several {
        from: Vec<Json>,
        count: u64,
    },
}

impl Variable {
    /// None unless values can be drawn from it.
    pub(super) fn new(written: &impl Serialize) -> Option<Self> {
        let variable: Self = Json::of(written).ok()?.read().ok()?;
        let (sides, count) = variable.shape();
        (1..=sides.min(MAX_COUNT)).contains(&count.unwrap_or(1)).then_some(variable)
    }

    /// How many values there are, and how many of them make a list.
    fn shape(&self) -> (u64, Option<u64>) {
        match self {
            Self::Choice(all) => (all.len() as u64, None),
            Self::Range { min, max, count } => ((max - min + 1).try_into().unwrap_or(0), *count),
            Self::Several { from, count } => (from.len() as u64, Some(*count)),
        }
    }

    pub(super) fn is_number(&self) -> bool {
        match self {
            Self::Choice(all) => all.iter().all(|choice| choice.value().is_number()),
            Self::Range { count, .. } => count.is_none(),
            Self::Several { .. } => false,
        }
    }

    /// No value that is drawn from it is longer as JSON.
    pub(super) fn most_bytes(&self) -> usize {
        let longest = match self {
            Self::Range { .. } => i64::MIN.to_string().len(),
            Self::Choice(all) | Self::Several { from: all, .. } => {
                all.iter().map(|choice| choice.bytes().len()).max().unwrap_or(0)
            }
        };
        (longest + 2) * self.shape().1.unwrap_or(1) as usize
    }

    pub(super) fn draw(&self, dice: &Digest, name: &str) -> Value {
        let value = |index: u64| match self {
            Self::Range { min, .. } => (min + index as i64).into(),
            Self::Choice(all) | Self::Several { from: all, .. } => {
                all[index as usize].value().clone()
            }
        };
        let (sides, count) = self.shape();
        let Some(count) = count else { return value(roll(dice, name, sides)) };
        // The start of a shuffle, which keeps only the places that it has disturbed.
        let mut moved = HashMap::new();
        let next = |place: u64| {
            let chosen = place + roll(dice, &format!("{name}/{place}"), sides - place);
            let displaced = moved.remove(&place).unwrap_or(place);
            value(if chosen == place {
                displaced
            } else {
                moved.insert(chosen, displaced).unwrap_or(chosen)
            })
        };
        (0..count).map(next).collect()
    }
}

/// A number below `sides`. Each name gets its own roll, so adding a variable moves no other.
pub(super) fn roll(dice: &Digest, name: &str, sides: u64) -> u64 {
    let digest = Digest::of([dice.bytes(), name.as_bytes()].concat());
    (u128::from_be_bytes(std::array::from_fn(|i| digest.bytes()[i])) % u128::from(sides)) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_never_repeats_a_value_and_comes_in_every_order() {
        let variable = Variable::new(&json!({"min": 1, "max": 4, "count": 4})).unwrap();
        let draw = |seed: u32| variable.draw(&Digest::of(seed.to_le_bytes()), "x").to_string();
        let orders = std::collections::BTreeSet::from_iter((0..400).map(draw));
        assert_eq!(orders.len(), 24, "{orders:?}");
        assert!(Variable::new(&json!({"from": ["a"], "count": 2})).is_none());
    }
}
