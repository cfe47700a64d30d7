use proptest::prelude::*;

use super::*;
use crate::history::ServiceRecord;

/// A service whose builds and conditions are numbers. It carries out each verdict, as the watch does.
#[derive(Default)]
struct Life {
    record: ServiceRecord,
    now: Timestamp,
    build: u8,
    conditions: [u8; 3],
}

fn id(build: u8) -> BuildId {
    format!("{build:016}").parse().unwrap()
}

impl Life {
    fn on(build: u8) -> Self {
        let mut life = Self::default();
        life.switch(build);
        life
    }

    fn switch(&mut self, build: u8) -> &mut Self {
        let [model, flags, kernel] = self.conditions;
        let conditions = Conditions {
            model: Sha256::of([model]),
            flags: Sha256::of([flags]),
            drivers: Drivers {
                kernel: Some(kernel.to_string()),
                ..Drivers::default()
            },
        };
        self.build = build;
        self.record.note_stint(&id(build), conditions, self.now);
        self
    }

    fn change(&mut self, part: usize) -> &mut Self {
        self.conditions[part] ^= 1;
        self.switch(self.build)
    }

    fn wait(&mut self, days: i64) -> &mut Self {
        self.now += SignedDuration::from_hours(24 * days);
        self
    }

    fn fail(&mut self) -> Verdict {
        let stints = &mut self.record.stints;
        stints.last_mut().unwrap().incidents += 1;
        let verdict = verdict(stints, self.now);
        match &verdict {
            Verdict::GoBackTo(build) => {
                let stint = stints.last_mut().unwrap();
                stint.was_taken_back = true;
                stint.ban = Some(Sha256::of(&*stint.build));
                self.switch(build.parse().unwrap());
            }
            Verdict::LiftTheBan(..) => stints.iter_mut().for_each(|stint| stint.ban = None),
            _ => {}
        }
        verdict
    }

    fn fail_thrice(&mut self) -> Verdict {
        self.fail();
        self.fail();
        self.fail()
    }

    fn kept(&self) -> Vec<u8> {
        let builds = builds_to_keep(&self.record.stints).into_iter();
        builds.map(|build| build.parse().unwrap()).collect()
    }
}

#[test]
fn the_third_incident_takes_a_new_build_back_and_two_more_lift_its_ban() {
    let mut life = Life::on(1);
    life.switch(2);

    assert_eq!([life.fail(), life.fail()], [Verdict::Stay, Verdict::Stay]);
    assert_eq!(life.fail(), Verdict::GoBackTo(id(1)));
    assert_eq!(life.fail(), Verdict::Stay);
    assert_eq!(life.fail(), Verdict::LiftTheBan(id(2), Sha256::of(&*id(2))));
    assert_eq!(life.fail_thrice(), Verdict::Stay);
}

#[test]
fn a_build_that_has_served_a_week_stays() {
    assert_eq!(Life::on(1).switch(2).wait(7).fail_thrice(), Verdict::Stay);
}

#[test]
fn a_build_stays_if_the_one_before_had_an_incident() {
    let mut life = Life::on(1);
    life.fail();
    assert_eq!(life.switch(2).fail_thrice(), Verdict::NothingBetter);
}

#[test]
fn whatever_else_has_changed_is_named() {
    let names = [
        "the model",
        "the flags or the variables",
        "the kernel (0 -> 1)",
    ];
    for (part, name) in names.into_iter().enumerate() {
        let named = Verdict::OtherCause(vec![name.to_owned()]);
        assert_eq!(Life::on(1).switch(2).change(part).fail_thrice(), named);
        assert_eq!(Life::on(1).wait(30).change(part).fail(), named);
    }
}

#[test]
fn the_newest_build_that_served_a_week_is_kept() {
    let mut life = Life::on(1);
    life.wait(9).switch(2).wait(7).switch(3).wait(1).switch(4);
    assert_eq!(life.kept(), [2]);
}

#[test]
fn the_last_build_without_an_incident_is_kept_while_later_ones_fail() {
    let mut life = Life::on(1);
    for build in 2..6 {
        life.wait(1).switch(build).fail();
    }
    assert_eq!(life.switch(6).kept(), [1]);
    assert!(life.switch(7).kept().is_empty());
}

#[derive(Debug, Clone)]
enum Event {
    Switch(u8),
    Change(usize),
    Wait(i64),
    Incident,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        2 => (0..5_u8).prop_map(Event::Switch),
        1 => (0..3_usize).prop_map(Event::Change),
        1 => (0..5_i64).prop_map(Event::Wait),
        6 => Just(Event::Incident),
    ]
}

/// The test keeps its own account of what served, what failed and what was taken back.
#[test]
fn no_history_takes_back_a_build_that_is_not_at_fault_or_swings_between_two() {
    let taken_back_in_all = std::cell::Cell::new(0);
    let config = ProptestConfig {
        cases: 4000,
        ..crate::seeded()
    };
    proptest!(config, |(events in prop::collection::vec(event(), 0..60))| {
        let mut life = Life::on(0);
        let mut served = vec![(0, life.conditions, life.now)];
        let mut failed = Vec::new();
        let mut taken_back = Vec::new();
        for event in events {
            let (build, conditions) = (life.build, life.conditions);
            match event {
                Event::Switch(other) => _ = life.switch(other),
                Event::Change(part) => _ = life.change(part),
                Event::Wait(days) => _ = life.wait(days),
                Event::Incident => {
                    failed.push((build, conditions));
                    if let Verdict::GoBackTo(_) = life.fail() {
                        let target = life.build;
                        let failures = |of| failed.iter().filter(|it| **it == (of, conditions)).count();
                        let start = served.iter().find(|it| it.0 == build).unwrap().2;
                        prop_assert!(life.now < start + WEEK);
                        prop_assert!(failures(build) >= 3 && failures(target) == 0);
                        prop_assert_eq!(served.iter().rfind(|it| it.0 != build).unwrap().0, target);
                        prop_assert!(served.iter().any(|it| (it.0, it.1) == (target, conditions)));
                        prop_assert!(!taken_back.contains(&build) && !taken_back.contains(&target));
                        taken_back.push(build);
                    }
                }
            }
            served.push((life.build, life.conditions, life.now));
        }
        taken_back_in_all.set(taken_back_in_all.get() + taken_back.len());
    });
    assert!(taken_back_in_all.get() > 1000, "{taken_back_in_all:?}");
}
