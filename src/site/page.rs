//! The pages for people. They have no script, and say nothing that depends on when they were made.

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::layout;
use crate::attest::{Checkpoint, ResultStatement, SurfaceStatement};
use crate::network::{AgentId, Digest};
use crate::support::printable;

const STYLE: &str = include_str!("style.css");

/// Names that end in `.html` make it escape whatever is put in.
static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    // Escaping leaves in the characters that reorder the text around them.
    engine.add_filter("shown", |text: &str| printable(text));
    for (name, source) in
        [("agent.html", include_str!("agent.html")), ("index.html", include_str!("index.html"))]
    {
        engine.add_template(name, source).expect("the templates are valid");
    }
    engine
});

/// What is current for one agent.
pub struct Profile {
    pub agent: AgentId,
    pub surface: Option<SurfaceStatement>,
    /// The newest for each region, with its digest.
    pub results: Vec<(Digest, ResultStatement)>,
}

impl Profile {
    pub fn page(&self, prober: &str, public_batteries: &HashSet<Digest>) -> String {
        let region = |(digest, statement): &(Digest, ResultStatement)| {
            let ResultStatement { plan, result, .. } = statement;
            let battery = plan.battery.digest;
            json!({
                "id": plan.region_id,
                "covered": result.covered,
                "verdict": statement.verdict,
                "score": result.aggregate_score,
                "interval": statement.interval,
                "threshold": plan.rule.threshold,
                "counts": statement.counts(),
                "run_at": result.run_at,
                "expires_at": statement.expires_at,
                "prober": statement.prober,
                "endpoint": plan.agent.endpoint,
                "battery": battery.short(),
                "battery_file": public_batteries.contains(&battery).then(|| layout::battery(battery)),
                "file": layout::result(*digest),
            })
        };
        let values = json!({
            "agent": self.agent,
            "prober": prober,
            "policy": self.surface.as_ref().map(|signed| signed.surface.uncovered_policy),
            "regions": Vec::from_iter(self.results.iter().map(region)),
        });
        render("agent.html", values)
    }

    /// Its line in the list of agents.
    pub fn entry(&self) -> Value {
        let results = || self.results.iter().map(|(_, statement)| statement);
        json!({
            "id": self.agent,
            "page": layout::page(&self.agent),
            "covered": results().filter(|own| own.result.covered).count(),
            "regions": self.results.len(),
            "expires_at": results().map(|own| own.expires_at).min(),
        })
    }

    pub fn index(checkpoint: &Checkpoint, entries: Vec<Value>) -> String {
        render(
            "index.html",
            json!({"prober": checkpoint.prober, "size": checkpoint.head.size, "agents": entries}),
        )
    }
}

fn render(template: &str, mut values: Value) -> String {
    values["style"] = STYLE.into();
    let rendered = TEMPLATES.get_template(template).and_then(|own| own.render(Serde(&values)));
    rendered.expect("each template gets the values that it uses")
}
