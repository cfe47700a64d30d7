//! Puts one question to a server, and grades what comes back.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::chat::{self, Reply};
use super::questions::{Kind, PASSAGES, Prompt, Question};
use crate::judge::measure::PROSE;
use crate::server::client::{ServerClient, part_of};
use crate::server::connection::RequestError;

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
        Kind::Embedding => nearest_passage(client, question, limit),
        Kind::Ranking => best_ranked_passage(client, question, limit),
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

fn one_chat(
    client: &ServerClient,
    kind: Kind,
    prompt: &Prompt,
    limit: Duration,
) -> Result<Graded, RequestError> {
    let reply = chat::exchange(client, prompt, limit)?;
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

fn nearest_passage(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Graded, RequestError> {
    #[derive(Deserialize)]
    struct Item {
        embedding: Vec<f64>,
    }
    let mut input = vec![question.search()];
    input.extend(PASSAGES);
    let items: Vec<Item> = post(
        client,
        "/v1/embeddings",
        &json!({ "input": input }),
        "/data",
        limit,
    )?;
    let mut scores = Vec::new();
    if let [search, passages @ ..] = &items[..] {
        for (index, passage) in passages.iter().enumerate() {
            scores.push((index, cosine(&search.embedding, &passage.embedding)));
        }
    }
    Ok(best_passage(question, scores))
}

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

fn best_ranked_passage(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Graded, RequestError> {
    #[derive(Deserialize)]
    struct Item {
        index: usize,
        relevance_score: f64,
    }
    let request = json!({ "query": question.search(), "documents": PASSAGES });
    let items: Vec<Item> = post(client, "/v1/rerank", &request, "/results", limit)?;
    let scores = items.iter().map(|item| (item.index, item.relevance_score));
    Ok(best_passage(question, scores.collect()))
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

fn post<T: serde::de::DeserializeOwned>(
    client: &ServerClient,
    path: &str,
    request: &Value,
    pointer: &str,
    limit: Duration,
) -> Result<T, RequestError> {
    let text = client.post_within(limit, path, request)?;
    part_of(
        &serde_json::from_str(&text).unwrap_or_default(),
        path,
        pointer,
    )
}
