//! One exchange with a chat model, in one piece or streamed.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{RequestError, ServerClient};

pub(super) const PATH: &str = "/v1/chat/completions";

#[derive(Default)]
pub struct Reply {
    pub content: String,
    pub thoughts: String,
    /// The first tool call's name and arguments.
    pub call: Option<(String, String)>,
    /// Why the reply ended, such as `stop` or `length`.
    pub ending: String,
    pub usage: Option<Usage>,
    /// How many tokens of the prompt the server had to read, if it reports that.
    pub tokens_read: Option<u64>,
}

#[derive(Deserialize)]
pub struct Usage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl ServerClient {
    pub fn chat(&self, request: &Value, limit: Duration) -> Result<Reply, RequestError> {
        let text = self.post_text(PATH, request, limit)?;
        let reply = if request["stream"] == true {
            Reply::from_stream(&text)
        } else {
            Reply::from_document(&text)
        };
        let reply = reply.map_err(|reason| RequestError::Unreadable(PATH.into(), reason))?;
        Ok(reply.with_thoughts_apart())
    }
}

impl Reply {
    fn from_document(text: &str) -> Result<Self, String> {
        let mut reply = Self::default();
        if !reply.add(text, "message")? {
            return Err(format!("it has no message: {text:.200}"));
        }
        Ok(reply)
    }

    fn from_stream(text: &str) -> Result<Self, String> {
        let mut reply = Self::default();
        let mut has_any = false;
        for event in text.lines().filter_map(|line| line.strip_prefix("data:")) {
            if event.trim() == "[DONE]" && has_any {
                return Ok(reply);
            }
            has_any |= reply.add(event, "delta")?;
        }
        Err("the stream broke off before its end".into())
    }

    /// Adds the part of the reply that the document has under `key`. Returns whether there was such a part.
    fn add(&mut self, document: &str, key: &str) -> Result<bool, String> {
        let document: Value = serde_json::from_str(document).map_err(|error| error.to_string())?;
        let choice = &document["choices"][0];
        let part = &choice[key];
        self.content += part["content"].as_str().unwrap_or_default();
        self.thoughts += part["reasoning_content"].as_str().unwrap_or_default();
        if let Some(ending) = choice["finish_reason"].as_str() {
            ending.clone_into(&mut self.ending);
        }
        self.usage = Usage::deserialize(&document["usage"])
            .ok()
            .or(self.usage.take());
        self.tokens_read = document["timings"]["prompt_n"]
            .as_u64()
            .or(self.tokens_read);
        let call = &part["tool_calls"][0];
        if call.is_object() && call["index"].as_u64().unwrap_or(0) == 0 {
            self.add_to_the_call(&call["function"]);
        }
        Ok(part.is_object())
    }

    /// In a stream, a call comes in pieces.
    fn add_to_the_call(&mut self, function: &Value) {
        let (name, arguments) = self.call.get_or_insert_default();
        *name += function["name"].as_str().unwrap_or_default();
        // Some versions give the arguments as an object, and not as its text.
        match &function["arguments"] {
            Value::String(text) => *arguments += text,
            Value::Null => {}
            object => *arguments += &object.to_string(),
        }
    }

    pub fn was_cut(&self) -> bool {
        self.ending == "length"
    }

    /// With `--reasoning-format none`, the thoughts come at the start of the content.
    fn with_thoughts_apart(mut self) -> Self {
        if let Some((thoughts, answer)) = self.content.split_once("</think>") {
            self.thoughts += thoughts;
            self.content = answer.trim().to_owned();
        } else if self.content.trim_start().starts_with("<think>") {
            self.thoughts += &std::mem::take(&mut self.content);
        }
        self
    }

    /// The answer's text. If the model was cut off while still thinking, this is its thoughts.
    pub fn words(&self) -> &str {
        if self.was_cut() && self.content.trim().is_empty() {
            return &self.thoughts;
        }
        &self.content
    }
}
