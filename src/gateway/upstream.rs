//! An agent behind the gateway, and how addresses map onto it.

use url::Url;

use super::pool::Target;
use crate::protocol::Protocol;

#[derive(Clone, Debug)]
pub struct Upstream {
    pub url: Url,
    pub protocol: Protocol,
    /// Whether callers that do not ask for the NERVE extension are turned away.
    pub requires_extension: bool,
}

impl Upstream {
    fn base_path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// Where a request for `/agents/NAME` and then `rest` goes.
    pub(super) fn uri(&self, rest: &str, query: Option<&str>) -> Option<Target<'_>> {
        let base = if rest.is_empty() { self.url.path() } else { self.base_path() };
        self.at(base, rest, query)
    }

    pub(super) fn has_path(&self) -> bool {
        !self.base_path().is_empty()
    }

    /// For the well-known paths, which are at the root of the agent's host.
    pub(super) fn uri_at_root(&self, rest: &str) -> Option<Target<'_>> {
        self.at("", rest, None)
    }

    fn at(&self, base: &str, rest: &str, query: Option<&str>) -> Option<Target<'_>> {
        let mut path = [base, rest].concat();
        for (query, mark) in self.url.query().into_iter().chain(query).zip(["?", "&"]) {
            path.extend([mark, query]);
        }
        Some(Target { base: &self.url, path: path.try_into().ok()? })
    }

    /// The gateway's address for one of the agent's own, if the gateway reaches it. With
    /// `any_host` only the path has to match.
    pub(super) fn relocate(&self, address: &str, public: &str, any_host: bool) -> Option<String> {
        let url = self
            .url
            .join(address)
            .ok()
            .filter(|url| any_host || url.origin() == self.url.origin())?;
        let rest = url.path().strip_prefix(self.base_path())?;
        // The configured query may be a credential, and is added to every request anyway.
        let own: Vec<&str> = self.url.query().unwrap_or_default().split('&').collect();
        let pairs = url.query().unwrap_or_default().split('&');
        let query = pairs.filter(|pair| !own.contains(pair)).collect::<Vec<_>>().join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{public}{rest}{mark}{query}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upstream(url: &str) -> Upstream {
        Upstream { url: url.parse().unwrap(), protocol: Protocol::A2a, requires_extension: false }
    }

    #[test]
    fn the_gateways_path_stands_for_the_agents_url() {
        let uri = |url, rest, query| upstream(url).uri(rest, query).unwrap().path.to_string();
        assert_eq!(uri("http://up:1/mcp/", "", None), "/mcp/");
        assert_eq!(uri("http://up:1/a/?key=k", "/tasks/1", Some("x=2")), "/a/tasks/1?key=k&x=2");
    }

    #[test]
    fn only_addresses_under_the_agents_url_are_relocated() {
        let moved =
            |address, any_host| upstream("http://up:1/a?key=k").relocate(address, "/g", any_host);
        assert_eq!(moved("http://up:1/a/rest?key=k&x=2", false).as_deref(), Some("/g/rest?x=2"));
        assert_eq!(moved("http://0.0.0.0:9/a", true).as_deref(), Some("/g"));
        assert_eq!([moved("http://up:2/a", false), moved("http://up:1/ab", true)], [None, None]);
    }
}
