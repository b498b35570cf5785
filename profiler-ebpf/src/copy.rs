//! Sends the rest of a stack to the daemon, page by page.

use profd_common::PAGE_SIZE;
use profd_common::arch::RED_ZONE;
use profd_common::records::{StackPage, kind};

use crate::arch;
use crate::maps::{RECORDS, ring_is_fuller_than};
use crate::scratch::scratch;
use crate::sys::{self, BREAK, CONTINUE};
use crate::task::Task;

const PAGE: u64 = PAGE_SIZE as u64;
const MAX_PAGES: u64 = 64;
/// Where the top of the stack is unknown, this many untouched pages in a row are taken for it.
const MAX_HOLE: u64 = 20;
/// Each CPU may copy 64 MiB a second, and save up for a tenth of a second.
const NANOS_PER_PAGE: u64 = 61_000;
const MAX_CREDIT_NANOS: u64 = 100_000_000;

#[repr(C)]
pub struct Copier {
    /// The time up to which the allowance has been spent.
    spent_until: u64,
    next: u64,
    end: u64,
    hole: u64,
    max_hole: u64,
    dropped: u64,
}

/// Copies the stack of `task` upwards from the walk's stack pointer. Gives 0 if a limit forbids it.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn copy_stack(task: u64) -> u32 {
    try_copy_stack(Task(task)).is_some().into()
}

fn try_copy_stack(task: Task) -> Option<()> {
    let state = scratch()?;
    let now = state.output.record.time;
    let copier = &mut state.copier;
    copier.spent_until = copier.spent_until.max(now.saturating_sub(MAX_CREDIT_NANOS));
    if copier.spent_until > now || ring_is_fuller_than(6) {
        return None;
    }
    copier.dropped = 0;

    let (mut sp, initial_sp) = (state.walk.registers.sp(), state.walk.initial_sp);
    if let Some(top) = task.signal_stack_top(sp) {
        copy_pages(sp, top)?;
        let Some(interrupted) = arch::interrupted_sp(top) else { return Some(()) };
        sp = interrupted;
    }
    let on_main_stack = initial_sp.wrapping_sub(sp) < MAX_PAGES * PAGE;
    copy_pages(sp, if on_main_stack { initial_sp } else { task.thread_pointer() })
}

/// `top` is believed only if it is within reach.
fn copy_pages(sp: u64, top: u64) -> Option<()> {
    let copier = &mut scratch()?.copier;
    let top_is_known = top.wrapping_sub(sp) < MAX_PAGES * PAGE;
    copier.next = sp.wrapping_sub(RED_ZONE) & !(PAGE - 1);
    copier.end = if top_is_known { top } else { u64::MAX };
    copier.hole = 0;
    copier.max_hole = if top_is_known { MAX_PAGES } else { MAX_HOLE };
    sys::repeat(MAX_PAGES as u32 + 1, copy_page);
    (scratch()?.copier.dropped == 0).then_some(())
}

extern "C" fn copy_page(_: u32) -> u64 {
    let Some(state) = scratch() else { return BREAK };
    let copier = &mut state.copier;
    let address = copier.next;
    if address >= copier.end || copier.hole >= copier.max_hole {
        return BREAK;
    }
    copier.next = address.wrapping_add(PAGE);
    copier.spent_until += NANOS_PER_PAGE;
    if sys::read_user_word(address).is_none() {
        copier.hole += 1;
        return CONTINUE;
    }
    copier.hole = 0;

    let Some(mut entry) = RECORDS.reserve::<StackPage>(0) else {
        copier.dropped = 1;
        return BREAK;
    };
    // SAFETY: the page is plain numbers, and every field is written before it is submitted.
    let page = unsafe { &mut *entry.as_mut_ptr() };
    page.attachment = state.output.record.attachment(kind::STACK_PAGE);
    page.address = address;
    if sys::read_user_into(&mut page.bytes, address) {
        entry.submit(sys::wakeup_flag(false));
    } else {
        entry.discard(sys::wakeup_flag(false));
    }
    CONTINUE
}
