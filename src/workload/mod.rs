//! What a server runs, read once and as llama-server reads it.

mod address;
mod args;
pub mod flags;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use address::Address;
pub use args::{Argument, ServerArgs};

use crate::host::stamp;
use crate::store::DEVICE_VARIABLES;
use crate::types::{Service, Sha256};

type Variables = BTreeMap<String, String>;

/// It is serialised only to be hashed. A new key, or a command typed in another folder, leaves that hash as it is.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct Workload {
    pub model: Option<PathBuf>,
    /// These hold neither the model nor a secret, so they may be shown.
    pub args: ServerArgs,
    /// The recipe's `[env]`.
    pub env: Variables,
    /// The secrets among the flags, as the variables that stand for them.
    #[serde(skip)]
    pub secrets: Variables,
    /// Relative paths start here.
    #[serde(skip)]
    pub folder: PathBuf,
    /// A service gets no variable from the user's shell, and so neither does a server that stands in for it.
    #[serde(skip)]
    pub is_a_service: bool,
}

/// What a server is there for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Chat,
    Embeddings,
    Ranking,
}

impl Workload {
    pub fn new(model: Option<&Path>, args: &ServerArgs, env: &Variables, folder: &Path) -> Self {
        // The flags come after rocbake's own `-m`, and the server takes the last.
        let model = args.value("--model").map(Path::new).or(model);
        let mut public = args.without_secrets();
        public.remove("--model");
        Self {
            model: model.map(|path| folder.join(path)),
            args: public,
            env: env.clone(),
            secrets: args.secrets(env),
            folder: folder.to_owned(),
            is_a_service: false,
        }
    }

    pub fn of_service(service: &Service, env: &Variables) -> Self {
        let mut words = service.args.clone();
        if let Some(key) = &service.made_key {
            words.extend(["--api-key".to_owned(), key.clone()]);
        }
        let args = ServerArgs::parse(&words);
        Self {
            is_a_service: true,
            ..Self::new(Some(&service.model), &args, env, &service.folder)
        }
    }

    /// The same model and flags under another variant's `[env]`.
    pub fn with_env(&self, env: &Variables) -> Self {
        Self {
            env: env.clone(),
            ..self.clone()
        }
    }

    /// A flag's value, or else that of the variable which stands for it.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.args.value(flag).or_else(|| self.variable_for(flag))
    }

    fn variable_for(&self, flag: &str) -> Option<&str> {
        let name = flags::variable(flag)?;
        let value = self.secrets.get(name).or(self.env.get(name))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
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

    /// Whether a flag that takes no value is given, or its variable says yes.
    fn is_on(&self, flag: &str) -> bool {
        self.args.has(flag)
            || matches!(
                self.variable_for(flag),
                Some("1" | "true" | "on" | "enabled")
            )
    }

    /// Whether both have the same model and flags, in any order and spelling.
    pub fn runs_the_same_as(&self, other: &Self) -> bool {
        self.model == other.model && self.args.mean_the_same_as(&other.args)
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
}

pub fn random_key() -> std::io::Result<String> {
    let mut bytes = [0; 20];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
