//! Reads a thread's Python frames, and sends each code object once.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{LruHashMap, PerCpuArray};
use profd_common::MAX_USER_FRAMES;
use profd_common::foreign::ForeignHeader;
use profd_common::python::{CodeRecord, Interpreter, MAX_THREADS};
use profd_common::records::kind;

use crate::foreign::{ForeignScratch, foreign};
use crate::maps::INTERPRETERS;
use crate::scratch::scratch;
use crate::sys::{self, UserMemory};
use crate::task::Task;

/// Where each task's state was last found.
#[map]
static THREAD_STATES: LruHashMap<u64, u64> = LruHashMap::with_max_entries(4096, 0);

/// The fingerprints of the code objects that the daemon has.
#[map]
static SENT_CODE: LruHashMap<u64, u8> = LruHashMap::with_max_entries(16 * 1024, 0);

#[map]
static CODE: PerCpuArray<CodeRecord> = PerCpuArray::with_max_entries(1, 0);

fn context() -> Option<(&'static Interpreter, &'static mut ForeignScratch)> {
    Some((sys::find(&INTERPRETERS, &scratch()?.output.record.pid)?, foreign()?))
}

/// Gives none if the thread has no Python frames.
pub fn walk_python(task: u64) -> Option<()> {
    if find_python_thread(task) == 0 {
        return None;
    }
    sys::repeat(MAX_USER_FRAMES as u32, next_frame);
    Some(())
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_python_thread(task: u64) -> u32 {
    try_find_thread(task).is_some().into()
}

fn try_find_thread(task: u64) -> Option<()> {
    let (python, walk) = context()?;
    // `pthread_self()` is the thread pointer, in glibc and in musl.
    walk.thread_id = Task(task).thread_pointer();
    // SAFETY: an entry that is deleted meanwhile stays valid memory, and its value is checked.
    walk.python.thread = unsafe { THREAD_STATES.get(task) }.copied().unwrap_or(0);
    if !walk.python.enter(python, walk.thread_id, &mut UserMemory) {
        walk.python.begin_search(python, &mut UserMemory);
        sys::repeat(MAX_THREADS, next_thread);
        let cursor = &foreign()?.python;
        cursor.has_frames().then_some(())?;
        let _ = THREAD_STATES.insert(task, cursor.thread, 0);
    }
    let walk = foreign()?;
    walk.stack.begin(ForeignHeader::PYTHON);
    walk.stack.header.is_collecting =
        (walk.python.is_collecting(python, &mut UserMemory) == Some(true)).into();
    Some(())
}

sys::loop_body!(next_thread = |_| python_search_step());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_search_step() -> u32 {
    context()
        .and_then(|(python, walk)| walk.python.search(python, walk.thread_id, &mut UserMemory))
        .is_some()
        .into()
}

sys::loop_body!(next_frame = |_| python_step());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_step() -> u32 {
    let Some((python, walk)) = context() else { return 0 };
    let step = walk.python.step(python, &mut UserMemory);
    let fingerprint = step.map_or(0, |frame| frame.code);
    let goes_on = walk.stack.add(step);
    if fingerprint != 0 && SENT_CODE.get_ptr(fingerprint).is_none() {
        send_python_code(fingerprint);
    }
    goes_on.into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_python_code(fingerprint: u64) -> u32 {
    let send = || {
        let ((python, walk), record) = (context()?, sys::this_cpus(&CODE)?);
        (record.head.kind, record.head.fingerprint) = (kind::CODE.into(), fingerprint);
        let length = walk.python.describe(python, record, &mut UserMemory)?;
        // In this order, so that no other CPU's sample can get ahead of it.
        sys::send(record, length, false).then(|| SENT_CODE.insert(fingerprint, 0, 0))
    };
    send().is_some().into()
}
