//! Questions whose answers a program can check, and that nearly every model gets right.
//!
//! Each kind is put in three ways, so that one answer which a weak model only just gets right decides nothing.

use std::fmt;

use serde_json::{Value, json};

use crate::server::workload::Purpose;

pub const WAYS: usize = 3;

const CAPITALS: [(&str, &str); WAYS] = [("France", "Paris"), ("Japan", "Tokyo"), ("Italy", "Rome")];
const OTHER_CAPITALS: [(&str, &str); WAYS] = [
    ("Germany", "Berlin"),
    ("Spain", "Madrid"),
    ("England", "London"),
];
const PETS: [(&str, &str); WAYS] = [("dog", "Biscuit"), ("cat", "Pepper"), ("horse", "Thunder")];
/// The search at each place is meant to find the passage at that place.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Chat,
    Stream,
    Recall,
    Json,
    ToolCall,
    TwoAtOnce,
    Embedding,
    Ranking,
}

impl Kind {
    pub fn ways(self) -> impl Iterator<Item = Question> {
        (0..WAYS).map(move |way| Question { kind: self, way })
    }

    pub fn all_for(purpose: Purpose) -> &'static [Self] {
        match purpose {
            Purpose::Chat => &[
                Self::Chat,
                Self::Stream,
                Self::Recall,
                Self::Json,
                Self::ToolCall,
                Self::TwoAtOnce,
            ],
            Purpose::Embeddings => &[Self::Embedding],
            Purpose::Ranking => &[Self::Ranking],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chat => "a chat",
            Self::Stream => "a streamed chat",
            Self::Recall => "a long prompt",
            Self::Json => "JSON",
            Self::ToolCall => "a tool call",
            Self::TwoAtOnce => "two chats at once",
            Self::Embedding => "embeddings",
            Self::Ranking => "a ranking",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    pub kind: Kind,
    /// This is below [`WAYS`].
    pub way: usize,
}

/// One message to a chat model.
pub struct Prompt {
    pub text: String,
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
            Kind::Recall => self.prompt(" [...] ").text,
            Kind::TwoAtOnce => format!("{} | {}", self.prompt("").text, self.second_prompt().text),
            _ => self.prompt("").text,
        }
    }

    /// `filler` stands between the word to recall and the question for it.
    pub fn prompt(self, filler: &str) -> Prompt {
        let (_, city) = CAPITALS[self.way];
        let mut prompt = capital(CAPITALS[self.way]);
        match self.kind {
            Kind::Stream => prompt.options = json!({ "stream": true }),
            Kind::Recall => {
                let (pet, name) = PETS[self.way];
                prompt.text = format!("My {pet}'s name is {name}.{filler}What is my {pet}'s name?");
                prompt.expected = name;
            }
            Kind::Json => {
                prompt.text += " Answer in JSON.";
                let schema = json!({ "name": "answer", "schema": object_with("capital") });
                let format = json!({ "type": "json_schema", "json_schema": schema });
                prompt.options = json!({ "response_format": format });
            }
            Kind::ToolCall => {
                prompt.text = format!("What is the weather in {city} just now? Use the tool.");
                let function = json!({
                    "name": "get_weather",
                    "description": "Gives the weather in a city.",
                    "parameters": object_with("city"),
                });
                prompt.options = json!({ "tools": [{ "type": "function", "function": function }] });
            }
            Kind::Chat | Kind::TwoAtOnce | Kind::Embedding | Kind::Ranking => {}
        }
        prompt
    }

    pub fn second_prompt(self) -> Prompt {
        capital(OTHER_CAPITALS[self.way])
    }

    pub fn search(self) -> &'static str {
        SEARCHES[self.way]
    }
}

fn capital((country, city): (&str, &'static str)) -> Prompt {
    Prompt {
        text: format!("What is the capital of {country}?"),
        expected: city,
        options: json!({}),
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
