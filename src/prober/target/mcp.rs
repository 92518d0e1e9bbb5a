//! The tools of an MCP server. Only one that the user or the battery names is ever called.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::TargetSpec;
use super::failure::Failure;
use super::session::{Place, Session};
use crate::prober::transcript::Exchanges;
use crate::prober::{Task, Wrapper};
use crate::protocol::{Protocol, Reply, items, mcp};
use crate::support::{Problem, Result, nearest};

const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 1000;

pub(super) struct Mcp {
    pub(super) greeting: Value,
    pub(super) tools: Vec<Value>,
    /// For regions that name no tool, and tasks that have no arguments, of their own.
    pub(super) usual_tool: Option<String>,
    usual_arguments: Option<Wrapper>,
    place: Place,
    session: Mutex<Rc<Session>>,
}

impl Mcp {
    pub(super) async fn connect(place: Place, session: Session, spec: &TargetSpec) -> Result<Self> {
        let listed = tokio::time::timeout(LIST_TIMEOUT, list_tools(&session)).await;
        Ok(Self {
            greeting: session.greeting.clone(),
            tools: listed.map_err(|_| Failure::timed_out(LIST_TIMEOUT))??,
            usual_tool: spec.tool.clone(),
            usual_arguments: spec.arguments.clone(),
            place,
            session: Rc::new(session).into(),
        })
    }

    /// The definition of the tool that a region's tasks go to.
    pub(super) fn tool(&self, own: Option<&str>) -> Result<&Value> {
        let names = || self.tools.iter().filter_map(|tool| tool["name"].as_str());
        let Some(name) = own.or(self.usual_tool.as_deref()) else {
            let remedy = format!("pass --tool with one of: {}", Vec::from_iter(names()).join(", "));
            return Err(Problem::new("it is an MCP server, and no tool was chosen", remedy));
        };
        self.tools.iter().find(|tool| tool["name"] == name).ok_or_else(|| {
            let remedy = nearest(name, names())
                .map_or("it lists none".into(), |guess| format!("did you mean `{guess}`?"));
            Problem::new(format!("it has no tool `{name}`"), remedy)
        })
    }

    /// Without a template, a prompt is the arguments themselves or else the tool's one text argument.
    pub(super) fn arguments(&self, tool: &Value, task: &Task) -> Result<Value> {
        let remedy =
            r#"pass --arguments '{"NAME": "{{ prompt }}"}', or give the tasks `arguments`"#;
        match (&task.arguments, &self.usual_arguments) {
            (Some(own), _) => return Ok(own.clone()),
            (None, Some(wrapper)) => {
                return wrapper.around(&task.prompt).map_err(|cause| Problem::new(cause, remedy));
            }
            (None, None) => {}
        }
        let schema = &tool["inputSchema"];
        let known = || schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
        if let Ok(Value::Object(given)) = serde_json::from_str(&task.prompt)
            && given.keys().all(|key| known().any(|name| name == key))
        {
            return Ok(given.into());
        }
        let mut needed: Vec<&str> =
            items(&schema["required"]).iter().filter_map(Value::as_str).collect();
        if needed.is_empty() {
            needed.extend(known().map(String::as_str));
        }
        match needed[..] {
            [only]
                if schema["properties"][only].get("type").is_none_or(|kind| kind == "string") =>
            {
                Ok(json!({only: task.prompt}))
            }
            _ => {
                let cause = format!(
                    "a prompt cannot fill the arguments of the tool {} ({})",
                    tool["name"],
                    needed.join(", ")
                );
                Err(Problem::new(cause, remedy))
            }
        }
    }

    pub(super) async fn ask(
        &self,
        tool: Option<&str>,
        task: &Task,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let unusable = |problem: Problem| Failure::unusable(problem.cause);
        let tool = self.tool(tool).map_err(unusable)?;
        let arguments = self.arguments(tool, task).map_err(unusable)?;
        let mirrored = mcp::parameter_headers(&tool["inputSchema"], &arguments);
        let params = json!({"name": tool["name"], "arguments": arguments});
        let answer = self.session().await?.ask("tools/call", params, mirrored, exchanges).await?;
        let mut reply = Reply::default();
        reply.absorb(Protocol::Mcp, answer.as_bytes());
        super::answer_in(&reply, "a tool's result")
    }

    /// A session that has ended is opened again, once for all the tasks that lost it.
    async fn session(&self) -> Result<Rc<Session>, Failure> {
        let mut session = self.session.lock().await;
        if session.is_over.get() {
            let opened = Session::open(&self.place).await?;
            *session = Rc::new(
                opened.ok_or_else(|| Failure::broken("it no longer answers as an MCP server"))?,
            );
        }
        Ok(session.clone())
    }

    pub(super) async fn close(self) {
        if let Some(session) = Rc::into_inner(self.session.into_inner()) {
            session.close().await;
        }
    }
}

async fn list_tools(session: &Session) -> Result<Vec<Value>, Failure> {
    let (mut tools, mut params, mut exchanges) = (Vec::new(), json!({}), Exchanges::default());
    for _ in 0..MAX_PAGES {
        let answer = session.ask("tools/list", params, Vec::new(), &mut exchanges).await?;
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        if let Some(error) = answer["error"]["message"].as_str() {
            return Err(Failure::unusable(format!("it does not list its tools: {error}")));
        }
        tools.extend_from_slice(items(&answer["result"]["tools"]));
        match &answer["result"]["nextCursor"] {
            Value::Null => return Ok(tools),
            cursor => params = json!({"cursor": cursor}),
        }
    }
    Err(Failure::too_large("its list of tools is over the limit of 1,000 pages"))
}
