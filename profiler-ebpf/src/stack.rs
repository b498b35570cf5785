//! Completes the record in the scratch space with a thread's user stack, and sends it.

use profd_common::frame::Ending;
use profd_common::records::{Resume, SampleRecord};

use crate::copy::copy_stack;
use crate::foreign::send_foreign_stack;
use crate::maps::ring_is_fuller_than;
use crate::scratch::{MAX_FRAMES, RESUME_WORDS, scratch};
use crate::task::Task;
use crate::{arch, sys, walk};

/// `task` is the current thread, or another of its process that is off the CPU. Gives 0 if it has
/// no user stack.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn add_user_stack(task: u64) -> u32 {
    try_add_user_stack(Task(task)).is_some().into()
}

fn try_add_user_stack(task: Task) -> Option<()> {
    scratch()?.walk.initial_sp = task.initial_sp()?;
    if read_user_registers(task.0) == 0 {
        scratch()?.output.record.ending = Ending::UnsupportedAbi as u8;
        return None;
    }
    walk::walk();
    if scratch()?.output.record.ending == Ending::Miss as u8 {
        walk::load_registers();
        if copy_stack(task.0) == 0 {
            scratch()?.output.record.ending = Ending::CopyDropped as u8;
        }
    }
    send_foreign_stack(task.0);
    Some(())
}

/// On its own, because its large frame would count against every call that follows.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_user_registers(task: u64) -> u32 {
    scratch()
        .is_some_and(|state| arch::read_registers(Task(task), &mut state.walk.registers))
        .into()
}

/// Gives 0 if the ring buffer has no room.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_sample() -> u32 {
    let Some(state) = scratch() else { return 0 };
    let output = &mut state.output;
    let frames = usize::from(output.record.kernel_frames) + usize::from(output.record.user_frames);
    let mut words = sys::bounded(frames, MAX_FRAMES);
    let missed = output.record.ending == Ending::Miss as u8;
    if missed || output.record.ending == Ending::CopyDropped as u8 {
        // SAFETY: the words have room for it after the most frames, and have its alignment.
        unsafe { output.words.as_mut_ptr().add(words).cast::<Resume>().write(state.walk) };
        words += RESUME_WORDS;
    }
    // The sooner the daemon hears of a miss, the fewer follow.
    sys::send(output, size_of::<SampleRecord>() + words * 8, missed || ring_is_fuller_than(2))
        .into()
}
