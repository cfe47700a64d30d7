//! A chat that grows turn by turn, as an agent's does.
//! Some crashes and stalls come only after tens of thousands of tokens.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::ask::{prose, time_to_hang};
use crate::server::client::{RequestError, ServerClient};

const TOKENS_A_TURN: u32 = 2048;
const TOKENS_TO_ANSWER: u32 = 8;
/// The template's own tokens and the answer must fit into the context too.
const MARGIN: u32 = 128;
const LONGEST_CHAT: Duration = Duration::from_mins(15);

#[derive(Default)]
pub struct GrowingChat {
    messages: Vec<Value>,
    /// The length in tokens of the last prompt that the server answered.
    pub depth: u32,
    longest_turn: Option<Duration>,
}

impl GrowingChat {
    /// Stops early if the context is full or `LONGEST_CHAT` is used up. What the model says does not matter.
    pub fn grow_to(&mut self, client: &ServerClient, wanted: u32) -> Result<(), RequestError> {
        let context = u32::try_from(client.context()?).unwrap_or(u32::MAX);
        let wanted = wanted.min(context.saturating_sub(MARGIN));
        let start = Instant::now();
        while self.depth < wanted
            && start.elapsed() + self.longest_turn.unwrap_or_default() < LONGEST_CHAT
        {
            match self.add_a_turn(client, TOKENS_A_TURN.min(wanted - self.depth)) {
                // The server finds the prompt too long for its context.
                Err(RequestError::Refused(_, status, reason))
                    if status.is_client_error() && reason.contains("context") =>
                {
                    break;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn add_a_turn(&mut self, client: &ServerClient, tokens: u32) -> Result<(), RequestError> {
        let text = prose(client, tokens as usize)?;
        self.messages
            .push(json!({ "role": "user", "content": text }));
        // Use slot 0, as the speed runs do. They then overwrite this chat, so that it cannot slow them down.
        let request = json!({
            "messages": self.messages,
            "max_tokens": TOKENS_TO_ANSWER,
            "temperature": 0,
            "id_slot": 0,
        });
        let start = Instant::now();
        let reply = client.chat(
            &request,
            self.longest_turn.map_or(client.limit, time_to_hang),
        )?;
        self.longest_turn = self.longest_turn.max(Some(start.elapsed()));
        self.messages
            .push(json!({ "role": "assistant", "content": "Go on." }));
        let counted = reply
            .usage
            .and_then(|usage| u32::try_from(usage.prompt_tokens).ok());
        self.depth = counted
            .filter(|depth| *depth > self.depth)
            .unwrap_or(self.depth + tokens);
        Ok(())
    }
}
