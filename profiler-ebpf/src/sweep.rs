//! Iterators over the tasks of the daemon's PID namespace, which run when the daemon reads them.

use core::ptr;

use aya_ebpf::bindings::seq_file;
use aya_ebpf::helpers::generated::bpf_seq_write;
use profd_common::records::{ProcessRecord, kind};

use crate::lifecycle::accounted_target;
use crate::task::Task;

/// The kernel's `bpf_iter__task`.
#[repr(C)]
struct Context {
    /// Its `bpf_iter_meta`, which starts with the output file.
    meta: *const *mut seq_file,
    task: u64,
}

impl Context {
    /// There is none in the closing call.
    fn task(&self) -> Option<Task> {
        (self.task != 0).then_some(Task(self.task))
    }

    fn write<T>(&self, record: &T) {
        // SAFETY: the kernel passes a valid `meta`. It runs the program again if the record does not fit.
        unsafe { bpf_seq_write(*self.meta, ptr::from_ref(record).cast(), size_of::<T>() as u32) };
    }
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn list_processes(context: &Context) -> u32 {
    if let Some(task) = context.task()
        && task.is_leader()
    {
        let level = Task::current().level();
        context.write(&ProcessRecord {
            tgid: task.tgid(),
            parent_tgid: task.parent().tgid(),
            pid: task.tid_at(level),
            level,
            start_time: task.start_time(),
        });
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn list_threads(context: &Context) -> u32 {
    if let Some(task) = context.task()
        && let Some(target) = accounted_target(task)
    {
        context.write(&task.record(kind::SEEN, target));
    }
    0
}
