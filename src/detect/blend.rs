//! A swapped model moves many features a little. This follows whichever have been leaning, and
//! scores each exchange by how far it leans the same way.

use serde::{Deserialize, Serialize};

use super::feature::Feature;

/// Leans are averaged over about this many exchanges.
const SPAN: f32 = 50.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Blend {
    /// The fading mean of each feature's leans.
    means: [f32; Feature::ALL.len()],
    /// Sums over the exchange in hand.
    #[serde(skip)]
    agreement: f32,
    #[serde(skip)]
    squares: f32,
}

impl Blend {
    pub(super) fn add(&mut self, feature: Feature, lean: f32) {
        if !feature.is_content() {
            return;
        }
        let mean = &mut self.means[feature as usize];
        let weight = if feature.falls_matter() { *mean } else { mean.max(0.0) };
        self.agreement += weight * lean;
        self.squares += weight * weight;
        *mean += (lean - *mean) / SPAN;
    }

    /// Ends the exchange.
    pub(super) fn take_score(&mut self) -> Option<f32> {
        let (agreement, squares) =
            (std::mem::take(&mut self.agreement), std::mem::take(&mut self.squares));
        (squares > 0.0).then(|| agreement / squares.sqrt())
    }
}
