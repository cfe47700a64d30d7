//! A user whose `systemctl` really runs services.

use std::net::TcpListener;
use std::ops::Deref;
use std::process::{Child, Command};

use super::{GGUF, Run, Runs, Value, World, fixture, read, wait_until, write};

pub const UNIT: &str = ".config/systemd/user/rocbake-llama.service";

pub struct WithSystemd {
    world: World,
    /// Nothing listened here a moment ago.
    pub port: u16,
}

/// A port below those that the kernel hands out, so that nothing takes it while its server is down.
fn unused_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let number = std::process::id() * 97 + TAKEN.fetch_add(1, Ordering::SeqCst);
        let port = 20_000 + (number % 10_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

impl WithSystemd {
    pub fn new(world: World) -> Self {
        write(world.path("systemd/calls"), "");
        Self {
            world,
            port: unused_port(),
        }
    }

    /// Has built `v1.0.0` of a source with the stand-in server, and has a model for it. That source compiles nothing.
    pub fn with_a_build(recipe: &str) -> Self {
        let world = World::new();
        world
            .repo
            .write("CMakeLists.txt", &read(fixture("server/ready.cmake")));
        let cli =
            r#"echo 'Available devices:'; [ "${STANDIN_GPUS:-0}" = 0 ] || echo '  ROCm0: AMD GPU'"#;
        world.repo.program("llama-cli", cli);
        Self::with_the_server(world, recipe)
    }

    /// The same, with the slim source's HIP library.
    pub fn with_a_compiled_build(recipe: &str) -> Self {
        Self::with_the_server(World::new(), recipe)
    }

    fn with_the_server(world: World, recipe: &str) -> Self {
        let world = Self::new(world);
        write(world.path("box/my model.gguf"), GGUF);
        let server = fixture("server/llama-server");
        world.repo.append(
            "CMakeLists.txt",
            &format!("file(COPY {server:?} version DESTINATION ${{CMAKE_BINARY_DIR}}/bin)"),
        );
        let perplexity = r#"case $1 in --help|--version) exit; esac
            read -r tag faults < "${0%/*}/version"
            model=$(printf '%s\n' "$@" | grep gguf); echo "$tag perplexity" >> "$model.loads"
            case $faults in *perplexity=*) figure=${faults##*=};; *) figure=10;; esac
            echo "Final estimate: PPL = $figure""#;
        world.repo.program("llama-perplexity", perplexity);
        world.release("v1.0.0", "");
        world.recipe(recipe).build("");
        world
    }

    /// The same, with a service that has these flags besides its port.
    pub fn serving(recipe: &str, flags: &str) -> Self {
        let world = Self::with_a_build(recipe);
        world.install("", flags).ok();
        world.orders();
        world.loads();
        world
    }

    /// Releases a stand-in server with these faults, which tests/server/llama-server lists.
    pub fn release(&self, tag: &str, faults: &str) {
        self.repo.write("version", &format!("{tag} {faults}"));
        self.repo.release(tag);
    }

    pub fn install(&self, options: &str, flags: &str) -> Run {
        let port = self.port;
        self.run(&format!(
            "service install --model 'my model.gguf' {options} -- --port {port} {flags}"
        ))
    }

    fn with_systemd(&self, mut command: Command) -> Command {
        let stand_ins = fixture("systemd");
        let path = format!("{}:{}", stand_ins.display(), self.path_with_own_bin());
        command.env("PATH", path).env("USER", "me");
        command
    }

    pub fn command(&self, line: &str) -> Command {
        self.with_systemd(self.world.command(line))
    }

    pub fn run(&self, line: &str) -> Run {
        self.command(line).run()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).ok().json()
    }

    /// Builds, and gives the id.
    #[track_caller]
    pub fn build(&self, flags: &str) -> String {
        super::text(&self.json(&format!("build {flags}"))["id"]).to_owned()
    }

    pub fn systemctl(&self, line: &str) -> Run {
        let mut command = self.with_systemd(self.program(fixture("systemd/systemctl")));
        command.arg("--user").args(line.split(' ')).run()
    }

    pub fn reboot(&self) {
        self.systemctl("power-cut").ok();
        self.systemctl("boot");
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = self.program("curl");
        curl.args(["-fsS", &format!("http://127.0.0.1:{}{path}", self.port)]);
        curl
    }

    /// What the server gives at a path, if it answers.
    pub fn ask(&self, path: &str, curl_flags: &[&str]) -> Option<String> {
        let answer = self.curl(path).args(curl_flags).run();
        (answer.code == Some(0)).then_some(answer.stdout)
    }

    /// What the stand-in server says of itself, or null if it is down.
    pub fn server(&self) -> Value {
        let answer = self.ask("/whoami", &[]).unwrap_or_default();
        serde_json::from_str(&answer).unwrap_or_default()
    }

    /// Has the stand-in server write an answer, until the file `box/enough` exists.
    pub fn start_an_answer(&self) -> Child {
        let request = format!(r#"{{"until": {:?}}}"#, self.path("box/enough"));
        let client = self.curl("/stream").args(["-d", &request]).start();
        let log = self.path("systemd/rocbake-llama.service.log");
        wait_until("the answer has begun", || read(&log).contains("/stream"));
        client
    }

    /// Sends the stand-in server a user's request. `end` may be `crash`, `shortage`, `stall` or `lost-device`.
    pub fn send(&self, tokens: u32, end: &str) -> bool {
        let request = format!(r#"{{"tokens": {tokens}, "end": "{end}", "text": "my diary"}}"#);
        self.ask("/use", &["-d", &request]).is_some()
    }

    /// The first service's status.
    pub fn status(&self) -> Value {
        self.json("service status")[0].take()
    }

    pub fn pid(&self) -> String {
        let shown = self.systemctl("show --property=MainPID rocbake-llama.service");
        shown.stdout.trim().to_owned()
    }

    /// Breaks the server, and waits until another process is ready in its place. Gives the new incident.
    pub fn recovers_from(&self, fault: impl FnOnce()) -> Value {
        let incidents = self.status()["incidents"].as_array().unwrap().len() + 1;
        let failed = self.pid();
        fault();
        wait_until("the server is back", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            let status = self.status();
            status["incidents"].as_array().unwrap().len() >= incidents
                && status["healthy"] == true
                && self.pid() != failed
        });
        self.status()["incidents"][incidents - 1].take()
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.pid());
        self.program("sh").args(["-c", &line]).run().ok();
    }

    /// The stand-in programs that have loaded the model, by their tags, since the last call.
    pub fn loads(&self) -> Vec<String> {
        let path = self.path("box/my model.gguf.loads");
        let loads = std::fs::read_to_string(&path).unwrap_or_default();
        write(path, "");
        loads.lines().map(str::to_owned).collect()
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
        self.systemctl("power-cut");
    }
}
