//! Turns a guide's commands into a recipe's values, and notes what has no place in one.

use std::sync::LazyLock;

use regex::Regex;
use toml_edit::{Array, Value};

use super::render::Setting;
use super::script::{self, Command};
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::file_name;
use crate::base::types::{Backend, GfxTarget, GitRef, SourceRequest, redact};
use crate::build::pipeline::plan::{advice_on_dead, is_run_time_variable, reserved};
use crate::build::recipe::{Flags, cmake_option};
use crate::build::source::rocwmma;
use crate::build::toolchain::elf::numbers_of;

const DONE_BY_ROCBAKE: &str = "rocbake sees to that itself";
const NOT_FROM_THE_SHELL: &str =
    "a build takes nothing from the shell; rocbake sets the compiler's variables itself";
const ANOTHER_PROJECT: &str =
    "that is for another project than llama.cpp, which rocbake does not build";
const MAYBE_A_FORK: &str = "that looks like another project; if it is a fork of llama.cpp, name it as `repo` under [source]";
const NEEDS_A_SHELL: &str = "its value is known only to the shell that runs it";

/// TheRock's tarballs start at this version. Older ones came only as packages.
const OLDEST_TARBALL: &str = "7.9.0";

static ROCM_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"(?i:(?:rocm|therock)_(?:ver|version|release)=)|therock-dist-linux-\S+?-|rocm/dev-\S+:|/opt/rocm-";
    Regex::new(&format!(
        r"(?:{before})(\d+\.\d+(?:\.\d+(?:(?:a|rc)\d+)?)?)"
    ))
    .expect("the pattern is valid")
});

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum GuideError {
    #[error("that text holds no cmake command with a -D option")]
    #[diagnostic(help(
        "give the guide's whole line in single quotes, or paste it into `rocbake init --from-cmake -`"
    ))]
    NoCmake,

    #[error("a quote is not closed in this line:\n{0}")]
    #[diagnostic(help("copy the guide's command again, to its end"))]
    UnclosedQuote(String),
}

impl Problem for GuideError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

#[derive(serde::Serialize)]
pub struct Dropped {
    pub what: String,
    pub why: String,
}

#[derive(Default)]
struct Translation {
    settings: Vec<Setting>,
    dropped: Vec<Dropped>,
    has_options: bool,
    /// Whether the guide turns HIP on or off. `None` if it does neither.
    hip: Option<bool>,
    vulkan: bool,
    /// The first version of ROCm that it names.
    rocm: Option<String>,
    /// Whether some command of the guide has an option that only llama.cpp takes.
    names_llama_cpps_options: bool,
    /// The project that the guide has last cloned, or gone into.
    project: Project,
}

#[derive(Default, PartialEq)]
enum Project {
    #[default]
    LlamaCpp,
    /// Another program that is built on ggml, and so has the same options.
    Sibling,
    Other,
}

impl Project {
    fn named_in(line: &str) -> Option<Self> {
        let letters = line.to_lowercase().replace(['.', '-', '_'], "");
        let has = |name| letters.contains(name);
        if has("whispercpp") || has("stablediffusioncpp") {
            Some(Self::Sibling)
        } else if has("llamaswap") || has("rocwmma") && !has("llama") {
            Some(Self::Other)
        } else {
            has("llama").then_some(Self::LlamaCpp)
        }
    }
}

/// Any `targets` replace the guide's.
pub fn translate(commands: &str, targets: &[GfxTarget]) -> Result<(Vec<Setting>, Vec<Dropped>)> {
    let parsed = script::commands(commands)?;
    let mut translation = Translation {
        names_llama_cpps_options: parsed.iter().flatten().any(has_an_option_of_llama_cpp),
        ..Translation::default()
    };
    for command in parsed {
        match command {
            Ok(command) => translation.command(&command),
            Err(line) if line.contains(" -D") => {
                return Err(GuideError::UnclosedQuote(redact(&line).into_owned()).into());
            }
            Err(line) if is_prose(&line) => {}
            Err(line) => translation.drop(&line, "it is no shell command: a quote is not closed"),
        }
    }
    if !translation.has_options {
        return Err(GuideError::NoCmake.into());
    }
    // Do not report a variable that the guide itself uses, since its value was filled into the commands.
    let is_used = |name: &str| {
        commands.contains(&format!("${name}")) || commands.contains(&format!("${{{name}"))
    };
    translation
        .dropped
        .retain(|it| it.why != NOT_FROM_THE_SHELL || !is_used(&it.what));
    translation.set_rocm();
    translation.set_backends();
    if !targets.is_empty() {
        translation.set_targets(targets);
    }
    Ok((translation.settings, translation.dropped))
}

fn is_cmake(program: &str) -> bool {
    file_name(program.as_ref()) == "cmake"
}

fn has_an_option_of_llama_cpp(command: &Command) -> bool {
    let mut names = command
        .words
        .iter()
        .map(|word| word.trim_start_matches("-D"));
    names.any(|name| name.starts_with("GGML_") || name.starts_with("LLAMA_"))
}

/// Whether a line is prose. A command starts with a small letter or a path, and does not end like a sentence.
fn is_prose(line: &str) -> bool {
    let starts_as_a_command =
        line.starts_with(|c: char| c.is_ascii_lowercase() || "./~$".contains(c));
    let before_the_end = line.strip_suffix(['.', ':', '!', '?']);
    !starts_as_a_command || before_the_end.is_some_and(|text| text.ends_with(char::is_alphabetic))
}

impl Translation {
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.push(Setting::new(key, value));
    }

    fn set_targets(&mut self, targets: &[GfxTarget]) {
        self.set(
            "targets",
            Array::from_iter(targets.iter().map(ToString::to_string)),
        );
    }

    /// Notes the first ROCm version that the guide names. Returns whether `text` names a version.
    fn note_rocm_in(&mut self, text: &str) -> bool {
        let version = ROCM_VERSION.captures(text).map(|found| found[1].to_owned());
        self.rocm = self.rocm.take().or(version.clone());
        version.is_some()
    }

    fn set_rocm(&mut self) {
        let is_without_hip = self.hip == Some(false) || (self.hip.is_none() && self.vulkan);
        if is_without_hip {
            return;
        }
        let Some(version) = self.rocm.take() else {
            return;
        };
        if numbers_of(&version)[..] < numbers_of(OLDEST_TARBALL)[..2] {
            self.drop(
                &format!("ROCm {version}"),
                "AMD has no tarball of that version, so the newest is taken",
            );
        } else {
            self.set("toolchain.version", version);
        }
    }

    /// A guide that names no back end gets the one that suits the GPU.
    fn set_backends(&mut self) {
        let names: &[&str] = match (self.hip, self.vulkan) {
            (Some(true), true) => &["hip", "vulkan"],
            (Some(false) | None, true) => &["vulkan"],
            (Some(false), false) => &[],
            (Some(true) | None, false) => return,
        };
        self.set("backends", Array::from_iter(names.iter().copied()));
    }

    fn drop(&mut self, what: &str, why: &str) {
        self.dropped.push(Dropped {
            what: redact(what).into_owned(),
            why: why.to_owned(),
        });
    }

    fn command(&mut self, command: &Command) {
        for (name, value) in &command.variables {
            if !self.note_rocm_in(&format!("{name}={value}")) {
                self.variable(name, value);
            }
        }
        let line = command.words.join(" ");
        self.note_rocm_in(&line);
        let words: Vec<_> = command.words.iter().map(String::as_str).collect();
        self.note_the_project(&words, &line);
        let is_for_another_project = if self.names_llama_cpps_options {
            !has_an_option_of_llama_cpp(command) || self.project == Project::Sibling
        } else {
            self.project != Project::LlamaCpp
        };
        match words[..] {
            [] => {}
            [_, "--build" | "--install", ..]
            | ["make" | "ninja" | "tee" | "cd" | "mkdir" | "rm", ..] => {
                self.drop(&line, DONE_BY_ROCBAKE)
            }
            [program, ..] if is_cmake(program) && is_for_another_project => {
                self.drop(&line, ANOTHER_PROJECT)
            }
            [program, ..] if is_cmake(program) => self.cmake(&words[1..]),
            [first, ..] if first.starts_with("-D") => self.cmake(&words),
            ["git", "clone", ..] if Project::named_in(&line).is_none() => {
                self.drop(&line, MAYBE_A_FORK)
            }
            ["git", ..] if self.project != Project::LlamaCpp => self.drop(&line, ANOTHER_PROJECT),
            ["git", "clone", ..] => self.clone_of(&words[2..]),
            ["git", "checkout" | "switch", name] if name.parse::<GitRef>().is_ok() => {
                self.set("source.ref", name)
            }
            ["git", "apply" | "am", ..] | ["patch", ..] => {
                self.drop(&line, "name that file under `patches` in the recipe")
            }
            _ if is_prose(&line) => {}
            _ => self.drop(&line, "it is no cmake command"),
        }
    }

    fn note_the_project(&mut self, words: &[&str], line: &str) {
        match (words, Project::named_in(line)) {
            (["git", "clone", ..], named) => self.project = named.unwrap_or(Project::Other),
            (["cd", ..], Some(named)) => self.project = named,
            _ => {}
        }
    }

    fn variable(&mut self, name: &str, value: &str) {
        if name == "HSA_OVERRIDE_GFX_VERSION" {
            self.drop(
                name,
                "rocbake builds for your real GPU, so it needs no disguise",
            );
        } else if name == "ROCBLAS_USE_HIPBLASLT" {
            self.drop(name, "it gains nothing, and fills the log with errors");
        } else if let Some(why) = advice_on_dead(name) {
            self.drop(name, why);
        } else if !is_run_time_variable(name) {
            self.drop(name, NOT_FROM_THE_SHELL);
        } else if script::is_unknown(value) {
            self.drop(name, NEEDS_A_SHELL);
        } else {
            self.set(&format!("env.{name}"), value);
        }
    }

    fn clone_of(&mut self, words: &[&str]) {
        let address = words
            .iter()
            .find(|word| word.contains("://") || word.starts_with("git@"));
        if let Some(repo) = address.and_then(|word| word.parse().ok())
            && !SourceRequest::is_upstream(&repo)
        {
            self.set("source.repo", repo.to_string());
            self.set("source.ref", "HEAD");
        }
        for pair in words.windows(2) {
            if let ["-b" | "--branch", name] = pair
                && name.parse::<GitRef>().is_ok()
            {
                self.set("source.ref", *name);
            }
        }
    }

    fn cmake(&mut self, words: &[&str]) {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            match word {
                "-D" => self.option(words.next().unwrap_or_default()),
                "-S" | "-B" | "-G" => self.drop(
                    &format!("{word} {}", words.next().unwrap_or_default()),
                    DONE_BY_ROCBAKE,
                ),
                "--preset" => self.drop(
                    &format!("{word} {}", words.next().unwrap_or_default()),
                    "copy that preset's options under [cmake]",
                ),
                _ => match word.strip_prefix("-D") {
                    Some(option) => self.option(option),
                    None => self.drop(word, DONE_BY_ROCBAKE),
                },
            }
        }
    }

    fn option(&mut self, option: &str) {
        self.has_options = true;
        let (name, value) = option.split_once('=').unwrap_or((option, "ON"));
        let name = name.split(':').next().unwrap_or_default();
        if let Err(why) = self.take_option(name, value) {
            self.drop(&format!("-D{option}"), &why);
        }
    }

    /// The error says why the option is dropped.
    fn take_option(&mut self, name: &str, value: &str) -> Result<(), String> {
        const ROCMS_PLACES: [&str; 7] = [
            "ROCM",
            "HIP_PATH",
            "HIP_ROOT",
            "HIP_PLATFORM",
            "CMAKE_PREFIX_PATH",
            "CMAKE_INSTALL",
            "CMAKE_SKIP_",
        ];
        if name.starts_with("CMAKE_") && name.ends_with("_FLAGS") {
            self.take_flags(name, value);
            return Ok(());
        }
        let (name, value) = cmake_option(name, value).map_err(|invalid| invalid.to_string())?;
        let is_on = value == "ON" || value == "1";
        let is_a_place = ROCMS_PLACES.iter().any(|start| name.starts_with(start))
            || name.starts_with("Vulkan_")
            || (name.ends_with("_DIR") && value.contains("rocm"));
        if matches!(name.as_str(), "GGML_HIP" | "GGML_HIPBLAS" | "LLAMA_HIPBLAS") {
            self.hip = Some(is_on);
        }
        match name.as_str() {
            "GGML_HIP" => return Err(DONE_BY_ROCBAKE.into()),
            Backend::VULKAN_OPTION | "LLAMA_VULKAN" => self.vulkan = is_on,
            "GPU_TARGETS" | "AMDGPU_TARGETS" | "CMAKE_HIP_ARCHITECTURES" => {
                let targets = GfxTarget::parse_list(&value).map_err(
                    |_| "it names no GPU, so rocbake will build for the one that it finds",
                )?;
                self.set_targets(&targets);
            }
            rocwmma::OPTION => self.set("rocwmma", is_on),
            "CMAKE_BUILD_TYPE" if value == "Release" => return Err("that is the default".into()),
            _ if is_a_place => return Err(DONE_BY_ROCBAKE.into()),
            _ if is_run_time_variable(&name) && value == "OFF" => {
                return Err("that is the default".into());
            }
            _ if is_run_time_variable(&name) => {
                self.variable(&name, if is_on { "1" } else { &value })
            }
            _ => {
                if let Some(why) = reserved(&name).or(advice_on_dead(&name)) {
                    return Err(why.into());
                }
                if script::is_unknown(&value) {
                    return Err(NEEDS_A_SHELL.into());
                }
                let value = match value.as_str() {
                    "ON" | "OFF" => Value::from(is_on),
                    text => text.into(),
                };
                self.set(&format!("cmake.{name}"), value);
            }
        }
        Ok(())
    }

    /// Keeps the flags that name no path of the guide's machine.
    fn take_flags(&mut self, name: &str, flags: &str) {
        let flags = flags.replace("-I ", "-I").replace("-isystem ", "-isystem");
        let mut kept = Vec::new();
        for flag in flags.split_whitespace() {
            if flag.contains('/') || flag.parse::<Flags>().is_err() {
                self.drop(
                    &format!("{flag} in {name}"),
                    "rocbake finds ROCm's and rocWMMA's folders itself",
                );
            } else {
                kept.push(flag);
            }
        }
        match name {
            _ if kept.is_empty() => {}
            "CMAKE_HIP_FLAGS" => self.set("build.hip_flags", Array::from_iter(kept)),
            _ => self.set(&format!("cmake.{name}"), kept.join(" ")),
        }
    }
}
