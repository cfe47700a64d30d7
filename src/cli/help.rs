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
