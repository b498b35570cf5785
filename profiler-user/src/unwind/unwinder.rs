//! Follows each process's mappings, and turns its raw samples into frames.

use std::mem;

use anyhow::Result;
use foldhash::HashMap;
use profd_common::frame::Ending;

use profd_common::tables::BlockKey;

use super::foreign::Bytecode;
use super::image::Image;
use super::rules::RuleBook;
use super::sleeping::SleepingThread;
use super::walk::Walk;
use super::{Batch, Frame, Sample, Seen};
use crate::capture::{RawSample, Region, Tables};
use crate::clock::Nanos;
use crate::process::{Files, ProcessChange, ProcessId, Quotas, read_labels};
use crate::profile::ThreadId;

/// What has happened to the targets, in order of time.
pub enum Update {
    Process(ProcessChange),
    Exec(ProcessId),
    /// The new program has its arguments and its environment.
    Executed(ProcessId),
    Mapped(ProcessId, Region),
    MappingsLost,
    Code(Box<[u8]>),
    /// Nothing else has happened up to this time.
    Time(Nanos),
    Sample(ProcessId, ThreadId, RawSample),
}

impl Update {
    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        if let Self::Sample(.., sample) = self { sample.bytes() } else { size_of::<Self>() }
    }
}

pub struct Unwinder {
    processes: HashMap<ProcessId, Image>,
    files: Files,
    book: RuleBook,
    tables: Tables,
    batch: Batch,
    bytecode: Bytecode,
    /// It is kept here because this stage is the one that reads `/proc` for each new program.
    pub quotas: Quotas,
}

impl Unwinder {
    pub fn new(tables: Tables) -> Self {
        Self {
            processes: HashMap::default(),
            files: Files::default(),
            book: RuleBook::default(),
            tables,
            batch: Batch::default(),
            bytecode: Bytecode::new(),
            quotas: Quotas::new(),
        }
    }

    /// Does what cannot wait for an update's turn.
    pub fn anticipate(&mut self, update: &Update) {
        if let Update::Sample(process, _, RawSample { rest: Some(rest), .. }) = update
            && let Some(image) = self.processes.get_mut(process)
        {
            let (resume, stack) = &**rest;
            image.jit.prefetch(&image.space, stack.words_from(resume.registers.sp()));
            let pc = resume.registers.pc.lookup();
            if image.space.find(pc).is_some_and(|mapping| mapping.module.is_anonymous)
                && image.jit.keeps_its_code()
            {
                image.jit.describe(&image.space, pc);
            }
        }
    }

    pub fn apply(&mut self, update: Update) {
        // A table that cannot be written costs only more misses.
        if let Err(error) = self.try_apply(update) {
            tracing::debug!("cannot write to the kernel's tables: {error:#}");
        }
    }

    fn try_apply(&mut self, update: Update) -> Result<()> {
        let Self { processes, files, tables, quotas, batch, .. } = self;
        match update {
            Update::Process(ProcessChange::Found { process, pid }) => {
                quotas.follow(pid);
                batch.labels.extend(read_labels(pid).map(|labels| (process, labels)));
                processes
                    .entry(process)
                    .or_insert(Image::new(pid, None))
                    .read_mappings(files, tables)?;
            }
            Update::Process(ProcessChange::Forked { process, pid, parent }) => {
                let child = parent
                    .and_then(|parent| processes.get(&parent))
                    .map_or_else(|| Image::new(pid, None), |parent| parent.fork(pid));
                processes.entry(process).insert_entry(child).get().publish_interpreter(tables)?;
            }
            Update::Process(ProcessChange::Gone(process)) => {
                processes.remove(&process).inspect(|gone| gone.mirror.remove(tables));
            }
            Update::Exec(process) => {
                let Some(process) = processes.get_mut(&process) else { return Ok(()) };
                // If it has ended already, its parent's root is the best guess.
                let root = files
                    .root(process.pid)
                    .or(process.root.take())
                    .or_else(|| files.root(std::process::id()));
                process.mirror.remove(tables);
                tables.remove_interpreter(process.pid);
                quotas.follow(process.pid);
                *process = Image::new(process.pid, root);
            }
            Update::Executed(process) => {
                let labels = processes.get(&process).and_then(|image| read_labels(image.pid));
                batch.labels.extend(labels.map(|labels| (process, labels)));
            }
            Update::Mapped(process, region) => {
                processes
                    .get_mut(&process)
                    .map_or(Ok(()), |process| process.map(&region, files, tables))?;
            }
            Update::MappingsLost => processes
                .values_mut()
                .try_for_each(|process| process.read_mappings(files, tables))?,
            Update::Time(time) => self.batch.until = time,
            Update::Code(record) => self.bytecode.add(&record, tables),
            Update::Sample(process, thread, sample) => self.unwind(process, thread, sample)?,
        }
        Ok(())
    }

    fn unwind(&mut self, id: ProcessId, thread: ThreadId, mut raw: RawSample) -> Result<()> {
        let process = self.processes.entry(id).or_insert_with(|| Image::new(raw.record.pid, None));
        let caught_up = process.catch_up(raw.record.time, &mut self.tables);
        let mut walk = Walk::new(&process.space, &mut self.book, &mut process.jit);
        let mut sleeping = raw.sleeper.map(SleepingThread::open);
        let ending = match (
            walk.accept(&raw.user_frames, raw.record.table),
            raw.rest.as_deref_mut(),
            &mut sleeping,
        ) {
            (Err(ending), ..) => ending,
            (Ok(()), None, _) => raw.ending,
            (Ok(()), Some((resume, _)), Some(thread)) => walk.resume(resume, thread),
            (Ok(()), Some((resume, copy)), None) => match walk.resume(resume, copy) {
                Ending::UnreadableStack if raw.ending == Ending::CopyDropped => Ending::CopyDropped,
                ending => ending,
            },
        };
        if let Some(mut thread) = sleeping {
            let mut learnt = Vec::new();
            let is_known = |code| self.bytecode.knows(code);
            let python = process
                .interpreter
                .and_then(|python| thread.python_stack(&python, is_known, &mut learnt));
            raw.foreign =
                python.or_else(|| Some(thread.haskell_stack(walk.haskell?))).map(Box::new);
            if !thread.has_held_still() {
                return caught_up;
            }
            for record in learnt {
                self.bytecode.add(&record, &mut self.tables);
            }
        }
        let mut used = Vec::new();
        for mapping in &walk.mappings {
            self.batch.keep(&mapping.module);
            used.push(mapping.start);
        }
        let foreign = raw.foreign.as_deref();
        let mut walked = walk.finish(foreign.map_or(&[], |foreign| &foreign.stack_pointers));

        let needed_daemon = raw.rest.is_some();
        let taught = if needed_daemon || ending == Ending::StaleMapping {
            used.sort_unstable();
            used.dedup();
            install_rules(&mut self.book, &mut self.tables, &walked.frames)
                .and_then(|()| process.teach(&mut self.tables, &raw.record, &used))
        } else {
            process.mirror.observe(&raw.record);
            Ok(())
        };
        process.describe(&mut walked.frames, &mut self.batch);
        let foreign_ending =
            self.bytecode.merge(&mut walked, foreign, &process.space, &mut self.batch);
        let ending = if ending == Ending::Root { foreign_ending } else { ending };
        let (time, image, kernel_frames) = (raw.record.time, raw.record.image, raw.kernel_frames);
        self.batch.samples.push(Sample {
            seen: Seen::from(&raw.record),
            image,
            time,
            process: id,
            thread,
            kernel_frames,
            frames: walked.frames,
            ending,
            needed_daemon,
        });
        caught_up.and(taught)
    }

    pub fn take_batch(&mut self) -> Batch {
        mem::take(&mut self.batch)
    }

    /// Lets go of what no process has needed for a while.
    pub fn tidy(&mut self, now: Nanos) {
        self.quotas.read();
        self.files.close_unused(now);
        self.book.forget_dropped_modules();
    }
}

fn install_rules(book: &mut RuleBook, tables: &mut Tables, frames: &[Frame]) -> Result<()> {
    if book.is_full() {
        *book = RuleBook::default();
        tables.clear();
    }
    for frame in frames {
        let key = BlockKey::containing(frame.module.0, frame.offset);
        if (book.take_change(key) || !tables.has_block(key))
            && let Some(rows) = book.rows(key)
        {
            tables.set_block(key, rows, book.rules())?;
        }
    }
    Ok(())
}
