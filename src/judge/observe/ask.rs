//! Puts one question to a server, and grades what comes back.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::PROSE;
use super::questions::{Kind, PASSAGES, Prompt, Question};
use crate::server::client::{Reply, RequestError, ServerClient};

const TOKENS_TO_ANSWER: usize = 48;
const TOKENS_TO_THINK: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// The server refused the request, or its answer is not in the form that clients expect.
    Unusable,
    Wrong,
    Right,
}

#[derive(Clone)]
pub struct Answer {
    pub grade: Grade,
    pub text: String,
    pub time: Duration,
}

/// An answer's text, and whether it is right.
type Graded = (String, bool);

/// The error is for a server that has died or hangs.
pub fn ask(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Answer, RequestError> {
    let start = Instant::now();
    let graded = match question.kind {
        Kind::Chat | Kind::Stream | Kind::Json | Kind::ToolCall => {
            one_chat(client, question.kind, &question.prompt(""), limit)
        }
        Kind::Recall => filler(client)
            .and_then(|filler| one_chat(client, question.kind, &question.prompt(&filler), limit)),
        Kind::TwoAtOnce => two_chats(client, question, limit),
        Kind::Embedding | Kind::Ranking => client
            .likeness(question.search(), &PASSAGES, limit)
            .map(|likeness| best_passage(question, likeness.scores)),
    };
    let (text, grade) = match graded {
        Ok((text, true)) => (text, Grade::Right),
        Ok((text, false)) => (text, Grade::Wrong),
        Err(error @ (RequestError::Refused(..) | RequestError::Unreadable(..))) => {
            (error.to_string(), Grade::Unusable)
        }
        Err(error) => return Err(error),
    };
    Ok(Answer {
        grade,
        text,
        time: start.elapsed(),
    })
}

/// A model is asked not to think, since that takes long. One that does all the same gets a second try with room for it.
fn one_chat(
    client: &ServerClient,
    kind: Kind,
    prompt: &Prompt,
    limit: Duration,
) -> Result<Graded, RequestError> {
    let mut request = prompt.options.clone();
    request["messages"] = json!([{ "role": "user", "content": prompt.text }]);
    request["max_tokens"] = TOKENS_TO_ANSWER.into();
    request["temperature"] = 0.into();
    request["cache_prompt"] = false.into();
    request["chat_template_kwargs"] =
        json!({ "enable_thinking": false, "reasoning_effort": "low" });
    let mut reply = client.chat(&request, limit)?;
    if reply.was_cut && !reply.thoughts.is_empty() {
        request["max_tokens"] = TOKENS_TO_THINK.into();
        reply = client.chat(&request, client.limit)?;
    }
    Ok(grade(kind, &reply, prompt.expected))
}

fn grade(kind: Kind, reply: &Reply, expected: &str) -> Graded {
    let holds_it = |text: &str| text.to_lowercase().contains(&expected.to_lowercase());
    let holds_it_under = |key: &str, json: &str| {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        object[key].as_str().is_some_and(holds_it)
    };
    let words = reply.words();
    match (kind, &reply.call) {
        (Kind::ToolCall, Some((name, arguments))) => {
            let is_right = name == "get_weather" && holds_it_under("city", arguments);
            (format!("{name}({arguments})"), is_right)
        }
        (Kind::ToolCall, None) => (words.to_owned(), false),
        (Kind::Json, _) => (words.to_owned(), holds_it_under("capital", words)),
        _ => (words.to_owned(), holds_it(words)),
    }
}

/// Prose for three micro-batches, as far as the context has room. Some faults show only from the second one on.
fn filler(client: &ServerClient) -> Result<String, RequestError> {
    let tokens = (3 * client.micro_batch).min(client.context()? / 2);
    let all_tokens = client.tokenize(PROSE)?.len().max(1);
    let all_words = PROSE.split_whitespace().count();
    let words = PROSE
        .split_whitespace()
        .cycle()
        .take(all_words * tokens / all_tokens);
    Ok(format!("\n\n{}\n\n", Vec::from_iter(words).join(" ")))
}

fn two_chats(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Graded, RequestError> {
    let chat = |prompt: Prompt| one_chat(client, question.kind, &prompt, limit);
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(|| chat(question.second_prompt()));
        (chat(question.prompt("")), other.join())
    });
    let (first, is_first_right) = first?;
    let (second, is_second_right) =
        second.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    Ok((
        format!("{first} | {second}"),
        is_first_right && is_second_right,
    ))
}

fn best_passage(question: Question, mut scores: Vec<(usize, f64)>) -> Graded {
    scores.retain(|(index, score)| *index < PASSAGES.len() && score.is_finite());
    scores.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    match scores[..] {
        [(best, top), (_, next), ..] if top > next => {
            (PASSAGES[best].to_owned(), best == question.way)
        }
        _ => ("no passage stands out".to_owned(), false),
    }
}
