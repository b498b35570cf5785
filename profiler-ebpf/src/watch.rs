//! Reports the threads that the daemon watches, at the moment of another thread's sample.

use profd_common::frame::Ending;
use profd_common::records::kind;
use profd_common::tables::{MAX_WATCHED, Watched};

use crate::maps::WATCHES;
use crate::scratch::scratch;
use crate::stack::{add_user_stack, send_sample};
use crate::sys;
use crate::task::Task;

/// The scratch space holds the sample that has just been sent.
pub fn look_at_watched_threads() {
    sys::repeat(MAX_WATCHED as u32, look_at_next);
}

sys::loop_body!(look_at_next = |index| look_at_watched(index));

/// Gives 0 at the end of the list.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn look_at_watched(index: u32) -> u32 {
    try_look_at(index as usize).is_some().into()
}

fn try_look_at(index: usize) -> Option<()> {
    let image = scratch()?.output.record.image;
    // SAFETY: CPUs race for `parked_at`, and the worst outcome is a record too many.
    let list = unsafe { &mut *WATCHES.get_ptr_mut(image.tgid)? };
    let watched = &mut list.threads[sys::bounded(index, MAX_WATCHED - 1)];
    if list.image != image || watched.task.0 == 0 {
        return None;
    }
    // The thread may have ended since the daemon listed it, and its memory may be another's.
    let task = Task(watched.task.0);
    if task.tgid() == image.tgid && !task.is_exiting() {
        report_change(task, watched)
    } else {
        Some(())
    }
}

fn report_change(task: Task, watched: &mut Watched) -> Option<()> {
    let is_current = task.0 == Task::current().0;
    let parked_at = if is_current { 0 } else { task.parked_at() };
    if core::mem::replace(&mut watched.parked_at, parked_at) == parked_at || is_current {
        return Some(());
    }
    reset_record(task, kind::PARKED)?;
    // If it ran during the walk, its stack was changing.
    if parked_at == 0 || add_user_stack(task.0) == 0 || task.parked_at() != parked_at {
        reset_record(task, kind::RESUMED)?;
    }
    if send_sample() == 0 {
        watched.parked_at = u64::MAX;
    }
    Some(())
}

fn reset_record(task: Task, kind: u32) -> Option<()> {
    let record = &mut scratch()?.output.record;
    (record.kind, record.task, record.ending) = (kind, task.id(), Ending::Root as u8);
    (record.kernel_frames, record.user_frames) = (0, 0);
    Some(())
}
