//! The last stage: names the frames, and adds the samples up into the profile.

use std::mem;
use std::sync::mpsc::Receiver;

use super::names::Names;
use super::{Interval, Live, Message, Shared, Snapshot, Span, TIDY_INTERVAL};
use crate::clock::SECOND;
use crate::profile::{
    Activity, Importer, Info, Integrity, Profile, Role, SampleKey, Samples, Thread, Weight,
};
use crate::unwind::Batch;

pub struct Collector {
    shared: Shared,
    /// Of one sample.
    weight: Weight,
    names: Names,
    profile: Profile,
    /// The samples since the last snapshot of them, and how things stood then.
    recent: Samples,
    earlier: (Info, Vec<Thread>),
}

impl Collector {
    pub fn new(shared: Shared, frequency: u32) -> Self {
        let weight = Weight { count: 1, cpu: SECOND / u64::from(frequency) };
        let (names, profile, recent, earlier) = Default::default();
        Self { shared, weight, names, profile, recent, earlier }
    }

    pub fn run(mut self, batches: &Receiver<Message<Batch>>) {
        let mut tidy = Interval::new(TIDY_INTERVAL);
        for message in batches {
            match message {
                Message::Data(batch) => self.add(&batch),
                Message::Snapshot(snapshot) => self.answer(snapshot),
            }
            if tidy.is_due() {
                self.names.tidy();
            }
        }
    }

    fn add(&mut self, batch: &Batch) {
        self.names.learn(&mut self.profile, batch);
        let mut locations = Vec::new();
        let mut keys = Vec::new();
        for sample in &batch.samples {
            locations.clear();
            self.names.locate(&mut self.profile, sample, &mut locations);
            let integrity = Integrity::from(sample.ending);
            locations.extend(integrity.marker().map(|marker| self.profile.marker(marker)));
            let stack = self.profile.stacks.add_borrowed(&locations[..]);
            keys.push(SampleKey {
                thread: sample.thread,
                stack,
                integrity,
                activity: Activity::Work,
            });
        }

        let mut live = self.shared.lock();
        let Live { ledger, metrics } = &mut *live;
        for (sample, key) in batch.samples.iter().zip(keys) {
            if ledger.thread(key.thread).role == Role::Other {
                ledger.set_role(key.thread, Role::Worker);
            }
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
            self.profile.add_sample(key, self.weight);
            *self.recent.entry(key).or_default() += self.weight;
        }
    }

    fn answer(&mut self, Snapshot { span, reply, info, mut threads }: Snapshot) {
        let Info { unwound_in_kernel, unwound_in_daemon, .. } = self.profile.info;
        let info = Info { unwound_in_kernel, unwound_in_daemon, ..info };
        // Roles come from the samples, which the first stage had not seen named.
        let live = self.shared.lock();
        threads
            .iter_mut()
            .enumerate()
            .for_each(|(id, thread)| thread.role = live.ledger.thread(id.into()).role);
        drop(live);
        let profile = match span {
            Span::Whole => Profile { info, threads, ..mem::take(&mut self.profile) },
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
