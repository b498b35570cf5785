//! Takes a sample on each tick of a CPU's clock.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profd_common::MAX_KERNEL_FRAMES;
use profd_common::frame::Ending;
use profd_common::records::{ImageId, Loss, SampleRecord, kind};
use profd_common::tables::Target;

use crate::maps::{MAPPINGS, TARGETS, count_loss, ring_is_fuller_than};
use crate::scratch::{Output, scratch};
use crate::stack::{add_user_stack, send_sample};
use crate::task::Task;
use crate::watch::look_at_watched_threads;
use crate::{arch, sys};

#[perf_event]
pub fn on_tick(context: PerfEventContext) -> u32 {
    let tgid = sys::current_tgid();
    if let Some(target) =
        sys::find(&TARGETS, &tgid).filter(|target| target.stage == Target::SAMPLED)
        && (ring_is_fuller_than(7) || take_sample(&context, tgid, target).is_none())
    {
        count_loss(Loss::Sample);
    }
    // Anything else would make perf write a sample of its own.
    0
}

fn take_sample(context: &PerfEventContext, tgid: u32, target: &Target) -> Option<()> {
    let task = Task::current();
    let state = scratch()?;
    let image = ImageId { tgid, exec_id: task.exec_id(), process_start: target.start_time };
    state.output.record = SampleRecord {
        kind: kind::SAMPLE,
        cpu: sys::cpu(),
        time: sys::now(),
        task: task.id(),
        image,
        table: sys::find(&MAPPINGS, &tgid)
            .filter(|table| table.image == image)
            .map_or(0, |table| table.serial),
        pid: target.pid,
        kernel_frames: 0,
        ending: Ending::Root as u8,
        user_frames: 0,
    };
    if arch::interrupted_kernel(context) {
        add_kernel_stack(context, &mut state.output);
    }
    add_user_stack(task.0);

    let state = scratch()?;
    if state.output.record.ending == Ending::Miss as u8 {
        let address = state.walk.registers.pc.address();
        debug!(context, "process {} has no rule yet at {:x}", target.pid, address);
    }
    (send_sample() != 0).then(look_at_watched_threads)
}

fn add_kernel_stack(context: &PerfEventContext, output: &mut Output) {
    let room = (MAX_KERNEL_FRAMES * 8) as u32;
    // SAFETY: the helper writes at most `room` bytes, which the words hold.
    let bytes =
        unsafe { bpf_get_stack(context.as_ptr(), output.words.as_mut_ptr().cast(), room, 0) };
    output.record.kernel_frames = (bytes.max(0) as u64 / 8) as u8;
}
