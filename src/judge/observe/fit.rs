//! Fits the server's flags to another of llama.cpp's programs.
//!
//! The other programs take fewer flags, spell some differently, and change with each release.
//! So rocbake reads each program's `--help`.

use crate::base::flags::{self, Argument, ServerArgs};
use crate::server::help::Help;

/// These say by hand which weights go where. llama-server then does not fit the model by itself.
pub const PLACEMENT: [&str; 6] = [
    "--gpu-layers",
    "--cpu-moe",
    "--n-cpu-moe",
    "--n-cpu-ffn",
    "--override-tensor",
    "--tensor-split",
];
/// These would fetch another model than the one that is measured.
const OTHER_MODEL: [&str; 4] = ["--hf-repo", "--hf-file", "--model-url", "--docker-repo"];
/// More layers than any model has.
const ALL_LAYERS: &str = "999";

/// Keeps the flags that the program takes, in its own spelling.
pub fn fit(arguments: &ServerArgs, help: &Help) -> ServerArgs {
    let mut words = Vec::new();
    for argument in arguments.iter() {
        if OTHER_MODEL.iter().any(|flag| argument.is(flag)) {
            continue;
        }
        words.extend(respell(argument, help).unwrap_or_default());
    }
    ServerArgs::parse(&words)
}

/// A flag and its values as this program wants them, if it takes them at all.
fn respell(argument: &Argument, help: &Help) -> Option<Vec<String>> {
    let name = flags::with_hyphens(&argument.flag);
    let mut words = vec![name.as_str()];
    words.extend(argument.values.iter().map(String::as_str));
    let takes = |form: &str| help.shows(&name, form);
    let counts_layers = help.shows("-ngl", "<n>");
    let spellings: &[&[&str]] = match words[..] {
        ["--no-mmap"] => &[&["--no-mmap"], &["--load-mode", "none"], &["-mmp", "0"]],
        [flag] if argument.is("--cpu-moe") => &[&[flag], &["--n-cpu-moe", ALL_LAYERS]],
        [_, "all" | "auto"] if argument.is("-ngl") && counts_layers => &[&["-ngl", ALL_LAYERS]],
        [flag, count] if argument.is("-ngl") => &[&[flag, count], &["-ngl", count]],
        [flag, "off"] if takes("<0|1>") => &[&[flag, "0"]],
        [flag] | [flag, "on" | "auto"] if takes("<0|1>") => &[&[flag, "1"]],
        // To llama-bench a comma separates tests, so its lists have other separators.
        [flag, list] if takes("0/") => &[&[flag, &list.replace(',', "/")]],
        [flag, list] if takes(";...") => &[&[flag, &list.replace(',', ";")]],
        // llama-bench takes one margin for all devices.
        [flag, margins] if takes("<MiB>") => &[&[flag, margins.split(',').next()?]],
        _ => &[&words],
    };
    let known = spellings
        .iter()
        .find(|spelling| help.may_take(spelling[0]))?;
    Some(known.iter().map(|word| (*word).to_owned()).collect())
}
