//! Types the commands of the first day and of the guides into a terminal of 80 columns. They must print what the pages show.
//!
//! The programs are Debian's real ones. Each address in a page is replaced by a local one.

use std::path::{Path, PathBuf};

use super::forks::open_request;
use super::programs::{MODEL, release};
use crate::support::*;

const ON_THE_HUB: &str = "unsloth/Qwen3-8B-GGUF";
const FORK: &str = "https://github.com/somebody/llama.cpp";
const PATCH_SET: &str = "https://github.com/stew675/llama-cpp-rdna-boosts";
const STORE: &str = ".local/share/rocbake";

struct Reader {
    world: WithSystemd,
    hub: Hub,
    /// What a page says, with what stands in for it here.
    stand_ins: Vec<(String, String)>,
    store: PathBuf,
    exit_code: i32,
}

impl Reader {
    fn new(model: &str) -> Self {
        let world = WithSystemd::new(World::new());
        std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();
        std::fs::copy(MODEL, world.path("box/my.gguf")).unwrap();
        let hub = Hub::start(&world);
        hub.put(
            &format!("{ON_THE_HUB}/Qwen3-8B-Q4_K_M.gguf"),
            std::fs::read(model).unwrap(),
        );
        hub.put(
            &format!("{ON_THE_HUB}/Qwen3-8B-Q8_0.gguf"),
            [std::fs::read(MODEL).unwrap(), vec![0; 64]].concat(),
        );
        // The gates are short, and no noise may put an upgrade off.
        world.config(&format!(
            "env = {{ LLAMA_ARG_PORT = {}, LLAMA_ARG_THREADS = 1 }}\n\
             check = {{ depths = [0], ops = ['SCALE'], rounds = 2, speed_threshold = 90 }}",
            world.port
        ));
        world
            .system("var/lib/systemd/linger/me", "")
            .system("proc/sys/kernel/hostname", "desk")
            .mesa("25.0.0");
        world.hosts_glslc_without("nothing");
        write(
            world.path("headers/openssl/opensslv.h"),
            "#define OPENSSL_VERSION_TEXT \"OpenSSL 3.0.0\"",
        );
        write_the_source(&world);

        let local = |name| world.path(name).display().to_string();
        let stand_ins = [
            (FORK, local("fork/llama.cpp")),
            (PATCH_SET, local("llama-cpp-rdna-boosts")),
            ("https://github.com/ggml-org/llama.cpp", local("llama.cpp")),
            (
                "~/.local/bin/rocbake",
                env!("CARGO_BIN_EXE_rocbake").to_owned(),
            ),
            (":8080", format!(":{}", world.port)),
            ("8081", (world.port + 10_000).to_string()),
        ];
        Self {
            stand_ins: stand_ins
                .map(|(shown, real)| (shown.to_owned(), real))
                .into(),
            store: world.path(STORE),
            world,
            hub,
            exit_code: 0,
        }
    }

    /// Gives the exit code, and all that the terminal shows in the end.
    fn type_in(&self, line: &str) -> (Option<i32>, String) {
        let mut line = line.to_owned();
        for (shown, real) in &self.stand_ins {
            line = line.replace(shown, real);
        }
        assert!(
            !line.contains("github.com") && !line.contains("http://"),
            "{line}"
        );
        let program = Path::new(env!("CARGO_BIN_EXE_rocbake")).parent().unwrap();
        let path = format!(
            "{}:{}:{}",
            program.display(),
            fixture("systemd").display(),
            self.world.path_with_own_bin()
        );
        let mut terminal = self.world.program("python3");
        terminal.arg(fixture("testbed/terminal.py")).arg(line);
        terminal
            .env("PATH", path)
            .env("USER", "me")
            .env("ROCBAKE_HOME", &self.store)
            .env("HF_ENDPOINT", &self.hub.url);
        let run = terminal.run();

        let mut output = run.output();
        for (shown, real) in &self.stand_ins {
            output = output.replace(real, shown);
        }
        (
            run.code,
            output.replace(self.world.path("").to_str().unwrap(), "~/"),
        )
    }

    #[track_caller]
    fn prepare(&self, line: &str) -> String {
        let (code, output) = self.type_in(&format!("rocbake {line}"));
        assert_eq!(code, Some(0), "{output}");
        output
    }

    fn let_happen(&mut self, event: &str) {
        let world = &self.world;
        match event {
            "this fails" => self.exit_code = 1,
            "a Strix Halo is imitated" => _ = world.gpu(STRIX_HALO),
            "the GPU is gone, and a recipe names it" => {
                for folder in ["sys/class/kfd/kfd/topology/nodes/1", "sys/class/drm", "dev"] {
                    std::fs::remove_dir_all(world.path("sysroot").join(folder)).unwrap();
                }
                world.recipe("name = 'strix-halo'");
            }
            "a server is running" => {
                _ = self.prepare(&format!("service install --model {ON_THE_HUB}"))
            }
            "llama.cpp has a new release" => {
                world.repo.width(64).git("commit -qam Faster-attention");
                world.repo.git("tag v1.1.0");
            }
            "llama.cpp has a release that crashes" => release(
                world,
                "v1.2.0",
                &[("llama-server", "case $* in *gguf*) kill -SEGV $$; esac")],
            ),
            "a log shows a lack of memory" => write(
                world.path("box/server.log"),
                "cudaMalloc failed: out of memory\nfailed to allocate buffer for kv cache\n",
            ),
            "a new build crashes with one flag" => {
                self.prepare("service set -- -ub 1024");
                release(
                    world,
                    "v1.0.1",
                    &[(
                        "llama-server",
                        "case $* in *'-ub 1024'*) kill -SEGV $$; esac",
                    )],
                );
                assert!(
                    self.type_in("rocbake upgrade")
                        .1
                        .contains("Kept the old build")
                );
            }
            "one of several commits fails my test" => {
                for width in [33, 34, 13, 13] {
                    world.repo.width(width).commit();
                }
                script(
                    world.path("box/my-test.sh"),
                    r#"! slim-cli --features | grep -q width=13"#,
                );
            }
            "somebody has opened a pull request" => {
                _ = open_request(&world.repo, 12345, "master", |repo| _ = repo.width(64))
            }
            "somebody has published a patch set" => {
                let fork = Repo(world.path("fork/llama.cpp"));
                let set = Repo::init(&world.path("llama-cpp-rdna-boosts"));
                fork.git(&format!(
                    "format-patch -q -1 --base=HEAD^ -o {}/patches",
                    set.0.display()
                ));
                set.write("release.json", r#"{"release": "r1"}"#).commit();
            }
            "on another machine" => {
                let key =
                    serde_json::from_str::<Value>(&self.prepare("--json -q publish ~/www/llama"))
                        .unwrap()["key"]
                        .take();
                self.store = world.path("follower");
                self.stand_ins.extend([
                    ("RWQ...".to_owned(), text(&key).to_owned()),
                    (
                        "http://nas/llama".to_owned(),
                        world.path("www/llama").display().to_string(),
                    ),
                    (format!("~/{STORE}"), "~/follower".to_owned()),
                ]);
            }
            "on the first machine" => self.store = world.path(STORE),
            "there are several older builds" => {
                for number in 1..=4 {
                    world.repo.width(number).release(&format!("v1.{number}.0"));
                    self.prepare("update");
                    self.prepare("build --use");
                }
                self.prepare("build --ref v1.0.0 --as old-trial");
            }
            "a second model has been downloaded" => {
                self.prepare(&format!("service set --model {ON_THE_HUB}:Q8_0"));
                self.prepare(&format!("service set --model {ON_THE_HUB}"));
            }
            unknown => panic!("the page names an unknown event: {unknown}"),
        }
    }

    fn follow(mut self, page: &str) {
        let mut differences = Vec::new();
        for step in steps_of(&read(fixture("../docs").join(page))) {
            let (line, shown) = match step {
                PageStep::Command { line, shown } => (line, shown),
                PageStep::Event(event) => {
                    self.let_happen(&event);
                    continue;
                }
            };
            let (code, output) = self.type_in(&line);
            println!("=== {page}\n$ {line}\n{output}===");
            assert_eq!(
                code,
                Some(std::mem::take(&mut self.exit_code)),
                "{line}\n{output}"
            );
            if !PageStep::shows(&shown, &output) {
                differences.push(line);
            }
        }
        assert_eq!(differences, [""; 0], "{page} shows other output");
    }
}

/// `b10043` has rocWMMA and `v1.0.0` has not. Both have the real programs, and a fork is one commit ahead.
fn write_the_source(world: &World) {
    let repo = &world.repo;
    repo.git("reset -q --hard b10043");
    repo.git("tag -d b10043 b12110 v0.9.0");
    world.source_with_vulkan();
    repo.append(
        "ggml/CMakeLists.txt",
        "option(GGML_RPC x OFF)\noption(GGML_BACKEND_DL x OFF)",
    );
    release(world, "b10043", &[]);
    for file in ["ggml/CMakeLists.txt", "ggml/src/ggml-hip/CMakeLists.txt"] {
        let text = read(repo.0.join(file));
        repo.write(
            file,
            &String::from_iter(
                text.split_inclusive('\n')
                    .filter(|line| !line.contains("ROCWMMA")),
            ),
        );
    }
    repo.release("v1.0.0");
    repo.git("clone -q . ../fork/llama.cpp");
    Repo(world.path("fork/llama.cpp")).width(48).commit();
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn the_first_day() {
    Reader::new("/testbed/trained.gguf").follow("start/first-day.md");
}

/// A guide starts from a machine that has built llama.cpp once.
macro_rules! guides {
    ($($name:ident),*) => {
        const GUIDES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            #[ignore = "needs the testbed: run tests/testbed/test"]
            fn $name() {
                let reader = Reader::new(MODEL);
                reader.prepare("build strix-halo");
                reader.follow(&format!("guides/{}.md", stringify!($name).replace('_', "-")));
            }
        )*
    };
}

guides!(
    back_ends,
    forks_and_patches,
    free_the_disk,
    keep_it_current,
    let_others_in,
    make_it_faster,
    serve,
    several_machines,
    when_it_goes_wrong
);

#[test]
fn every_guide_has_a_test() {
    let tested: Vec<_> = GUIDES
        .iter()
        .map(|name| name.replace('_', "-") + ".md")
        .collect();
    assert_eq!(names_in(fixture("../docs/guides")), tested);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor_of = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let docs = walkdir::WalkDir::new(fixture("../docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let pages = docs.chain(["../README.md", "../CHANGELOG.md"].map(fixture));
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            let has_the_heading = |anchor: regex::Match| {
                read(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor_of(line) == anchor.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_the_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
