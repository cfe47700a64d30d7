//! Puts one question to a server, and grades what comes back.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::PROSE;
use super::grading::{Grade, Graded};
use super::questions::{Kind, PASSAGES, Prompt, Question};
use crate::server::client::{Reply, RequestError, ServerClient};

const TOKENS_TO_ANSWER: usize = 48;
/// A model may write a sentence before it calls a tool.
const TOKENS_TO_CALL_A_TOOL: usize = 128;
const TOKENS_TO_THINK: usize = 2048;
/// The request key that turns thinking off, in chat templates that support it. That saves time.
const TEMPLATE_OPTIONS: &str = "chat_template_kwargs";

#[derive(Clone)]
pub struct Answer {
    pub graded: Graded,
    pub time: Duration,
}

/// The time after which a request counts as hung: ten times what a similar request took, plus a minute.
pub fn time_to_hang(usual: Duration) -> Duration {
    usual * 10 + Duration::from_secs(60)
}

/// Returns an error only if the server has died or hangs.
pub fn ask(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Answer, RequestError> {
    let start = Instant::now();
    let graded = match question.kind {
        Kind::Chat | Kind::Stream | Kind::Json | Kind::Sampled | Kind::ToolCall | Kind::Picture => {
            one_chat(client, &question.prompt(""), limit)
        }
        Kind::Recall => {
            filler(client).and_then(|filler| one_chat(client, &question.prompt(&filler), limit))
        }
        Kind::Conversation => two_turns(client, question, limit),
        Kind::TwoAtOnce | Kind::TwoWithTools => two_chats(client, question, limit),
        Kind::Embedding | Kind::Ranking => client
            .likeness(question.search(), &PASSAGES, limit)
            .map(|likeness| best_passage(question, likeness.scores)),
        Kind::Endpoint(endpoint) => {
            let (body, key) = endpoint.request();
            let answered = client.try_endpoint(endpoint.path(), body.as_ref(), key, limit);
            answered.map(|()| Graded::new(Grade::Right, "it answers"))
        }
    };
    let graded = match graded {
        Err(error @ (RequestError::Refused(..) | RequestError::Unreadable(..))) => {
            Graded::new(Grade::Unusable, error.to_string())
        }
        graded => graded?,
    };
    Ok(Answer {
        graded,
        time: start.elapsed(),
    })
}

fn one_chat(
    client: &ServerClient,
    prompt: &Prompt,
    limit: Duration,
) -> Result<Graded, RequestError> {
    Ok(Graded::of(prompt, &reply_to(client, prompt, limit)?))
}

/// Asks the model not to think, since that is slow.
/// If it thinks anyway and is cut off, it gets a second try with more tokens.
fn reply_to(
    client: &ServerClient,
    prompt: &Prompt,
    limit: Duration,
) -> Result<Reply, RequestError> {
    let mut request = prompt.options.clone();
    request["messages"] = prompt.messages().into();
    request["max_tokens"] = if prompt.offers_a_tool() {
        TOKENS_TO_CALL_A_TOOL
    } else {
        TOKENS_TO_ANSWER
    }
    .into();
    request[TEMPLATE_OPTIONS] = json!({ "enable_thinking": false, "reasoning_effort": "low" });
    let mut reply = client.chat(&request, limit);
    // Some templates refuse those options, which are rocbake's own.
    if let (Err(RequestError::Refused(..)), Value::Object(keys)) = (&reply, &mut request) {
        keys.remove(TEMPLATE_OPTIONS);
        reply = client.chat(&request, limit);
    }
    let reply = reply?;
    if reply.was_cut() && !reply.thoughts.is_empty() {
        request["max_tokens"] = TOKENS_TO_THINK.into();
        return client.chat(&request, client.limit);
    }
    Ok(reply)
}

/// The second turn repeats the whole first turn, which the server should find in its cache.
fn two_turns(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Graded, RequestError> {
    let first = question.prompt("");
    let first_reply = reply_to(client, &first, limit)?;
    let mut second = question.second_prompt();
    second.earlier = first.messages();
    second
        .earlier
        .push(json!({ "role": "assistant", "content": first_reply.content }));
    let second_reply = reply_to(client, &second, limit)?;

    let whole_prompt = second_reply.usage.as_ref().map(|usage| usage.prompt_tokens);
    let has_read_it_all = whole_prompt.is_some() && second_reply.tokens_read >= whole_prompt;
    let graded = Graded::of(&first, &first_reply).and(Graded::of(&second, &second_reply));
    Ok(graded.with_flaw(has_read_it_all.then_some("it read the first turn again")))
}

/// Prose that fills three micro-batches, or half the context if that is less.
/// Some faults show only from the second micro-batch on.
fn filler(client: &ServerClient) -> Result<String, RequestError> {
    let tokens = (3 * client.micro_batch).min(client.context()? / 2);
    Ok(format!("\n\n{}\n\n", prose(client, tokens)?))
}

/// About this many tokens of real text.
pub fn prose(client: &ServerClient, tokens: usize) -> Result<String, RequestError> {
    let all_tokens = client.tokenize(PROSE)?.len().max(1);
    let all_words = PROSE.split_whitespace().count();
    let words = PROSE
        .split_whitespace()
        .cycle()
        .take(all_words * tokens / all_tokens);
    Ok(Vec::from_iter(words).join(" "))
}

fn two_chats(
    client: &ServerClient,
    question: Question,
    limit: Duration,
) -> Result<Graded, RequestError> {
    let chat = |prompt: Prompt| one_chat(client, &prompt, limit);
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(|| chat(question.second_prompt()));
        (chat(question.prompt("")), other.join())
    });
    let second = second.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(first?.and(second?))
}

fn best_passage(question: Question, mut scores: Vec<(usize, f64)>) -> Graded {
    scores.retain(|(index, score)| *index < PASSAGES.len() && score.is_finite());
    scores.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    match scores[..] {
        [(best, top), (_, next), ..] if top > next => {
            let grade = if best == question.way {
                Grade::Right
            } else {
                Grade::Wrong
            };
            Graded::new(grade, PASSAGES[best])
        }
        _ => Graded::new(Grade::Wrong, "no passage stands out"),
    }
}
