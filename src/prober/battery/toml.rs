//! Reads a battery from TOML. Whatever could spoil a run is caught here, with its line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::tasks::Flaw;
use super::{
    BARE, Battery, DEFAULT_THRESHOLD, Region, Source, Supply, Variable, checked_name, task_file,
    unix_lines,
};
use crate::attest::canonical::Json;
use crate::attest::{RuleName, Seed};
use crate::network::Share;
use crate::prober::grade::{Choices, Grader, Method, extractor};
use crate::prober::judge::Brief;
use crate::support::{Problem, Result, TomlFile};

const GUIDE: &str = "docs/batteries.md describes the battery format";
const TRIAL_DRAWS: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatteryTable {
    name: String,
    #[serde(default)]
    public: bool,
    judge: Option<Brief>,
    regions: Spanned<Vec<RegionTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RegionTable {
    id: Spanned<String>,
    #[serde(default)]
    description: String,
    threshold: Option<Spanned<Share>>,
    margin: Option<Share>,
    max_tasks: Option<usize>,
    #[serde(default)]
    grader: Method,
    extract: Option<Spanned<String>>,
    choices: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    operations: Vec<String>,
    #[serde(default)]
    examples: Vec<String>,
    tool: Option<String>,
    arguments: Option<Spanned<Table>>,
    tasks_file: Option<Spanned<PathBuf>>,
    #[serde(default)]
    tasks: Vec<SourceTable>,
    #[serde(default)]
    templates: Vec<SourceTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceTable {
    class: Option<Spanned<String>>,
    prompt: Option<Spanned<String>>,
    arguments: Option<Spanned<Table>>,
    expected: Spanned<Value>,
    #[serde(default)]
    vars: BTreeMap<String, Spanned<Value>>,
}

/// Task files are looked for in `folder`.
pub(super) fn parse(file: &TomlFile, folder: &Path, supply: Supply<'_>) -> Result<Battery> {
    let BatteryTable { name, public, judge, regions: tables } = file.parse(GUIDE)?;
    if tables.get_ref().is_empty() {
        return Err(file.problem(
            tables.span(),
            "the battery has no regions",
            "add a [[regions]] table",
        ));
    }
    let mut regions: Vec<Region> = Vec::new();
    for table in tables.into_inner() {
        if regions.iter().any(|region| region.id == *table.id.get_ref()) {
            let cause = format!("there are two regions named `{}`", table.id);
            return Err(file.problem(table.id.span(), cause, "give each region its own id"));
        }
        if table.grader == Method::Judge && judge.is_none() {
            let cause =
                format!("the region `{}` needs a judge, and the battery names none", table.id);
            return Err(file.problem(
                table.id.span(),
                cause,
                "add a [judge] table with its `model`",
            ));
        }
        regions.push(Reader(file, supply).region(table, folder)?);
    }
    let judge = judge.filter(|_| regions.iter().any(|region| region.grader() == Method::Judge));
    let judge = judge.map(|brief| Brief { rubric: unix_lines(&brief.rubric), ..brief });
    Ok(Battery { name, regions, judge, rule: RuleName::Sprt, is_public: public })
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a TomlFile, Supply<'a>);

impl Reader<'_> {
    fn place(self, at: Range<usize>) -> impl Fn(Problem) -> Problem {
        move |problem| self.0.problem(at.clone(), problem.cause, problem.remedy)
    }

    fn region(self, table: RegionTable, folder: &Path) -> Result<Region> {
        let (at, grader) = (table.id.span(), self.grader(&table)?);
        let shared = table.arguments.as_ref();
        let mut sources = match &table.tasks_file {
            Some(path) => self.filed(path, folder, &grader, shared)?,
            None => Vec::new(),
        };
        for (tables, is_template) in [(table.tasks, false), (table.templates, true)] {
            for task in tables {
                sources.push(self.source(task, &grader, shared, is_template)?);
            }
        }
        if sources.is_empty() {
            let cause = format!("the region `{}` has no tasks", table.id);
            return Err(self.0.problem(
                at,
                cause,
                "add [[regions.tasks]] or [[regions.templates]] to it",
            ));
        }

        let rule_at = table.threshold.as_ref().map_or(at.clone(), Spanned::span);
        let threshold =
            table.threshold.map_or(Share::clamped(DEFAULT_THRESHOLD), Spanned::into_inner);
        let plain = Region::new(self.name(table.id)?, threshold, grader, sources)
            .map_err(self.place(at))?;
        let classes = plain.classes().len();
        let whole_rounds = |cap: usize| cap.checked_next_multiple_of(classes).unwrap_or(0);
        let region = Region {
            description: unix_lines(&table.description),
            margin: table.margin.unwrap_or(plain.margin),
            max_tasks: table.max_tasks.map_or(plain.max_tasks, whole_rounds),
            tool: table.tool,
            operations: table.operations,
            examples: table.examples.iter().map(|text| unix_lines(text)).collect(),
            ..plain
        };
        if !region.rule(RuleName::Sprt)?.0.is_sound(classes) {
            let cause = format!("no test can decide the region `{}` with these numbers", region.id);
            let remedy = "keep threshold ± margin strictly between 0 and 1 (use 0.99 for \"always\"), \
                          and max_tasks from 1 to 10000";
            return Err(self.0.problem(rule_at, cause, remedy));
        }
        Ok(region)
    }

    fn grader(self, table: &RegionTable) -> Result<Grader> {
        let extract = table.extract.as_ref().map(|pattern| {
            let remedy = "write it in single quotes, with ( and [ closed";
            extractor(pattern.get_ref())
                .map_err(|cause| self.0.problem(pattern.span(), cause, remedy))
        });
        let choices = table.choices.as_ref().map(|list| {
            let choices = match table.grader {
                Method::Choice => Choices::new(list.get_ref().iter().map(String::as_str)),
                other => Err(format!("the grader `{other}` has no choices")),
            };
            let remedy = "write grader = \"choice\" and choices = [\"yes\", \"no\"]";
            choices.map_err(|cause| self.0.problem(list.span(), cause, remedy))
        });
        Ok(Grader {
            method: table.grader,
            extract: extract.transpose()?,
            choices: choices.transpose()?,
        })
    }

    fn name(self, name: Spanned<String>) -> Result<String> {
        let at = name.span();
        checked_name(name.into_inner()).map_err(self.place(at))
    }

    fn filed(
        self,
        path: &Spanned<PathBuf>,
        folder: &Path,
        grader: &Grader,
        shared: Option<&Spanned<Table>>,
    ) -> Result<Vec<Source>> {
        let file = folder.join(path.get_ref());
        let read = (self.1.read)(&file).and_then(|text| task_file::parse(&file, &text, grader));
        let mut sources = read.map_err(self.place(path.span()))?;
        let Some(table) = shared else { return Ok(sources) };
        let arguments = self.json(table.get_ref(), table.span())?;
        for source in &mut sources {
            source.arguments = Some(arguments.clone());
            self.charge(source, table.span())?;
        }
        self.try_out(&sources[0], grader, |_| table.span())?;
        Ok(sources)
    }

    fn source(
        self,
        table: SourceTable,
        grader: &Grader,
        shared: Option<&Spanned<Table>>,
        is_template: bool,
    ) -> Result<Source> {
        let (arguments, expected_at) = (table.arguments.as_ref().or(shared), table.expected.span());
        let prompt_at = table.prompt.as_ref().map(Spanned::span);
        let Some(prompt_at) = prompt_at.or(arguments.map(Spanned::span)) else {
            let remedy = "add one or, for an MCP tool, `arguments`";
            return Err(self.0.problem(expected_at, "this task has no `prompt`", remedy));
        };
        if !is_template && !table.vars.is_empty() {
            let cause = "a fixed task has no variables";
            return Err(self.0.problem(prompt_at, cause, "make it a [[regions.templates]] table"));
        }
        let vars =
            table.vars.into_iter().map(|(name, value)| match Variable::new(value.get_ref()) {
                Some(variable) => Ok((name, variable)),
                None => {
                    let remedy =
                        "write { min = 1, max = 9 } with whole numbers, or a list to choose from";
                    Err(self.0.problem(
                        value.span(),
                        format!("no value can be drawn for `{name}`"),
                        remedy,
                    ))
                }
            });
        let default_class = if is_template { "templates" } else { BARE };
        let source = Source {
            class: table
                .class
                .map_or_else(|| Ok(default_class.into()), |class| self.name(class))?,
            prompt: table.prompt.map(|text| unix_lines(text.get_ref())).unwrap_or_default(),
            expected: self.expected(&table.expected, grader.method)?,
            vars: if is_template { Some(vars.collect::<Result<_>>()?) } else { None },
            arguments: arguments
                .map(|table| self.json(table.get_ref(), table.span()))
                .transpose()?,
        };
        self.charge(&source, prompt_at.clone())?;
        self.try_out(&source, grader, |key| match (key, arguments) {
            ("expected", _) => expected_at.clone(),
            ("arguments", Some(table)) => table.span(),
            _ => prompt_at.clone(),
        })?;
        Ok(source)
    }

    /// It comes before anything is drawn from the source.
    fn charge(self, source: &Source, at: Range<usize>) -> Result<()> {
        self.1.allowance.map_or(Ok(()), |allowance| allowance.admit(source)).map_err(self.place(at))
    }

    fn expected(self, value: &Spanned<Value>, method: Method) -> Result<String> {
        match value.get_ref() {
            Value::String(text) => Ok(unix_lines(text)),
            other if method.reads_json() => {
                Ok(String::from_utf8_lossy(&self.json(other, value.span())?.bytes()).into())
            }
            Value::Array(_) | Value::Table(_) => {
                Err(self.0.problem(value.span(), "`expected` is not text", "put it in quotes"))
            }
            // As text, 1.50 is not 1.5.
            Value::Float(_) if method != Method::Number => Ok(self.0.typed(value.span()).into()),
            scalar => Ok(scalar.to_string()),
        }
    }

    fn json(self, value: &impl serde::Serialize, at: Range<usize>) -> Result<Json> {
        let text = serde_json::to_string(value).unwrap_or_default();
        let json = match text.contains("$__toml_private_datetime") {
            true => Err("JSON has no dates".into()),
            false => Json::parse(text.as_bytes()).map_err(|error| error.to_string()),
        };
        json.map_err(|cause| self.0.problem(at, cause, "put that value in quotes"))
    }

    /// `place` gives the place of a key of the source.
    fn try_out(
        self,
        source: &Source,
        grader: &Grader,
        place: impl Fn(&str) -> Range<usize>,
    ) -> Result<()> {
        for draw in 0..if source.vars.is_some() { TRIAL_DRAWS } else { 1 } {
            let task = source.task(&Seed([0; 32]).for_task(draw), draw).map_err(
                |Flaw { key, cause }| {
                    let remedy = "check its syntax, and that `vars` gives every name that it uses";
                    self.0.problem(place(key), cause, remedy)
                },
            )?;
            grader.check(&task.expected).map_err(|cause| {
                self.0.problem(
                    place("expected"),
                    cause,
                    "change `expected`, or the region's `grader`",
                )
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "name = \"b\"\n[[regions]]\nid = \"r\"\n\
                         [[regions.tasks]]\nprompt = \"\"\"two\nlines\"\"\"\nexpected = \"42\"\n";

    fn digest(text: &str) -> String {
        let supply = Supply { read: &crate::support::read_text, allowance: None };
        parse(&TomlFile::new("b.toml", text), Path::new(""), supply).unwrap().digest().to_string()
    }

    #[test]
    fn the_address_ignores_how_the_file_was_written() {
        let explicit =
            PLAIN.replace("id = \"r\"", "grader = 'exact' # default\nthreshold = 0.85\nid = 'r'");
        let windows = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
        for text in
            [explicit, windows, format!("public = true\n{PLAIN}"), PLAIN.replace("\"42\"", "42")]
        {
            assert_eq!(digest(&text), digest(PLAIN), "{text}");
        }
    }

    /// Stored surfaces name their battery by this address.
    #[test]
    fn a_released_battery_keeps_its_address() {
        let basics = "sha256:4bdaa2968331c2b9fa37817cfd8927798e5a590b8b361f0bbff255b2252f534d";
        assert_eq!(digest(crate::prober::BUILT_IN[0].1), basics);
    }

    #[test]
    fn a_decimal_is_expected_as_it_was_typed() {
        assert_eq!(digest(&PLAIN.replace("\"42\"", "1.50")), digest(&PLAIN.replace("42", "1.50")));
    }

    #[test]
    fn the_judge_is_part_of_the_address() {
        let judged = PLAIN.replace("id = \"r\"", "id = 'r'\ngrader = 'judge'") + "[judge]\n";
        let briefs = ["model = 'a'", "model = 'b'", "model = 'a'\nrubric = 'Be kind.'"];
        let digests = briefs.map(|brief| digest(&format!("{judged}{brief}")));
        assert_eq!(std::collections::BTreeSet::from(digests).len(), 3);
    }

    #[test]
    fn the_address_follows_every_question_and_its_grading() {
        let with = |line| PLAIN.replace("id = \"r\"", &format!("id = \"r\"\n{line}"));
        let grading =
            ["grader = 'number'", "threshold = 0.9", "extract = '.'", "max_tasks = 9"].map(with);
        for text in
            grading.into_iter().chain([PLAIN.replace("two", "2"), PLAIN.replace("42", "43")])
        {
            assert_ne!(digest(&text), digest(PLAIN), "{text}");
        }
    }
}
