//! A probe as JUnit XML. A region is one test, since a covered region may well have wrong answers.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;

use super::report::Review;
use crate::attest::Verdict;
use crate::cli::runs;
use crate::store::Store;
use crate::support::{Problem, Result, file_problem, printable};

/// Of each region.
const MAX_TASKS_SHOWN: usize = 50;

pub(super) struct Report {
    path: PathBuf,
    file: File,
    cases: Vec<Case>,
}

struct Case {
    suite: String,
    name: String,
    /// `failure`, `error` or `skipped`, or none for a pass.
    element: Option<&'static str>,
    message: String,
    details: Vec<String>,
}

impl Report {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let file = std::fs::create_dir_all(folder).and_then(|()| File::create(path));
        Ok(Self { path: path.into(), file: file.map_err(file_problem(path))?, cases: Vec::new() })
    }

    /// A weak region that does not `count` is reported as skipped.
    pub(super) fn add(
        &mut self,
        reviews: &[Review<'_>],
        store: &Store,
        counts: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for Review { run, regression, .. } in reviews {
            let (plan, verdict, summary) =
                (&run.statement.plan, run.statement.verdict, run.summary);
            let element = match verdict {
                Verdict::Pass | Verdict::Held => None,
                Verdict::Unavailable => Some("error"),
                Verdict::Fail | Verdict::Undecided if counts(&plan.region_id) => Some("failure"),
                Verdict::Fail | Verdict::Undecided => Some("skipped"),
            };
            let (distinct, needs) = (summary.distinct_tasks, plan.rule.threshold);
            let message = format!(
                "{verdict}: {}, over {distinct} distinct tasks; needs {needs}",
                summary.counts
            );
            let answers = store.answers(&plan.run_id)?;
            let missed =
                answers.iter().filter(|answer| runs::is_missed(answer)).take(MAX_TASKS_SHOWN);
            let details =
                regression.iter().cloned().chain(missed.flat_map(runs::explain)).collect();
            let (suite, name) = (plan.agent.id.to_string(), plan.region_id.clone());
            self.cases.push(Case { suite, name, element, message, details });
        }
        Ok(())
    }

    /// `problem` is why the probe as a whole could not be done.
    pub(super) fn finish(mut self, problem: Option<&Problem>) -> Result<()> {
        self.cases.extend(problem.map(|Problem { cause, remedy }| Case {
            suite: "nerve".into(),
            name: "probe".into(),
            element: Some("error"),
            message: cause.clone(),
            details: vec![remedy.clone()],
        }));
        let count =
            |element| self.cases.iter().filter(|case| case.element == Some(element)).count();
        let totals = format!(
            r#"name="nerve probe" tests="{}" failures="{}" errors="{}" skipped="{}""#,
            self.cases.len(),
            count("failure"),
            count("error"),
            count("skipped")
        );
        let cases: String = self.cases.iter().map(Case::to_xml).collect();
        let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
        writeln!(self.file, "{declaration}\n<testsuites {totals}>\n<testsuite {totals}>\n{cases}</testsuite>\n</testsuites>")
            .map_err(file_problem(&self.path))
    }
}

impl Case {
    fn to_xml(&self) -> String {
        let [suite, name, message] = [&self.suite, &self.name, &self.message].map(|own| text(own));
        let details = Vec::from_iter(self.details.iter().map(|line| text(line))).join("\n");
        let inside = match self.element {
            Some(element) => format!(r#"<{element} message="{message}">{details}</{element}>"#),
            None => format!("<system-out>{message}\n{details}</system-out>"),
        };
        format!("<testcase classname=\"{suite}\" name=\"{name}\">{inside}</testcase>\n")
    }
}

/// XML has no way to write a control character, nor these two.
fn text(raw: &str) -> String {
    escape(printable(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into()
}
