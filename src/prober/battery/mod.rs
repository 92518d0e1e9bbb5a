//! A checked battery, with its defaults filled in. Its serialised form is its content address, so
//! a field that is added must be left out of that form while it is unused.

mod draft;
mod task_file;
mod tasks;
mod toml;
mod upload;
mod variable;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use draft::Draft;
pub use tasks::Task;
use upload::Allowance;
pub use upload::Upload;
use variable::Variable;

use super::grade::{Choices, Grader, Mark, Method, extractor};
use super::judge::Brief;
use crate::attest::canonical::{self, Json};
use crate::attest::{MAX_TASKS, Rule, RuleName};
use crate::network::{CapabilityRegion, Digest, ProbeBattery, Share};
use crate::support::{Problem, Result, TomlFile, nearest, read_text};

/// Names and sources of the batteries inside the binary.
pub const BUILT_IN: [(&str, &str); 2] = [
    ("basics", include_str!("../../../batteries/basics.toml")),
    ("general", include_str!("../../../batteries/general.toml")),
];
/// A bare file's battery, region and class. Its own name is no part of its address.
const BARE: &str = "tasks";
const DEFAULT_THRESHOLD: f64 = 0.85;

#[derive(Debug, Serialize)]
pub struct Battery {
    pub name: String,
    pub regions: Vec<Region>,
    /// Present if a region is graded by a judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<Brief>,
    /// How it is run unless a census is asked for.
    #[serde(skip)]
    pub rule: RuleName,
    /// Whether its tasks are published beside its results.
    #[serde(skip)]
    pub is_public: bool,
}

#[derive(Debug, Serialize)]
pub struct Region {
    pub id: String,
    pub description: String,
    pub threshold: Share,
    margin: Share,
    max_tasks: usize,
    #[serde(flatten)]
    grader: Grader,
    /// Fixed tasks in file order, then templates.
    sources: Vec<Source>,
    /// The MCP tool that its tasks are put to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The live operations that belong to it, and live requests that do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    operations: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Source {
    class: String,
    /// Empty if the arguments say it all.
    prompt: String,
    expected: String,
    /// Present for a template, even one with no variables.
    vars: Option<BTreeMap<String, Variable>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Json>,
}

/// How a CSV or JSONL file is graded. A TOML battery says that itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "For a CSV or JSONL battery")]
pub struct Grading {
    /// How answers are compared [default: exact]
    #[arg(long)]
    grader: Option<Method>,
    /// Grade only the last match of this pattern: its first group, if it has one
    #[arg(long, value_name = "REGEX")]
    extract: Option<String>,
    /// The model that `--grader judge` asks
    #[arg(long, value_name = "M")]
    judge_model: Option<String>,
}

/// Where a battery's files come from, and what it may cost.
#[derive(Clone, Copy)]
struct Supply<'a> {
    read: &'a dyn Fn(&Path) -> Result<String>,
    /// None for the operator's own.
    allowance: Option<&'a Allowance>,
}

impl Battery {
    /// A file relative to `base` or, failing that, a built-in battery by name.
    pub fn open(name: &Path, base: &Path, grading: &Grading) -> Result<Self> {
        let path = base.join(name);
        let supply = Supply { read: &read_text, allowance: None };
        Self::load(name, (path.exists() && !path.is_dir()).then_some(&path), grading, supply)
    }

    /// `file` is None if there is no file of that name.
    fn load(
        name: &Path,
        file: Option<&Path>,
        grading: &Grading,
        supply: Supply<'_>,
    ) -> Result<Self> {
        let (source, folder) =
            match (file, BUILT_IN.iter().find(|(known, _)| name == Path::new(known))) {
                (Some(path), _) if task_file::is_one(path) => {
                    return Self::bare(path, grading, supply);
                }
                (Some(path), _) => {
                    (TomlFile::new(path.display().to_string(), (supply.read)(path)?), path.parent())
                }
                (None, Some((name, source))) => (TomlFile::new(*name, *source), None),
                (None, None) => {
                    let remedy = "check the path; `nerve battery list` shows the built-in ones";
                    return Err(Problem::new("no such battery file", remedy).at(name.display()));
                }
            };
        if *grading != Grading::default() {
            let cause = format!("{} says itself how it is graded", name.display());
            return Err(Problem::new(
                cause,
                "set `grader` and `extract` in its regions, not as options",
            ));
        }
        let supply = Supply { allowance: supply.allowance.filter(|_| file.is_some()), ..supply };
        toml::parse(&source, folder.unwrap_or(Path::new("")), supply)
    }

    fn bare(path: &Path, grading: &Grading, supply: Supply<'_>) -> Result<Self> {
        let extract = grading.extract.as_deref().map(extractor).transpose();
        let extract = extract.map_err(|cause| {
            Problem::new(cause, "write it in single quotes, with ( and [ closed")
        })?;
        let grader = Grader { method: grading.grader.unwrap_or_default(), extract, choices: None };
        let judge = match (grader.method == Method::Judge, &grading.judge_model) {
            (true, Some(model)) => Some(Brief::new(model.clone())),
            (false, None) => None,
            _ => {
                return Err(Problem::new(
                    "--grader judge and --judge-model go together",
                    "give both, or neither",
                ));
            }
        };
        let sources = task_file::parse(path, &(supply.read)(path)?, &grader)?;
        let region = Region::new(BARE.into(), Share::clamped(DEFAULT_THRESHOLD), grader, sources);
        let region = region.map_err(|problem| problem.at(path.display()))?;
        Ok(Self {
            name: BARE.into(),
            regions: vec![region],
            judge,
            rule: RuleName::Census,
            is_public: false,
        })
    }

    /// Comments, key order and line ends do not change it; a question or its grading does (N-17).
    pub fn digest(&self) -> Digest {
        Digest::of(self.canonical())
    }

    /// What its digest is of.
    pub fn canonical(&self) -> Vec<u8> {
        // Loading has checked every number.
        canonical::unguarded(self)
    }

    /// As an agent declares it (N-17).
    pub fn declaration(&self) -> ProbeBattery {
        let regions = self.regions.iter().map(Region::capability).collect();
        ProbeBattery { name: self.name.clone(), digest: self.digest(), regions }
    }

    /// The regions with these ids, or all of them for none.
    pub fn select(&self, ids: &[String]) -> Result<Vec<&Region>> {
        let known = || self.regions.iter().map(|region| region.id.as_str());
        if let Some(wrong) = ids.iter().find(|id| known().all(|known| known != *id)) {
            let cause = format!("the battery `{}` has no region `{wrong}`", self.name);
            let guess = nearest(wrong, known()).unwrap_or_default();
            return Err(Problem::new(cause, format!("did you mean `{guess}`?")));
        }
        Ok(self
            .regions
            .iter()
            .filter(|region| ids.is_empty() || ids.contains(&region.id))
            .collect())
    }

    /// A draft is valid, but measures nothing until its blanks are filled in.
    pub fn check_finished(&self) -> Result<()> {
        let sources = self.regions.iter().flat_map(|region| &region.sources);
        match sources.filter(|source| source.expected == draft::BLANK).count() {
            0 => Ok(()),
            blanks => {
                let cause =
                    format!("the battery `{}` is a draft, with {blanks} to fill in", self.name);
                Err(Problem::new(cause, format!("replace each \"{}\"", draft::BLANK)))
            }
        }
    }
}

impl Region {
    /// With the defaults for everything else.
    fn new(id: String, threshold: Share, mut grader: Grader, sources: Vec<Source>) -> Result<Self> {
        if grader.method == Method::Choice && grader.choices.is_none() {
            let drawn = sources.iter().flat_map(Source::samples);
            let answers: Vec<String> = drawn.map(|task| task.expected).collect();
            let remedy = "list them as `choices`, in a region of a TOML battery";
            grader.choices =
                Some(Choices::implied_by(&answers).map_err(|cause| Problem::new(cause, remedy))?);
        }
        let mut region = Self {
            id,
            description: String::new(),
            threshold,
            margin: Rule::default_margin(threshold),
            max_tasks: 0,
            grader,
            sources,
            tool: None,
            operations: Vec::new(),
            examples: Vec::new(),
        };
        region.max_tasks = Rule::default_max_tasks(region.classes().len());
        Ok(region)
    }

    /// The classes of task, in order of first appearance.
    fn classes(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let classes = self.sources.iter().map(|source| &source.class);
        classes.filter(|class| seen.insert(*class)).cloned().collect()
    }

    /// The stopping rule of a run, and the classes that its tasks take in turn.
    pub fn rule(&self, name: RuleName) -> Result<(Rule, Vec<String>)> {
        let Self { threshold, margin, max_tasks, .. } = *self;
        if name == RuleName::Sprt {
            return Ok((Rule { name, threshold, margin, max_tasks }, self.classes()));
        }
        let max_tasks = self.sources.len();
        let (cause, remedy) = if self.sources.iter().all(|source| source.vars.is_some()) {
            ("has only templates, so no census can ask it all", "leave out --census")
        } else if max_tasks > MAX_TASKS {
            ("has more than the 10,000 tasks that one result can hold", "split it into regions")
        } else {
            return Ok((Rule { name, threshold, margin, max_tasks }, vec!["all".into()]));
        };
        Err(Problem::new(format!("the region `{}` {cause}", self.id), remedy))
    }

    /// How many fixed tasks and templates it has, in words.
    pub fn contents(&self) -> String {
        let templates = self.sources.iter().filter(|source| source.vars.is_some()).count();
        match (self.sources.len() - templates, templates) {
            (fixed, 0) => format!("{fixed} fixed"),
            (0, templates) => format!("{templates} templated"),
            (fixed, templates) => format!("{fixed} fixed, {templates} templated"),
        }
    }

    pub fn grader(&self) -> Method {
        self.grader.method
    }

    pub fn mark<'a>(&self, task: &Task, reply: &'a str) -> Mark<'a> {
        self.grader.mark(reply, &task.expected)
    }

    /// The region as Yathartha publishes it. A class stands for all the tasks drawn from it.
    fn capability(&self) -> CapabilityRegion {
        CapabilityRegion {
            region_id: self.id.clone(),
            description: self.description.clone(),
            probe_task_ids: self.classes(),
            acceptance_threshold: self.threshold,
        }
    }
}

/// Task ids carry their class, and 10,000 of them must fit a document.
fn checked_name(name: String) -> Result<String> {
    match name.len() {
        1..=128 => Ok(name),
        _ => Err(Problem::new("this name is empty or too long", "use 1 to 128 bytes")),
    }
}

/// Text of several lines takes its line ends from the file, and they must not change a task.
fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n")
}
