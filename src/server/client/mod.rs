//! Every request to llama-server, be it a private one or a service.

mod chat;
mod connection;
mod health;
mod routing;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use chat::Reply;
#[cfg(test)]
pub use chat::Usage;
pub use connection::RequestError;
pub use health::{Health, Look, Slot};

use super::workload::{Purpose, Workload};
use connection::Connection;

const DEFAULT_MICRO_BATCH: usize = 512;
/// The context size to assume when it is unknown. Hardly any server has less.
const SMALL_CONTEXT: usize = 2048;

pub struct ServerClient {
    connection: Connection,
    is_a_router: bool,
    /// The model to ask for, where the server is a router.
    pub model: Option<String>,
    pub purpose: Purpose,
    /// How many tokens of a prompt the server computes at once.
    pub micro_batch: usize,
    /// The context of one chat, as far as the flags tell.
    context_by_the_flags: usize,
    /// How long one request may take.
    pub limit: Duration,
    /// No request may last beyond this.
    pub deadline: Option<Instant>,
}

pub struct Completion {
    pub text: String,
    /// How long it took by rocbake's own clock.
    pub time: Duration,
    pub timings: Option<Timings>,
}

/// What the server reports of its own speed.
#[derive(Deserialize)]
pub struct Timings {
    pub prompt_n: Option<f64>,
    pub prompt_per_second: f64,
    pub predicted_per_second: f64,
}

/// What a server for embeddings or ranking makes of some passages.
pub struct Likeness {
    /// Each passage's index, and its similarity to the query.
    pub scores: Vec<(usize, f64)>,
    pub tokens_read: f64,
}

impl ServerClient {
    /// With a `socket`, the host in `url` is not used.
    pub fn new(url: String, socket: Option<&Path>, key: Option<String>) -> io::Result<Self> {
        Ok(Self {
            connection: Connection::at(url, socket, key)?,
            is_a_router: false,
            model: None,
            purpose: Purpose::Chat,
            micro_batch: DEFAULT_MICRO_BATCH,
            context_by_the_flags: SMALL_CONTEXT,
            limit: Duration::MAX,
            deadline: None,
        })
    }

    /// Addresses each request to this workload's model.
    pub fn for_workload(self, workload: &Workload, limit: Duration) -> Self {
        let micro_batch = workload.value("-ub").and_then(|size| size.parse().ok());
        Self {
            is_a_router: workload.is_a_router() || workload.route.is_some(),
            model: workload.route.as_ref().map(|route| route.name.clone()),
            purpose: workload.purpose(),
            micro_batch: micro_batch.unwrap_or(DEFAULT_MICRO_BATCH),
            context_by_the_flags: workload.context().unwrap_or(SMALL_CONTEXT),
            limit,
            ..self
        }
    }

    /// How many tokens one conversation may have.
    pub fn context(&self) -> Result<usize, RequestError> {
        let properties = self.get("/props", self.model.as_deref(), self.limit)?;
        let stated = properties.part("/default_generation_settings/n_ctx");
        Ok(stated.unwrap_or(self.context_by_the_flags))
    }

    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>, RequestError> {
        let request = json!({ "content": text });
        self.post("/tokenize", &request, self.limit)?
            .part("/tokens")
    }

    /// Generates exactly `length` tokens.
    /// The server's own sampling is kept, since it decides how much of a draft is accepted.
    pub fn complete(&self, prompt: &[u32], length: usize) -> Result<Completion, RequestError> {
        let request = json!({
            "prompt": prompt,
            "n_predict": length,
            "ignore_eos": true,
            "cache_prompt": true,
            "id_slot": 0,
        });
        let start = Instant::now();
        let page = self.post("/completion", &request, self.limit)?;
        Ok(Completion {
            time: start.elapsed(),
            text: page.part("/content").unwrap_or_default(),
            timings: page.part("/timings").ok(),
        })
    }

    /// Sends one request to an endpoint, and checks that the answer has a list under `key`.
    pub fn try_endpoint(
        &self,
        path: &str,
        body: Option<&Value>,
        key: &str,
        limit: Duration,
    ) -> Result<(), RequestError> {
        let page = match body {
            Some(body) => self.post(path, body, limit)?,
            None => self.get(path, None, limit)?,
        };
        page.part::<Vec<Value>>(&format!("/{key}")).map(drop)
    }

    /// Scores how similar each passage is to the query, by ranking or by embeddings, whichever the server offers.
    pub fn likeness(
        &self,
        query: &str,
        passages: &[&str],
        limit: Duration,
    ) -> Result<Likeness, RequestError> {
        let page;
        let scores;
        if self.purpose == Purpose::Ranking {
            let request = json!({ "query": query, "documents": passages });
            page = self.post("/v1/rerank", &request, limit)?;
            scores = page.ranking()?;
        } else {
            let input = [&[query], passages].concat();
            page = self.post("/v1/embeddings", &json!({ "input": input }), limit)?;
            scores = page.cosines()?;
        }
        let tokens_read = page.part("/usage/prompt_tokens")?;
        Ok(Likeness {
            scores,
            tokens_read,
        })
    }

    /// Sends a request of the user's to the endpoint that its keys suit, and gives the text that the model wrote.
    pub fn replay(&self, request: &Value) -> Result<String, RequestError> {
        if request.get("messages").is_some() {
            return Ok(self.chat(request, self.limit)?.words().to_owned());
        }
        let path = match (request.get("prompt"), request.get("documents")) {
            (Some(_), _) => "/completion",
            (None, Some(_)) => "/v1/rerank",
            (None, None) => "/v1/embeddings",
        };
        let mut in_one_piece = request.clone();
        in_one_piece["stream"] = false.into();
        let page = self.post(path, &in_one_piece, self.limit)?;
        Ok(page.part("/content").unwrap_or_default())
    }

    /// Whether the model answers the smallest request of its kind.
    pub fn answers_at_all(&self) -> bool {
        if self.purpose != Purpose::Chat {
            return self.likeness("Hello", &["Hello"], self.limit).is_ok();
        }
        let request = json!({ "prompt": "Hello", "n_predict": 1 });
        self.post_text("/completion", &request, self.limit).is_ok()
    }

    /// The request tells a router not to load the `model` just to answer it.
    fn get(&self, path: &str, model: Option<&str>, limit: Duration) -> Result<Page, RequestError> {
        let mut address = path.to_owned();
        if let Some(name) = model {
            let name =
                percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
            address += &format!("?model={name}&autoload=false");
        }
        Page::read(
            path,
            &self.connection.text(&address, None, self.within(limit))?,
        )
    }

    fn post(&self, path: &str, body: &Value, limit: Duration) -> Result<Page, RequestError> {
        Page::read(path, &self.post_text(path, body, limit)?)
    }

    fn post_text(&self, path: &str, body: &Value, limit: Duration) -> Result<String, RequestError> {
        let mut body = body.clone();
        if let Some(name) = &self.model {
            body["model"] = json!(name);
        }
        self.connection.text(path, Some(&body), self.within(limit))
    }

    fn within(&self, limit: Duration) -> Duration {
        match self.deadline {
            Some(deadline) => limit.min(deadline.saturating_duration_since(Instant::now())),
            None => limit.min(self.limit),
        }
    }
}

/// An answer in JSON, and the path that gave it.
struct Page {
    path: String,
    json: Value,
}

impl Page {
    fn read(path: &str, text: &str) -> Result<Self, RequestError> {
        let path = path.to_owned();
        match serde_json::from_str(text) {
            Ok(json) => Ok(Self { path, json }),
            Err(error) => Err(RequestError::Unreadable(path, error.to_string())),
        }
    }

    fn part<T: DeserializeOwned>(&self, pointer: &str) -> Result<T, RequestError> {
        let part = self.json.pointer(pointer);
        part.and_then(|part| T::deserialize(part).ok())
            .ok_or_else(|| {
                RequestError::Unreadable(self.path.clone(), format!("it has no {pointer}"))
            })
    }

    fn ranking(&self) -> Result<Vec<(usize, f64)>, RequestError> {
        #[derive(Deserialize)]
        struct Item {
            index: usize,
            relevance_score: f64,
        }
        let items: Vec<Item> = self.part("/results")?;
        Ok(items
            .iter()
            .map(|item| (item.index, item.relevance_score))
            .collect())
    }

    /// Each passage's cosine with the query, whose embedding comes first.
    fn cosines(&self) -> Result<Vec<(usize, f64)>, RequestError> {
        #[derive(Deserialize)]
        struct Item {
            embedding: Vec<f64>,
        }
        let items: Vec<Item> = self.part("/data")?;
        let [query, passages @ ..] = &items[..] else {
            return Ok(Vec::new());
        };
        let cosines = passages
            .iter()
            .map(|passage| cosine(&query.embedding, &passage.embedding));
        Ok(cosines.enumerate().collect())
    }
}

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}
