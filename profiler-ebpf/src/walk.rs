//! Walks a user stack with the rules that the kernel knows.

use profd_common::MAX_USER_FRAMES;
use profd_common::arch::{self, Register, Rule};
use profd_common::frame::Ending;

use crate::lookup::{cache_rule, cache_slot};
use crate::scratch::{MAX_FRAMES, scratch};
use crate::sys::{self, BREAK, CONTINUE};

/// Goes on from the registers in the scratch space, and adds the frames and the ending to its record.
pub fn walk() {
    let Some(state) = scratch() else { return };
    state.window.clear();
    state.haskell[0] = 0;
    state.output.record.ending = Ending::DepthLimit as u8;
    sys::repeat(MAX_USER_FRAMES as u32, walk_frame);
}

sys::loop_body!(walk_frame = |_| unwind_frame());

/// Gives 0 when the walk has ended.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn unwind_frame() -> u32 {
    let Some(mut state) = scratch() else { return 0 };
    let frame = state.walk.registers.pc;
    let address = frame.lookup();
    let slot = cache_slot(address);
    let at_root = state.walk.registers.sp() == state.walk.initial_sp;

    let cached = &state.cache[slot];
    if !at_root
        && (cached.address != address
            || cached.table != state.output.record.table
            || cached.table == 0)
    {
        if cache_rule(address) == 0 {
            state.output.record.ending = Ending::Miss as u8;
            return 0;
        }
        let Some(refreshed) = scratch() else { return 0 };
        state = refreshed;
    }

    let record = &mut state.output.record;
    let index = usize::from(record.kernel_frames) + usize::from(record.user_frames);
    state.output.words[sys::bounded(index, MAX_FRAMES - 1)] = frame.bits();
    let registers = &state.walk.registers;
    state.stack_pointers.values[usize::from(record.user_frames) % MAX_USER_FRAMES] =
        registers.sp() as u32;
    record.user_frames += 1;
    if state.cache[slot].rule.has(Rule::HASKELL) && state.haskell[0] == 0 {
        state.haskell =
            [registers.sp(), registers.get(Register::RBP, &mut state.window).unwrap_or(0)];
    }

    let result = if at_root {
        Err(Ending::Root)
    } else {
        arch::step(&state.cache[slot].rule, &mut state.walk.registers, &mut state.window)
    };
    match result {
        Ok(()) => 1,
        Err(ending) => {
            record.ending = ending as u8;
            0
        }
    }
}

/// Reads the registers that inner frames saved, since the daemon will not see those frames.
pub fn load_registers() {
    sys::repeat(16, load_register);
}

extern "C" fn load_register(number: u32) -> u64 {
    let Some(state) = scratch() else { return BREAK };
    state.walk.registers.load(Register(number as u8), &mut state.window);
    CONTINUE
}
