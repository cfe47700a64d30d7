//! A user whose `systemctl` really runs services.

use std::net::TcpListener;
use std::ops::Deref;

use super::{Run, Runs, World, fixture, read, write};

pub struct WithSystemd {
    world: World,
    /// Nothing listened here a moment ago.
    pub port: u16,
}

impl WithSystemd {
    pub fn new(world: World) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        write(world.path("systemd/calls"), "");
        Self { world, port }
    }

    pub fn run(&self, line: &str) -> Run {
        let path = format!(
            "{}:{}",
            fixture("systemd").display(),
            self.path_with_own_bin()
        );
        self.command(line).env("PATH", path).env("USER", "me").run()
    }

    /// What the server gives at a path, if it answers.
    pub fn ask(&self, path: &str, curl_flags: &[&str]) -> Option<String> {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        let answer = self
            .program("curl")
            .args(["-fsS", &url])
            .args(curl_flags)
            .run();
        (answer.code == Some(0)).then_some(answer.stdout)
    }

    /// What systemd was told since the last call, apart from questions.
    pub fn orders(&self) -> Vec<String> {
        let calls = read(self.path("systemd/calls"));
        write(self.path("systemd/calls"), "");
        let is_order = |line: &&str| !line.starts_with("show");
        calls.lines().filter(is_order).map(str::to_owned).collect()
    }
}

impl Deref for WithSystemd {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// No server outlives its test.
impl Drop for WithSystemd {
    fn drop(&mut self) {
        for name in super::names_in(self.path("systemd")) {
            if let Some(unit) = name.strip_suffix(".pid") {
                self.program(fixture("systemd/systemctl"))
                    .args(["--user", "stop", unit])
                    .run();
            }
        }
    }
}
