//! When the samples were taken. As a label it would repeat each stack many times, so a comment
//! holds it: for each of pprof's samples, pairs of a step in slots and a share of its values.

use crate::profile::{MAX_SLOTS, Weight};

pub type Timeline = Vec<Vec<u64>>;

pub fn encode(mut parts: Vec<(u16, Weight)>) -> Vec<u64> {
    parts.sort_by_key(|(slot, _)| *slot);
    let (mut last, is_single) = (0, parts.len() == 1);
    let pair = |(slot, weight): (u16, Weight)| {
        let share = if is_single {
            1
        } else {
            weight.count + weight.wait.div_ceil(10_000) + weight.faulted / 4096
        };
        [u64::from(slot - std::mem::replace(&mut last, slot)), share.max(1)]
    };
    parts.into_iter().flat_map(pair).collect()
}

/// The parts add up to `whole` exactly.
pub fn decode(pairs: &[u64], whole: Weight) -> Option<Vec<(u16, Weight)>> {
    let all: u128 = pairs.iter().skip(1).step_by(2).map(|share| u128::from(*share)).sum();
    if all == 0 {
        return Some(vec![(0, whole)]);
    }
    let (mut slot, mut done) = (0u64, 0);
    let part = |[step, share]: &[u64; 2]| {
        slot = slot.checked_add(*step).filter(|slot| *slot <= MAX_SLOTS)?;
        let before = done;
        done += u128::from(*share);
        let cut = |value: u64| {
            Some(
                (u128::from(value).checked_mul(done)? / all - u128::from(value) * before / all)
                    as u64,
            )
        };
        let weight = Weight {
            count: cut(whole.count)?,
            cpu: cut(whole.cpu)?,
            wait: cut(whole.wait)?,
            faulted: cut(whole.faulted)?,
        };
        Some((slot as u16, weight))
    };
    pairs.as_chunks().0.iter().map(part).collect()
}
