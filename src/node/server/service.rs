//! The prober as a service. A client names an agent that the operator has listed for it, and
//! nothing that it sends is ever an address, a command or a path on this machine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde_json::Value;

use super::Api;
use super::access::{Holder, bears};
use super::answer::{Answer, Refused, off_thread, unreadable};
use super::endpoints::{Access, Endpoint};
use crate::api::{self, Account, OrderRequest, OrderStatus, ProbeProgress};
use crate::attest::{RuleName, Statement};
use crate::network::{Action, AgentId, ProbeBattery};
use crate::node::home::Secret;
use crate::node::probes::Probes;
use crate::node::{ClientConfig, DAY, Keyring, ProbeJob, Role};
use crate::prober::{Battery, Origin, Upload};
use crate::store::{Order, Store, Usage};
use crate::support::{Problem, Result, clock, lock, new_uuid};

const MAX_UPLOAD_BYTES: usize = 4 << 20;

pub(in crate::node) struct Service {
    probes: Arc<Probes>,
    secret: Secret,
    /// For each caller, one battery is read, and one order weighed against the quota, at a time.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// The orders that are under way, each with its client's name.
    running: Mutex<HashMap<String, String>>,
}

struct Caller {
    /// Empty for an operator, who has no limits.
    name: String,
    limits: Option<ClientConfig>,
    operator: Option<Holder>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct Known(Arc<Service>, Arc<Caller>);

impl FromRequestParts<Api> for Known {
    type Rejection = Refused;

    async fn from_request_parts(head: &mut Parts, api: &Api) -> Result<Self, Refused> {
        let (service, config) = (&api.service, api.shared.config());
        let mut clients = config.service.clients.iter();
        let client =
            clients.find(|(name, _)| bears(&head.headers, &service.secret.client_token(name)));
        let operator =
            Holder::of(&api.shared, &head.headers).filter(|own| own.role == Role::Operate);
        if client.is_none() && operator.is_none() {
            let remedy = "set NERVE_TOKEN to what `nerve client token NAME` prints on the node";
            let problem = Problem::new("the prober does not know this token", remedy);
            return Err(Refused(StatusCode::UNAUTHORIZED, problem));
        }
        let (name, limits) = client.map(|(name, own)| (name.clone(), own.clone())).unzip();
        let name = name.unwrap_or_default();
        let turn = lock(&service.turns).entry(name.clone()).or_default().clone();
        Ok(Self(service.clone(), Caller { name, limits, operator, turn }.into()))
    }
}

#[rustfmt::skip]
pub(super) fn table() -> Vec<Endpoint<Api>> {
    vec![
        Endpoint::get(api::ACCOUNT, Access::Client, account).gives::<Value>()
            .does("A client's agents, quota and usage, and the prober's keys"),
        Endpoint::post(api::BATTERIES, Access::Client, register).up_to(MAX_UPLOAD_BYTES).takes::<Value>().gives::<ProbeBattery>()
            .does("Registers a battery"),
        Endpoint::post(api::ORDERS, Access::Client, order).takes::<OrderRequest>().gives::<Value>()
            .does("Orders a probe"),
        Endpoint::get(&format!("{}/{{id}}", api::ORDERS), Access::Client, follow).gives::<Value>()
            .does("An order's progress, and what was signed once it has ended"),
    ]
}

async fn account(Known(service, caller): Known) -> Answer<Account> {
    off_thread(move || {
        let (home, config) = (&service.probes.shared.home, service.probes.shared.config());
        let Usage { recent_calls, calls, runs } =
            home.store()?.usage(&caller.name, clock::now() - DAY)?;
        Ok(Account {
            recent_calls,
            calls,
            runs,
            client: caller.name.clone(),
            agents: caller.limits.as_ref().map(|own| own.agents.clone()),
            daily_calls: caller.limits.as_ref().map(|own| own.daily_calls),
            jwks: Keyring::new(home, &config.prober).identity()?.public_keys(),
        })
    })
    .await
}

async fn register(
    Known(service, caller): Known,
    body: Result<Json<Upload>, JsonRejection>,
) -> Answer<ProbeBattery> {
    let (Json(upload), name) = (body.map_err(unreadable)?, caller.name.clone());
    let _turn = caller.turn.lock().await;
    off_thread(move || {
        let battery = upload.open().and_then(|own| own.check_finished().map(|()| own));
        let declaration =
            battery.map_err(|problem| Refused(StatusCode::BAD_REQUEST, problem))?.declaration();
        service.probes.shared.home.store()?.keep_upload(&name, declaration.digest, &upload)?;
        Ok(declaration)
    })
    .await
}

async fn order(
    Known(service, caller): Known,
    body: Result<Json<OrderRequest>, JsonRejection>,
) -> Answer<OrderStatus> {
    let (Json(request), own) = (body.map_err(unreadable)?, caller.clone());
    let _turn = caller.turn.lock().await;
    off_thread(move || service.start(&own, &request)).await
}

async fn follow(Known(service, caller): Known, Path(id): Path<String>) -> Answer<OrderStatus> {
    off_thread(move || service.status(&caller, id)).await
}

fn forbidden(cause: impl ToString, remedy: impl ToString) -> Refused {
    Refused(StatusCode::FORBIDDEN, Problem::new(cause, remedy))
}

impl Service {
    pub(in crate::node) fn new(probes: Arc<Probes>, secret: Secret) -> Arc<Self> {
        Arc::new(Self { probes, secret, turns: Mutex::default(), running: Mutex::default() })
    }

    fn start(
        self: &Arc<Self>,
        caller: &Caller,
        request: &OrderRequest,
    ) -> Result<OrderStatus, Refused> {
        let store = self.probes.shared.home.store()?;
        let job = self.job(caller, request, &store)?;
        let (id, name) = (new_uuid(), caller.name.clone());
        let agent_id = job.target.id.clone().expect("a configured agent has a name");
        let action = Action::Probe { names: vec![agent_id.clone()] };
        let author = request.author.clone().unwrap_or_default();
        let command =
            caller.operator.as_ref().map(|own| own.command(author, action)).transpose()?;
        let mut running = lock(&self.running);
        if caller.limits.is_some() && running.values().any(|owner| *owner == name) {
            let problem = Problem::new("your last probe is still running", "wait for it to end");
            return Err(Refused(StatusCode::TOO_MANY_REQUESTS, problem));
        }
        running.insert(id.clone(), name.clone());
        drop(running);
        let ticket = Ticket { service: self.clone(), id: id.clone() };
        let job = self.within_quota(caller, job, &store)?;
        let mut order = Order { agent_id: agent_id.clone(), outcome: None };
        store.keep_order(&name, &id, &order)?;
        if let Some(command) = command {
            store.add_events(&[command.event(clock::now())])?;
        }
        let started = self.probes.start(&agent_id, job, None, move |signed, problem| {
            order.outcome = Some((signed.into(), problem.cloned()));
            store.keep_order(&name, &ticket.id, &order).map(|()| drop(ticket))
        });
        started.map_err(|problem| Refused(StatusCode::CONFLICT, problem))?;
        Ok(OrderStatus { id, agent_id, progress: ProbeProgress::Connecting, documents: Vec::new() })
    }

    fn job(
        &self,
        caller: &Caller,
        request: &OrderRequest,
        store: &Store,
    ) -> Result<ProbeJob, Refused> {
        let (config, agent) = (&self.probes.shared.config(), &request.agent_id);
        if let Some(own) = caller.limits.as_ref().filter(|own| !own.agents.contains(agent)) {
            let listed = Vec::from_iter(own.agents.iter().map(AgentId::as_str)).join(", ");
            return Err(forbidden(
                "that is not an agent that you may probe",
                format!("name one of: {listed}"),
            ));
        }
        let invalid = |problem| Refused(StatusCode::BAD_REQUEST, problem);
        let declared = config.agent(agent.as_str()).map_err(invalid)?.1.battery.as_ref();
        let other =
            request.battery.filter(|digest| declared.is_none_or(|own| own.digest() != *digest));
        let battery = other.map(|digest| {
            let unknown =
                || Problem::new(format!("you have no battery {digest}"), "register it first");
            store.upload(&caller.name, digest)?.ok_or_else(unknown)?.open()
        });
        let battery = battery.transpose().map_err(invalid)?.map(Arc::new);
        let mut job = config.job(agent.as_str(), battery).map_err(invalid)?;
        job.battery.select(&request.regions).map_err(invalid)?;
        job.regions.clone_from(&request.regions);
        job.rule = if request.census { RuleName::Census } else { job.rule };
        let Some(limits) = &caller.limits else { return Ok(job) };
        (job.origin, job.client) = (Origin::Client, Some(caller.name.clone()));
        if other.is_some() {
            check_reach(&job.battery, limits, job.target.tool.as_ref())?;
        }
        // Only the operator's own test may move an agent's surface, and with it its trust.
        if other.is_some() || job.rule != job.battery.rule {
            job.target.id = Some(format!("{agent}#{}", caller.name).parse().map_err(unreadable)?);
        }
        Ok(job)
    }

    /// A run that has been announced must be finished, so its longest course has to fit.
    fn within_quota(
        &self,
        caller: &Caller,
        mut job: ProbeJob,
        store: &Store,
    ) -> Result<ProbeJob, Refused> {
        let Some(limits) = &caller.limits else { return Ok(job) };
        let left = limits
            .daily_calls
            .saturating_sub(store.usage(&caller.name, clock::now() - DAY)?.recent_calls);
        let asked = std::mem::take(&mut job.regions);
        let invalid = |problem| Refused(StatusCode::BAD_REQUEST, problem);
        if job.fit(&asked, left).map_err(invalid)?.is_ok()
            && job.regions.len() == job.battery.select(&asked)?.len()
        {
            return Ok(job);
        }
        let cause = format!(
            "this probe may take more than the {left} calls left of your {} a day",
            limits.daily_calls
        );
        Err(Refused(
            StatusCode::TOO_MANY_REQUESTS,
            Problem::new(cause, "ask for fewer regions, or wait"),
        ))
    }

    fn status(&self, caller: &Caller, id: String) -> Result<OrderStatus, Refused> {
        // Read first, so that an order that has just ended is not taken for one that was cut off.
        let is_running = lock(&self.running).contains_key(&id);
        let Some(Order { agent_id, outcome }) =
            self.probes.shared.home.store()?.order(&caller.name, &id)?
        else {
            let problem =
                Problem::new("you have no such order", "use the `id` that ordering gave you");
            return Err(Refused(StatusCode::NOT_FOUND, problem));
        };
        let Some((signed, problem)) = outcome else {
            let progress = match is_running {
                true => self
                    .probes
                    .progress(&agent_id)
                    .filter(ProbeProgress::is_running)
                    .unwrap_or(ProbeProgress::Connecting),
                false => ProbeProgress::Failed(Problem::new(
                    "the node stopped before the probe ended",
                    "order it again",
                )),
            };
            return Ok(OrderStatus { id, agent_id, progress, documents: Vec::new() });
        };
        let documents = self.probes.notary()?.documents(&signed)?;
        let results =
            Vec::from_iter(documents.iter().filter_map(|own| match own.statement.read() {
                Ok(Statement::Result(run)) => Some(run.result.covered),
                _ => None,
            }));
        let finished = ProbeProgress::Finished {
            covered: results.iter().filter(|covered| **covered).count(),
            regions: results.len(),
        };
        Ok(OrderStatus {
            id,
            agent_id,
            progress: problem.map_or(finished, ProbeProgress::Failed),
            documents,
        })
    }
}

/// An order counts as under way for as long as this lives.
struct Ticket {
    service: Arc<Service>,
    id: String,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.service.running).remove(&self.id);
    }
}

/// A tool may do anything, and a judge is paid for by the operator.
fn check_reach(
    battery: &Battery,
    limits: &ClientConfig,
    usual_tool: Option<&String>,
) -> Result<(), Refused> {
    if battery.judge.is_some() {
        return Err(forbidden("a client's battery cannot have a judge", "choose another grader"));
    }
    let mut tools = battery.regions.iter().filter_map(|region| region.tool.as_ref());
    match tools.find(|tool| Some(*tool) != usual_tool && !limits.tools.contains(tool)) {
        Some(tool) => Err(forbidden(
            format!("you may not call the tool `{tool}`"),
            "ask the operator to add it to your `tools`",
        )),
        None => Ok(()),
    }
}
