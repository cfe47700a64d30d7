//! Measures contestants in turns, so that none is favoured by its place.

use super::observe::{Lap, Need, Observation};

/// The order of the contestants in one round. The first place rotates, so that a GPU that warms up favours nobody.
pub fn order(round: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |turn| (round + turn) % count)
}

/// Asks for laps in turns, until each build has run this many or one has broken down.
pub fn require_rounds(builds: [&Observation; 2], lap: &Lap, rounds: usize) -> Result<(), Need> {
    if builds
        .iter()
        .any(|build| build.laps(lap).breakdown.is_some())
    {
        return Ok(());
    }
    for round in 0..rounds {
        for place in order(round, builds.len()) {
            if builds[place].laps(lap).runs.len() <= round {
                return Err(builds[place].needs_a_lap(lap));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contestants_take_turns_at_going_first() {
        let places = |count| Vec::from_iter((0..3).flat_map(|round| order(round, count)));
        assert_eq!(places(2), [0, 1, 1, 0, 0, 1]);
        assert_eq!(places(3), [0, 1, 2, 1, 2, 0, 2, 0, 1]);
    }
}
