//! The first page of `--help`, and the man pages.

use std::path::Path;

use clap::Command;
use clap::builder::Styles;

use crate::base::error::Result;

/// clap can put flags under headings, but not commands.
const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Every day",
        &["build", "service", "status", "models", "upgrade", "run"],
    ),
    (
        "When something is wrong",
        &[
            "doctor",
            "explain",
            "troubleshoot",
            "rollback",
            "check",
            "bisect",
        ],
    ),
    (
        "Several builds",
        &["list", "use", "show", "diff", "compare", "tune", "verify"],
    ),
    ("Several machines", &["publish", "follow", "bundle"]),
    (
        "Upkeep",
        &["schedule", "nightly", "gc", "toolchains", "uninstall"],
    ),
    (
        "Recipes and scripts",
        &[
            "init",
            "recipes",
            "plan",
            "fetch",
            "update",
            "env",
            "completions",
        ],
    ),
];

pub fn grouped(cli: Command) -> Command {
    let styles = Styles::default();
    let heading_style = styles.get_header();
    let name_style = styles.get_literal();
    let mut commands = String::new();
    for (heading, names) in GROUPS {
        commands += &format!("{heading_style}{heading}:{heading_style:#}\n");
        for name in names {
            let about = cli
                .find_subcommand(name)
                .and_then(Command::get_about)
                .cloned();
            commands += &format!(
                "  {name_style}{name:12}{name_style:#} {}\n",
                about.unwrap_or_default()
            );
        }
        commands += "\n";
    }
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{commands}{heading_style}Options:{heading_style:#}\n{{options}}{{after-help}}"
    ))
}

pub fn write_man_pages(cli: Command, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    Ok(clap_mangen::generate_to(cli, folder)?)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// The help of a command, and then that of each command inside it.
    fn section(command: &clap::Command, name: &str) -> String {
        let mut shown = command
            .clone()
            .bin_name(name)
            .term_width(80)
            .disable_help_flag(true)
            .disable_help_subcommand(true);
        let help = shown.render_help().to_string();
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        let mut text = format!("\n### {name}\n\n```text\n{}\n```\n", lines.join("\n"));
        for inner in command.get_subcommands() {
            text += &section(inner, &format!("{name} {}", inner.get_name()));
        }
        text
    }

    #[test]
    fn the_reference_has_every_command() {
        let cli = crate::cli::Cli::command();
        let mut page = "# Commands\n\n\
            This page is made from rocbake's own `--help`. Every command also takes `--json`, `-q` and `-v`.\n\
            [Concepts](../concepts/builds.md#what-a-command-means) says what `RECIPE` and `BUILD` may be.\n"
            .to_owned();
        for (heading, names) in super::GROUPS {
            page += &format!("\n## {heading}\n");
            for name in names {
                page += &section(
                    cli.find_subcommand(name).unwrap(),
                    &format!("rocbake {name}"),
                );
            }
        }
        crate::assert_page("reference/commands.md", &page);
    }

    #[test]
    fn every_command_is_in_one_group_and_fits_its_line() {
        let cli = crate::cli::Cli::command();
        let shown = cli
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut names = Vec::new();
        for command in shown {
            assert!(
                command.get_about().unwrap().to_string().len() <= 65,
                "{command}"
            );
            names.push(command.get_name());
        }
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        names.sort();
        grouped.sort();
        assert_eq!(names, grouped);
    }
}
