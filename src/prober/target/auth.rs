//! The prober's own credentials. A config names where each secret is, and never holds one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use reqwest::Certificate;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::failure::{Failure, Next};
use super::transport::Response;
use crate::attest::ErrorKind;
use crate::support::{Problem, Result, file_problem, http as web, secret_in};

/// A shorter value is not struck out, or every `1` would be. A header or a query may well hold
/// no secret, so theirs must be longer.
const MIN_SECRET_BYTES: usize = 4;
const MIN_SUSPECT_BYTES: usize = 8;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub bearer_env: Option<String>,
    /// The variable that holds each header's value.
    pub headers_env: BTreeMap<String, String>,
    pub oauth: Option<OAuth>,
    pub ca_file: Option<PathBuf>,
    /// From the command line. They win over the others.
    #[serde(skip)]
    pub headers: HeaderMap,
}

/// The client credentials grant of OAuth 2.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    token_url: Url,
    client_id: String,
    client_secret_env: String,
    scope: Option<String>,
    audience: Option<String>,
    resource: Option<String>,
}

/// An [`Auth`] whose secrets have been read.
pub(super) struct Credentials {
    headers: HeaderMap,
    pub(super) authorities: Vec<Certificate>,
    issuer: Option<Issuer>,
    secrets: RefCell<Vec<String>>,
}

struct Issuer {
    oauth: OAuth,
    secret: String,
    client: reqwest::Client,
    /// The latest token as a header, and when to get the next.
    token: Mutex<Option<(HeaderValue, Instant)>>,
}

impl Credentials {
    pub(super) fn read(auth: &Auth, url: &Url) -> Result<Self> {
        let authorities = auth.ca_file.as_ref().map_or(Ok(Vec::new()), certificates)?;
        let mut new = Self {
            headers: HeaderMap::new(),
            authorities,
            issuer: None,
            secrets: RefCell::default(),
        };
        let bearer = auth.bearer_env.iter().map(|name| ("authorization", "Bearer ", name));
        let named = auth.headers_env.iter().map(|(header, name)| (header.as_str(), "", name));
        for (header, prefix, name) in bearer.chain(named) {
            let secret = new.secret_in(name)?;
            let header = HeaderName::try_from(header).ok().zip(sensitive(prefix, &secret));
            let cause = || format!("the variable {name} does not make a valid header");
            let (header, value) = header.ok_or_else(|| {
                Problem::new(cause(), "check the header's name, and keep its value to one line")
            })?;
            new.headers.insert(header, value);
        }
        new.headers.extend(auth.headers.clone());
        if let Some(oauth) =
            auth.oauth.clone().filter(|_| !new.headers.contains_key(header::AUTHORIZATION))
        {
            let (secret, token) = (new.secret_in(&oauth.client_secret_env)?, Mutex::default());
            let client = web::client_trusting(&oauth.token_url, new.authorities.clone())?;
            new.issuer = Some(Issuer { oauth, secret, client, token });
        }
        let given = auth.headers.values().filter_map(|value| value.to_str().ok());
        let in_url = url.query_pairs().map(|(_, value)| value.into_owned());
        let suspects =
            given.chain(url.password()).chain(web::caller_token(url)).map(Into::into).chain(in_url);
        suspects.for_each(|text: String| new.guard(&text, MIN_SUSPECT_BYTES));
        Ok(new)
    }

    fn secret_in(&self, name: &str) -> Result<String> {
        let secret = secret_in(name)?;
        self.guard(&secret, MIN_SECRET_BYTES);
        Ok(secret)
    }

    /// A header's secret is its last word. JSON may spell it with escapes.
    fn guard(&self, text: &str, shortest: usize) {
        let secret = text.rsplit(' ').next().filter(|word| word.len() >= shortest).unwrap_or(text);
        if secret.len() >= shortest {
            let escaped = Value::from(secret).to_string();
            let escaped = &escaped[1..escaped.len() - 1];
            let mut forms = vec![secret.into(), escaped.into(), escaped.replace('/', "\\/")];
            forms.dedup();
            self.secrets.borrow_mut().extend(forms);
        }
    }

    /// Servers quote a key back in their errors.
    pub(super) fn scrub(&self, text: &str) -> String {
        let secrets = self.secrets.borrow();
        secrets.iter().fold(text.into(), |text: String, secret| text.replace(secret, "[redacted]"))
    }

    pub(super) async fn headers(&self) -> Result<HeaderMap, Failure> {
        let mut headers = self.headers.clone();
        let Some(issuer) = &self.issuer else { return Ok(headers) };
        let mut token = issuer.token.lock().await;
        let fresh = match token.take().filter(|(_, renew_at)| Instant::now() < *renew_at) {
            Some(fresh) => fresh,
            None => self.new_token(issuer).await?,
        };
        headers.insert(header::AUTHORIZATION, token.insert(fresh).0.clone());
        Ok(headers)
    }

    /// Forgets the token that was sent with `headers`. False if there is no other to be had.
    pub(super) async fn discard_token(&self, headers: &HeaderMap) -> bool {
        let Some(issuer) = &self.issuer else { return false };
        issuer
            .token
            .lock()
            .await
            .take_if(|(token, _)| headers.get(header::AUTHORIZATION) == Some(token));
        true
    }

    /// An issuer must take the client's secret in a header, but some take it only in the form.
    async fn new_token(&self, issuer: &Issuer) -> Result<(HeaderValue, Instant), Failure> {
        let mut response = issuer.ask(false).await?;
        if matches!(response.status.as_u16(), 400 | 401) {
            response = issuer.ask(true).await?;
        }
        let grant = response.json();
        let token =
            grant["access_token"].as_str().inspect(|token| self.guard(token, MIN_SECRET_BYTES));
        let Some(value) = token.and_then(|token| sensitive("Bearer ", token)) else {
            let cause = format!(
                "{} gave no token: {}",
                web::redacted(&issuer.oauth.token_url),
                response.describe()
            );
            let is_passing = response.status.is_server_error() || response.status == 429;
            let next = if is_passing {
                Next::Retry
            } else {
                Next::Halt("check `oauth` under [agents.NAME.auth]")
            };
            return Err(Failure { kind: ErrorKind::Status, cause: self.scrub(&cause), next });
        };
        let lifetime =
            Duration::from_secs(grant["expires_in"].as_u64().unwrap_or(3600).min(86_400));
        Ok((value, Instant::now() + lifetime.mul_f64(0.9)))
    }
}

impl Issuer {
    async fn ask(&self, is_secret_in_form: bool) -> Result<Response, Failure> {
        let OAuth { token_url, client_id, scope, audience, resource, .. } = &self.oauth;
        let optional = [("scope", scope), ("audience", audience), ("resource", resource)];
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(optional.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?))));
        let mut request = self.client.post(token_url.clone());
        if is_secret_in_form {
            form.extend([("client_id", client_id.as_str()), ("client_secret", &self.secret)]);
        } else {
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(client_id), Some(encoded(&self.secret)));
        }
        Response::to(request.form(&form), |_| false).await.map_err(|failure| Failure {
            cause: format!("{} gave no token: {}", web::redacted(token_url), failure.cause),
            ..failure
        })
    }
}

fn sensitive(prefix: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("{prefix}{secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn certificates(path: &PathBuf) -> Result<Vec<Certificate>> {
    let found = Certificate::from_pem_bundle(&std::fs::read(path).map_err(file_problem(path))?);
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| {
        Problem::new("this file holds no certificate", "give the CA's, in PEM").at(path.display())
    })
}
