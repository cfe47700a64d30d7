//! What a patch set says of itself: in `release.json`, and in the `base-commit:` line that `git format-patch` can
//! write.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde::Deserialize;

use super::series::PatchFile;
use crate::base::host::file_name;
use crate::base::types::{GitId, GitRef, Sha256};
use crate::build::recipe::patches::is_a_cover_letter;

pub const FILE: &str = "release.json";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Release {
    #[serde(rename = "release")]
    name: Option<String>,
    pub base: Option<GitRef>,
    pub tree: Option<GitId>,
    patches: Option<BTreeMap<String, Sha256>>,
}

impl Release {
    pub fn parse(content: &[u8]) -> Result<Self, String> {
        let (text, ..) = encoding_rs::UTF_8.decode(content);
        serde_json::from_str(&text).map_err(|error| format!("its {FILE} cannot be read: {error}"))
    }

    /// The name in a form that is fit to print.
    pub fn name(&self) -> Option<String> {
        let name = self.name.as_ref()?.replace(char::is_control, "?");
        Some(format!("{name:.40}"))
    }

    pub fn lists_any_of(&self, files: &[PatchFile]) -> bool {
        let hashes = self.hashes().unwrap_or_default();
        files.iter().any(|file| hashes.contains_key(&*file.name))
    }

    /// If `release.json` lists the patches, requires that they are exactly these files.
    pub fn check(&self, files: &[PatchFile]) -> Result<(), String> {
        let Some(mut hashes) = self.hashes() else {
            return Ok(());
        };
        for PatchFile { name, content } in files {
            match hashes.remove(name.as_str()) {
                Some(hash) if hash == Sha256::of(content) => {}
                Some(_) => {
                    return Err(format!(
                        "{name} does not have the hash that its {FILE} gives"
                    ));
                }
                None => return Err(format!("{name} is not listed in its {FILE}")),
            }
        }
        match hashes.keys().next() {
            Some(name) => Err(format!("{name} is listed in its {FILE}, and is not there")),
            None => Ok(()),
        }
    }

    fn hashes(&self) -> Option<BTreeMap<&str, Sha256>> {
        let listed = self.patches.as_ref()?.iter();
        let named = listed.map(|(path, hash)| (file_name(path.as_ref()), *hash));
        Some(named.filter(|(name, _)| !is_a_cover_letter(name)).collect())
    }
}

/// The commit in the file's last `base-commit:` line. Git writes that line below the changes, in the first patch or the
/// cover letter.
pub fn base_commit(file: &PatchFile) -> Option<GitRef> {
    file.content.lines().rev().find_map(|line| {
        let id: GitId = line
            .strip_prefix(b"base-commit: ")?
            .to_str()
            .ok()?
            .parse()
            .ok()?;
        id.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, content: &str) -> PatchFile {
        PatchFile {
            name: name.to_owned(),
            content: content.into(),
        }
    }

    #[test]
    fn the_listed_patches_must_be_exactly_those_in_the_folder() {
        let json = format!(
            r#"{{"patches": {{"patches/1.patch": "{}"}}, "other": 1}}"#,
            Sha256::of("one")
        );
        let release = Release::parse(json.as_bytes()).unwrap();
        let fault = |files: &[PatchFile]| release.check(files).err().unwrap_or_default();

        assert_eq!(fault(&[file("1.patch", "one")]), "");
        assert!(fault(&[file("1.patch", "two")]).contains("does not have the hash"));
        assert!(
            fault(&[file("1.patch", "one"), file("2.patch", "")]).contains("2.patch is not listed")
        );
        assert!(fault(&[]).contains("is not there"));
    }

    #[test]
    fn a_base_in_a_changed_line_is_not_the_sets() {
        let [real, quoted] = ["a", "b"].map(|digit| digit.repeat(40));
        let text = format!(
            "+base-commit: {quoted}\r\n\r\nbase-commit: {real}\r\n+base-commit: {quoted}\n"
        );

        assert_eq!(
            base_commit(&file("1.patch", &text)).as_deref(),
            Some(&*real)
        );
    }
}
