//! HTTP clients that go only where they are told, and addresses that are safe to show.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::Certificate;
use url::Url;

use super::{Problem, Result};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for `url`. It follows no redirect and uses no proxy, since either would be an address
/// that the user did not give to nerve.
pub fn client(url: &Url) -> Result<reqwest::Client> {
    client_trusting(url, Vec::new())
}

/// As [`client`], with these certificate authorities beside the system's.
pub fn client_trusting(url: &Url, authorities: Vec<Certificate>) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("nerve/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT);
    // Reading the system's certificates takes longer than most commands do.
    let builder = match url.scheme() {
        "https" => builder.tls_certs_merge(authorities),
        _ => builder.tls_certs_only([]),
    };
    builder.build().map_err(|error| tls_problem(&error))
}

pub fn tls_problem(error: &(dyn Error + 'static)) -> Problem {
    let cause = format!("cannot set up TLS: {}", root_cause(error));
    Problem::new(cause, "install the system's CA certificates, or name a file in SSL_CERT_FILE")
}

pub fn parse_url(text: &str) -> Result<Url> {
    let remedy = "write the whole address, such as http://127.0.0.1:9001";
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(Problem::new(format!("`{text}` is not an http or https URL"), remedy)),
        Err(error) => Err(Problem::new(format!("`{text}` is not a URL: {error}"), remedy)),
    }
}

pub fn origin(address: SocketAddr, has_tls: bool) -> String {
    format!("{}://{address}", if has_tls { "https" } else { "http" })
}

/// The URL with `path` added to its own, and its query kept.
pub fn join(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

/// The URL without anything that may be a credential: user info, query or a caller token.
pub fn redacted(url: &Url) -> String {
    let token = caller_token(url).map(|token| format!("/as/{token}"));
    let path = token.map_or(url.path().into(), |token| url.path().replacen(&token, "", 1));
    format!("{}{}", url.origin().ascii_serialization(), path.trim_end_matches('/'))
}

/// The token in a gateway's URL.
pub fn caller_token(url: &Url) -> Option<&str> {
    let segments: Vec<&str> = url.path().split('/').collect();
    let is_prefix = |three: &&[&str]| three[0] == "as" && matches!(three[2], "agents" | "routes");
    segments.windows(3).find(is_prefix).map(|three| three[1])
}

/// The innermost message, which says what happened and never repeats the URL.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Whether a request to a loopback listener could have come from an outside web page: by DNS
/// rebinding, which shows in `Host`, or by a cross-site request, which shows in `Origin` or, for a
/// plain link or image, in `Sec-Fetch-Site`. `public` is a name that the listener also goes by.
pub fn is_from_outside(headers: &http::HeaderMap, public: Option<&Url>) -> bool {
    let is_ours = |value: &http::HeaderValue| {
        let port = value.as_bytes().strip_prefix(b"127.0.0.1:");
        if port.is_some_and(|port| port.iter().all(u8::is_ascii_digit)) {
            return true;
        }
        let Ok(uri) = http::Uri::try_from(value.as_bytes()) else { return false };
        let host = uri.host().unwrap_or_default();
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let mut names = public.and_then(Url::host_str).into_iter().chain(["localhost"]);
        // A client that is given the address 0.0.0.0 sends it, and no page can be served from it.
        ip.is_ok_and(|ip| ip.is_loopback() || (ip.is_unspecified() && uri.scheme().is_none()))
            || names.any(|name| host.eq_ignore_ascii_case(name))
    };
    const SITE: http::HeaderName = http::HeaderName::from_static("sec-fetch-site");
    let is_cross_site = headers.get(SITE).is_some_and(|site| site == "cross-site");
    let mut named = [http::header::HOST, http::header::ORIGIN]
        .into_iter()
        .flat_map(|name| headers.get_all(name));
    named.any(|value| !is_ours(value))
        || (is_cross_site && !headers.contains_key(http::header::ORIGIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redacted_url_has_no_credentials() {
        let url = parse_url("https://me:pw@host:8443/as/TOKEN/agents/x/?key=k#part").unwrap();
        assert_eq!(redacted(&url), "https://host:8443/agents/x");
    }

    #[test]
    fn only_loopback_hosts_and_origins_are_local() {
        let outside = |name: http::HeaderName, value: &str| {
            is_from_outside(&[(name, value.parse().unwrap())].into_iter().collect(), None)
        };
        assert!(!outside(http::header::HOST, "[::1]:7410"));
        assert!(!outside(http::header::ORIGIN, "http://localhost:3000"));
        assert!(outside(http::header::HOST, "127.0.0.1.example.test"));
        assert!(outside(http::header::ORIGIN, "null"));
    }
}
