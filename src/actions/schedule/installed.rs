//! What the installed timer does. Its units are the one record of that, whichever release wrote them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jiff::civil::Time;

use super::{SERVICE, TIMER, VERB};
use crate::actions::gc::Sweep;
use crate::base::context::Context;
use crate::base::migrations;
use crate::deploy::systemd::{self, Launch, Unit};

pub struct Installed {
    pub at: Option<Time>,
    /// What follows `rocbake nightly`, as it is written.
    written: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub since: Option<SystemTime>,
}

impl Installed {
    /// A timer that belongs to another store counts as none.
    pub fn read(cx: &Context) -> Option<Self> {
        let host = &cx.host;
        let service = Unit::read(host, SERVICE).filter(|unit| unit.belongs_to(cx.store.root()))?;
        let (command, variables) = Launch::read(&service);
        let timer = Unit::read(host, TIMER)
            .map(|unit| unit.text)
            .unwrap_or_default();
        let time = timer
            .lines()
            .find_map(|line| line.strip_prefix("OnCalendar=*-*-* "));
        let file = systemd::folder(host).join(SERVICE);
        Some(Self {
            at: time.and_then(|time| time.trim().parse().ok()),
            written: command
                .into_iter()
                .skip_while(|word| word != VERB)
                .skip(1)
                .collect(),
            variables,
            since: file.metadata().and_then(|file| file.modified()).ok(),
        })
    }

    /// What follows `rocbake nightly`, as today's rocbake would write it.
    pub fn words(&self) -> Vec<String> {
        migrations::words_of_a_timer(self.written.clone())
    }

    /// Whether `words` are this timer's own command, which an earlier release wrote with `--no-model` implied.
    pub fn implies_no_model(&self, words: &[String]) -> bool {
        words.ends_with(&self.written) && self.words() != self.written
    }

    /// The value that it gives to one of `nightly`'s flags.
    pub fn value_of(&self, flag: &str) -> Option<String> {
        let mut words = self.words().into_iter().take_while(|word| word != "--");
        let word = words.find(|word| word.split('=').next() == Some(flag))?;
        match word.split_once('=') {
            Some((_, value)) => Some(value.to_owned()),
            None => words.next(),
        }
    }
}

/// How many builds to keep on this machine: the timer's `--keep`, or else the default.
pub fn builds_to_keep(cx: &Context) -> usize {
    let number = Installed::read(cx).and_then(|timer| timer.value_of("--keep")?.parse().ok());
    number.unwrap_or(Sweep::DEFAULT_KEEP)
}
