//! Builds a sample in the scratch space, and sends it.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_get_stack;
use profd_common::MAX_KERNEL_FRAMES;
use profd_common::frame::Ending;
use profd_common::records::{ImageId, Resume, SampleRecord};
use profd_common::tables::Target;

use crate::copy::copy_stack;
use crate::foreign::send_foreign_stack;
use crate::maps::{MAPPINGS, ring_is_fuller_than};
use crate::scratch::{MAX_FRAMES, RESUME_WORDS, scratch};
use crate::task::Task;
use crate::{arch, sys, walk};

/// Starts a sample of the current thread.
pub fn begin_sample(kind: u32, target: &Target, value: u64) -> Option<()> {
    let task = Task::current();
    let image = task.image(target);
    let table = sys::find(&MAPPINGS, &image.tgid).filter(|table| table.image == image);
    let record = &mut scratch()?.output.record;
    *record = SampleRecord {
        table: table.map_or(0, |table| table.serial),
        value,
        ..bare_sample(kind, task, image, target.pid)
    };
    Some(())
}

pub fn bare_sample(kind: u32, task: Task, image: ImageId, pid: u32) -> SampleRecord {
    SampleRecord {
        kind,
        cpu: sys::cpu(),
        time: sys::now(),
        task: task.id(),
        image,
        table: 0,
        value: 0,
        pid,
        kernel_frames: 0,
        ending: Ending::Root as u8,
        user_frames: 0,
    }
}

/// `context` is the program's own.
pub fn add_kernel_stack(context: *mut c_void) {
    let Some(state) = scratch() else { return };
    let (output, room) = (&mut state.output, (MAX_KERNEL_FRAMES * 8) as u32);
    // SAFETY: the helper writes at most `room` bytes, which the words hold.
    let bytes = unsafe { bpf_get_stack(context, output.words.as_mut_ptr().cast(), room, 0) };
    output.record.kernel_frames = (bytes.max(0) as u64 / 8) as u8;
}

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
