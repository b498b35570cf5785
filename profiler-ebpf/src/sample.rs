//! Takes a sample on each tick of a CPU's clock.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profd_common::frame::Ending;
use profd_common::records::{Loss, kind};
use profd_common::tables::Target;

use crate::arch;
use crate::maps::{count_loss, current_target, ring_is_fuller_than};
use crate::scratch::{scratch, with_scratch};
use crate::stack::{add_kernel_stack, add_user_stack, begin_sample, send_sample};
use crate::task::Task;
use crate::watch::look_at_watched_threads;

#[perf_event]
pub fn on_tick(context: PerfEventContext) -> u32 {
    if let Some(target) = current_target()
        && (ring_is_fuller_than(7) || with_scratch(|| take_sample(&context, target)) == Some(None))
    {
        count_loss(Loss::Sample);
    }
    // Anything else would make perf write a sample of its own.
    0
}

fn take_sample(context: &PerfEventContext, target: &Target) -> Option<()> {
    begin_sample(kind::SAMPLE, target, 0)?;
    if arch::interrupted_kernel(context) {
        add_kernel_stack(context.as_ptr());
    }
    add_user_stack(Task::current().0);

    let state = scratch()?;
    if state.output.record.ending == Ending::Miss as u8 {
        let address = state.walk.registers.pc.address();
        debug!(context, "process {} has no rule yet at {:x}", target.pid, address);
    }
    (send_sample() != 0).then(look_at_watched_threads)
}
