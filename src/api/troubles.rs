//! What is amiss with the node itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::network::grouped;
use crate::support::Problem;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Troubles {
    /// Observations that overload kept from the observers.
    pub dropped_observations: u64,
    /// Observations that named a new agent or channel when the limit of those had been reached.
    pub turned_away: u64,
    /// Why the node cannot save its state. It goes on enforcing all the same.
    pub unsaved: Option<Problem>,
    /// Why a process of a cluster is out of touch with the rest.
    pub disconnected: Option<Problem>,
    /// Why alerts are not reaching a receiver.
    pub undelivered: Option<Problem>,
    /// Why the config was refused when it was last reloaded.
    pub unloaded: Option<Problem>,
    /// A jump of the clock in the last ten minutes.
    pub clock: Option<Problem>,
    /// Why its site is out of date.
    pub unpublished: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Disconnected,
    Unsaved,
    Undelivered,
    Unloaded,
    Clock,
    Unpublished,
}

impl Trouble {
    /// The gravest comes first.
    pub const ALL: [Self; 6] = [
        Self::Disconnected,
        Self::Unsaved,
        Self::Undelivered,
        Self::Unloaded,
        Self::Clock,
        Self::Unpublished,
    ];

    /// That of its field in the status.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn headline(self) -> &'static str {
        match self {
            Self::Disconnected => "gateways keep their last policy",
            Self::Unsaved => "enforcing, but not saving",
            Self::Undelivered => "alerts are waiting to be sent",
            Self::Unloaded => "the old config stays",
            Self::Clock => "the time may be wrong",
            Self::Unpublished => "the site is out of date",
        }
    }
}

impl Troubles {
    pub fn slot(&mut self, trouble: Trouble) -> &mut Option<Problem> {
        match trouble {
            Trouble::Disconnected => &mut self.disconnected,
            Trouble::Unsaved => &mut self.unsaved,
            Trouble::Undelivered => &mut self.undelivered,
            Trouble::Unloaded => &mut self.unloaded,
            Trouble::Clock => &mut self.clock,
            Trouble::Unpublished => &mut self.unpublished,
        }
    }

    /// All of them in words, the gravest first.
    pub fn into_warnings(mut self) -> Vec<Problem> {
        let standing = Trouble::ALL.map(|own| Some(self.slot(own).take()?.at(own.headline())));
        let counts = [
            (
                self.turned_away,
                "went unobserved, past the limit of agents or channels",
                "raise it under [limits], or stop whatever makes up new names",
            ),
            (self.dropped_observations, "went unobserved under load", "give the node more cores"),
        ];
        let counted =
            counts.into_iter().filter(|(count, ..)| *count > 0).map(|(count, what, remedy)| {
                Problem::new(format!("{} exchanges {what}", grouped(count as f64)), remedy)
            });
        standing.into_iter().flatten().chain(counted).collect()
    }
}
