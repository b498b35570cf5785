//! Sends the stack that a language keeps apart from the native one.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profd_common::arch::Register;
use profd_common::foreign::{ForeignFrame, ForeignHeader, ForeignStack};
use profd_common::frame::Ending;
use profd_common::records::{Attachment, kind};
use profd_common::{haskell, python};

use crate::python::walk_python;
use crate::scratch::scratch;
use crate::sys::{self, UserMemory};

#[repr(C)]
pub struct ForeignScratch {
    pub stack: ForeignStack,
    pub python: python::Cursor,
    pub thread_id: u64,
    haskell: haskell::Cursor,
}

#[map]
static FOREIGN: PerCpuArray<ForeignScratch> = PerCpuArray::with_max_entries(1, 0);

pub fn foreign() -> Option<&'static mut ForeignScratch> {
    sys::this_cpus(&FOREIGN)
}

/// The native walk has been made, and its sample is sent next.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_foreign_stack(task: u64) -> u32 {
    try_send(task).is_some().into()
}

fn try_send(task: u64) -> Option<()> {
    walk_python(task).or_else(walk_haskell)?;
    let (state, stack) = (scratch()?, &mut foreign()?.stack);
    let sample = &state.output.record;
    state.stack_pointers.attachment = sample.attachment(kind::STACK_POINTERS);
    stack.header.attachment = sample.attachment(kind::FOREIGN_STACK);
    sys::send(
        &state.stack_pointers,
        size_of::<Attachment>() + 4 * usize::from(sample.user_frames),
        false,
    );
    let frames = size_of::<ForeignFrame>() * stack.header.count as usize;
    sys::send(stack, size_of::<ForeignHeader>() + frames, false).then_some(())
}

fn walk_haskell() -> Option<()> {
    let state = scratch()?;
    let [mut sp, mut haskell_sp] = state.haskell;
    let is_guess = sp == 0;
    if is_guess {
        if state.output.record.ending != Ending::Miss as u8 {
            return None;
        }
        let registers = &state.walk.registers;
        (sp, haskell_sp) = (registers.sp(), registers.get(Register::RBP, &mut UserMemory).ok()?);
    }
    let walk = foreign().filter(|_| haskell_sp != 0)?;
    walk.haskell = haskell::Cursor::new(sp, haskell_sp);
    walk.stack.begin(ForeignHeader::HASKELL);
    walk.stack.header.guess = if is_guess { haskell_sp } else { 0 };
    sys::repeat(haskell::MAX_STEPS, next_haskell_frame);
    Some(())
}

sys::loop_body!(next_haskell_frame = |_| haskell_step());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn haskell_step() -> u32 {
    foreign().is_some_and(|walk| walk.haskell.step(&mut walk.stack, &mut UserMemory)).into()
}
