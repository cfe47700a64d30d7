//! Finds the targets that a text names. An ambiguous name is an error, since a wrong guess would cost a whole build.

use std::collections::BTreeSet;

use regex::Regex;

use super::target_table::{Facts, TABLE};
use super::{Invalid, text};

const OTHER_MAKERS: &str = r"\b(nvidia|geforce|[rg]tx|quadro|tesla|intel|arc|apple)(\b|\d)";
const TOO_OLD: &str = r"\b(r[579] m?\d{3}x?|hd ?\d{4}|hawaii|tonga)\b";

pub fn identify(typed: &str) -> Result<Vec<String>, Invalid> {
    let refuse = |reason: &str| Err(Invalid::new(typed, reason));
    let lower = typed.to_lowercase().replace("(tm)", " ");
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let plain = words.join(" ");

    if words.iter().any(|word| word.starts_with("gfx")) {
        return spelt_out(&lower).ok_or_else(|| {
            Invalid::new(
                typed,
                "a target such as gfx1151, or a family such as gfx110X",
            )
        });
    }
    if matches(OTHER_MAKERS, &plain) {
        return refuse("an AMD GPU, and rocbake builds for no others");
    }
    if matches(TOO_OLD, &plain) {
        return refuse(
            "a GPU that ROCm runs on: it is too old; to build for it with Vulkan, run: rocbake build -p vulkan-only",
        );
    }
    let generation =
        targets_where(|facts| facts.generation.as_deref().map(key) == Some(words.concat()));
    if !generation.is_empty() {
        return Ok(generation);
    }

    // Processors and cards have the same numbers, so a processor's name is never read as a card's.
    let mut found = targets_where(|facts| {
        plain.contains("ryzen") && facts.processors.iter().any(|it| matches(it, &plain))
    });
    if found.is_empty() {
        found = named_in(&words, |facts| &facts.chips);
    }
    if found.is_empty() && !plain.contains("ryzen") {
        found = named_in(&words, |facts| &facts.products);
    }
    let is_a_list = words
        .iter()
        .all(|word| !named_in(&[word], |facts| &facts.products).is_empty());
    match found.len() {
        0 => refuse(&format!("a GPU that rocbake knows; {}", advice(typed))),
        1 => Ok(found),
        _ if is_a_list && found.len() <= words.len() => Ok(found),
        _ => refuse(&format!(
            "one GPU: it could be {}; `rocbake doctor` shows yours",
            found.join(" or ")
        )),
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern)
        .expect("the embedded patterns are valid")
        .is_match(text)
}

fn targets_where(test: impl Fn(&Facts) -> bool) -> Vec<String> {
    let fitting = TABLE.iter().filter(|(_, facts)| test(facts));
    fitting.map(|(target, _)| target.clone()).collect()
}

/// Every `gfx...` in a text, unless one of them is neither a target nor a family.
fn spelt_out(text: &str) -> Option<Vec<String>> {
    let mut targets = Vec::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-') {
        let Some(start) = word.find("gfx") else {
            continue;
        };
        let word = &word[start..];
        let name = word.split('-').next()?;
        let found = match name.strip_suffix('x') {
            Some(stem) => family(word, stem),
            None if is_target(name) => vec![name.to_owned()],
            None => Vec::new(),
        };
        if found.is_empty() {
            return None;
        }
        targets.extend(found);
    }
    // rocminfo names one GPU on several lines.
    targets.dedup();
    Some(targets)
}

/// A major version from 6 on, and then two hex digits.
fn is_target(name: &str) -> bool {
    let digits = name.trim_start_matches("gfx").as_bytes();
    let has_major = matches!(digits, [b'6'..=b'9', _, _] | [b'1'..=b'9', _, _, _]);
    has_major && digits.iter().all(u8::is_ascii_hexdigit)
}

/// The targets of a tarball's family, such as `gfx110x-dgpu`, or else all that differ from `stem` in the last digit.
fn family(name: &str, stem: &str) -> Vec<String> {
    let of_the_tarball = targets_where(|facts| {
        facts
            .families
            .iter()
            .any(|family| family.eq_ignore_ascii_case(name))
    });
    if !of_the_tarball.is_empty() {
        return of_the_tarball;
    }
    let siblings = TABLE
        .keys()
        .filter(|target| target[..target.len() - 1] == *stem);
    siblings.cloned().collect()
}

/// A name without spaces, and without the parts that do not tell one chip from another.
fn key(name: &str) -> String {
    let joined = name.to_lowercase().replace([' ', '+'], "");
    let mut key = joined.as_str();
    for start in ["radeon", "rx"] {
        key = key.strip_prefix(start).unwrap_or(key);
    }
    for end in ["xtx", "xt", "gre"] {
        key = key.strip_suffix(end).unwrap_or(key);
    }
    // Drop "Pro" only before a V. The Pro 5600M needs that word, to be told from the RX 5600M.
    key.strip_prefix("pro")
        .filter(|rest| rest.starts_with('v'))
        .unwrap_or(key)
        .to_owned()
}

/// The targets that have a name among the words. The longest name wins, so "6800 M" is not "6800".
fn named_in(words: &[&str], names: fn(&Facts) -> &Vec<String>) -> Vec<String> {
    const MOST_WORDS: usize = 4;
    let mut found = BTreeSet::new();
    let mut rest = words;
    while !rest.is_empty() {
        let mut taken = 1;
        for length in (1..=rest.len().min(MOST_WORDS)).rev() {
            let wanted = key(&rest[..length].concat());
            let targets =
                targets_where(|facts| names(facts).iter().any(|name| key(name) == wanted));
            if !targets.is_empty() {
                found.extend(targets);
                taken = length;
                break;
            }
        }
        rest = &rest[taken..];
    }
    found.into_iter().collect()
}

/// Advice for an unknown name. Only names without digits are suggested, since a nearly right number is another GPU.
fn advice(typed: &str) -> String {
    let has_number = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    let products = TABLE
        .values()
        .flat_map(|facts| &facts.products)
        .map(String::as_str);
    let near = text::nearest(typed, products.filter(|name| !has_number(name)));
    match near {
        Some(name) if !has_number(typed) && strsim::levenshtein(&key(typed), &key(name)) <= 2 => {
            format!("did you mean `{name}`?")
        }
        _ => {
            "give its target, such as gfx1151, which `rocbake doctor` shows on that machine".into()
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::base::types::{GfxTarget, text};

    fn read(typed: &str) -> String {
        match GfxTarget::parse_list(typed) {
            Ok(targets) => text::join(targets, " "),
            Err(invalid) => invalid.to_string(),
        }
    }

    #[test]
    fn gpus_are_read_as_people_and_tools_name_them() {
        for (typed, expected) in [
            (" GFX1151 ", "gfx1151"),
            ("strix halo", "gfx1151"),
            ("7900xtx", "gfx1100"),
            (
                "RX 580, Radeon RX570 Series, Ryzen 5 3400G",
                "gfx803 gfx803 gfx902",
            ),
            ("Sapphire Pulse RX 6700 XT 12GB", "gfx1031"),
            ("Radeon AI PRO R9700", "gfx1201"),
            (
                "gfx1100;gfx1101 gfx90a, MI300X",
                "gfx1100 gfx1101 gfx90a gfx942",
            ),
            ("7900xtx mi50", "gfx1100 gfx906"),
            ("Radeon 880M", "gfx1150"),
            ("Radeon Pro V620", "gfx1030"),
            ("Radeon Pro W7800", "gfx1100"),
            ("Radeon Pro 5600M, RX 5600M", "gfx1011 gfx1010"),
            ("RX 6800M, RX 6700S, RX 7700S", "gfx1031 gfx1032 gfx1102"),
            ("Ryzen AI 9 HX 370", "gfx1150"),
            ("Ryzen AI Max", "gfx1151"),
            ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "gfx1151"),
            ("Ryzen 9 7900X, Ryzen 7 7700", "gfx1036 gfx1036"),
            (
                "Ryzen 7 7840U, Ryzen 7 5700G, Ryzen 9 7945HX",
                "gfx1103 gfx90c gfx1036",
            ),
            ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103"),
            ("gfx110X-dgpu", "gfx1100 gfx1101 gfx1102"),
            ("RDNA 4", "gfx1200 gfx1201"),
            ("gfx906:sramecc+:xnack-", "gfx906"),
            ("AMD Radeon(TM) 8060S Graphics", "gfx1151"),
            ("AMD Instinct MI60 / MI50", "gfx906"),
            ("  Name:   amdgcn-amd-amdhsa--gfx1100", "gfx1100"),
            (
                "Device 0: AMD Radeon Graphics, gfx1151 (0x1151), VMM: no, Wave Size: 32",
                "gfx1151",
            ),
            (
                "Advanced Micro Devices, Inc. [AMD/ATI] Navi 22 [Radeon RX 6700/6700 XT/6750 XT / 6800M/6850M XT] (rev c1)",
                "gfx1031",
            ),
            ("[AMD/ATI] Strix [Radeon 880M / 890M]", "gfx1150"),
        ] {
            assert_eq!(read(typed), expected, "{typed}");
        }
    }

    #[test]
    fn what_is_not_sure_is_not_guessed() {
        for (typed, expected) in [
            ("Radeon HD 7900", "too old"),
            ("RTX 5070", "not an AMD GPU"),
            ("GeForce GTX 680M", "not an AMD GPU"),
            ("Radeon 840M", "gfx1152 or gfx1153"),
            ("strix hallo", "did you mean `Strix Halo`"),
            ("Ryzen 5 5600", "give its target"),
            ("RX 9080", "give its target"),
            ("Radeon 870M", "give its target"),
            ("AMD Radeon Graphics", "give its target"),
            ("radeon", "give its target"),
            (" ", "give its target"),
            ("gfx115", "not a target"),
            ("gfx1100 gfx11o1", "not a target"),
        ] {
            assert!(read(typed).contains(expected), "{typed}: {}", read(typed));
        }
    }

    #[test]
    fn every_name_in_the_table_leads_to_its_own_target() {
        for (target, facts) in super::TABLE.iter() {
            for name in facts.products.iter().chain(&facts.chips) {
                assert!(read(name).contains(target), "{name}: {}", read(name));
            }
        }
    }
}
