//! Guesses where functions start in code that has neither symbols nor unwind info.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};

use super::decode::{Code, Flow, flow, is_padding};

/// Each sweep serves this much code, and reads as much again on either side.
const WINDOW: u64 = 64 * 1024;

/// Sweeps by the start of the code that they serve.
#[derive(Default)]
pub struct Entries(Mutex<HashMap<u64, Arc<Sweep>>>);

impl Entries {
    /// `gap` is the stretch around `offset` that nothing describes.
    pub fn around(&self, code: Code<'_>, gap: &Range<u64>, offset: u64) -> Arc<Sweep> {
        let window = offset / WINDOW * WINDOW;
        let from = window.saturating_sub(WINDOW).max(gap.start).max(code.start);
        let to = window.saturating_add(2 * WINDOW).min(gap.end).min(code.end());
        let mut sweeps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        sweeps
            .entry(window.max(from))
            .or_insert_with(|| Arc::new(Sweep::new(code, from..to)))
            .clone()
    }
}

pub struct Sweep {
    range: Range<u64>,
    /// Sorted. Blocks that only a jump table or an exception leads to are among them.
    starts: Vec<u64>,
    jump_targets: HashSet<u64>,
}

struct Decoded {
    offset: u64,
    flow: Flow,
    is_padding: bool,
}

impl Sweep {
    /// A function starts wherever there is code that no earlier code leads to.
    fn new(code: Code<'_>, range: Range<u64>) -> Self {
        let (mut jump_targets, mut call_targets) = (HashSet::default(), HashSet::default());
        let mut decoded = Vec::new();
        for instruction in
            code.instructions(range.start).take_while(|instruction| instruction.ip() < range.end)
        {
            let flow = flow(&instruction);
            match flow {
                Flow::Jump(target) | Flow::Branch(target) => jump_targets.insert(target),
                Flow::Call => call_targets.insert(instruction.near_branch_target()),
                _ => false,
            };
            decoded.push(Decoded {
                offset: instruction.ip(),
                flow,
                is_padding: is_padding(&instruction),
            });
        }

        let position = |offset| decoded.binary_search_by_key(&offset, |found| found.offset).ok();
        // Padding after a call that nothing jumps past means that the call does not return.
        let call_returns = |index: usize| {
            let mut after = decoded[index + 1..].iter().take(16).enumerate();
            after.find(|(_, next)| !next.is_padding).is_some_and(|(skipped, next)| {
                skipped == 0 || next.offset % 16 != 0 || jump_targets.contains(&next.offset)
            })
        };
        let mut reached = vec![false; decoded.len()];
        let mut starts = Vec::new();
        for first in 0..decoded.len() {
            if reached[first] || decoded[first].is_padding {
                continue;
            }
            starts.push(decoded[first].offset);
            let mut pending = vec![first];
            while let Some(index) = pending.pop() {
                let Some(current) = decoded.get(index) else { continue };
                if reached[index] || index != first && call_targets.contains(&current.offset) {
                    continue;
                }
                reached[index] = true;
                match current.flow {
                    Flow::Next => pending.push(index + 1),
                    Flow::Call if call_returns(index) => pending.push(index + 1),
                    Flow::Jump(target) => pending.extend(position(target)),
                    Flow::Branch(target) => {
                        pending.extend(position(target).into_iter().chain([index + 1]))
                    }
                    Flow::Call | Flow::Return | Flow::ComputedJump | Flow::Stop => {}
                }
            }
        }
        Self { range, starts, jump_targets }
    }

    /// From the last start at or before `offset` to the next.
    pub fn function(&self, offset: u64) -> Range<u64> {
        let (before, after) =
            self.starts.split_at(self.starts.partition_point(|start| *start <= offset));
        before.last().copied().unwrap_or(self.range.start)
            ..after.first().copied().unwrap_or(self.range.end)
    }

    pub(super) fn is_start(&self, offset: u64) -> bool {
        self.starts.binary_search(&offset).is_ok()
    }

    pub(super) fn is_jump_target(&self, offset: u64) -> bool {
        self.jump_targets.contains(&offset)
    }
}
