//! Questions whose answers a program can check, and that nearly every model gets right.
//!
//! Each kind is asked in three ways, so that a weak model's one borderline answer decides nothing.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::server::workload::Purpose;

pub const WAYS: usize = 3;

const BE_BRIEF: &str = "Answer in one short sentence.";
/// Clients usually sample at about this temperature.
const TEMPERATURE: f64 = 0.7;
const CAPITALS: [(&str, &str); WAYS] = [("France", "Paris"), ("Japan", "Tokyo"), ("Italy", "Rome")];
const OTHER_CAPITALS: [(&str, &str); WAYS] = [
    ("Germany", "Berlin"),
    ("Spain", "Madrid"),
    ("England", "London"),
];
const PETS: [(&str, &str); WAYS] = [("dog", "Biscuit"), ("cat", "Pepper"), ("horse", "Thunder")];
/// Each is a PNG of 64 by 64 points in that one colour, in base64.
const PICTURES: [(&str, &str); WAYS] = [
    (
        "red",
        "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAAA1BMVEX/AAAZ4gk3AAAAD0lEQVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC",
    ),
    (
        "green",
        "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAAA1BMVEUAoAAJfYEzAAAAD0lEQVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC",
    ),
    (
        "blue",
        "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAAA1BMVEUAAP+KeNJXAAAAD0lEQVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC",
    ),
];
/// Each search should find the passage with the same index in `PASSAGES`.
const SEARCHES: [&str; WAYS] = [
    "The kitten is sleeping on the sofa.",
    "Share prices dropped sharply today.",
    "It will be rainy and cold tomorrow.",
];
pub const PASSAGES: [&str; 4] = [
    "A cat is sleeping on the couch.",
    "The stock market fell sharply today.",
    "The forecast for tomorrow is cold with rain.",
    "He repaired the engine of his old truck.",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Chat,
    Stream,
    Recall,
    Json,
    Conversation,
    Sampled,
    ToolCall,
    TwoAtOnce,
    TwoWithTools,
    Picture,
    Embedding,
    Ranking,
    Endpoint(Endpoint),
}

/// Another API endpoint that clients use. It only has to answer; what it says is not graded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Endpoint {
    Models,
    Completions,
    Messages,
    Responses,
}

impl Kind {
    pub fn ways(self) -> impl Iterator<Item = Question> {
        (0..WAYS).map(move |way| Question { kind: self, way })
    }

    /// The list for a chat server always includes `Picture`, which is asked only if the model has a projector.
    pub fn all_for(purpose: Purpose) -> &'static [Self] {
        match purpose {
            Purpose::Chat => &[
                Self::Chat,
                Self::Stream,
                Self::Recall,
                Self::Json,
                Self::Conversation,
                Self::Sampled,
                Self::ToolCall,
                Self::TwoAtOnce,
                Self::TwoWithTools,
                Self::Picture,
                Self::Endpoint(Endpoint::Models),
                Self::Endpoint(Endpoint::Completions),
                Self::Endpoint(Endpoint::Messages),
                Self::Endpoint(Endpoint::Responses),
            ],
            Purpose::Embeddings => &[Self::Embedding, Self::Endpoint(Endpoint::Models)],
            Purpose::Ranking => &[Self::Ranking, Self::Endpoint(Endpoint::Models)],
        }
    }

    pub fn tests_the_model(self) -> bool {
        !matches!(self, Self::Endpoint(_))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chat => "a chat",
            Self::Stream => "a streamed chat",
            Self::Recall => "a long prompt",
            Self::Json => "JSON",
            Self::Conversation => "a conversation",
            Self::Sampled => "a sampled answer",
            Self::ToolCall => "a tool call",
            Self::TwoAtOnce => "two chats at once",
            Self::TwoWithTools => "two chats with tools at once",
            Self::Picture => "a picture",
            Self::Embedding => "embeddings",
            Self::Ranking => "a ranking",
            Self::Endpoint(endpoint) => endpoint.path(),
        })
    }
}

impl Endpoint {
    pub fn path(self) -> &'static str {
        match self {
            Self::Models => "/v1/models",
            Self::Completions => "/v1/completions",
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
        }
    }

    /// The smallest request, and the key of the list that its answer must have.
    pub fn request(self) -> (Option<Value>, &'static str) {
        let messages = json!([{ "role": "user", "content": "Hello" }]);
        match self {
            Self::Models => (None, "data"),
            Self::Completions => (
                Some(json!({ "prompt": "Hello", "max_tokens": 1, "temperature": 0 })),
                "choices",
            ),
            Self::Messages => (
                Some(json!({ "messages": messages, "max_tokens": 1, "temperature": 0 })),
                "content",
            ),
            Self::Responses => (
                Some(json!({ "input": "Hello", "max_output_tokens": 1, "temperature": 0 })),
                "output",
            ),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    pub kind: Kind,
    /// Which of the kind's wordings to use. Less than [`WAYS`].
    pub way: usize,
}

/// One turn of a chat.
pub struct Prompt {
    /// The messages before this turn.
    pub earlier: Vec<Value>,
    pub text: String,
    pub picture: Option<&'static str>,
    /// A right answer holds this word.
    pub expected: &'static str,
    /// Further keys of the request.
    pub options: Value,
}

impl Question {
    /// The simplest question for a server of this purpose.
    pub fn first(purpose: Purpose) -> Self {
        Self {
            kind: Kind::all_for(purpose)[0],
            way: 0,
        }
    }

    /// The question as a message quotes it.
    pub fn text(self) -> String {
        match self.kind {
            Kind::Embedding | Kind::Ranking => {
                format!("Which passage is most like: {}", self.search())
            }
            Kind::Endpoint(_) => "the smallest request".to_owned(),
            Kind::Recall => self.prompt(" [...] ").text,
            Kind::Conversation | Kind::TwoAtOnce | Kind::TwoWithTools => {
                format!("{} | {}", self.prompt("").text, self.second_prompt().text)
            }
            _ => self.prompt("").text,
        }
    }

    /// `filler` stands between the word to recall and the question for it.
    pub fn prompt(self, filler: &str) -> Prompt {
        let mut prompt = self.about(CAPITALS[self.way]);
        match self.kind {
            Kind::Recall => {
                let (pet, name) = PETS[self.way];
                prompt.text = format!("My {pet}'s name is {name}.{filler}What is my {pet}'s name?");
                prompt.expected = name;
            }
            Kind::Picture => {
                let (colour, picture) = PICTURES[self.way];
                prompt.text = format!("Which colour is this picture? {BE_BRIEF}");
                prompt.picture = Some(picture);
                prompt.expected = colour;
            }
            _ => {}
        }
        prompt
    }

    /// The second turn of a conversation, or the other of two chats.
    pub fn second_prompt(self) -> Prompt {
        self.about(OTHER_CAPITALS[self.way])
    }

    pub fn search(self) -> &'static str {
        SEARCHES[self.way]
    }

    fn about(self, (country, city): (&str, &'static str)) -> Prompt {
        let mut prompt = Prompt {
            earlier: Vec::new(),
            text: format!("What is the capital of {country}?"),
            picture: None,
            expected: city,
            options: json!({ "temperature": 0, "cache_prompt": false }),
        };
        let options = &mut prompt.options;
        if matches!(self.kind, Kind::Stream | Kind::ToolCall) {
            options["stream"] = true.into();
            options["stream_options"] = json!({ "include_usage": true });
        }
        match self.kind {
            Kind::Json => {
                prompt.text += " Answer in JSON.";
                let schema = json!({ "name": "answer", "schema": object_with("capital") });
                options["response_format"] =
                    json!({ "type": "json_schema", "json_schema": schema });
            }
            Kind::Conversation => {
                prompt
                    .earlier
                    .push(json!({ "role": "system", "content": BE_BRIEF }));
                options["cache_prompt"] = true.into();
            }
            Kind::Sampled => {
                prompt.text += &format!(" {BE_BRIEF}");
                options["temperature"] = TEMPERATURE.into();
                options["seed"] = (self.way + 1).into();
            }
            Kind::ToolCall | Kind::TwoWithTools => {
                prompt.text = format!("What is the weather in {city} just now? Use the tool.");
                let function = json!({
                    "name": "get_weather",
                    "description": "Gives the weather in a city.",
                    "parameters": object_with("city"),
                });
                options["tools"] = json!([{ "type": "function", "function": function }]);
            }
            _ => {}
        }
        prompt
    }
}

impl Prompt {
    pub fn messages(&self) -> Vec<Value> {
        let content = match self.picture {
            None => json!(self.text),
            Some(picture) => json!([
                { "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{picture}") } },
                { "type": "text", "text": self.text },
            ]),
        };
        let mut messages = self.earlier.clone();
        messages.push(json!({ "role": "user", "content": content }));
        messages
    }

    pub fn offers_a_tool(&self) -> bool {
        self.options["tools"].is_array()
    }
}

/// The schema of an object with one string in it.
fn object_with(key: &str) -> Value {
    json!({
        "type": "object",
        "properties": { key: { "type": "string" } },
        "required": [key],
        "additionalProperties": false,
    })
}
