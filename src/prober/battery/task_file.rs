//! Tasks from a CSV or JSONL file, as spreadsheets and other evaluation tools save them.

use std::collections::BTreeMap;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::value::RawValue;

use super::{BARE, Source, checked_name, unix_lines};
use crate::prober::grade::Grader;
use crate::support::{Problem, Result};

/// The names that a prompt and its answer go by.
const PAIRS: [[&str; 2]; 3] = [["prompt", "expected"], ["input", "target"], ["question", "answer"]];
const NAMES: &str =
    "name them `prompt` and `expected`, or `input` and `target`, or `question` and `answer`";
/// The header is looked for in this many rows.
const TITLE_ROWS: usize = 50;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn is_one(path: &Path) -> bool {
    matches!(&*extension(path), "csv" | "tsv" | "jsonl" | "ndjson")
}

pub(super) fn parse(path: &Path, text: &str, grader: &Grader) -> Result<Vec<Source>> {
    let text = unix_lines(text);
    let (text, mut sources) = (text.trim_start_matches('\u{feff}'), Vec::new());
    let add = |[prompt, expected, class]: [String; 3]| {
        if prompt.trim().is_empty() {
            return Err(Problem::new("this task has no prompt", "give it one, or remove it"));
        }
        let remedy = "change the answer, or choose another grader";
        grader.check(&expected).map_err(|cause| Problem::new(cause, remedy))?;
        let class = checked_name(if class.is_empty() { BARE.into() } else { class })?;
        sources.push(Source { class, prompt, expected, vars: None, arguments: None });
        Ok(())
    };
    let read = match &*extension(path) {
        "jsonl" | "ndjson" => json_lines(text, grader, add),
        _ => table(text, add),
    };
    read.map_err(|(line, problem)| problem.at(format_args!("{}:{line}", path.display())))?;
    if sources.is_empty() {
        return Err(Problem::new("the file has no tasks", "add a row for each").at(path.display()));
    }
    Ok(sources)
}

/// With the line of a problem.
type Reading = Result<(), (usize, Problem)>;

/// Where the prompt, the expected answer and any class are among `names`. None if they are not.
fn columns<'a>(names: impl Iterator<Item = &'a str>) -> Option<Result<[Option<usize>; 3]>> {
    let names: Vec<String> = names.map(|name| name.trim().to_lowercase()).collect();
    let has = |name: &str| names.iter().any(|known| known == name);
    // A whole pair goes before a mixed one, so `answer` may be another column beside `expected`.
    let whole: Vec<_> =
        PAIRS.into_iter().filter(|pair| pair.iter().all(|name| has(name))).collect();
    let pairs = if whole.is_empty() { &PAIRS[..] } else { &whole };
    let places = |wanted: Vec<&str>| {
        Vec::from_iter((0..names.len()).filter(|at| wanted.contains(&names[*at].as_str())))
    };
    let [prompts, answers] =
        [0, 1].map(|side| places(pairs.iter().map(|pair| pair[side]).collect()));
    match (&prompts[..], &answers[..]) {
        ([], _) | (_, []) => None,
        ([prompt], [answer]) => {
            Some(Ok([Some(*prompt), Some(*answer), places(vec!["class"]).pop()]))
        }
        _ => {
            let rivals: Vec<&str> = prompts.iter().chain(&answers).map(|at| &*names[*at]).collect();
            let cause = format!("it is unclear which two of {} make the task", rivals.join(", "));
            Some(Err(Problem::new(cause, "rename or remove the others")))
        }
    }
}

fn json_lines(
    text: &str,
    grader: &Grader,
    mut add: impl FnMut([String; 3]) -> Result<()>,
) -> Reading {
    let task = |line: &str| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(line).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column", " at column");
            Problem::new(
                format!("the line is not a JSON object: {cause}"),
                "write one object a line",
            )
        })?;
        let places = columns(fields.keys().map(String::as_str))
            .unwrap_or_else(|| Err(Problem::new("the line has no prompt and answer", NAMES)))?;
        let raw = places.map(|place| {
            place.and_then(|at| fields.values().nth(at)).map_or("null", |raw| raw.get())
        });
        if raw[0].starts_with('[')
            || (raw[1].starts_with(['[', '{']) && !grader.method.reads_json())
        {
            let remedy = "write each as one string, or grade a JSON answer with `json`";
            return Err(Problem::new("the prompt or its answer is not text", remedy));
        }
        // A number stays as it was written, and an object is a tool's arguments or a JSON answer.
        let text = |raw: &str| {
            serde_json::from_str::<Option<String>>(raw)
                .map_or(raw.into(), Option::unwrap_or_default)
        };
        Ok(raw.map(|raw| unix_lines(&text(raw))))
    };
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.try_for_each(|(number, line)| {
        task(line).and_then(&mut add).map_err(|problem| (number, problem))
    })
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, with rows of any length, gives no errors.
    reader.from_reader(text.as_bytes()).into_records().flatten()
}

/// The separator is the one under which a row names the two columns.
fn table(text: &str, mut add: impl FnMut([String; 3]) -> Result<()>) -> Reading {
    let header_under = |separator: u8| {
        let mut first = rows(text, separator).take(TITLE_ROWS).enumerate();
        first.find_map(|(index, row)| Some((index, separator, columns(row.iter())?, row)))
    };
    let found = b",;\t|"
        .iter()
        .filter_map(|separator| header_under(*separator))
        .min_by_key(|found| found.0);
    let missing =
        || (1, Problem::new("no row names the columns of the prompt and its answer", NAMES));
    let (index, separator, places, header) = found.ok_or_else(missing)?;
    let start = |row: &StringRecord| row.position().map_or(0, |place| place.byte() as usize);
    let located = |row: &StringRecord, problem| {
        let blank = text[start(row)..].bytes().take_while(|byte| *byte == b'\n').count();
        (1 + text[..start(row)].matches('\n').count() + blank, problem)
    };
    let places = places.map_err(|problem| located(&header, problem))?;
    let mut rest = rows(text, separator).skip(index + 1).peekable();
    while let Some(row) = rest.next() {
        if row == header || row.iter().all(str::is_empty) {
            continue;
        }
        let written = &text[start(&row)..rest.peek().map_or(text.len(), start)];
        let task =
            places.map(|place| place.and_then(|at| row.get(at)).unwrap_or_default().to_owned());
        let outcome = if written.trim().contains('\n') && written.matches('"').count() % 2 == 1 {
            Err(Problem::new(
                "a quote is opened here and not closed",
                "close it, and write \"\" for a quote inside a cell",
            ))
        } else if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let remedy = format!(
                "put double quotes straight around a cell that holds `{}`",
                separator as char
            );
            Err(Problem::new("this row has more cells than the header", remedy))
        } else if separator == b';' && has_decimal_comma(&task[1]) {
            let cause = format!("the comma in the answer `{}` may be a decimal point", task[1]);
            Err(Problem::new(
                cause,
                "write it with a point, or save the file with commas between cells",
            ))
        } else {
            add(task)
        };
        outcome.map_err(|problem| located(&row, problem))?;
    }
    Ok(())
}

/// A spreadsheet that parts cells with semicolons also writes 1.5 as 1,5.
fn has_decimal_comma(answer: &str) -> bool {
    let is_digits = |text: &str| text.parse::<u64>().is_ok();
    let parts = answer.trim_start_matches('-').trim_end_matches([' ', '%']).split_once(',');
    parts.is_some_and(|(whole, fraction)| is_digits(&whole.replace('.', "")) && is_digits(fraction))
}
