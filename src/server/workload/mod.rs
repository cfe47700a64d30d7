//! What a server runs, read once and as llama-server reads it.

pub mod access;
mod address;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use address::Address;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::{self, ServerArgs};
use crate::base::host::{file_name, stamp};
use crate::base::store::{Build, DEVICE_VARIABLES};
use crate::base::types::{Invalid, Service, Sha256};
use crate::build::runtime::Runtime;

type Variables = BTreeMap<String, String>;

/// A workload is serialised only to be hashed. A new key, or another working folder, does not change the hash.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct Workload {
    pub model: Option<PathBuf>,
    /// The flags, without the model and without secrets, so they may be shown.
    pub args: ServerArgs,
    /// The recipe's `[env]`, with the service's own variables on top.
    pub env: Variables,
    /// The service's own variables.
    #[serde(skip)]
    pub own_env: Variables,
    /// The secrets among the flags, as the variables that stand for them.
    #[serde(skip)]
    pub secrets: Variables,
    /// Relative paths start here.
    #[serde(skip)]
    pub folder: PathBuf,
    /// A service gets no variables from the user's shell, so a private server that stands in for it gets none either.
    #[serde(skip)]
    pub is_a_service: bool,
    /// This is set for one of a router's models. The model and the flags above are then what the router starts it with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
}

/// The way to a model through llama-server's router.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct Route {
    /// What clients call the model.
    pub name: String,
    pub router_args: ServerArgs,
}

/// With one of these, and no model, llama-server is a router.
pub const ROUTER_FLAGS: [&str; 2] = ["--models-dir", "--models-preset"];

/// The prefixes of draft files. Only the start of a name counts, since full models have these words in the middle.
pub const DRAFTS: [&str; 4] = ["mtp-", "eagle3-", "dflash-", "dspark-"];

pub const TOOL_FLAGS: [&str; 6] = [
    "--agent",
    "--tools",
    "--tools-runtime",
    "--ui-mcp-proxy",
    "--mcp-servers-config",
    "--mcp-servers-json",
];

/// What a server is there for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Chat,
    Embeddings,
    Ranking,
}

impl Workload {
    pub fn new(model: Option<&Path>, args: &ServerArgs, env: &Variables, folder: &Path) -> Self {
        // `--model` in the flags wins, since the flags come after rocbake's own `-m` and the server takes the last.
        let model = args.value("--model").map(Path::new).or(model);
        let from_env = env.get("LLAMA_ARG_MODEL").filter(|path| !path.is_empty());
        let model = model.or(from_env.map(Path::new));
        let mut public = args.without_secrets();
        public.remove("--model");
        Self {
            model: model.map(|path| folder.join(path)),
            args: public,
            env: env.clone(),
            own_env: Variables::new(),
            secrets: args.secrets(env),
            folder: folder.to_owned(),
            is_a_service: false,
            route: None,
        }
    }

    pub fn of_service(service: &Service, env: &Variables) -> Self {
        let mut words = service.args.clone();
        if let Some(key) = &service.made_key {
            words.extend(["--api-key".to_owned(), key.clone()]);
        }
        let args = ServerArgs::parse(&words);
        let own_env = on_top(&service.kept, &service.env);
        let mut workload = Self::new(
            service.model.as_deref(),
            &args,
            &on_top(env, &own_env),
            &service.folder,
        );
        workload.own_env = own_env;
        workload.is_a_service = true;
        workload.add_projector(service.projector.as_deref());
        workload.add_draft(service.draft.as_deref());
        workload
    }

    /// The environment in which a build runs this: with its secrets, and in its folder.
    pub fn runtime(&self, cx: &Context, build: &Build) -> Result<Runtime> {
        let mut runtime = Runtime::new(cx, build, &self.env)?;
        if self.is_a_service {
            runtime.leave_out_the_shells_settings(&cx.host, build, &self.env);
        }
        for (name, value) in &self.secrets {
            runtime.changes.insert(name.clone(), Some(value.clone()));
        }
        if self.folder.is_dir() {
            runtime.folder = Some(self.folder.clone());
        }
        Ok(runtime)
    }

    /// A service's own variables, and those that stand for its secret flags.
    pub fn own_variables(&self) -> Variables {
        on_top(&self.own_env, &self.secrets)
    }

    /// Whether the flags leave it to rocbake which projector the model gets.
    pub fn wants_a_projector(&self) -> bool {
        let is_declined = self.args.has("--no-mmproj") || self.args.has("--no-mmproj-auto");
        !is_declined && self.value("--mmproj").is_none()
    }

    pub fn add_projector(&mut self, projector: Option<&Path>) {
        if self.wants_a_projector()
            && let Some(path) = projector
        {
            self.args.set("--mmproj", &path.to_string_lossy());
        }
    }

    /// The file name prefix of the draft that `--spec-type` asks for. `None` if the flags already name a draft file.
    pub fn wanted_draft(&self) -> Option<&'static str> {
        if self.value("--spec-draft-model").is_some() {
            return None;
        }
        let types = self.value("--spec-type")?.split(',');
        let mut kinds = types.filter_map(|name| name.strip_prefix("draft-"));
        kinds.find_map(|kind| {
            DRAFTS
                .into_iter()
                .find(|start| start.strip_suffix('-') == Some(kind))
        })
    }

    pub fn add_draft(&mut self, draft: Option<&Path>) {
        if let (Some(path), Some(start)) = (draft, self.wanted_draft())
            && file_name(path).to_lowercase().starts_with(start)
        {
            self.args.set("--spec-draft-model", &path.to_string_lossy());
        }
    }

    pub fn is_a_router(&self) -> bool {
        self.model.is_none() && ROUTER_FLAGS.iter().any(|flag| self.value(flag).is_some())
    }

    pub fn has_a_model(&self) -> bool {
        self.model.is_some() || self.is_a_router()
    }

    /// What the server serves, whatever its other flags are: one file, or a router's folder and preset.
    pub fn sources(&self) -> Vec<PathBuf> {
        let of_a_router = |args: &ServerArgs| {
            let named = ROUTER_FLAGS
                .iter()
                .filter_map(|flag| args.value(flag).or(self.variable_for(flag)));
            named.map(|path| self.folder.join(path)).collect()
        };
        match (&self.route, &self.model) {
            (Some(route), _) => of_a_router(&route.router_args),
            (None, Some(model)) => vec![model.clone()],
            (None, None) => of_a_router(&self.args),
        }
    }

    /// The files that the flags name, and that the server cannot start without.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let lists = flags::inputs().filter_map(|flag| self.value(flag));
        let mut paths = Vec::new();
        for list in lists {
            // A comma may be part of a file's name, so try the whole value before splitting it.
            if self.folder.join(list).exists() {
                paths.push(self.folder.join(list));
            } else {
                paths.extend(list.split(',').map(|path| self.folder.join(path)));
            }
        }
        paths
    }

    pub fn missing_inputs(&self) -> Vec<PathBuf> {
        let mut paths = self.inputs();
        paths.retain(|path| !path.exists());
        paths
    }

    /// The flags to start the server with: the model and its flags, or for a router's model the router's flags.
    pub fn command_args(&self) -> ServerArgs {
        if let Some(route) = &self.route {
            return route.router_args.clone();
        }
        let mut args = ServerArgs::default();
        if let Some(model) = &self.model {
            args.set("-m", &model.to_string_lossy());
        }
        args.merge(&self.args);
        args
    }

    /// A router's model in a server of its own, whose flags can be changed.
    pub fn without_its_router(&self) -> Self {
        Self {
            route: None,
            ..self.clone()
        }
    }

    /// Whether a server that runs this also serves `other`.
    pub fn serves(&self, other: &Self) -> bool {
        match &other.route {
            Some(route) => self.is_a_router() && self.args.mean_the_same_as(&route.router_args),
            None => self.model == other.model && self.args.mean_the_same_as(&other.args),
        }
    }

    /// The same model and flags under another variant's `[env]`.
    pub fn with_env(&self, env: &Variables) -> Self {
        Self {
            env: on_top(env, &self.own_env),
            ..self.clone()
        }
    }

    /// A flag's value, or else that of the variable which stands for it.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.args.value(flag).or_else(|| self.variable_for(flag))
    }

    fn variable_for(&self, flag: &str) -> Option<&str> {
        self.variable(flags::variable(flag)?)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let value = self.secrets.get(name).or(self.env.get(name))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// The context of one chat, where the flags set it.
    pub fn context(&self) -> Option<usize> {
        let number = |flag| {
            self.value(flag)?
                .parse::<usize>()
                .ok()
                .filter(|number| *number > 0)
        };
        Some(number("--ctx-size")? / number("--parallel").unwrap_or(1))
    }

    pub fn purpose(&self) -> Purpose {
        if self.is_on("--rerank") || self.value("--pooling") == Some("rank") {
            Purpose::Ranking
        } else if self.is_on("--embedding") {
            Purpose::Embeddings
        } else {
            Purpose::Chat
        }
    }

    /// Whether a flag is given, or its variable says yes.
    pub fn is_on(&self, flag: &str) -> bool {
        self.args.has(flag)
            || matches!(
                self.variable_for(flag),
                Some("1" | "true" | "on" | "enabled")
            )
    }

    /// The server's log level. From level 3 on it logs each request, and from level 5 on the prompts too.
    pub fn log_level(&self) -> u32 {
        const ROCBAKES_OWN: u32 = 4;
        if self.args.has("--log-disable") {
            return 0;
        }
        if self.args.has("--verbose") {
            return u32::MAX;
        }
        let level = self
            .value("--verbosity")
            .and_then(|level| level.parse().ok());
        level.unwrap_or(ROCBAKES_OWN)
    }

    /// Always true for a router, since its preset may let any of its models sleep.
    pub fn may_sleep(&self) -> bool {
        self.is_a_router() || self.value("--sleep-idle-seconds").is_some()
    }

    /// This changes with the flags, the variables and the model's file.
    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of_value(&(self, self.model.as_deref().map(stamp)))
    }

    pub fn asks_for_the_cpu(&self) -> bool {
        let hides_every_gpu = |name: &&str| {
            let devices = self.env.get(*name).map(String::as_str);
            matches!(devices, Some("" | "-1"))
        };
        let device = self.value("--device").unwrap_or_default();
        device.eq_ignore_ascii_case("none")
            || self.value("--gpu-layers") == Some("0")
            || DEVICE_VARIABLES.iter().any(hides_every_gpu)
    }

    /// One of the keys that the server accepts, if it asks for any.
    pub fn key(&self) -> Option<String> {
        let listed = self.value("--api-key").unwrap_or_default();
        if let Some(key) = listed.split(',').find(|key| !key.is_empty()) {
            return Some(key.to_owned());
        }
        let file = self.folder.join(self.value("--api-key-file")?);
        let text = std::fs::read_to_string(file).ok()?;
        let is_key = |line: &&str| !line.is_empty() && !line.starts_with('#');
        text.lines().find(is_key).map(str::to_owned)
    }

    /// Whether other machines can use the server without a key.
    pub fn is_open_to_all(&self) -> bool {
        Address::of(self).is_public() && self.key().is_none()
    }

    /// Whether a client can make the server run programs, or reach other machines.
    pub fn offers_tools(&self) -> bool {
        let is_set = |flag: &&str| {
            self.value(flag)
                .is_some_and(|value| !matches!(value, "0" | "false" | "off"))
        };
        TOOL_FLAGS
            .iter()
            .any(|flag| self.args.has(flag) || is_set(flag))
    }

    /// Whether the server has no key, although it is public or offers tools.
    pub fn lacks_a_key(&self) -> bool {
        self.is_open_to_all() || (self.offers_tools() && self.key().is_none())
    }

    /// Refuses a key with anything but printable ASCII, since clients cannot send other characters in a header.
    pub fn require_a_plain_key(&self) -> Result<(), Invalid> {
        let key = self.key().unwrap_or_default();
        match key
            .chars()
            .find(|sign| !sign.is_ascii_graphic() && *sign != ' ')
        {
            Some(sign) => Err(Invalid::new(
                &sign.escape_unicode().to_string(),
                "a sign that a key can have; use only the letters a to z, digits and punctuation",
            )),
            None => Ok(()),
        }
    }
}

fn on_top(base: &Variables, top: &Variables) -> Variables {
    let mut variables = base.clone();
    variables.extend(top.clone());
    variables
}

pub fn random_key() -> std::io::Result<String> {
    let mut bytes = [0; 20];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
