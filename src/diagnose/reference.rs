//! Makes the manual's list of findings from the rules, and keeps it complete.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::base::host::files_below;

/// The findings that are made by code, and not by a rule in a file.
const OF_THE_CODE: [(&str, &str); 29] = [
    (
        "780m-hang",
        "A Radeon 780M can hang under ROCm. `doctor -v` gives a kernel setting that cured it for one user.",
    ),
    ("blas-kernels", "This ROCm has no BLAS kernels for the GPU."),
    (
        "build-gpu",
        "The current build is for another GPU, or does not find this one.",
    ),
    (
        "distro-hip",
        "The distribution's old HIP headers are installed. They disturb only a build by hand.",
    ),
    (
        "gfx-override",
        "`HSA_OVERRIDE_GFX_VERSION` is set, which makes the GPU pose as another.",
    ),
    (
        "gtt-size",
        "How much of the machine's memory an integrated GPU can use.",
    ),
    (
        "job-timeout",
        "Linux 7 resets the GPU when one job takes over 2 s, which Vulkan passes at a long context.",
    ),
    (
        "journal",
        "You may not read the service's log, so the watch sees less.",
    ),
    (
        "kfd-access",
        "Whether the GPU's devices exist, and you may open them.",
    ),
    ("last-night", "How the last upgrade went."),
    ("model-size", "The model does not fit into the GPU."),
    ("nix-ld", "NixOS needs nix-ld to run AMD's programs."),
    (
        "no-device",
        "The kernel lists no AMD GPU. On WSL2, Windows names none that rocbake knows.",
    ),
    (
        "no-https",
        "OpenSSL's headers are missing, so the build's `-hf` cannot download.",
    ),
    (
        "not-switched",
        "The build was made but is not in use, since it does not suit this GPU or was held.",
    ),
    (
        "peer-copy",
        "With two cards, some boards turn the output into gibberish. `-p no-peer-copy` cures that.",
    ),
    (
        "power-down",
        "Linux powers down an idle Radeon that has no screen. `doctor` gives a rule that keeps it on.",
    ),
    (
        "rocwmma-source",
        "The newest llama.cpp has no rocWMMA, so the last source with it is built.",
    ),
    (
        "service",
        "Whether a service runs, is failing or stuck, or has had incidents.",
    ),
    (
        "stale-env",
        "A variable such as `HIP_PATH` or `ROCM_PATH` names a missing or a second ROCm. It disturbs only a build by hand.",
    ),
    (
        "store",
        "Whether the builds, their ROCm and their sources are whole.",
    ),
    (
        "strix-firmware",
        "Strix Halo's MES firmware 0x83 hangs. Update linux-firmware, and restart.",
    ),
    (
        "strix-kernel",
        "Strix Halo hangs on an old kernel. Update it, and restart.",
    ),
    (
        "timer",
        "The timer cannot do its work, or no night has run for 40 hours.",
    ),
    (
        "tools",
        "Whether the build tools are installed, and the disk and the memory are enough.",
    ),
    (
        "unified-memory",
        "`GGML_CUDA_ENABLE_UNIFIED_MEMORY` is set, to any value. It garbles some models on Strix Halo.",
    ),
    (
        "vulkan",
        "Whether Vulkan's loader and Mesa's driver are installed.",
    ),
    ("watch", "Nothing watches a service."),
    ("wsl", "What WSL2 needs to reach the GPU."),
];

#[derive(Deserialize)]
struct File {
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: String,
    cause: String,
    fix: String,
    build_with: Option<String>,
}

/// One row for each id, with each of its causes.
fn table(rules: &str) -> String {
    let placeholder = Regex::new(r"\$(\w+)").unwrap();
    let mut rows: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for rule in toml::from_str::<File>(rules).unwrap().rule {
        let mut fix = rule
            .fix
            .replace("{install}", "rocbake names the packages to install.");
        if let Some(flags) = rule.build_with {
            fix += &format!(", run `rocbake build current {flags}`.");
        }
        let text = format!("{} **Fix:** {fix}", rule.cause);
        let text = placeholder.replace_all(&text, |found: &Captures<'_>| found[1].to_uppercase());
        rows.entry(rule.id)
            .or_default()
            .push(text.replace('|', "\\|"));
    }
    let rows = rows
        .iter()
        .map(|(id, texts)| format!("| `{id}` | {} |\n", texts.join("<br><br>")));
    format!(
        "| id | cause and fix |\n| --- | --- |\n{}",
        String::from_iter(rows)
    )
}

#[test]
fn the_reference_has_every_finding() {
    let of_the_code = OF_THE_CODE.map(|(id, meaning)| format!("| `{id}` | {meaning} |\n"));
    let page = format!(
        "# Findings\n\n\
         `doctor`, `explain` and warnings name what they find by these ids. This page is made from rocbake's own rules.\n\
         A word in capitals, such as NAME, stands for something in your log.\n\n\
         ## Of the machine and the store\n\n| id | is about |\n| --- | --- |\n{}\n\
         ## Of the versions that are about to be built\n\n{}\n\
         ## In a log: builds, ROCm and the GPU\n\n{}\n\
         ## In a log: models, flags and requests\n\n{}",
        of_the_code.concat(),
        table(include_str!("version_rules.toml")),
        table(include_str!("log_rules.toml")),
        table(include_str!("model_rules.toml")),
    );
    crate::assert_page("reference/findings.md", &page);
}

#[test]
fn each_id_in_the_code_is_described() {
    let id = Regex::new(
        r#"(?:Finding::new\(|Warning::known\(|\bok\(|const ID: &str =)\s*"([a-z0-9-]+)""#,
    )
    .unwrap();
    let mut in_the_code = BTreeSet::new();
    for file in files_below(concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref()) {
        let text = std::fs::read_to_string(file).unwrap();
        in_the_code.extend(id.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    assert_eq!(Vec::from_iter(in_the_code), OF_THE_CODE.map(|(id, _)| id));
}
