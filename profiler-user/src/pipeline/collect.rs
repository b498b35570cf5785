//! The last stage: names the frames, attributes the samples, and adds them up into the profile.

use std::mem;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::names::Names;
use super::{Interval, Live, Message, Shared, Snapshot, Span, TIDY_INTERVAL};
use crate::attribution::{Job, Pools, Reader, Reading, Worker};
use crate::capture::Watches;
use crate::clock::{Nanos, SECOND};
use crate::process::Module;
use crate::profile::{
    Activity, Importer, Info, Integrity, Profile, Role, SampleKey, Samples, Thread, Weight,
};
use crate::runtime::Runtime;
use crate::unwind::{Batch, Sample, Seen};

pub struct Collector {
    shared: Shared,
    /// Of one sample.
    weight: Weight,
    names: Names,
    reader: Reader,
    pools: Pools,
    profile: Profile,
    /// The samples since the last snapshot of them, and how things stood then. Workers stand alone.
    recent: Samples,
    earlier: (Info, Vec<Thread>),
}

impl Collector {
    pub fn new(shared: Shared, watches: Watches, frequency: u32) -> Self {
        let weight = Weight { count: 1, cpu: SECOND / u64::from(frequency) };
        let (names, reader, profile, recent, earlier) = Default::default();
        Self {
            shared,
            weight,
            names,
            reader,
            pools: Pools::new(watches, weight.cpu),
            profile,
            recent,
            earlier,
        }
    }

    pub fn run(mut self, batches: &Receiver<Message<Batch>>) {
        let mut tidy = Interval::new(TIDY_INTERVAL);
        for message in batches {
            match message {
                Message::Data(batch) => self.add(&batch),
                Message::Snapshot(snapshot) => self.answer(snapshot),
            }
            if tidy.is_due() {
                self.names.tidy(&mut self.reader);
                self.pools.tidy(&self.shared.lock().ledger);
            }
        }
    }

    fn add(&mut self, batch: &Batch) {
        self.watch_new_pools(batch);
        self.names.learn(&mut self.profile, &mut self.reader, batch);
        let read: Vec<_> = batch.samples.iter().map(|sample| self.read(batch, sample)).collect();

        let shared = self.shared.clone();
        let mut live = shared.lock();
        for (sample, (key, reading)) in batch.samples.iter().zip(read) {
            // An idle OpenMP worker does not show whether it is a BLAS's.
            let says_less = live.ledger.thread(key.thread).role == Role::Blas
                && reading.activity == Activity::Spin;
            if sample.seen != Seen::Resumed && !says_less {
                live.ledger.set_role(
                    key.thread,
                    reading.role.unwrap_or(Role::Worker),
                    reading.runtime.map(Runtime::name),
                );
            }
            if sample.seen == Seen::Running {
                self.count(&mut live, sample, key, &reading);
            }
            self.pools
                .observe(sample, (sample.seen != Seen::Resumed).then_some((key.stack, reading)));
        }
        self.pools.review(&live.ledger);
        drop(live);
        if let Some(last) = batch.samples.last() {
            self.release_jobs(last.time);
        }
    }

    /// Naming a library can take a while, and the kernel should be watching by then.
    fn watch_new_pools(&mut self, batch: &Batch) {
        let has_pool = |module: &&Arc<Module>| {
            self.reader.library(module).is_some_and(|runtime| runtime.pool().is_some())
        };
        let libraries: Vec<_> =
            batch.modules.values().filter(has_pool).map(|module| module.id).collect();
        for sample in batch.samples.iter().filter(|sample| sample.needed_daemon) {
            if sample.frames.iter().any(|frame| libraries.contains(&frame.module)) {
                self.pools.follow(sample.process, sample.image);
            }
        }
        self.pools.review(&self.shared.lock().ledger);
    }

    fn read(&mut self, batch: &Batch, sample: &Sample) -> (SampleKey, Arc<Reading>) {
        let mut locations = self.names.locate(&mut self.profile, sample);
        let integrity = Integrity::from(sample.ending);
        locations.extend(integrity.marker().map(|marker| self.profile.marker(marker)));
        let stack = self.profile.stacks.add_borrowed(&locations[..]);
        let reading = self.reader.read(&mut self.profile, stack, sample.kernel_frames.len());
        let spins = sample.frames.first().is_some_and(|frame| self.reader.spins_at(batch, *frame));
        let activity = if spins { Activity::Spin } else { reading.activity };
        (SampleKey { thread: sample.thread, stack, integrity, activity }, reading)
    }

    fn count(
        &mut self,
        Live { ledger, metrics }: &mut Live,
        sample: &Sample,
        key: SampleKey,
        reading: &Reading,
    ) {
        let info = &mut self.profile.info;
        *(if sample.needed_daemon {
            &mut info.unwound_in_daemon
        } else {
            &mut info.unwound_in_kernel
        }) += 1;
        metrics.add_unwound(sample.needed_daemon);
        metrics.add_sample(
            ledger.thread(key.thread),
            &key,
            self.profile.calls(key.stack).next(),
            self.weight.cpu,
            sample.time,
        );
        *self.recent.entry(key).or_default() += self.weight;

        if let Some(Worker { pool, job: Some(function), .. }) = reading.worker {
            let owner = ledger
                .creator(key.thread)
                .filter(|_| pool.pool().is_some_and(|pool| pool.serves_its_creator));
            let job =
                Job { time: sample.time, process: sample.process, key, pool, function, owner };
            return self.pools.hold(job, sample.image);
        }
        if reading.is_idle {
            ledger.add_idle_spin(key.thread, self.weight.cpu);
        }
        self.profile.add_sample(key, self.weight);
    }

    fn release_jobs(&mut self, time: Nanos) {
        for key in self.pools.release(&mut self.profile, time) {
            self.profile.add_sample(key, self.weight);
        }
    }

    fn answer(&mut self, Snapshot { span, reply, info, mut threads }: Snapshot) {
        let Info { unwound_in_kernel, unwound_in_daemon, .. } = self.profile.info;
        let info = Info { unwound_in_kernel, unwound_in_daemon, ..info };
        // These come from the samples, which the first stage had not seen named.
        let live = self.shared.lock();
        for (id, thread) in threads.iter_mut().enumerate() {
            let latest = live.ledger.thread(id.into());
            (thread.role, thread.runtime, thread.idle_spin) =
                (latest.role, latest.runtime.clone(), latest.idle_spin);
        }
        drop(live);
        let profile = match span {
            Span::Whole => {
                self.release_jobs(Nanos::MAX);
                Profile { info, threads, ..mem::take(&mut self.profile) }
            }
            Span::Recent => self.take_recent(info, threads),
        };
        let _ = reply.send(profile);
    }

    fn take_recent(&mut self, info: Info, threads: Vec<Thread>) -> Profile {
        let (earlier_info, earlier_threads) = &self.earlier;
        let since = |(id, thread): (usize, &Thread)| {
            earlier_threads.get(id).map_or_else(|| thread.clone(), |earlier| thread.since(earlier))
        };
        let mut recent = Profile {
            info: info.since(earlier_info),
            threads: threads.iter().enumerate().map(since).collect(),
            ..Profile::default()
        };
        let mut importer = Importer::new(&self.profile);
        for (key, weight) in self.recent.drain(..) {
            let stack = importer.stack(&mut recent, key.stack);
            recent.add_sample(SampleKey { stack, ..key }, weight);
        }
        self.earlier = (info, threads);
        recent
    }
}
