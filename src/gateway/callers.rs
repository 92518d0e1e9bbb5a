//! Who is calling. A name is only ever learned from a token, so no agent can claim another's.

use std::collections::HashMap;

use crate::network::AgentId;

pub struct Callers {
    by_token: HashMap<String, AgentId>,
    anonymous: Option<AgentId>,
}

impl Callers {
    pub fn new(by_token: HashMap<String, AgentId>, admit_anonymous: bool) -> Self {
        Self { by_token, anonymous: admit_anonymous.then(AgentId::anonymous) }
    }

    /// A wrong token is never taken for no token.
    pub(super) fn identify(&self, token: Option<&str>) -> Option<&AgentId> {
        match token {
            Some(token) => self.by_token.get(token),
            None => self.anonymous.as_ref(),
        }
    }
}
