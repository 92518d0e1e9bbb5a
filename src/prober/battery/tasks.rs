//! The tasks of one run. They follow from the battery and the run's seed alone, so whoever holds
//! both can draw them again.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::variable::roll;
use super::{Battery, Region, Source};
use crate::attest::{RuleName, Seed};
use crate::network::{Digest, RegionOutline};
use crate::prober::template::{Values, render, render_json};
use crate::support::{Problem, Result};

/// Enough draws of a template to tell its fixed words from the rest.
pub(super) const SAMPLES: usize = 24;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Task {
    /// Its class and its index in the run.
    pub id: String,
    pub prompt: String,
    pub expected: String,
    /// For an MCP tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

/// Why a task could not be drawn, and the key of its source that is at fault.
pub(super) struct Flaw {
    pub(super) key: &'static str,
    pub(super) cause: String,
}

impl Source {
    pub(super) fn task(&self, dice: &Digest, index: usize) -> Result<Task, Flaw> {
        let under = |key| move |cause| Flaw { key, cause };
        let vars = self.vars.iter().flatten();
        let mut values: Values =
            vars.map(|(name, var)| (name.clone(), var.draw(dice, name))).collect();
        let text =
            |text: &str| if self.vars.is_some() { render(text, &values) } else { Ok(text.into()) };
        let mut prompt = text(&self.prompt).map_err(under("prompt"))?;
        let expected = text(&self.expected).map_err(under("expected"))?;
        let mut arguments = None;
        if let Some(template) = &self.arguments {
            values.entry("prompt").or_insert(prompt.as_str().into());
            let rendered = render_json(template.value(), &values).map_err(under("arguments"))?;
            if self.prompt.is_empty() {
                prompt = rendered.to_string();
            }
            arguments = Some(rendered);
        }
        Ok(Task { id: format!("{}/{index}", self.class), prompt, expected, arguments })
    }

    /// The same few tasks every time: one if it is fixed.
    pub(super) fn samples(&self) -> impl Iterator<Item = Task> {
        let draws = if self.vars.is_some() { SAMPLES } else { 1 };
        (0..draws).filter_map(|index| self.task(&Seed([0; 32]).for_task(index), index).ok())
    }
}

impl Region {
    /// The first `count` tasks of a run. All that it could come to are drawn before it is
    /// announced, so that a template which fails on some value cannot leave it unfinished.
    pub fn draw(&self, rule: RuleName, seed: &Seed, count: usize) -> Result<Vec<Task>> {
        let mut pools: HashMap<&str, Vec<&Source>> = HashMap::new();
        for source in &self.sources {
            pools.entry(&source.class).or_default().push(source);
        }
        let classes = self.classes();
        let task = |index: usize| {
            let dice = seed.for_task(index);
            let source = match rule {
                RuleName::Census => &self.sources[index],
                RuleName::Sprt => {
                    let pool = &pools[classes[index % classes.len()].as_str()];
                    pool[roll(&dice, "", pool.len() as u64) as usize]
                }
            };
            let task = source.task(&dice, index).map_err(|flaw| flaw.cause)?;
            if source.vars.is_some() {
                self.grader.check(&task.expected)?;
            }
            Ok(task)
        };
        let count = if rule == RuleName::Census { count.min(self.sources.len()) } else { count };
        (0..count).map(task).collect::<Result<_, String>>().map_err(|cause| {
            let remedy = "narrow its `vars`, so that every value gives a task";
            Problem::new(cause, remedy).at(format_args!("region `{}`", self.id))
        })
    }
}

impl Battery {
    /// What a classifier needs to tell which region a live task belongs to.
    pub fn outline(&self) -> Vec<RegionOutline> {
        let outline = |region: &Region| {
            let drawn = region
                .sources
                .iter()
                .map(|source| source.samples().map(|task| task.prompt).collect());
            RegionOutline {
                id: region.id.clone(),
                operations: region.operations.clone(),
                tool: region.tool.clone(),
                forms: drawn.chain(region.examples.iter().map(|text| vec![text.clone()])).collect(),
            }
        };
        self.regions.iter().map(outline).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::prober::Grading;

    fn draw(region: usize, seed: u8) -> Vec<Task> {
        let battery =
            Battery::open(Path::new("basics"), Path::new(""), &Grading::default()).unwrap();
        battery.regions[region].draw(RuleName::Sprt, &Seed([seed; 32]), 300).unwrap()
    }

    #[test]
    fn tasks_follow_the_seed_and_take_the_classes_in_turn() {
        assert_eq!(draw(0, 1), draw(0, 1));
        assert_ne!(draw(0, 1), draw(0, 2));
        let ids: Vec<_> = draw(0, 1).into_iter().take(4).map(|task| task.id).collect();
        assert_eq!(ids, ["addition/0", "subtraction/1", "multiplication/2", "addition/3"]);
    }
}
