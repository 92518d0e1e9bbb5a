//! A first battery, from an agent's skills or a server's read-only tools. The agent wrote both, so
//! they go into the file only as quoted strings.

use std::fmt;

use serde_json::{Map, Value};

use super::Task;
use crate::prober::grade::after_thinking;
use crate::prober::line::{Effort, Line};
use crate::prober::{Limits, Target};
use crate::protocol::items;
use crate::support::{Problem, Result, escape_unprintable};

pub(super) const BLANK: &str = "<the right answer>";
const NO_EXAMPLE: &str = "<a task for this skill>";
const MAX_EXAMPLES: usize = 20;

pub struct Draft {
    name: String,
    regions: Vec<Part>,
    /// The tools that are not marked read-only.
    pub left_out: Vec<String>,
}

/// One region.
struct Part {
    id: String,
    description: String,
    tool: Option<String>,
    tasks: Vec<Task>,
}

impl Draft {
    pub fn new(target: &Target) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let task = |prompt, arguments| Task {
            id: String::new(),
            prompt,
            expected: BLANK.into(),
            arguments,
        };
        let skills = target.card().map(|card| items(&card["skills"])).unwrap_or_default();
        let of_skill = |skill: &Value| {
            let mut prompts: Vec<_> =
                items(&skill["examples"]).iter().take(MAX_EXAMPLES).map(text).collect();
            prompts.retain(|prompt| !prompt.trim().is_empty());
            prompts.extend(prompts.is_empty().then(|| NO_EXAMPLE.into()));
            let tasks = prompts.into_iter().map(|prompt| task(prompt, None)).collect();
            Part {
                id: text(&skill["id"]),
                description: text(&skill["description"]),
                tool: None,
                tasks,
            }
        };
        let of_tool = |tool: &Value| Part {
            id: text(&tool["name"]),
            description: text(&tool["description"]),
            tool: Some(text(&tool["name"])),
            tasks: vec![task(String::new(), Some(required_arguments(&tool["inputSchema"])))],
        };
        let (safe, others): (Vec<_>, Vec<_>) =
            target.tools().iter().partition(|tool| tool["annotations"]["readOnlyHint"] == true);
        let mut regions: Vec<Part> =
            skills.iter().map(of_skill).chain(safe.into_iter().map(of_tool)).collect();
        let mut ids = std::collections::HashSet::new();
        regions.retain(|part| {
            super::checked_name(part.id.clone()).is_ok() && ids.insert(part.id.clone())
        });
        if regions.is_empty() {
            let cause = "it has no card with skills, and no tool that is marked read-only";
            return Err(Problem::new(
                cause,
                "write the battery by hand, as docs/batteries.md shows",
            )
            .at(&target.endpoint));
        }
        let name = target.card().map_or(target.id.to_string(), |card| text(&card["name"]));
        Ok(Self {
            name,
            regions,
            left_out: others.into_iter().map(|tool| text(&tool["name"])).collect(),
        })
    }

    /// Asks each task once, and expects what comes back. One that gets no answer keeps its blank.
    pub async fn record(&mut self, target: &Target) {
        let line = Line::new(target, Limits::default());
        for Part { tool, tasks, .. } in &mut self.regions {
            for task in tasks.iter_mut().filter(|task| task.prompt != NO_EXAMPLE) {
                let reply = line.ask(tool.as_deref(), task, &mut Effort::default()).await;
                let reply = target.scrub(&reply.unwrap_or_default());
                if let Some(answer) =
                    after_thinking(&reply).map(str::trim).filter(|text| !text.is_empty())
                {
                    task.expected = answer.into();
                }
            }
        }
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |out: &mut fmt::Formatter<'_>, key: &str, value: Value| {
            writeln!(out, "{key} = {}", inline(&value))
        };
        writeln!(
            out,
            "# A draft. Check each task and its answer, choose a grader, and add more tasks."
        )?;
        field(out, "name", self.name.as_str().into())?;
        for Part { id, description, tool, tasks } in &self.regions {
            writeln!(out, "\n[[regions]]")?;
            field(out, "id", id.as_str().into())?;
            field(out, "description", description.as_str().into())?;
            if let Some(tool) = tool.as_deref() {
                field(out, "tool", tool.into())?;
                field(out, "operations", vec![tool].into())?;
            }
            for task in tasks {
                writeln!(out, "\n[[regions.tasks]]")?;
                match &task.arguments {
                    Some(arguments) => field(out, "arguments", arguments.clone())?,
                    None => field(out, "prompt", task.prompt.as_str().into())?,
                }
                field(out, "expected", task.expected.as_str().into())?;
            }
        }
        Ok(())
    }
}

/// TOML on one line. It spells a string, a number or a list of them as JSON does.
fn inline(value: &Value) -> String {
    let Value::Object(fields) = value else { return escape_unprintable(&value.to_string()) };
    let pair = |(key, value): (&String, &Value)| {
        format!("{} = {}", inline(&key.as_str().into()), inline(value))
    };
    format!("{{ {} }}", fields.iter().map(pair).collect::<Vec<_>>().join(", "))
}

/// A value for each argument that the schema requires: one that it suggests, or one of its type.
fn required_arguments(schema: &Value) -> Value {
    let example = |name: &str| {
        let property = &schema["properties"][name];
        // Arguments are templates, so a suggestion with a brace would not stay text.
        let is_plain = |value: &&Value| {
            let is_small = value.as_f64().is_some_and(|number| number.abs() < 1e15);
            is_small || value.is_boolean() || value.as_str().is_some_and(|text| !text.contains('{'))
        };
        let suggested = [
            &property["examples"][0],
            &property["default"],
            &property["enum"][0],
            &property["minimum"],
        ];
        let value =
            suggested.into_iter().find(is_plain).cloned().unwrap_or_else(|| match property["type"]
                .as_str()
            {
                Some("integer" | "number") => 1.into(),
                Some("boolean") => false.into(),
                Some("array") => Value::Array(Vec::new()),
                Some("object") => required_arguments(property),
                _ => "example".into(),
            });
        (name.to_owned(), value)
    };
    items(&schema["required"])
        .iter()
        .filter_map(Value::as_str)
        .map(example)
        .collect::<Map<_, _>>()
        .into()
}
