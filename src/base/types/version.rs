//! ROCm versions, and the ways to ask for one.

use std::{fmt, str::FromStr};

use jiff::civil::Date;
use serde::Deserialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Invalid, text::made_of};

/// A ROCm version, in the order of PEP 440.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct RocmVersion {
    release: [u32; 3],
    stage: ReleaseStage,
    local: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReleaseStage {
    Dev(u32),
    Alpha(u32),
    Candidate(u32),
    Final,
}

/// Listed from the least to the most preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Nightly,
    Candidate,
    Stable,
}

impl RocmVersion {
    /// The day of a nightly. Until October 2025 those were named `rc` and a date.
    pub fn date(&self) -> Option<Date> {
        let (ReleaseStage::Alpha(stamp) | ReleaseStage::Candidate(stamp)) = self.stage else {
            return None;
        };
        stamp.to_string().parse().ok()
    }

    /// `None` for a development or one-off build, which is picked only by its exact version.
    pub fn channel(&self) -> Option<Channel> {
        match self.stage {
            _ if self.local.is_some() => None,
            _ if self.date().is_some() => Some(Channel::Nightly),
            ReleaseStage::Candidate(_) => Some(Channel::Candidate),
            ReleaseStage::Final => Some(Channel::Stable),
            ReleaseStage::Alpha(_) | ReleaseStage::Dev(_) => None,
        }
    }

    pub fn is_in(&self, series: &[u32]) -> bool {
        self.release.starts_with(series)
    }
}

fn number(text: &str) -> Option<u32> {
    // `str::parse` would also accept a leading `+`.
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

fn numbers(text: &str) -> Option<Vec<u32>> {
    text.split('.').map(number).collect()
}

fn parse_version(text: &str) -> Option<RocmVersion> {
    let (public, local) = match text.split_once('+') {
        Some((_, local)) if local.is_empty() || !made_of(local, ".") => return None,
        Some((public, local)) => (public, Some(local.to_owned())),
        None => (text, None),
    };
    let (release, stage) = split_stage(public)?;
    Some(RocmVersion {
        release: numbers(release)?.try_into().ok()?,
        stage,
        local,
    })
}

/// Splits `7.10.0rc2` into `7.10.0` and its stage.
fn split_stage(version: &str) -> Option<(&str, ReleaseStage)> {
    if let Some((release, n)) = version.split_once(".dev") {
        Some((release, ReleaseStage::Dev(number(n)?)))
    } else if let Some((release, n)) = version.split_once("rc") {
        Some((release, ReleaseStage::Candidate(number(n)?)))
    } else if let Some((release, n)) = version.split_once('a') {
        Some((release, ReleaseStage::Alpha(number(n)?)))
    } else {
        Some((version, ReleaseStage::Final))
    }
}

impl FromStr for RocmVersion {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let expected = "a ROCm version such as 10.2.0 or 7.10.0a20251017";
        parse_version(text).ok_or_else(|| Invalid::new(text, expected))
    }
}

impl fmt::Display for RocmVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.release;
        write!(f, "{major}.{minor}.{patch}")?;
        match self.stage {
            ReleaseStage::Dev(n) => write!(f, ".dev{n}")?,
            ReleaseStage::Alpha(n) => write!(f, "a{n}")?,
            ReleaseStage::Candidate(n) => write!(f, "rc{n}")?,
            ReleaseStage::Final => {}
        }
        if let Some(local) = &self.local {
            write!(f, "+{local}")?;
        }
        Ok(())
    }
}

/// What `toolchain.version` may say.
#[derive(Debug, Clone, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub enum VersionRequest {
    Stable,
    Nightly,
    Series(Vec<u32>),
    Exact(RocmVersion),
}

impl VersionRequest {
    pub fn accepts(&self, version: &RocmVersion) -> bool {
        match self {
            Self::Stable => version.channel() == Some(Channel::Stable),
            Self::Nightly => version.channel() == Some(Channel::Nightly),
            Self::Series(series) => version.channel().is_some() && version.is_in(series),
            Self::Exact(exact) => exact == version,
        }
    }
}

impl FromStr for VersionRequest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        const EXPECTED: &str =
            r#"a ROCm version: use "stable", "nightly", a series like "10.1", or "10.1.0""#;
        let lower = text.trim().to_lowercase();
        if let Some(series) = numbers(&lower)
            && series.len() < 3
        {
            return Ok(Self::Series(series));
        }
        match lower.as_str() {
            "stable" => Ok(Self::Stable),
            "nightly" => Ok(Self::Nightly),
            other => match (parse_version(other), version_meant_by(other)) {
                (Some(version), _) if version.release[2] < HIPS_BUILD_NUMBERS => {
                    Ok(Self::Exact(version))
                }
                (_, Some(meant)) => Err(Invalid::new(
                    text,
                    format!("a ROCm version; did you mean `{meant}`?"),
                )),
                (_, None) => Err(Invalid::new(text, EXPECTED)),
            },
        }
    }
}

/// hipcc prints a version whose third number is at least this.
const HIPS_BUILD_NUMBERS: u32 = 1000;

/// The ROCm that a tool's output, such as `HIP version: 7.14.60850-1a2b3c` or `rocm-7.14.1`, stands for.
fn version_meant_by(text: &str) -> Option<String> {
    let mut words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    Some(
        match words.find_map(|word| numbers(word).filter(|parts| parts.len() > 1))?[..] {
            // ROCm went from 7.14 to 10.0, and HIP went on counting.
            [7, 15, build] if build >= HIPS_BUILD_NUMBERS => "10.0.0".into(),
            [major, minor, build] if build >= HIPS_BUILD_NUMBERS => format!("{major}.{minor}.0"),
            [major, minor, patch, ..] => format!("{major}.{minor}.{patch}"),
            ref series => super::text::join(series, "."),
        },
    )
}

impl fmt::Display for VersionRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stable => f.write_str("stable"),
            Self::Nightly => f.write_str("nightly"),
            Self::Series(series) => f.write_str(&super::text::join(series, ".")),
            Self::Exact(version) => version.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// In ascending order.
    const SUFFIXES: [&str; 8] = [
        ".dev0+abc",
        "a20251017",
        "a20261013",
        "a20261013+bkc.20261019",
        "rc0",
        "rc10",
        "rc20251008",
        "",
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn versions_order_by_number_then_stage(
            a in (7..12u32, 8..11u32, 0..2u32, 0..SUFFIXES.len()),
            b in (7..12u32, 8..11u32, 0..2u32, 0..SUFFIXES.len()),
        ) {
            let [first, second] = [a, b].map(|(x, y, z, stage)| format!("{x}.{y}.{z}{}", SUFFIXES[stage]));
            let version: RocmVersion = first.parse().unwrap();
            prop_assert_eq!(version.cmp(&second.parse().unwrap()), a.cmp(&b));
            prop_assert_eq!(version.to_string(), first);
        }
    }

    #[test]
    fn an_rc_with_a_date_is_a_nightly_and_one_offs_have_no_channel() {
        let channel = |text: &str| text.parse::<RocmVersion>().unwrap().channel();
        assert_eq!(channel("7.9.0rc20251008"), Some(Channel::Nightly));
        assert_eq!(channel("10.2.0rc0"), Some(Channel::Candidate));
        assert_eq!(channel("10.2.0a20261013+bkc.20261019"), None);
        assert_eq!(channel("7.11.0.dev0+0a1b"), None);
    }
}
