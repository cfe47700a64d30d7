//! Snapshots of whole commands, without what depends on the machine, the folder or the day.

use std::cell::RefCell;
use std::ops::Deref;

use regex::{Captures, Regex};

use super::{Run, Runs, Value, World, fixture, script, write};

/// Patterns for what no test can control, and what stands in their place.
const FILTERS: &[(&str, &str)] = &[
    (r"127\.0\.0\.1:\d+", "[mirror]"),
    (
        r#""(cmake|glibc|ninja|rocbake)": ".*""#,
        r#""$1": "[version]""#,
    ),
    // What doctor says of the tools depends on the free space of the real disk.
    (
        r"(?m)^\w+ +tools  .*(\n {24}.*)*",
        "[the finding about tools]",
    ),
    (
        r#""cause": .*\n.*\n *"id": "tools",\n.*"#,
        "[the finding about tools]",
    ),
    (r"(\d\.\d{6})\d{6,}", "$1"),
    (r"/[\w./-]*/(gcc|cmake|ninja|ccache)(\s|\x22)", "[$1]$2"),
    (
        r"\b20[2-8]\d-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+Z?)?)?",
        "[date]",
    ),
    (r"\b\d+(\.\d+)?\s+(B|KiB)\b|\b\d\d?(\.\d+)? MiB\b", "[size]"),
    // A column of sizes is as wide as its longest.
    (r"(\[size\]|SIZE)  +", "$1  "),
    (r"\b(\d+m \d\d|\d+\.\d)s\b", "[time]"),
];

/// Keys of `--json` whose numbers are measured.
const MEASURED: &[&str] = &["size", "bytes", "freed", "used", "seconds", "timings"];

impl World {
    /// Puts a g++ into `~/bin` that compiles as the host's does, but gives the same answers about itself everywhere.
    pub fn with_known_compiler(&self) -> &Self {
        let headers = self.path("headers");
        let linker = self.path("known-linker");
        write(
            headers.join("openssl/opensslv.h"),
            "#define OPENSSL_VERSION_TEXT \"OpenSSL 3.0.0\"",
        );
        script(&linker, "echo 'GNU ld 2.40'");
        let answers = format!(
            r#"case $* in
                --version) echo 'g++ 14.0.0' ;;
                -print-prog-name=ld) echo {linker:?} ;;
                -print-libgcc-file-name) echo /usr/lib/gcc/known/14/libgcc.a ;;
                '-E -Wp,-v -xc /dev/null') echo ' '{headers:?} >&2 ;;
                *) exec /usr/bin/g++ "$@" ;;
            esac"#
        );
        script(self.path("bin/g++"), &answers);
        script(self.path("bin/gcc"), &answers.replace("g++", "gcc"));
        self
    }
}

/// A world whose commands are compared with the files in tests/cases/snapshots.
pub struct Transcript {
    world: World,
    /// The hashes seen so far. Each is shown as its place in this list, so a snapshot still tells builds apart.
    hashes: RefCell<Vec<String>>,
}

impl Deref for Transcript {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Transcript {
    pub fn of(world: World) -> Self {
        world.with_known_compiler();
        // This is enough for one job, however many cores there are.
        world.system(
            "proc/meminfo",
            "MemTotal: 134217728 kB\nMemAvailable: 2000000 kB\n",
        );
        Self {
            world,
            hashes: RefCell::default(),
        }
    }

    /// Runs a command with the known compiler, and takes no snapshot.
    pub fn run(&self, line: &str) -> Run {
        self.command(line)
            .env("PATH", self.path_with_own_bin())
            .run()
    }

    /// Takes one snapshot of these commands, run in turn.
    #[track_caller]
    pub fn record(&self, name: &str, lines: &[&str]) {
        let parts: Vec<_> = lines
            .iter()
            .map(|line| describe(line, self.run(line)))
            .collect();
        self.record_text(name, &parts.join("\n"));
    }

    /// Takes one snapshot of a command that changes nothing, in words and as JSON.
    #[track_caller]
    pub fn record_both(&self, name: &str, line: &str) {
        self.record(name, &[line, &format!("--json {line}")]);
    }

    #[track_caller]
    pub fn record_text(&self, name: &str, text: &str) {
        let text = self.without_host(text);
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(fixture("cases/snapshots"));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.set_filters(FILTERS.iter().copied());
        settings.bind(|| insta::assert_snapshot!(name, text));
    }

    fn without_host(&self, text: &str) -> String {
        let text = text
            .replace(&self.path_with_own_bin(), "[PATH]")
            .replace(env!("CARGO_BIN_EXE_rocbake"), "[rocbake]")
            .replace(
                self.path("").to_str().unwrap().trim_end_matches('/'),
                "[home]",
            );
        // A nightly's version and an amount of memory only look like hashes.
        let pattern =
            r#"\.0a\d{8}|"memory": \d+|\b(?<hash>[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{8,16})\b"#;
        let replace = |found: &Captures| match found.name("hash") {
            Some(hash) => self.stand_in_for(hash.as_str()),
            None => found[0].to_owned(),
        };
        Regex::new(pattern)
            .unwrap()
            .replace_all(&text, replace)
            .into_owned()
    }

    /// It is as long as the hash, so that tables stay in line.
    fn stand_in_for(&self, hash: &str) -> String {
        let mut seen = self.hashes.borrow_mut();
        let start = &hash[..8];
        if !seen.iter().any(|known| known == start) {
            seen.push(start.to_owned());
        }
        let place = seen.iter().position(|known| known == start).unwrap();
        format!(
            "[{:#<width$}]",
            format!("hash{place}"),
            width = hash.len() - 2
        )
    }
}

fn describe(line: &str, run: Run) -> String {
    let mut stdout = run.stdout.clone();
    if line.contains("--json") && !stdout.is_empty() {
        let mut document = run.json();
        document.sort_all_objects();
        hide_measurements(&mut document, false);
        stdout = format!("{document:#}\n");
    }
    format!(
        "$ rocbake {line}\nexit code: {}\n--- stdout\n{stdout}--- stderr\n{}",
        run.code.unwrap(),
        run.stderr
    )
}

fn hide_measurements(value: &mut Value, is_measured: bool) {
    match value {
        Value::Number(_) if is_measured => *value = "[number]".into(),
        Value::Array(items) => {
            for item in items {
                hide_measurements(item, is_measured);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                hide_measurements(field, is_measured || MEASURED.contains(&key.as_str()));
            }
        }
        _ => {}
    }
}
