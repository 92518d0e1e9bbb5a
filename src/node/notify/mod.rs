//! Sends each receiver its pages, in order and at least once. A page leaves the outbox only when
//! the receiver has taken it.

mod payloads;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::header::RETRY_AFTER;
use tokio::time::sleep;
use url::Url;

use super::Config;
use super::config::{Format, Receiver, Setting};
use super::engine::Requests;
use super::shared::Shared;
use crate::api::Trouble;
use crate::network::Input;
use crate::support::{Problem, Result, http as web, lock, secret_in};

const BEAT: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// Slack takes one message a second, so a storm is sent several alerts to a message.
const SLACK_BATCH: usize = 20;
const SLACK_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Notifier(Vec<Line>);

struct Line {
    name: String,
    url: Url,
    format: Format,
    bearer: Option<String>,
    http: reqwest::Client,
}

/// Why a receiver did not take a page, and how long it asked to be left alone.
type Rebuff = (String, Option<Duration>);

impl Notifier {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let line = |(name, own): (&String, &Receiver)| {
            Line::new(name, own).map_err(|problem| problem.at(format_args!("[notify.{name}]")))
        };
        config.receivers.iter().map(line).collect::<Result<_>>().map(Self)
    }

    pub(super) async fn run(self, shared: Arc<Shared>, engine: Requests) {
        let failing = Mutex::new(BTreeMap::new());
        let report = |name: &str, cause: Option<String>| {
            let mut failing = lock(&failing);
            match cause {
                Some(cause) => failing.insert(name.to_owned(), format!("{name} {cause}")),
                None => failing.remove(name),
            };
            let remedy =
                "check the receiver and its [notify] table; they are sent again until it answers";
            let causes = failing.values().cloned().reduce(|one, other| format!("{one}; {other}"));
            shared.report(Trouble::Undelivered, causes.map(|causes| Problem::new(causes, remedy)));
        };
        shared.report(Trouble::Undelivered, None);
        join_all(self.0.iter().map(|line| line.run(&engine, &report))).await;
    }
}

impl Line {
    fn new(name: &str, Receiver { url, format, bearer_env }: &Receiver) -> Result<Self> {
        let url = match url {
            Setting::Given(url) => url.clone(),
            // The URL is a secret, so it stays out of the error.
            Setting::In(variable) => web::parse_url(&secret_in(variable)?).map_err(|problem| {
                Problem::new(format!("{variable} holds no URL"), problem.remedy)
            })?,
        };
        let bearer = bearer_env.as_deref().map(secret_in).transpose()?;
        Ok(Self { name: name.into(), format: *format, bearer, http: web::client(&url)?, url })
    }

    async fn run(&self, engine: &Requests, report: &impl Fn(&str, Option<String>)) {
        let mut rest = FIRST_REST;
        loop {
            match self.send_next(engine).await {
                Ok(pause) => {
                    report(&self.name, None);
                    rest = FIRST_REST;
                    sleep(pause).await;
                }
                Err((cause, asked)) => {
                    report(&self.name, Some(cause));
                    sleep(asked.map_or(rest, |asked| asked.clamp(rest, 10 * LONGEST_REST))).await;
                    rest = LONGEST_REST.min(rest * 2);
                }
            }
        }
    }

    /// Gives the time to wait before the next.
    async fn send_next(&self, engine: &Requests) -> Result<Duration, Rebuff> {
        let (name, is_slack) = (self.name.clone(), self.format == Format::Slack);
        let waiting = engine.ask(move |engine| {
            let count = if is_slack { SLACK_BATCH } else { 1 };
            let pages =
                engine.network().pages(&name).take(if engine.is_active() { count } else { 0 });
            let (numbers, alerts): (Vec<u64>, Vec<_>) =
                pages.map(|(n, own)| (*n, own.clone())).unzip();
            Ok((numbers.last().copied(), alerts, engine.network().settings().network_id.clone()))
        });
        let Ok((Some(last), alerts, network)) = waiting.await else { return Ok(BEAT) };
        let body = match self.format {
            Format::Alertmanager => payloads::alertmanager(&self.name, &network, &alerts[0]),
            Format::Slack => payloads::slack(&network, &alerts),
        };
        self.post(&body).await?;
        let delivered = Input::Delivered(self.name.clone(), last);
        // If the node is stopping, the page is sent again when it starts.
        let _ = engine.ask(|engine| engine.submit(delivered)).await;
        Ok(if is_slack { SLACK_PAUSE } else { Duration::ZERO })
    }

    async fn post(&self, body: &serde_json::Value) -> Result<(), Rebuff> {
        let request = self.http.post(self.url.clone()).timeout(TIMEOUT).json(body);
        let request = self.bearer.iter().fold(request, |request, token| request.bearer_auth(token));
        let response = request.send().await.map_err(|error| {
            (format!("cannot be reached: {}", web::root_cause(&error.without_url())), None)
        })?;
        if response.status().is_success() {
            return Ok(());
        }
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|own| own.to_str().ok()?.parse().ok());
        Err((format!("answers {}", response.status()), asked.map(Duration::from_secs)))
    }
}
