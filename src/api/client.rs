//! Talks to a node's control API.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::*;
use crate::attest::Review;
use crate::network::{
    Action, AgentStatus, CommandError, Finding, Focus, ProbeBattery, SurfaceAnswer,
};
use crate::support::{Cipher, Problem, Result, http as web};

const TIMEOUT: Duration = Duration::from_secs(30);
const SCENE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
    /// The name under which the audit history records this client's commands.
    operator: Option<String>,
}

impl Client {
    pub fn new(url: Url, token: String, operator: Option<String>) -> Result<Self> {
        Ok(Self { http: web::client(&url)?, url, token, operator })
    }

    pub fn address(&self) -> String {
        web::redacted(&self.url)
    }

    pub fn author(&self, reason: Option<String>) -> Author {
        Author { by: self.operator.clone(), reason }
    }

    pub async fn scene(&self, query: &SceneQuery) -> Result<Scene> {
        self.send(self.request(Method::POST, SCENE).json(query).timeout(SCENE_TIMEOUT)).await
    }

    pub async fn status(&self, focus: Focus) -> Result<Status> {
        self.send(self.request(Method::GET, STATUS).query(&focus)).await
    }

    pub async fn agent(&self, name: AgentId) -> Result<AgentStatus> {
        let status = self.status(Focus { agent: Some(name.clone()), brief: false }).await?;
        let mut agents = status.network.agents.into_iter();
        Ok(agents
            .find(|own| own.neuron.agent_id == name)
            .ok_or(CommandError::UnknownAgent(name))?)
    }

    pub async fn get_alert(&self, id: u64) -> Result<AlertDetail> {
        self.send(self.request(Method::GET, &format!("{ALERTS}/{id}"))).await
    }

    pub async fn events(&self, query: EventQuery) -> Result<Vec<StoredEvent>> {
        self.send(self.request(Method::GET, EVENTS).query(&query)).await
    }

    pub async fn command(&self, action: Action, reason: Option<String>) -> Result<Receipt> {
        let command = self.author(reason).command(action)?;
        self.send(self.request(Method::POST, COMMANDS).json(&command)).await
    }

    /// Starts a run of the agent's battery. Its progress shows in the status.
    pub async fn probe(&self, agent_id: AgentId, reason: Option<String>) -> Result<()> {
        let request = ProbeRequest { agent_id, author: self.author(reason) };
        self.send(self.request(Method::POST, PROBES).json(&request)).await
    }

    pub async fn attestations(&self) -> Result<Vec<AttestationRow>> {
        self.send(self.request(Method::GET, ATTESTATIONS)).await
    }

    pub async fn verify(&self, agent_id: AgentId) -> Result<Review> {
        let request = ProbeRequest { agent_id, author: Author::default() };
        self.send(self.request(Method::POST, VERIFY).json(&request)).await
    }

    /// What [`Self::publish`] would disclose.
    pub async fn disclosure(&self) -> Result<Disclosure> {
        self.send(self.request(Method::GET, SITE)).await
    }

    pub async fn publish(&self, reason: Option<String>) -> Result<Disclosure> {
        self.send(self.request(Method::POST, SITE).json(&self.author(reason))).await
    }

    pub async fn register(&self, upload: &impl Serialize) -> Result<ProbeBattery> {
        self.send(self.request(Method::POST, BATTERIES).json(upload)).await
    }

    pub async fn order(&self, request: &OrderRequest) -> Result<OrderStatus> {
        self.send(self.request(Method::POST, ORDERS).json(request)).await
    }

    pub async fn follow(&self, order: &str) -> Result<OrderStatus> {
        self.send(self.request(Method::GET, &format!("{ORDERS}/{order}"))).await
    }

    pub async fn query_surface(&self, query: &SurfaceQuery) -> Result<SurfaceAnswer> {
        self.send(self.request(Method::POST, SURFACE_QUERY).json(query)).await
    }

    /// `lines` hold one observation each.
    pub async fn observe(&self, lines: Vec<u8>) -> Result<Ingested> {
        self.send(self.request(Method::POST, OBSERVATIONS).body(lines)).await
    }

    /// `export` is an OTLP trace export of this type. The node's answer to it is empty.
    pub async fn export(&self, export: Vec<u8>, media_type: &str) -> Result<()> {
        let request = self.request(Method::POST, TRACES).header(CONTENT_TYPE, media_type);
        self.read(request.body(export), |_| Ok(())).await
    }

    /// Whether each of N-1 to N-18 holds now.
    pub async fn check(&self) -> Result<Vec<Finding>> {
        self.send(self.request(Method::GET, CHECK)).await
    }

    pub async fn briefing(&self, query: &BriefingQuery) -> Result<Briefing> {
        self.send(self.request(Method::GET, BRIEFING).query(query)).await
    }

    /// Posts `reports` as an envelope under `cipher`, with the path as associated data.
    pub async fn report(&self, cipher: &Cipher, reports: &Reports<impl Serialize>) -> Result<()> {
        let json = serde_json::to_vec(reports).expect("reports have string keys");
        let request = self.request(Method::POST, REPORTS).header(CONTENT_TYPE, REPORTS_MEDIA_TYPE);
        self.send(request.body(cipher.encrypt(REPORTS.as_bytes(), &json))).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, web::join(&self.url, path))
            .bearer_auth(&self.token)
            .timeout(TIMEOUT)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(request, |body| serde_json::from_slice(body)).await
    }

    async fn read<T>(
        &self,
        request: RequestBuilder,
        parse: impl FnOnce(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T> {
        let away = |error: reqwest::Error| {
            let cause = format!("no node answers: {}", web::root_cause(&error.without_url()));
            Problem::new(cause, "start one with `nerve serve`, or name it with --node")
                .at(self.address())
        };
        let response = request.send().await.map_err(away)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(away)?);
        let read = match status.is_success() {
            true => parse(&body).map(Ok),
            false => serde_json::from_slice::<Problem>(&body).map(Err),
        };
        read.unwrap_or_else(|error| {
            let cause = format!("its answer ({status}) is not that of a nerve node: {error}");
            Err(Problem::new(cause, "use the address in `[node] listen`, not the gateway's")
                .at(self.address()))
        })
    }
}
