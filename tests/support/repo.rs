use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Runs, fixture, read, script, write};

/// A git repository with a work tree.
pub struct Repo(pub PathBuf);

impl Repo {
    pub fn init(path: &Path) -> Self {
        std::fs::create_dir_all(path).unwrap();
        let repo = Self(path.to_owned());
        repo.git("init -q -b master");
        repo
    }

    /// The testbed's slim source: `b10043` has the rocWMMA option, and `b12110`, which is also `v0.9.0`, does not.
    pub fn slim(path: &Path) -> Self {
        let repo = Self::init(path);
        Command::new("cp")
            .arg("-rT")
            .args([&fixture("testbed/slim"), path])
            .run()
            .ok();
        repo.release("b10043");
        for file in ["ggml/CMakeLists.txt", "ggml/src/ggml-hip/CMakeLists.txt"] {
            repo.write(
                file,
                &read(path.join(file))
                    .split_inclusive('\n')
                    .filter(|line| !line.contains("ROCWMMA"))
                    .collect::<String>(),
            );
        }
        repo.release("b12110");
        repo.git("tag -a -m release v0.9.0");
        repo
    }

    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ])
        .args(line.split(' '))
        .current_dir(&self.0);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .envs(["AUTHOR", "COMMITTER"].map(|who| (format!("GIT_{who}_DATE"), "@1784000000")));
        git.run().ok().stdout.trim().to_owned()
    }

    pub fn write(&self, file: &str, content: &str) -> &Self {
        write(self.0.join(file), content);
        self
    }

    pub fn append(&self, file: &str, text: &str) -> &Self {
        self.write(file, &format!("{}{text}\n", read(self.0.join(file))))
    }

    /// Sets the number that `llama-cli --features` prints as `width`. Text that is no number breaks the compile.
    pub fn width(&self, width: impl std::fmt::Display) -> &Self {
        let file = "ggml/src/ggml-cuda/common.cuh";
        let text = read(self.0.join(file));
        let old = text
            .lines()
            .find(|line| line.starts_with("constexpr int WIDTH"))
            .unwrap();
        self.write(
            file,
            &text.replace(old, &format!("constexpr int WIDTH = {width};")),
        )
    }

    /// Makes the build hold a shell script as one of its programs.
    pub fn program(&self, name: &str, body: &str) -> &Self {
        script(self.0.join("programs").join(name), body);
        self.append(
            "CMakeLists.txt",
            &format!("file(COPY programs/{name} DESTINATION ${{CMAKE_BINARY_DIR}}/bin)"),
        )
    }

    /// Puts a shell script in place of the compiled llama-cli.
    pub fn replace_cli(&self, body: &str) -> &Self {
        self.append(
            "CMakeLists.txt",
            "set_property(TARGET llama-cli PROPERTY OUTPUT_NAME slim-cli)",
        );
        self.program("llama-cli", body)
    }

    pub fn commit(&self) -> String {
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
        self.git("rev-parse HEAD")
    }

    pub fn release(&self, tag: &str) -> String {
        let commit = self.commit();
        self.git(&format!("tag {tag}"));
        commit
    }
}
