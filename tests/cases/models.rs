//! Models by name, files that are no models, and whether a model fits.

use std::process::Command;

use crate::support::*;

pub const CACHED: &str = ".cache/huggingface/hub/models--me--M-GGUF";

pub struct User {
    pub world: WithSystemd,
    pub hub: Hub,
}

impl User {
    pub fn new() -> Self {
        let world = WithSystemd::with_a_build("");
        let hub = Hub::start(&world);
        hub.put("me/M-GGUF/README.md", "Hello")
            .model("me/M-GGUF/M-Q4_K_M.gguf", 4000)
            .model("me/M-GGUF/Q8_0/M-Q8_0-00001-of-00002.gguf", 5000)
            .model("me/M-GGUF/Q8_0/M-Q8_0-00002-of-00002.gguf", 3000);
        Self { world, hub }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(line);
        command.env("HF_ENDPOINT", &self.hub.url);
        command
    }

    pub fn install(&self, options: &str, flags: &str) -> Command {
        self.command(&format!(
            "service install {options} -- --port {} {flags}",
            self.world.port
        ))
    }

    pub fn flag(&self, flag: &str) -> Option<String> {
        let args: Vec<String> = serde_json::from_value(self.world.server()["args"].take()).unwrap();
        args.into_iter().skip_while(|word| word != flag).nth(1)
    }
}

#[test]
fn a_name_is_downloaded_whole_and_once_and_the_service_runs_its_files() {
    let user = User::new();
    let User { world, hub } = &user;
    hub.model("me/M-GGUF/mmproj-F16.gguf", 1000)
        .put("busy", "1\n2\n");

    user.install("--model me/M-GGUF:q8_0", "").run().ok();

    let snapshot = world
        .path(CACHED)
        .join("snapshots")
        .join(read(world.path(CACHED).join("refs/main")));
    let in_the_cache = |file| Some(snapshot.join(file).display().to_string());
    assert_eq!(
        user.flag("-m"),
        in_the_cache("Q8_0/M-Q8_0-00001-of-00002.gguf")
    );
    assert_eq!(user.flag("--mmproj"), in_the_cache("mmproj-F16.gguf"));
    assert_eq!(world.server()["alias"], "M-Q8_0");
    assert_eq!(hub.bytes_sent(), 9000);

    let address =
        "--model https://huggingface.co/me/M-GGUF/blob/main/Q8_0/M-Q8_0-00001-of-00002.gguf";
    for (options, flags) in [(address, ""), ("", "-hf me/m-gguf:Q8_0")] {
        user.install(options, flags)
            .run()
            .ok()
            .says("Nothing needed to change");
    }
    assert_eq!(hub.bytes_sent(), 0);
    hub.take("requests");
    world.recipe("check.model = 'me/M-GGUF:Q8_0'");
    world.release("v1.1.0", "");
    user.command("upgrade")
        .run()
        .ok()
        .says("Upgraded")
        .says("right in");
    assert_eq!(hub.take("requests"), [""; 0]);

    user.command("service set --model 'my model.gguf' -- --alias mine")
        .run()
        .ok();
    assert_eq!(
        (user.flag("--mmproj"), &world.server()["alias"]),
        (None, &json!("mine"))
    );
    world.run("gc").ok();
    world.run("uninstall --yes --keep-program").ok();
    assert_eq!(names_in(world.path(CACHED).join("blobs")).len(), 3);
}

#[test]
fn offline_only_what_is_in_the_cache_is_served() {
    let user = User::new();
    user.hub.model("me/One/one-Q5_0.gguf", 100);
    user.install("--offline --model me/One", "")
        .run()
        .exits(1)
        .says("told to stay offline");
    assert_eq!(user.hub.take("requests"), [""; 0]);

    user.command("check --gate answers --model me/One")
        .run()
        .ok();
    user.hub.take("requests");

    user.install("--offline --model me/One", "").run().ok();
    assert_eq!(user.hub.take("requests"), [""; 0]);
}

#[test]
fn each_name_that_leads_to_no_model_gets_its_own_message() {
    let user = User::new();
    let User { world, hub } = &user;
    hub.put("me/Plain/model.safetensors", "")
        .model("me/Gated/G-Q4_K_M.gguf", 100)
        .put("me/Gated/.gated", "")
        .model("me/Sly/S-Q8_0.gguf", 100)
        .put("me/Sly/.listed", "../../../../../S-Q4_K_M.gguf");
    world.system("proc/meminfo", "MemTotal: 1048582 kB\n");
    for (name, code, message) in [
        ("me/M-GGUF:Q5", 2, "Q4_K_M    3.91 KiB  fits\n"),
        ("me/M-GGUF:Q5", 2, "Q8_0      7.81 KiB\n"),
        ("me/Plain", 2, "has no GGUF file"),
        ("me/Gated", 2, "accepted its terms"),
        ("me/M-GUFF", 2, "has no model named me/M-GUFF"),
        ("me/Sly", 1, "would lie outside the cache"),
        (
            "https://example.invalid/m.gguf",
            2,
            "address on huggingface.co",
        ),
    ] {
        user.install(&format!("--model {name}"), "")
            .run()
            .exits(code)
            .says(message);
    }
    hub.put("spoil", "");
    user.install("--model me/M-GGUF", "")
        .run()
        .exits(1)
        .says("arrived damaged");
    assert_eq!(names_in(world.path(CACHED).join("blobs")), [""; 0]);
    assert!(!world.path(UNIT).exists());
}

#[test]
fn a_token_opens_a_gated_model_and_goes_to_the_hub_alone() {
    let user = User::new();
    user.hub.put("me/M-GGUF/.gated", "");

    user.install("--model me/M-GGUF", "")
        .env("HF_TOKEN", "hf_good")
        .run()
        .ok()
        .never_says("hf_good");

    for request in user.hub.take("requests") {
        assert_eq!(
            request.ends_with("hf_good"),
            request.starts_with("127.0.0.1"),
            "{request}"
        );
    }
}

#[test]
fn the_stored_token_does_not_go_to_another_endpoint() {
    let user = User::new();
    user.hub.put("me/M-GGUF/.gated", "");
    write(user.world.path(".cache/huggingface/token"), "hf_good");
    let mut install = user.install("--model me/M-GGUF", "");

    install
        .env("HF_ENDPOINT", &user.world.mirror.url)
        .env("MODEL_ENDPOINT", &user.hub.url)
        .run()
        .exits(2);

    let requests = user.hub.take("requests");
    assert!(!requests.is_empty() && !requests.concat().contains("hf_good"));
}

#[test]
fn a_download_that_is_killed_twice_costs_few_bytes_twice_and_little_memory() {
    const SIZE: u64 = 200 << 20;
    let user = User::new();
    user.hub
        .model("me/Big/B-Q4_K_M.gguf", SIZE)
        .put("rate", "8000000");
    let mut sent = 0;

    for _ in 0..2 {
        let mut download = user.install("--model me/Big", "").start();
        wait_until("a third has come", || {
            read_or_nothing(&user).lines().count() > 1000
        });
        let status = read(format!("/proc/{}/status", download.id()));
        download.kill().unwrap();
        download.wait().unwrap();
        let peak = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap();
        assert!(peak.parse::<u64>().unwrap() << 10 < 60 << 20, "{peak} kB");
        sent += user.hub.bytes_sent();
    }
    user.install("--model me/Big", "").run().ok();

    sent += user.hub.bytes_sent();
    println!("{:.3} times the file", sent as f64 / SIZE as f64);
    assert!((SIZE..SIZE * 11 / 10).contains(&sent), "{sent}");
}

fn read_or_nothing(user: &User) -> String {
    std::fs::read_to_string(user.world.path("the hub/sent")).unwrap_or_default()
}

#[test]
fn what_is_no_whole_model_is_named_before_the_service_is_touched() {
    let world = WithSystemd::serving("", "");
    for (file, content, message) in [
        ("a.gguf", "\n<!DOCTYPE html>", "is a web page"),
        (
            "a.gguf",
            "version https://git-lfs.github.com/spec/v1",
            "git's pointer",
        ),
        ("a.gguf", &GGUF[..10], "is cut short"),
        ("a.gguf", "", "is empty"),
        ("a.safetensors", "12345678{}", "is no GGUF file"),
        (
            "b-00001-of-00002.gguf",
            GGUF,
            "b-00002-of-00002.gguf is missing",
        ),
        ("c-00002-of-00002.gguf", GGUF, "not the first part"),
    ] {
        write(world.path("box").join(file), content);
        for command in ["service install", "service set", "tune"] {
            world
                .run(&format!("{command} --model {file}"))
                .exits(2)
                .says(message);
        }
    }
    std::fs::create_dir(world.path("box/empty")).unwrap();
    for (line, message) in [
        ("--model empty", "holds no GGUF file"),
        ("--model empty/gone", "does not exist"),
        (
            "--model 'my model.gguf' -- --models-preset p.ini",
            "would ignore one",
        ),
        ("--model 'my model.gguf' -- -hf me/M", "would ignore one"),
        ("", "needs a model"),
    ] {
        world
            .run(&format!("service install {line}"))
            .exits(2)
            .says(message);
    }
    assert_eq!(world.orders(), [""; 0]);
}

#[test]
fn a_model_that_is_too_large_is_refused_only_where_all_memory_is_too_little() {
    let user = User::new();
    let User { world, hub } = &user;
    let memory = |ram: u64, gpu: u64| {
        world
            .system("proc/meminfo", format!("MemTotal: {} kB\n", ram >> 10))
            .system(
                "sys/class/drm/renderD128/device/mem_info_vram_total",
                gpu.to_string(),
            );
    };
    world.gpu(RX_7900);
    hub.model("me/M-GGUF/M-F16.gguf", 4 << 20);
    memory(2 << 20, 1 << 20);

    user.install("--model me/M-GGUF:F16", "")
        .run()
        .exits(1)
        .says("needs 4.00 MiB")
        .says("3.00 MiB of memory in all");
    assert_eq!(hub.bytes_sent(), 0);

    user.install("--model me/M-GGUF:F16 --force", "").run().ok();
    memory(8 << 20, 1 << 20);
    user.install("--model me/M-GGUF:F16", "")
        .run()
        .ok()
        .says("has to run on the CPU");
    user.install("--model me/M-GGUF:F16", "--cpu-moe")
        .run()
        .ok()
        .never_says("warning");
}

#[test]
fn the_model_may_come_from_a_variable_and_status_says_where_it_lies() {
    let world = WithSystemd::with_a_build("env.LLAMA_ARG_MODEL = 'my model.gguf'");
    let install = format!("service install -- --port {}", world.port);

    world.run(&install).ok().says("runs on the CPU alone");
    assert_eq!(world.json("service status")[0]["devices"], json!(["CPU"]));

    world.gpu(STRIX_HALO);
    world.run("service restart").ok();
    world.run("status").ok().says("runs on ROCm0, 100.00 MiB");

    world.run("service set -- -lv 1").ok();
    assert_eq!(world.json("status")["service"]["devices"], json!([]));
    world.run("service status").ok().says("does not say");
}
