//! Takes the home folder, the user's name and the host's name out of a report.

use crate::base::host::{Host, file_name};

/// Paths and addresses whose names the user did not choose. A match in them is chance, as with a user called "dev".
const PUBLIC: [&str; 9] = [
    "/dev/",
    "/sys/",
    "/proc/",
    "/usr/",
    "/etc/",
    "/lib/",
    "/boot/",
    "/opt/rocm",
    "//github.com/",
];

pub struct PrivateNames {
    home: String,
    names: Vec<String>,
}

impl PrivateNames {
    pub fn of(host: &Host) -> Self {
        let hostname = host.read_system("/proc/sys/kernel/hostname");
        let configured = host.read_system("/etc/hostname");
        let names = [
            host.var("USER"),
            host.var("LOGNAME"),
            Some(file_name(&host.home)),
            hostname.as_deref(),
            configured.as_deref(),
            host.var("HOSTNAME"),
        ];
        Self {
            home: host.home.display().to_string(),
            names: names.into_iter().flatten().map(str::to_owned).collect(),
        }
    }

    /// Looks within paths, addresses and versions only, so that a user called "build" does not garble the sentences.
    pub fn hide_in_prose(&self, text: &str) -> String {
        let mut hidden = String::new();
        for word in replace_whole(text, &self.home, "~").split_inclusive(char::is_whitespace) {
            for part in word.split_inclusive(['=', '`', '(', ',', ':', '"']) {
                hidden += &self.hide_in_word(part);
            }
        }
        hidden
    }

    fn hide_in_word(&self, word: &str) -> String {
        let is_public = PUBLIC.iter().any(|start| word.starts_with(start));
        let is_version = word.starts_with(|c: char| c.is_ascii_digit());
        if !is_public && (is_version || word.contains(['/', '@'])) {
            return self.hide(word);
        }
        word.to_owned()
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for name in &self.names {
            text = replace_whole(&text, name, "***");
        }
        text
    }
}

/// Replaces `name` wherever it is not part of a longer word.
fn replace_whole(text: &str, name: &str, mask: &str) -> String {
    if !name.contains(char::is_alphanumeric) {
        return text.to_owned();
    }
    let mut replaced = text.to_owned();
    for (start, _) in text.rmatch_indices(name) {
        let end = start + name.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.replace_range(start..end, mask);
        }
    }
    replaced
}
