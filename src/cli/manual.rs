//! `nerve completions` and `nerve man`, both made from the command line's own definition.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};
use crate::support::{Result, file_problem};

#[derive(clap::Args)]
pub(super) struct Completions {
    shell: Shell,
}

#[derive(clap::Args)]
pub(super) struct Man {
    /// Write a page for every command here, in place of printing nerve(1)
    dir: Option<PathBuf>,
}

pub(super) fn completions(Completions { shell }: Completions) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nerve", &mut script);
    output::file(&String::from_utf8_lossy(&script));
    Ok(())
}

pub(super) fn man(Man { dir }: Man) -> Result<()> {
    if let Some(dir) = dir {
        let written = std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir));
        return written.map_err(file_problem(&dir));
    }
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page).expect("memory takes any text");
    output::file(&String::from_utf8_lossy(&page));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    fn describe(command: &clap::Command, path: &str, page: &mut String) {
        let own = command.get_arguments().filter(|arg| path == "nerve" || !arg.is_global_set());
        let own = Vec::from_iter(own.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help"));
        if path == "nerve" || !command.has_subcommands() {
            let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
            writeln!(
                page,
                "\n## `{usage}`\n\n{}.",
                command.get_about().unwrap().to_string().trim_end_matches('.')
            )
            .unwrap();
            if !own.is_empty() {
                page.push_str("\n| Argument | Meaning |\n|---|---|\n");
            }
            for arg in own {
                let values = Vec::from_iter(
                    arg.get_possible_values().iter().map(|own| format!("`{}`", own.get_name())),
                );
                let values = (arg.get_action().takes_values() && !values.is_empty())
                    .then(|| values.join(", "));
                let default =
                    arg.get_default_values().first().filter(|_| arg.get_action().takes_values());
                let words = [
                    arg.get_help().map(ToString::to_string),
                    values,
                    default.map(|own| format!("`{}` by default", own.display())),
                ];
                let row =
                    [format!("`{arg}`"), Vec::from_iter(words.into_iter().flatten()).join("; ")];
                writeln!(page, "| {} |", row.map(|cell| cell.replace('|', "\\|")).join(" | "))
                    .unwrap();
            }
        }
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            describe(inner, &format!("{path} {}", inner.get_name()), page);
        }
    }

    #[test]
    fn every_command_in_the_manual_is_one_that_it_takes() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|own| own.unwrap().path());
        let pages = pages.chain([root.join("README.md")]).flat_map(std::fs::read_to_string);
        let [blocks, lines, words] =
            [r"(?s)```sh\n.*?```", r"(?m)(^|\| |\$\()(nerve [^#>&|)\n]*)", r#""[^"]*"|\S+"#]
                .map(|pattern| regex::Regex::new(pattern).unwrap());
        let (manual, mut count) = (String::from_iter(pages), 0);
        for line in blocks.find_iter(&manual).flat_map(|block| lines.captures_iter(block.as_str()))
        {
            let words = words.find_iter(&line[2]).map(|word| word.as_str());
            Cli::command()
                .try_get_matches_from(words)
                .unwrap_or_else(|own| panic!("{}: {own}", &line[2]));
            count += 1;
        }
        assert!(count > 40, "{count}");
    }

    /// `INSTA_UPDATE=always` writes the page anew.
    #[test]
    fn the_reference_of_commands_is_what_the_command_line_takes() {
        let (mut command, path) =
            (Cli::command(), concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md"));
        let mut page = "# Commands\n\nThis page is made from the command line's definition. [reference.md](reference.md) has exit codes and JSON output.\n".to_owned();
        command.build();
        describe(&command, "nerve", &mut page);
        if std::env::var("INSTA_UPDATE").is_ok_and(|when| when == "always") {
            std::fs::write(path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "run this test with INSTA_UPDATE=always"
        );
    }
}
