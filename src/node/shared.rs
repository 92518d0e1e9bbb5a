//! What the tasks of one process have in common.

use std::sync::{Arc, Mutex, MutexGuard};

use arc_swap::ArcSwap;

use super::{Config, Home};
use crate::api::{Trouble, Troubles};
use crate::support::{Problem, Result, lock, printable};

pub(super) struct Shared {
    pub(super) home: Home,
    /// The control API's own, from which the named ones are derived.
    pub(super) token: String,
    config: ArcSwap<Config>,
    troubles: Mutex<Troubles>,
}

impl Shared {
    pub(super) fn new(config: Config, home: Home) -> Result<Arc<Self>> {
        let (token, config) = (home.api_token()?, ArcSwap::from_pointee(config));
        Ok(Arc::new(Self { home, token, config, troubles: Mutex::default() }))
    }

    pub(super) fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub(super) fn replace_config(&self, config: Config) {
        self.config.store(config.into());
    }

    pub(super) fn troubles(&self) -> MutexGuard<'_, Troubles> {
        lock(&self.troubles)
    }

    /// Puts a trouble in the status, or clears it. The log hears when it begins and ends.
    pub(super) fn report(&self, trouble: Trouble, problem: Option<Problem>) {
        let before = std::mem::replace(self.troubles().slot(trouble), problem.clone());
        let (name, headline) = (trouble.name(), trouble.headline());
        match (before, problem) {
            (Some(_), None) => tracing::info!(trouble = name, "no longer so: {headline}"),
            (before, Some(new)) if before.as_ref() != Some(&new) => {
                tracing::error!(trouble = name, "{headline}: {}", printable(&new.with_remedy()));
            }
            _ => {}
        }
    }
}
