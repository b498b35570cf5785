//! The threads of a recording, and the scheduler's account of each.

use foldhash::HashMap;
use profd_common::records::{Counters, TaskId, TaskRecord, kind};

use super::usage::Meter;
use crate::clock::{MILLISECOND, Nanos};
use crate::profile::{Labels, Role, Thread, ThreadId, Usage};
use crate::text::{Name, clean, until_nul};

/// A thread that has worked this long before an exec keeps a row under its old name.
const OWN_ROW_BEFORE_EXEC: Nanos = 20 * MILLISECOND;

/// Unlike a pid, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId(u64);

pub enum ProcessChange {
    /// It was running already, or the record of its birth was lost.
    Found {
        process: ProcessId,
        pid: u32,
    },
    Forked {
        process: ProcessId,
        pid: u32,
        parent: Option<ProcessId>,
    },
    Gone(ProcessId),
}

#[derive(Default)]
pub struct Ledger {
    begin: Nanos,
    end: Option<Nanos>,
    rows: Vec<Row>,
    tasks: HashMap<TaskId, Task>,
    /// The latest process with each pid.
    pids: HashMap<u32, ProcessId>,
    task_counts: HashMap<ProcessId, usize>,
    resident: HashMap<ProcessId, u64>,
    labels: HashMap<ProcessId, Labels>,
    /// A child has its parent's labels until it runs another program.
    parents: HashMap<ProcessId, ProcessId>,
    processes_seen: u64,
    changes: Vec<ProcessChange>,
}

struct Row {
    thread: Thread,
    process: ProcessId,
    started: Nanos,
    ended: Option<Nanos>,
    /// The thread that started it, if that happened during the recording.
    creator: Option<ThreadId>,
}

/// A thread that the kernel has not freed yet.
struct Task {
    row: ThreadId,
    process: ProcessId,
    /// There is none before its first account.
    meter: Option<Meter>,
    last_heard: Nanos,
    /// It has exited, and its last moments are not in the account yet.
    unsettled: bool,
}

impl Ledger {
    /// What threads used before this time is not counted.
    pub fn open(&mut self, begin: Nanos) {
        self.begin = begin;
    }

    /// From here on, only the final accounts of threads that have exited are taken.
    pub fn close(&mut self, end: Nanos) {
        self.end = Some(end);
    }

    pub fn is_closed_at(&self, time: Nanos) -> bool {
        self.end.is_some_and(|end| time > end)
    }

    /// Gives the thread whose account has grown, and by how much.
    pub fn apply(&mut self, record: &TaskRecord) -> Option<(ThreadId, Usage)> {
        let known = self.tasks.get(&record.task);
        let awaited = known.is_some_and(|task| task.unsettled);
        let is_late = self.is_closed_at(record.time) && !awaited;
        // A zombie from before the recording, or a thread of a process that had a target's pid before it.
        let is_long_dead = known.is_none() && record.exiting != 0 && record.kind != kind::EXITED;
        if is_late || is_long_dead {
            return None;
        }
        if record.kind == kind::STARTED {
            self.remove(record.task);
            if record.tid == record.pid {
                let parent = self.tasks.get(&record.creator).map(|creator| creator.process);
                let process = self.add_process(record.pid);
                self.parents.extend(parent.map(|parent| (process, parent)));
                self.changes.push(ProcessChange::Forked { process, pid: record.pid, parent });
            }
        }
        self.identify(record.task, record.pid, record.time);
        let creator = self.tasks.get(&record.creator).map(|creator| creator.row);
        let task = self.tasks.get_mut(&record.task)?;
        let row = &mut self.rows[task.row.0 as usize];

        row.creator = row.creator.or(creator);
        if record.exiting == 0 || record.tid == record.pid {
            self.resident
                .insert(task.process, if record.exiting == 0 { record.resident } else { 0 });
        }

        let meter = task.meter.get_or_insert_with(|| {
            row.started = record.start_time.max(self.begin);
            Meter::starting_at(if record.start_time >= self.begin {
                Counters::default()
            } else {
                record.counters
            })
        });
        let usage = meter.read(&record.counters);
        let charged = task.row;
        row.thread.usage += usage;
        task.unsettled = record.kind == kind::EXITED;
        if record.exiting != 0 {
            row.ended.get_or_insert(record.time);
        }

        if record.kind == kind::EXECUTED && row.thread.usage.cpu() >= OWN_ROW_BEFORE_EXEC {
            row.ended = Some(record.time);
            task.row = push_row(&mut self.rows, task.process, record.pid, record.time);
        }
        // Once a thread is reaped it has no id, and its leader may be gone.
        if record.kind == kind::FREED {
            self.remove(record.task);
        } else {
            describe(&mut self.rows[task.row.0 as usize].thread, record);
        }
        Some((charged, usage))
    }

    /// The thread and process of a task, which are entered if they are new.
    pub fn identify(&mut self, id: TaskId, pid: u32, time: Nanos) -> (ThreadId, ProcessId) {
        if let Some(task) = self.tasks.get_mut(&id)
            && self.rows[task.row.0 as usize].thread.pid == pid
        {
            task.last_heard = time;
            return (task.row, task.process);
        }
        self.remove(id);
        let process = self.process(pid).unwrap_or_else(|| {
            let process = self.add_process(pid);
            self.changes.push(ProcessChange::Found { process, pid });
            process
        });
        *self.task_counts.entry(process).or_default() += 1;
        let row = push_row(&mut self.rows, process, pid, time);
        self.tasks
            .insert(id, Task { row, process, meter: None, last_heard: time, unsettled: false });
        (row, process)
    }

    fn add_process(&mut self, pid: u32) -> ProcessId {
        self.processes_seen += 1;
        self.pids.insert(pid, ProcessId(self.processes_seen));
        ProcessId(self.processes_seen)
    }

    fn remove(&mut self, id: TaskId) {
        let Some(task) = self.tasks.remove(&id) else { return };
        let row = &mut self.rows[task.row.0 as usize];
        row.ended.get_or_insert(task.last_heard);
        let count = self.task_counts.entry(task.process).or_insert(1);
        *count -= 1;
        if *count == 0 {
            self.task_counts.remove(&task.process);
            self.resident.remove(&task.process);
            if self.pids.get(&row.thread.pid) == Some(&task.process) {
                self.pids.remove(&row.thread.pid);
            }
            self.changes.push(ProcessChange::Gone(task.process));
        }
    }

    /// Drops the tasks that no listing has shown for long: their last records were lost.
    pub fn forget_silent_since(&mut self, time: Nanos) {
        let silent: Vec<_> = self
            .tasks
            .iter()
            .filter(|(_, task)| task.last_heard < time)
            .map(|(id, _)| *id)
            .collect();
        for id in silent {
            self.remove(id);
        }
    }

    pub fn take_changes(&mut self) -> impl Iterator<Item = ProcessChange> {
        self.changes.drain(..)
    }

    pub fn process(&self, pid: u32) -> Option<ProcessId> {
        self.pids.get(&pid).copied()
    }

    pub fn has_live_threads(&self) -> bool {
        self.tasks.values().any(|task| self.rows[task.row.0 as usize].ended.is_none())
    }

    pub fn has_unsettled_threads(&self) -> bool {
        self.tasks.values().any(|task| task.unsettled)
    }

    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.rows[id.0 as usize].thread
    }

    pub fn creator(&self, id: ThreadId) -> Option<ThreadId> {
        self.rows[id.0 as usize].creator
    }

    /// Every thread is a plain worker until its stacks show more.
    pub fn set_role(&mut self, id: ThreadId, role: Role, runtime: Option<&str>) {
        let thread = &mut self.rows[id.0 as usize].thread;
        if thread.role == Role::Other || thread.role != Role::Main && role != Role::Worker {
            thread.role = role;
        }
        if thread.runtime.is_none() {
            thread.runtime = runtime.map(Name::from);
        }
    }

    pub fn set_labels(&mut self, process: ProcessId, labels: Labels) {
        self.labels.insert(process, labels);
    }

    pub fn labels(&self, id: ThreadId) -> Option<&Labels> {
        let mut line = std::iter::successors(Some(&self.rows[id.0 as usize].process), |child| {
            self.parents.get(child)
        });
        line.find_map(|process| self.labels.get(process))
    }

    /// Of all processes, as of their last accounts.
    pub fn resident_bytes(&self) -> u64 {
        self.resident.values().sum()
    }

    pub fn add_idle_spin(&mut self, id: ThreadId, time: Nanos) {
        self.rows[id.0 as usize].thread.idle_spin += time;
    }

    pub fn has_ended(&self, id: ThreadId) -> bool {
        self.rows[id.0 as usize].ended.is_some()
    }

    pub fn is_alive(&self, process: ProcessId) -> bool {
        self.task_counts.contains_key(&process)
    }

    /// The threads of a process that began before `time` and have not ended, oldest first.
    pub fn threads_of(&self, process: ProcessId, time: Nanos) -> Vec<(ThreadId, TaskId)> {
        let is_due =
            |row: &Row| row.ended.is_none() && (row.started <= time || row.creator.is_none());
        let tasks = self
            .tasks
            .iter()
            .filter(|(_, task)| task.process == process && is_due(&self.rows[task.row.0 as usize]));
        let mut threads: Vec<_> = tasks.map(|(id, task)| (task.row, *id)).collect();
        threads.sort_by_key(|(thread, _)| *thread);
        threads
    }

    /// Every thread that there has been, by [`ThreadId`].
    pub fn threads(&self, now: Nanos) -> Vec<Thread> {
        let now = self.end.unwrap_or(now);
        let lifetime = |row: &Row| row.ended.unwrap_or(now).min(now).saturating_sub(row.started);
        self.rows
            .iter()
            .map(|row| Thread { lifetime: lifetime(row), ..row.thread.clone() })
            .collect()
    }
}

fn push_row(rows: &mut Vec<Row>, process: ProcessId, pid: u32, started: Nanos) -> ThreadId {
    rows.push(Row {
        thread: Thread { pid, ..Thread::default() },
        process,
        started,
        ended: None,
        creator: None,
    });
    ThreadId(rows.len() as u32 - 1)
}

fn describe(thread: &mut Thread, record: &TaskRecord) {
    let rename = |name: &mut Name, bytes: &[u8]| {
        if name.as_bytes() != until_nul(bytes) {
            *name = clean(until_nul(bytes));
        }
    };
    rename(&mut thread.name, &record.name);
    rename(&mut thread.process, &record.process_name);
    thread.cpus = record.cpus.into();
    if record.tid != 0 {
        thread.tid = record.tid;
    }
    if thread.tid == thread.pid {
        thread.role = Role::Main;
    }
}
