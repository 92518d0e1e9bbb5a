//! A battery that someone else has sent. It reads no file but its own, and cannot make the prober
//! build more text than it has room for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tasks::SAMPLES;
use super::{Battery, Grading, Source, Supply, Variable};
use crate::support::{Problem, Result, read_text};

const MAX_REGIONS: usize = 64;
/// Of all the tasks that one probe may draw.
const MAX_TEXT_BYTES: usize = 64 << 20;
/// Filters that give a number for a number, and others that make nothing much longer.
const NUMBER_FILTERS: [&str; 3] = ["abs", "int", "round"];
const TEXT_FILTERS: [&str; 10] =
    ["first", "last", "length", "lower", "max", "min", "reverse", "sort", "sum", "upper"];

static EXPRESSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([A-Za-z0-9_ .+*/%()|\[\]-]*)\}\}").expect("it is valid"));
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z0-9_]+").expect("it is valid"));

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// One of the files, or a built-in battery.
    battery: PathBuf,
    /// The text of each file, by name.
    #[serde(default)]
    files: BTreeMap<PathBuf, String>,
    #[serde(default)]
    grading: Grading,
}

impl Upload {
    /// A battery on this machine with its task files. The folder that it is in is not told.
    pub fn pack(path: &Path, grading: &Grading) -> Result<Self> {
        Battery::open(path, Path::new(""), grading)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let (battery, files) =
            (path.strip_prefix(folder).unwrap_or(path), RefCell::new(BTreeMap::new()));
        let read = |name: &Path| {
            read_text(&folder.join(name))
                .inspect(|text| drop(files.borrow_mut().insert(name.into(), text.clone())))
        };
        Battery::load(
            battery,
            path.is_file().then_some(battery),
            grading,
            Supply { read: &read, allowance: None },
        )?;
        Ok(Self { battery: battery.into(), files: files.into_inner(), grading: grading.clone() })
    }

    pub fn open(&self) -> Result<Battery> {
        let allowance = Allowance(Cell::new(MAX_TEXT_BYTES));
        let read = |name: &Path| {
            let absent =
                || Problem::new("no such file was sent", "add it to `files`").at(name.display());
            let text = self.files.get(name).ok_or_else(absent)?;
            allowance.spend(text.len()).map(|()| text.clone())
        };
        let file = self.files.contains_key(&self.battery).then_some(&*self.battery);
        let battery = Battery::load(
            &self.battery,
            file,
            &self.grading,
            Supply { read: &read, allowance: Some(&allowance) },
        )?;
        if battery.regions.len() > MAX_REGIONS {
            return Err(Problem::new(
                format!("it has more than {MAX_REGIONS} regions"),
                "split it",
            ));
        }
        for region in battery.regions.iter().filter(|_| file.is_some()) {
            let sizes = region.sources.iter().map(most_bytes).collect::<Result<Vec<_>>>()?;
            allowance
                .spend(sizes.into_iter().max().unwrap_or(0).saturating_mul(region.max_tasks))?;
        }
        Ok(battery)
    }
}

/// The bytes of text that are left.
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    pub(super) fn admit(&self, source: &Source) -> Result<()> {
        self.spend(most_bytes(source)?.saturating_mul(if source.vars.is_some() {
            SAMPLES
        } else {
            1
        }))
    }

    fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.0.get().checked_sub(bytes).ok_or_else(|| {
            Problem::new(
                "its tasks could come to more than 64 MiB",
                "shorten them, or lower `max_tasks`",
            )
        });
        left.map(|left| self.0.set(left))
    }
}

/// About the most text that a task from this source can have.
fn most_bytes(source: &Source) -> Result<usize> {
    let measure =
        |(name, own): (&'_ String, &Variable)| (name.clone(), (own.most_bytes(), own.is_number()));
    let mut names = BTreeMap::from_iter(source.vars.iter().flatten().map(measure));
    let text = |text: &String| {
        if source.vars.is_some() { rendered_bytes(text, &names) } else { Ok(text.len()) }
    };
    let (prompt, expected) = (text(&source.prompt)?, text(&source.expected)?);
    names.entry("prompt".into()).or_insert((prompt, false));
    let arguments =
        source.arguments.as_ref().map_or(Ok(0), |json| json_bytes(json.value(), &names))?;
    Ok(prompt.saturating_add(expected).saturating_add(arguments))
}

/// Each variable's most bytes, and whether it is a number.
type Names = BTreeMap<String, (usize, bool)>;

fn json_bytes(value: &Value, names: &Names) -> Result<usize> {
    let inner =
        |(key, value): (usize, &Value)| Ok(key + size_of::<Value>() + json_bytes(value, names)?);
    match value {
        Value::String(text) => rendered_bytes(text, names),
        Value::Array(items) => items.iter().map(|item| inner((0, item))).sum(),
        Value::Object(fields) => fields.iter().map(|(key, item)| inner((key.len(), item))).sum(),
        _ => Ok(0),
    }
}

/// The template language can build gigabytes from one line, so only a plain part of it is taken.
fn rendered_bytes(template: &str, names: &Names) -> Result<usize> {
    let refusal = || {
        let remedy = format!(
            "use only variables, numbers, arithmetic, [N], and the filters {}",
            [&NUMBER_FILTERS[..], &TEXT_FILTERS].concat().join(", ")
        );
        Problem::new("the prober service does not take this template", remedy)
    };
    if EXPRESSION
        .split(template)
        .any(|text| text.contains("{{") || text.contains("{%") || text.ends_with('{'))
    {
        return Err(refusal());
    }
    let mut bytes = template.len();
    for expression in EXPRESSION.find_iter(template).map(|found| found.as_str()) {
        let mut is_numeric =
            !expression.contains('[') && !expression.replace(' ', "").contains("()");
        for word in WORD.find_iter(expression).map(|found| found.as_str()) {
            match names.get(word) {
                Some((most, is_number)) => {
                    (bytes, is_numeric) = (bytes.saturating_add(*most), is_numeric && *is_number)
                }
                None if TEXT_FILTERS.contains(&word) => is_numeric = false,
                None if NUMBER_FILTERS.contains(&word)
                    || word.bytes().all(|byte| byte.is_ascii_digit()) => {}
                None => return Err(refusal()),
            }
        }
        // Text and lists can be multiplied too, and a variable's name may be that of a filter.
        let filters = expression
            .split('|')
            .skip(1)
            .map(|rest| WORD.find(rest).map_or("", |name| name.as_str()));
        let mut filters =
            filters.map(|name| NUMBER_FILTERS.contains(&name) || TEXT_FILTERS.contains(&name));
        if (expression.contains('*') && !is_numeric) || filters.any(|is_known| !is_known) {
            return Err(refusal());
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(region: &str) -> Result<Battery> {
        let text = format!("name = 'b'\n[[regions]]\nid = 'r'\n{region}");
        Upload {
            battery: "b.toml".into(),
            files: [("b.toml".into(), text)].into(),
            grading: Grading::default(),
        }
        .open()
    }

    fn template(prompt: &str) -> String {
        format!(
            "[[regions.templates]]\nprompt = \"{prompt}\"\nexpected = 'x'\n\
             vars = {{ n = {{ min = 1, max = 9 }}, indent = [1], word = ['{}'] }}",
            "w".repeat(1000)
        )
    }

    #[test]
    fn plain_templates_are_taken_and_those_that_could_swell_are_not() {
        for plain in ["{{ n * (n + 1) // 2 }}", "{{ word | reverse }} {{word[0]}}", "{ {{ n }} }"] {
            assert!(open(&template(plain)).is_ok(), "{plain}");
        }
        let swelling = [
            "{{ word * 99999 }}",
            "{{ 'x' * 99999 }}",
            "{{ [n] * 99999 }}",
            "{{ range(99) }}",
            "{{ word ~ word }}",
            "{% for _ in word %}x{% endfor %}",
            "{{ word | indent(99999) }}",
            "{{{ n }}",
        ];
        for prompt in swelling {
            assert!(
                open(&template(prompt)).unwrap_err().cause.contains("does not take"),
                "{prompt}"
            );
        }
        assert!(open(&template(&"{{ word }}".repeat(300))).unwrap_err().cause.contains("64 MiB"));
    }

    #[test]
    fn a_task_file_is_never_looked_for_on_the_disk() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("secret.csv");
        std::fs::write(&path, "prompt,expected\na,b\n").unwrap();
        let problem = open(&format!("tasks_file = '{}'", path.display())).unwrap_err();
        assert!(problem.cause.contains("no such file was sent"), "{problem}");
    }
}
