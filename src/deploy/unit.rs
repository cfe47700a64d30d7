//! The files by which systemd runs a server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::START_MARK;
use super::server::{PROGRAM, Server, unit_name};
use crate::base::context::Context;
use crate::base::host::{entries, file_name};
use crate::base::store::{Store, recipe_picks_devices};
use crate::base::types::{Name, text};
use crate::deploy::systemd::{self, FIND_ROCBAKE, Launch, Unit};
use crate::server::models::gguf;

/// Each file with its text, or with `None` if the file must not exist.
pub type Files = BTreeMap<PathBuf, Option<String>>;

/// A server has this many seconds to end by itself, before it is killed.
pub const SECONDS_TO_STOP: u64 = 15;

impl Server {
    /// The server's arguments. They hold no secrets, which are passed in variables.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(model) = &self.workload.model {
            words.extend(["-m".to_owned(), model.display().to_string()]);
        }
        for (flag, value) in self.address.flags() {
            if !self.workload.args.has(flag) {
                words.extend([flag.to_owned(), value.to_owned()]);
            }
        }
        words.extend(self.workload.args.words());
        words
    }

    /// rocbake's own defaults. The recipe's `[env]` and the user's flags override them.
    fn default_variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        // Level 4 logs where the model lies, and only level 5 logs prompts.
        // Old servers do log prompts at level 4, but they read a variable of another name.
        if self.workload.value("--verbosity").is_none() && !self.workload.args.has("--verbose") {
            variables.push(("LLAMA_ARG_LOG_VERBOSITY", "4".to_owned()));
        }
        // Without an alias, clients would see the model's whole path. A comma would split the alias into two names.
        if let Some(model) = &self.workload.model
            && self.workload.value("--alias").is_none()
        {
            let name = gguf::name_without_part(file_name(model));
            variables.push(("LLAMA_ARG_ALIAS", name.replace(',', "-")));
        }
        // By default any web site that the user opens could read the answers of a server without a key.
        if self.workload.key().is_none() && self.workload.value("--cors-origins").is_none() {
            variables.push(("LLAMA_ARG_CORS_ORIGINS", "localhost".to_owned()));
        }
        variables
    }

    /// rocbake hides the GPUs that a build has no code for.
    /// If the user picks GPUs by number, the hiding is turned off, since it would shift the numbers.
    fn unset_variables(&self) -> Vec<&'static str> {
        const HIDING: &str = "ROCR_VISIBLE_DEVICES";
        if recipe_picks_devices(&self.workload.own_env) && !self.workload.env.contains_key(HIDING) {
            return vec![HIDING];
        }
        Vec::new()
    }

    pub fn unit(&self, cx: &Context) -> Unit {
        let program = self.link.join("bin").join(PROGRAM);
        let mut command = vec![program.display().to_string()];
        command.extend(self.arguments());
        let mut env_files = vec![Store::env_file(&self.link)];
        if !self.workload.own_variables().is_empty() {
            env_files.push(cx.store.secrets_path(&self.name));
        }
        let launch = Launch {
            store: cx.store.root().to_owned(),
            variables: self.default_variables(),
            env_files,
            unset: self.unset_variables(),
            folder: Some(self.service.folder.clone()),
            before: Some(self.before_start(cx)),
            command,
            ..Launch::default()
        };
        // Starts are not limited: after a boot, the GPU's driver or the model's disk may be late by several tries.
        let head = format!(
            "[Unit]\nDescription=llama-server ({}), kept current by rocbake\n\
             StartLimitIntervalSec=0\n\n[Service]\n",
            self.name
        );
        // `OOMPolicy`: by default systemd ends a whole router when the kernel kills one of its models.
        // `Restart=always`: a server that is told to end, as by earlyoom, exits with 0.
        let tail = format!(
            "OOMPolicy=continue\nRestart=always\nRestartSec=10\nTimeoutStopSec={SECONDS_TO_STOP}\n\n\
             [Install]\nWantedBy=default.target\n"
        );
        launch.to_unit(&cx.host, unit_name(&self.name), &head, &tail)
    }

    /// Units outlive the rocbake that wrote them, so every later release must accept this command.
    fn before_start(&self, cx: &Context) -> Vec<String> {
        // A server must not stay down because rocbake itself is gone.
        let line = format!(
            r#"echo {START_MARK}; {FIND_ROCBAKE}; [ ! -x "$rocbake" ] || exec "$rocbake" "$@""#
        );
        let mut words = vec![
            "/bin/sh".to_owned(),
            "-c".to_owned(),
            line,
            cx.host.program.display().to_string(),
            "before-start".to_owned(),
            self.name.to_string(),
        ];
        if !self.workload.asks_for_the_cpu() {
            words.extend(["--gpu-of".to_owned(), self.link.display().to_string()]);
        }
        for socket in self.address.sockets() {
            words.extend(["--socket".to_owned(), socket.display().to_string()]);
        }
        words
    }

    pub(super) fn files(&self, cx: &Context) -> Files {
        let mut files = Files::from(self.unit(cx).files(&cx.host));
        let mut secrets = None;
        if !self.workload.own_variables().is_empty() {
            secrets = Some(text::env_file(&self.workload.own_variables()));
        }
        files.insert(cx.store.secrets_path(&self.name), secrets);
        files
    }

    /// Whether the service's files on disk are what this rocbake would write.
    pub fn has_fresh_unit(&self, cx: &Context) -> bool {
        self.files(cx) == files_on_disk(cx, &self.name)
    }
}

pub(super) fn files_on_disk(cx: &Context, service: &Name) -> Files {
    let mut files = no_files(cx, service);
    for (path, text) in &mut files {
        *text = std::fs::read_to_string(path).ok();
    }
    files
}

/// A service's files, each with `None`. Writing these removes the service.
pub(super) fn no_files(cx: &Context, service: &Name) -> Files {
    let unit = unit_name(service);
    Files::from([
        (systemd::folder(&cx.host).join(&unit), None),
        (Unit::script_path(&cx.host, &unit), None),
        (cx.store.secrets_path(service), None),
    ])
}

/// The services whose units run from this store. These are found even if the state has been lost.
pub fn installed_names(cx: &Context) -> Vec<Name> {
    let mut names = Vec::new();
    for path in entries(&systemd::folder(&cx.host)) {
        let file = file_name(&path);
        if let Some(rest) = file.strip_prefix("rocbake-")
            && let Some(name) = rest.strip_suffix(".service")
            && let Ok(name) = Server::checked_name(name)
            && Unit::read(&cx.host, file).is_some_and(|unit| unit.belongs_to(cx.store.root()))
        {
            names.push(name);
        }
    }
    names
}
