//! Numbers from 0 to 1 that must not be mistaken for each other.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{0} is not between 0 and 1")]
pub struct OutOfRange(f64);

macro_rules! unit_interval {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "f64")]
        pub struct $name(f64);

        impl $name {
            /// The nearest value in range, to six places, so that repeated steps of 0.05 land on
            /// a threshold and not a hair under it.
            pub fn clamped(value: f64) -> Self {
                Self(if value > 0.0 { (value.min(1.0) * 1e6).round() / 1e6 } else { 0.0 })
            }

            pub fn get(self) -> f64 {
                self.0
            }

            #[must_use]
            pub fn moved_by(self, step: f64) -> Self {
                Self::clamped(self.0 + step)
            }
        }

        impl TryFrom<f64> for $name {
            type Error = OutOfRange;

            fn try_from(value: f64) -> Result<Self, OutOfRange> {
                // NaN fails too. It compares below no threshold, so it would disarm every rule.
                (0.0..=1.0).contains(&value).then_some(Self(value)).ok_or(OutOfRange(value))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{:.2}", self.0)
            }
        }
    };
}

unit_interval!(
    /// How far the network trusts an agent.
    Trust
);
unit_interval!(
    /// How strong a channel has grown from good outcomes.
    Myelination
);
unit_interval!(
    /// A rate, score, confidence or threshold.
    Share
);

/// The highest and the second highest, of these values and the `floor`.
pub fn two_highest(floor: f32, values: impl Iterator<Item = f32>) -> [f32; 2] {
    values.fold([floor; 2], |[most, next], value| [most.max(value), next.max(most.min(value))])
}

/// How many of the values lie in each tenth of the way from 0 to 1.
pub fn tenths(values: impl Iterator<Item = f64>) -> [usize; 10] {
    let mut counts = [0; 10];
    values.for_each(|value| counts[((value * 10.0) as usize).min(9)] += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_land_exactly_on_a_threshold() {
        let trust = (0..6).fold(Trust::clamped(0.5), |trust, _| trust.moved_by(-0.05));
        assert_eq!(trust.get(), 0.2);
    }

    #[test]
    fn nan_is_never_a_trust_score() {
        assert!(Trust::try_from(f64::NAN).is_err());
        assert_eq!(Trust::clamped(f64::NAN).get(), 0.0);
    }
}
