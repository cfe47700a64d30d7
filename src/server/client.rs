//! The requests to one llama-server, be it a private one or the service.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connection::{LocalServer, RequestError};
use super::router;
use super::workload::{Purpose, Workload};

pub struct ServerClient {
    pub api: LocalServer,
    /// The model to ask for, where the server is a router.
    pub model: Option<String>,
    pub purpose: Purpose,
    /// How many tokens of a prompt the server computes at once.
    pub micro_batch: usize,
    /// How long one request may take.
    pub limit: Duration,
    pub deadline: Option<Instant>,
}

impl ServerClient {
    pub fn new(api: LocalServer, workload: &Workload, limit: Duration) -> Self {
        let micro_batch = workload.value("-ub").and_then(|size| size.parse().ok());
        Self {
            api,
            model: workload.route.as_ref().map(|route| route.name.clone()),
            purpose: workload.purpose(),
            micro_batch: micro_batch.unwrap_or(512),
            limit,
            deadline: None,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.api.is_healthy()
    }

    /// Whether it is writing for somebody else just now, as far as it tells.
    pub fn is_busy(&self) -> bool {
        let slots: Vec<Value> = self.get("/slots", "").unwrap_or_default();
        slots.iter().any(|slot| slot["is_processing"] == true)
    }

    /// How many tokens one conversation may have.
    pub fn context(&self) -> Result<usize, RequestError> {
        self.get("/props", "/default_generation_settings/n_ctx")
    }

    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>, RequestError> {
        self.post("/tokenize", &json!({ "content": text }), "/tokens")
    }

    fn get<T: DeserializeOwned>(&self, path: &str, pointer: &str) -> Result<T, RequestError> {
        let page = match &self.model {
            Some(name) => router::page_of(name, path),
            None => path.to_owned(),
        };
        part_of(&self.api.ask(&page, None, self.time_left())?, path, pointer)
    }

    /// Gives the part of the answer that `pointer` leads to.
    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
        pointer: &str,
    ) -> Result<T, RequestError> {
        let answer = self
            .api
            .ask(path, Some(&self.addressed(body)), self.time_left())?;
        part_of(&answer, path, pointer)
    }

    /// Gives the answer as it came, within a time that may be shorter than the usual limit.
    pub fn post_within(
        &self,
        limit: Duration,
        path: &str,
        body: &Value,
    ) -> Result<String, RequestError> {
        self.api.text(
            path,
            Some(&self.addressed(body)),
            limit.min(self.time_left()),
        )
    }

    fn addressed(&self, body: &Value) -> Value {
        let mut body = body.clone();
        if let Some(name) = &self.model {
            body["model"] = json!(name);
        }
        body
    }

    fn time_left(&self) -> Duration {
        match self.deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => self.limit,
        }
    }
}

pub fn part_of<T: DeserializeOwned>(
    answer: &Value,
    path: &str,
    pointer: &str,
) -> Result<T, RequestError> {
    let part = answer.pointer(pointer);
    part.and_then(|part| T::deserialize(part).ok())
        .ok_or_else(|| RequestError::Unreadable(path.to_owned(), format!("it has no {pointer}")))
}
