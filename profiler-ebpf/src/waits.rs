//! Follows threads while they are off the CPU.
//!
//! A thread's stack is taken as it leaves. Where waits come too fast for that, one in so many is
//! taken at random and stands for all. That is decided for each place of waiting, so rare long
//! waits are not lost among frequent short ones.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use aya_ebpf::programs::RawTracePointContext;
use profd_common::records::{ImageId, SampleRecord, kind};

use crate::maps::{current_target, ring_is_fuller_than};
use crate::scratch::{scratch, with_scratch};
use crate::stack::{add_kernel_stack, add_user_stack, bare_sample, begin_sample, send_sample};
use crate::task::Task;
use crate::{arch, sys};

/// The least time between two stacks, on average: from one place, and on one CPU.
const PLACE_INTERVAL: u64 = 2_000_000;
const CPU_INTERVAL: u64 = 400_000;
const PLACE_BITS: u32 = 9;
const FILTER_BITS: u32 = 14;

/// A wait whose end the daemon must hear of.
pub struct OpenWait {
    pub image: ImageId,
    pub pid: u64,
    pub woken: u64,
    /// The thread's `parked_at`, once a sweep has reported this wait.
    pub swept: u64,
}

#[repr(C)]
struct Pace {
    key: u64,
    last: u64,
    usual_gap: u64,
}

#[repr(C)]
struct Paces {
    cpu: Pace,
    places: [Pace; 1 << PLACE_BITS],
}

#[map]
static PACES: PerCpuArray<Paces> = PerCpuArray::with_max_entries(1, 0);

/// By task.
#[map]
pub static OPEN_WAITS: HashMap<u64, OpenWait> =
    HashMap::with_max_entries(1 << 17, BPF_F_NO_PREALLOC);

/// How many open waits have each hash. It spares nearly every switch a search.
#[map]
static OPEN_COUNTS: Array<u64> = Array::with_max_entries(1 << FILTER_BITS, 0);

fn open_count(task: Task) -> Option<*mut u64> {
    OPEN_COUNTS.get_ptr_mut(sys::hash(task.0, FILTER_BITS) as u32)
}

fn open_wait(task: Task) -> Option<&'static mut OpenWait> {
    // SAFETY: both are map values, which stay valid memory until the program ends.
    unsafe {
        (open_count(task)?.read_volatile() != 0).then_some(())?;
        OPEN_WAITS.get_ptr_mut(task.0).map(|wait| &mut *wait)
    }
}

pub fn open(task: Task, wait: &OpenWait) -> Option<()> {
    if OPEN_WAITS.insert(task.0, wait, BPF_NOEXIST.into()).is_ok() {
        sys::add_atomically(open_count(task)?, 1);
        return Some(());
    }
    open_wait(task).map(|known| known.swept = wait.swept)
}

impl Pace {
    /// Takes note of an event. If it is chosen, gives how many it stands for.
    fn choose(&mut self, now: u64, interval: u64) -> Option<u64> {
        let gap = now.wrapping_sub(core::mem::replace(&mut self.last, now)).min(8 * interval);
        self.usual_gap = (7 * self.usual_gap + gap) / 8;
        let one_in = (interval as u32 / (self.usual_gap as u32).max(1024)).max(1);
        (one_in == 1 || sys::random() % one_in == 0).then_some(one_in.into())
    }
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn on_switch(context: RawTracePointContext) -> u32 {
    let next = Task(context.arg(2));
    if let Some(wait) = open_wait(next) {
        let record = SampleRecord {
            value: wait.woken,
            ..bare_sample(kind::WAIT_ENDED, next, wait.image, wait.pid as u32)
        };
        sys::send(&record, size_of::<SampleRecord>(), false);
        if OPEN_WAITS.remove(next.0).is_ok()
            && let Some(count) = open_count(next)
        {
            sys::add_atomically(count, u64::MAX);
        }
    }
    begin_wait(&context).is_some().into()
}

fn begin_wait(context: &RawTracePointContext) -> Option<()> {
    let (task, paces, now) = (Task(context.arg(1)), sys::this_cpus(&PACES)?, sys::now());
    let key = task.0 ^ arch::current_user_sp().rotate_left(32);
    let place = &mut paces.places[sys::hash(key, PLACE_BITS)];
    if place.key != key {
        *place = Pace { key, last: 0, usual_gap: PLACE_INTERVAL };
    }
    let weight = place.choose(now, PLACE_INTERVAL)?;
    let target = current_target().filter(|_| !task.is_exiting() && !ring_is_fuller_than(6))?;
    let weight = weight * paces.cpu.choose(now, CPU_INTERVAL)?;

    let is_preempted = context.arg::<u64>(0) as u8 != 0 || task.is_runnable();
    with_scratch(|| {
        begin_sample(if is_preempted { kind::PREEMPTED } else { kind::BLOCKED }, target, weight)?;
        // The interrupt that took the CPU away says nothing of the thread.
        if !is_preempted {
            add_kernel_stack(context.as_ptr());
        }
        let image = scratch()?.output.record.image;
        open(task, &OpenWait { image, pid: target.pid.into(), woken: 0, swept: 0 })?;
        add_user_stack(task.0);
        (send_sample() != 0).then_some(())
    })?
}

#[raw_tracepoint(tracepoint = "sched_wakeup")]
pub fn on_wakeup(context: RawTracePointContext) -> u32 {
    if let Some(wait) = open_wait(Task(context.arg(0))) {
        wait.woken = sys::now();
    }
    0
}
