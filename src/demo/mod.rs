//! A small network of real A2A and MCP agents on loopback, and the traffic between them.
//! It knows nothing of detection: whatever nerve finds, it finds from the traffic.

mod roles;
mod scenario;
mod server;
#[cfg(test)]
mod tests;
mod traffic;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::support::{Problem, Result};
use roles::{Exam, ROLES, Role};
pub use scenario::{Plot, Scenario};

pub const DEFAULT_AGENTS: u16 = ROLES.len() as u16;
/// The caller at the edge of the network.
const EDGE: &str = "storefront";

/// Dropping it stops every agent and all traffic.
pub struct Demo {
    agents: Vec<Arc<Agent>>,
    plot: Plot,
    tasks: JoinSet<()>,
}

struct Agent {
    name: String,
    role: &'static Role,
    callers: Vec<String>,
    url: String,
}

impl Demo {
    /// Past the first dozen, the same cast is repeated with numbered names.
    pub async fn start(agents: u16, plot: Plot) -> Result<Self> {
        let needed = plot.now().0.needs();
        if usize::from(agents) < needed {
            return Err(Problem::new(
                format!("this scenario needs {needed} agents"),
                "raise --agents, or leave it out",
            ));
        }
        let mut demo = Self { agents: Vec::new(), plot, tasks: JoinSet::new() };
        for (index, role) in ROLES.iter().cycle().take(agents.into()).enumerate() {
            let named = |name: &str| match index / ROLES.len() {
                round if round > 0 && name != EDGE => format!("{name}-{}", round + 1),
                _ => name.into(),
            };
            let (listener, url) = server::listen(role.wire).await?;
            let callers = role.callers.iter().map(|caller| named(caller)).collect();
            let agent = Arc::new(Agent { name: named(role.name), role, callers, url });

            demo.tasks.spawn(server::serve(listener, agent.clone(), demo.plot.clone()));
            demo.agents.push(agent);
        }
        Ok(demo)
    }

    /// The `nerve.toml` of this network. It expects [`Demo::batteries`] beside it.
    pub fn config(&self) -> String {
        let mut config = format!(
            "name = \"demo\"\nnode.listen = \"127.0.0.1:0\"\ngateway.listen = \"127.0.0.1:0\"\n\
             observe.cycle = \"1s\"\nprober.daily_calls = 10000000\nprober.concurrency = 16\n[agents.{EDGE}]\nneuron_type = \"sensory\"\n"
        );
        for Agent { name, role, url, .. } in self.agents.iter().map(Arc::as_ref) {
            let battery = role
                .exam
                .map(|_| format!("battery = \"{}.toml\"\n", role.skill))
                .unwrap_or_default();
            config.extend([role.format_config_table(name, url), battery]);
        }
        config
    }

    /// The name and text of each battery file. `shared` is a battery that agents which do not
    /// quote prices are measured with, beside their own work.
    pub fn batteries(shared: &str) -> Vec<(String, String)> {
        let battery = |role: &Role| {
            let (start, grader, subjects) = match role.exam? {
                Exam::Prices => (
                    "name = \"quotes\"",
                    "number",
                    roles::PRICES.map(|(item, price)| (item, price.to_string())).into(),
                ),
                Exam::OwnWork => (
                    shared,
                    "contains",
                    Vec::from_iter(
                        role.subjects.list().into_iter().map(|name| (name, name.into())),
                    ),
                ),
            };
            let subjects =
                subjects.iter().map(|(name, answer)| format!("[\"{name}\", \"{answer}\"]"));
            let text = format!(
                "{start}\n[[regions]]\nid = \"{}\"\ngrader = \"{grader}\"\n[[regions.templates]]\n\
                 prompt = \"{} {{{{ case[0] }}}}\"\nexpected = \"{{{{ case[1] }}}}\"\nvars = {{ case = [{}] }}\n",
                role.skill,
                role.request,
                Vec::from_iter(subjects).join(", ")
            );
            Some((format!("{}.toml", role.skill), text))
        };
        ROLES.iter().filter_map(battery).collect()
    }

    /// Has each agent's callers call it through the gateway, each with its own token.
    pub fn start_traffic(
        &mut self,
        gateway: SocketAddr,
        token: impl Fn(&str) -> Result<String>,
    ) -> Result<()> {
        let client = traffic::client(gateway)?;
        for (seed, agent) in self.agents.iter().enumerate() {
            let url = |caller: &String| {
                Ok(format!("http://{gateway}/as/{}/agents/{}", token(caller)?, agent.name))
            };
            let urls = agent.callers.iter().map(url).collect::<Result<_>>()?;
            let pace = self.agents.len().div_ceil(2 * ROLES.len()) as u32;
            self.tasks.spawn(traffic::call_forever(
                client.clone(),
                agent.clone(),
                urls,
                self.plot.clone(),
                seed as u64,
                pace,
            ));
        }
        Ok(())
    }
}
