use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Mirror, Repo, Run, Runs, Tarball, names_in, read, write};

/// The version that the mirror starts with.
pub const STABLE: &str = "10.2.0";

pub fn tarball_name(version: &str) -> String {
    format!("therock-dist-linux-gfx1151-{version}.tar.gz")
}

/// A user with a folder `box` that holds a recipe for gfx1151, on a machine without a GPU.
/// Every default host is replaced by a loopback mirror or a local repository.
pub struct World {
    root: tempfile::TempDir,
    pub store: PathBuf,
    pub mirror: Mirror,
    pub repo: Repo,
}

impl World {
    pub fn new() -> Self {
        let world = Self::without_toolchain();
        world.offer(STABLE);
        world
    }

    pub fn without_toolchain() -> Self {
        let root = tempfile::tempdir().unwrap();
        let (store, repo) = (
            root.path().join("my store"),
            Repo::slim(&root.path().join("llama.cpp")),
        );
        let world = Self {
            root,
            store,
            mirror: Mirror::start(),
            repo,
        };
        world.without_gpu();
        world.config("").recipe("");
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// A PATH that starts with `~/bin`.
    pub fn path_with_own_bin(&self) -> String {
        format!(
            "{}:{}",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        )
    }

    pub fn offer(&self, version: &str) {
        self.mirror.put(
            &tarball_name(version),
            Tarball::rocm(version).with_rocwmma([2, 2, 0]).pack(),
        );
    }

    pub fn config(&self, more: &str) -> &Self {
        self.config_with_mirrors(&format!("\"{}\"", self.mirror.url), more)
    }

    pub fn config_with_mirrors(&self, rocm: &str, more: &str) -> &Self {
        let (url, source, rocwmma) = (&self.mirror.url, &self.repo.0, self.path("rocWMMA"));
        let mirrors = format!(
            "mirrors = {{ rocm = {rocm}, ui = '{url}ui', vulkan = '{url}vulkan', source = {source:?}, rocwmma = {rocwmma:?} }}"
        );
        // A night would wait for ten minutes after each of a test's own requests.
        let no_wait = if more.contains("quiet_for") {
            ""
        } else {
            "service.quiet_for = 0"
        };
        write(
            self.path(".config/rocbake/config.toml"),
            format!("{mirrors}\n{no_wait}\n{more}"),
        );
        self
    }

    pub fn recipe(&self, text: &str) -> &Self {
        let targets = if text.contains("targets") {
            ""
        } else {
            "targets = ['gfx1151']\n"
        };
        write(self.path("box/rocbake.toml"), format!("{targets}{text}"));
        self
    }

    /// A recipe with which the stand-in compiler notes what it compiles, and runs `hook` before each file.
    pub fn watch_compiler(&self, hook: &str) -> &Self {
        write(self.path("compiler/hook"), hook);
        self.recipe(&format!(
            "build.hip_flags = ['-DSTANDIN_DIR={}']",
            self.path("compiler").display()
        ))
    }

    /// What was compiled since the last call, sorted.
    pub fn compiled(&self) -> Vec<String> {
        let list = self.path("compiler/compiled");
        let mut files: Vec<_> = std::fs::read_to_string(&list)
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect();
        write(list, "");
        files.sort();
        files
    }

    pub fn lock(&self) -> String {
        read(self.path("box/rocbake.lock"))
    }

    /// Any program, in this user's environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.path("box"))
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap());
        command
            .env("HOME", self.root.path())
            .env("ROCBAKE_HOME", &self.store)
            .env("HF_ENDPOINT", format!("{}no-hub", self.mirror.url))
            .env("ROCBAKE_SYSROOT", self.path("sysroot"));
        command
    }

    /// `line` is split at spaces, except between single quotes.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_rocbake"));
        command.args(words(line));
        command
    }

    /// As `command`, but never as root, which no permission stops.
    pub fn unprivileged(&self, line: &str) -> Command {
        if !rustix::process::geteuid().is_root() {
            return self.command(line);
        }
        self.program("cp")
            .arg(env!("CARGO_BIN_EXE_rocbake"))
            .arg(self.path("rocbake"))
            .run()
            .ok();
        self.program("chown")
            .args(["-R", "65534"])
            .arg(self.root.path())
            .run()
            .ok();
        let mut command = self.program(self.path("rocbake"));
        command.args(words(line)).uid(65534).gid(65534);
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.command(line).run()
    }

    /// The JSON of a command that succeeds.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).ok().json()
    }

    /// Builds, and gives the id.
    #[track_caller]
    pub fn build(&self, flags: &str) -> String {
        super::text(&self.json(&format!("build {flags}"))["id"]).to_owned()
    }

    /// The id of the build that a link in the store leads to.
    pub fn link(&self, name: &str) -> String {
        self.store
            .join(name)
            .canonicalize()
            .unwrap()
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// What the current build says was compiled in, when run with an empty environment.
    #[track_caller]
    pub fn features(&self) -> String {
        Command::new(self.store.join("current/bin/llama-cli"))
            .arg("--features")
            .env_clear()
            .run()
            .ok()
            .stdout
            .trim()
            .to_owned()
    }

    pub fn stored(&self, folder: &str) -> Vec<String> {
        names_in(self.store.join(folder))
    }

    #[track_caller]
    pub fn assert_nothing_downloaded(&self) {
        assert_eq!(self.mirror.site().tarball_bytes_sent, 0);
    }
}

fn words(line: &str) -> Vec<&str> {
    let parts = line.split('\'').enumerate();
    parts
        .flat_map(|(index, part)| {
            if index % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            }
        })
        .collect()
}
