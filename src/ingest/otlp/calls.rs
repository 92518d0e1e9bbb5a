//! The calls in one trace. A call may show as several spans, such as a tool, the MCP client that
//! it uses and the server, and those become one exchange.

use std::collections::{BTreeMap, BTreeSet};

use super::spans::{Role, Span, Step};
use crate::detect::{Observation, Outcome, Question, Sketch, Sketcher};
use crate::network::{AgentId, ChannelId, ChannelType, to_hex};

/// How far up a parent is looked for, which also ends a ring of parents.
const MAX_DEPTH: usize = 256;

type Id = [u8; 8];

#[derive(Debug, Default)]
pub(super) struct Trace {
    pub(super) spans: BTreeMap<Id, Span>,
    /// Those that have been part of an exchange.
    told: BTreeSet<Id>,
}

/// What a trace is waiting for, in rising order of patience.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// The other end of a call, from another process.
    Peer,
    /// The agent that made a call, whose span ends only with its whole run.
    Caller,
}

/// The stages of one call, from the caller's side to the callee's.
struct Call<'a> {
    stages: Vec<(&'a Span, &'a Step)>,
    /// The step in whose course it was made.
    within: Option<&'a Span>,
    /// Whether a span above it has not come.
    is_orphan: bool,
}

impl Trace {
    /// The nearest step above a span, and whether the way up broke off before one.
    fn above(&self, span: &Span) -> (Option<&Span>, bool) {
        let mut parent = span.parent;
        for _ in 0..MAX_DEPTH {
            match parent.map(|id| self.spans.get(&id)) {
                None => break,
                Some(None) => return (None, true),
                Some(Some(found)) if found.step.is_some() => return (Some(found), false),
                Some(Some(link)) => parent = link.parent,
            }
        }
        (None, false)
    }

    /// In the order in which they ended.
    fn calls(&self) -> Vec<Call<'_>> {
        let steps = || self.spans.values().filter_map(|span| Some((span, span.step.as_deref()?)));
        let mut below = BTreeMap::<Id, Vec<_>>::new();
        for (span, step) in steps() {
            self.above(span)
                .0
                .inspect(|parent| below.entry(parent.id).or_default().push((span, step)));
        }
        let next = |(span, step): (&Span, &Step)| match below.get(&span.id)?[..] {
            [only] if step.hands_over_to(only.1) => Some(only),
            _ => None,
        };
        let later = BTreeSet::from_iter(steps().filter_map(next).map(|(span, _)| span.id));
        let call = |first| {
            let stages = Vec::from_iter(std::iter::successors(Some(first), |stage| next(*stage)));
            let (within, is_orphan) = self.above(first.0);
            Call { stages, within, is_orphan }
        };
        let mut calls =
            Vec::from_iter(steps().filter(|(span, _)| !later.contains(&span.id)).map(call));
        calls.sort_by_key(|call| call.stages[0].0.ended_at);
        calls
    }

    fn is_new(&self, call: &Call<'_>) -> bool {
        call.stages.iter().all(|(span, _)| !self.told.contains(&span.id))
    }

    pub(super) fn gap(&self) -> Option<Gap> {
        self.calls().iter().filter(|call| self.is_new(call)).filter_map(Call::gap).max()
    }

    /// Whether it has a root, after which little more is to come.
    pub(super) fn has_ended(&self) -> bool {
        self.spans.values().any(|span| span.parent.is_none())
    }

    /// The exchanges that have not been given before. Their text ends here.
    pub(super) fn release(&mut self, sketcher: &Sketcher) -> Vec<Sketch> {
        let calls = self.calls();
        let stages =
            calls.iter().flat_map(|call| call.stages.iter().map(move |own| (own.0.id, call)));
        let by_stage = BTreeMap::from_iter(stages);
        // A call that a tool makes is made for the agent that runs the tool.
        let agent_of = |call: &Call<'_>| {
            let outer = |call: &Call<'_>| by_stage.get(&call.within?.id).copied();
            let mut chain = std::iter::successors(outer(call), |own| outer(own)).take(MAX_DEPTH);
            chain.find(|own| own.is_to_agent() || own.server().is_some())
        };
        let mut tools = BTreeMap::<Id, Vec<String>>::new();
        for call in calls.iter().filter(|call| call.stages[0].1.role != Role::Model) {
            let (agent, name) = (agent_of(call), &call.stages[0].1.name);
            agent.inspect(|own| {
                tools
                    .entry(own.stages[0].0.id)
                    .or_default()
                    .extend(name.iter().map(AgentId::to_string))
            });
        }
        let sketch = |call: &Call<'_>| {
            let first = call.stages[0].1;
            let (target, caller) = (call.target()?, agent_of(call).and_then(Call::target));
            let service = || first.service.clone().filter(|own| *own != target && !first.is_server);
            let owner = || first.owner.clone().filter(|_| !first.is_server);
            let source = caller.or_else(owner).or_else(service).unwrap_or_else(AgentId::anonymous);
            let tools = tools.get(&call.stages[0].0.id).map_or(&[][..], Vec::as_slice);
            Some(call.sketch(ChannelId { source, target }, tools, sketcher))
        };
        let sketches = calls.iter().filter(|call| self.is_new(call)).filter_map(sketch).collect();
        for span in self.spans.values_mut() {
            if let Some(step) = &mut span.step {
                (step.input, step.output) = (None, None);
                self.told.insert(span.id);
            }
        }
        sketches
    }
}

impl Step {
    /// Whether `only`, as the one step under this, is the same call further on.
    fn hands_over_to(&self, only: &Self) -> bool {
        match (self.role, only.role) {
            (Role::Tool, next) => next != Role::Model,
            (Role::Mcp, Role::Mcp | Role::Tool) => !self.is_server || self.name == only.name,
            (Role::A2a, Role::A2a) => !self.is_server,
            (Role::A2a, Role::Agent) => true,
            (Role::Agent, Role::Agent | Role::A2a) => {
                self.name == only.name || (self.is_client && only.is_server)
            }
            (Role::Model, Role::Model) => true,
            _ => false,
        }
    }
}

impl Call<'_> {
    fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.stages.iter().map(|(_, step)| *step)
    }

    fn last(&self) -> &Step {
        self.stages[self.stages.len() - 1].1
    }

    fn is_to_agent(&self) -> bool {
        matches!(self.last().role, Role::Agent | Role::A2a)
    }

    /// The MCP server that answered, if it is a service of its own.
    fn server(&self) -> Option<&AgentId> {
        let (first, server) =
            (self.stages[0].1, self.steps().find(|own| own.role == Role::Mcp && own.is_server)?);
        server.service.as_ref().filter(|_| first.is_server || first.service != server.service)
    }

    fn name(&self) -> Option<&AgentId> {
        self.steps().rev().find_map(|step| step.name.as_ref())
    }

    fn target(&self) -> Option<AgentId> {
        let last = self.last();
        let own_service = last.service.as_ref().filter(|_| self.is_to_agent() && !last.is_client);
        self.server().or(last.name.as_ref()).or(own_service).or(self.name()).cloned()
    }

    fn gap(&self) -> Option<Gap> {
        let (first, last) = (self.stages[0].1, self.last());
        let awaits_peer = self.is_orphan || (last.is_client && last.role != Role::Model);
        match self.is_orphan && !first.is_server && first.owner.is_none() {
            true => Some(Gap::Caller),
            false => awaits_peer.then_some(Gap::Peer),
        }
    }

    fn sketch(&self, channel: ChannelId, tools: &[String], sketcher: &Sketcher) -> Sketch {
        let ((span, first), last) = (self.stages[0], self.last());
        let uses = |role| self.steps().any(|step| step.role == role);
        let (kind, operation) = match last.role {
            // Many agents share a model, and each asks it other things.
            Role::Model => (ChannelType::Internal, Some(channel.source.to_model_operation())),
            Role::Agent | Role::A2a if uses(Role::A2a) || first.is_client => {
                (ChannelType::A2aTask, None)
            }
            Role::Agent | Role::A2a => (ChannelType::Internal, None),
            _ if uses(Role::Mcp) => (ChannelType::McpTool, self.name().map(AgentId::to_string)),
            _ => (ChannelType::Internal, self.name().map(AgentId::to_string)),
        };
        let request = sketcher.request(Question {
            channel,
            kind,
            operation: operation.as_deref(),
            input: self.steps().find_map(|step| step.input.as_deref()).unwrap_or_default(),
            context_ratio: 0.0,
            cascade_depth: 0,
        });
        let sketch = sketcher.sketch(Observation {
            at: span.ended_at,
            request,
            latency_ms: Some(first.latency_ms),
            outcome: if self.steps().any(|step| step.failed) {
                Outcome::Failed
            } else {
                Outcome::Ok
            },
            output: self.steps().find_map(|step| step.output.as_deref()),
            // Only an agent's own span shows that it called none.
            tools: (last.role == Role::Agent && !last.is_client).then_some(tools),
        });
        sketch.referring_to(Some(&to_hex(&span.trace)))
    }
}
