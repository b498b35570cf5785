//! The first stage: drains the kernel's buffers, and keeps the threads' accounts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use profd_common::records::kind;
use tokio::sync::Notify;

use super::{Interval, Live, Message, Recording, Request, Shared, Snapshot, Span, TIDY_INTERVAL};
use crate::capture::{Drain, Event, Losses, Programs, online_cpus};
use crate::clock::{self, MILLISECOND, Nanos, SECOND};
use crate::profile::Info;
use crate::unwind::Update;

const DRAIN_INTERVAL: Duration = Duration::from_millis(100);
/// However urgent the events, the drain rests this long between passes.
const REST: Duration = Duration::from_millis(3);
/// The kernel frees a task some RCU periods after it is reaped.
const SETTLING_TIME: Nanos = 200 * MILLISECOND;
const INTRODUCTION_TIME: Nanos = 50 * MILLISECOND;
/// Samples that wait to be unwound may take this much memory.
const MAX_BACKLOG_BYTES: usize = 128 << 20;

pub struct Tracker {
    programs: Programs,
    drain: Drain,
    shared: Shared,
    targets_ended: Arc<Notify>,
    updates: Sender<Message<Vec<Update>>>,
    backlog: Arc<AtomicUsize>,
    info: Info,
    began: Nanos,
    last_purge: Nanos,
    losses: Losses,
}

impl Tracker {
    pub fn new(
        programs: Programs,
        drain: Drain,
        recording: &Recording,
        updates: Sender<Message<Vec<Update>>>,
        backlog: Arc<AtomicUsize>,
    ) -> Self {
        let (shared, targets_ended) = (recording.shared.clone(), recording.targets_ended.clone());
        let (info, losses) = Default::default();
        Self {
            programs,
            drain,
            shared,
            targets_ended,
            updates,
            backlog,
            info,
            began: 0,
            last_purge: 0,
            losses,
        }
    }

    pub fn start_sampling(&mut self, frequency: u32) -> Result<()> {
        self.introduce_targets()?;
        self.programs.start_sampling(SECOND / u64::from(frequency))?;
        self.began = clock::now();
        self.info = Info {
            start: clock::unix_time(),
            frequency,
            cpus: online_cpus()?.len() as u32,
            ..Info::default()
        };
        self.shared.lock().ledger.open(self.began);
        self.sweep();
        Ok(())
    }

    /// Lets the next stage look at the targets first, so that the kernel knows their interpreters.
    fn introduce_targets(&mut self) -> Result<()> {
        let mut live = self.shared.lock();
        for thread in self.programs.list_threads()?.iter().filter(|thread| thread.exiting == 0) {
            live.ledger.identify(thread.task, thread.pid, thread.time);
        }
        let updates = live.ledger.take_changes().map(Update::Process).collect();
        drop(live);
        self.send(updates);
        let deadline = clock::now() + INTRODUCTION_TIME;
        while self.backlog.load(Ordering::Relaxed) > 0 && clock::now() < deadline {
            thread::sleep(REST / 10);
        }
        Ok(())
    }

    fn send(&self, updates: Vec<Update>) {
        if !updates.is_empty() {
            self.backlog.fetch_add(updates.iter().map(Update::bytes).sum(), Ordering::Relaxed);
            let _ = self.updates.send(Message::Data(updates));
        }
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        let mut tidy = Interval::new(TIDY_INTERVAL);
        let mut heed_mappings = true;
        loop {
            self.drain.wait(DRAIN_INTERVAL, heed_mappings);
            // On a busy machine, the mappings of other processes must not keep the daemon awake.
            heed_mappings = !self.pass(Vec::new());
            if tidy.is_due() {
                self.sweep();
                self.shared.lock().metrics.tidy(clock::now());
            }
            loop {
                match requests.try_recv() {
                    Ok(Request::Refresh(reply)) => {
                        self.sweep();
                        let _ = reply.send(());
                    }
                    Ok(Request::Snapshot(span, reply)) => {
                        let end =
                            if span == Span::Whole { self.stop_sampling() } else { self.sweep() };
                        let info = Info { duration: end - self.began, ..self.info.clone() };
                        let threads = self.shared.lock().ledger.threads(end);
                        let _ = self.updates.send(Message::Snapshot(Snapshot {
                            span,
                            reply,
                            info,
                            threads,
                        }));
                        if span == Span::Whole {
                            return;
                        }
                    }
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            thread::sleep(REST);
        }
    }

    /// Gives the time at which the recording ends.
    fn stop_sampling(&mut self) -> Nanos {
        self.programs.stop_sampling();
        let end = self.sweep();
        self.shared.lock().ledger.close(clock::now());
        while self.shared.lock().ledger.has_unsettled_threads()
            && clock::now() < end + SETTLING_TIME
        {
            thread::sleep(REST);
            self.pass(Vec::new());
        }
        end
    }

    /// A pass that reads every thread's account too. Gives the time of that.
    fn sweep(&mut self) -> Nanos {
        let now = clock::now();
        match self.programs.list_threads() {
            Ok(threads) => {
                self.pass(threads.into_iter().map(Event::Task).collect());
                // Those that have exited are freed well within this, even where RCU is lazy.
                if now > self.last_purge + 30 * SECOND {
                    self.shared.lock().ledger.forget_silent_since(self.last_purge);
                    self.last_purge = now;
                }
            }
            Err(error) => tracing::warn!("{error:#}; the threads' accounts are behind"),
        }
        if let Ok(losses) = self.programs.losses() {
            if losses.processes > 0 && self.losses.processes == 0 {
                tracing::warn!(
                    "the targets have too many processes, so some are not followed: name fewer"
                );
            }
            if losses.task_records > 0 && self.losses.task_records == 0 {
                tracing::warn!(
                    "profd fell behind, and the accounts miss some threads that ended meanwhile"
                );
            }
            let new = losses.samples - std::mem::replace(&mut self.losses, losses).samples;
            self.count_lost("buffer_full", new);
        }
        now
    }

    /// Gives whether all that came was about other processes.
    fn pass(&mut self, accounts: Vec<Event>) -> bool {
        self.programs.flush_log();
        let events = self.drain.read(accounts);
        let has_room = self.backlog.load(Ordering::Relaxed) < MAX_BACKLOG_BYTES;
        let (mut updates, mut dropped, mut foreign, mut has_accounts) =
            (Vec::new(), 0, false, false);

        let mut live = self.shared.lock();
        let Live { ledger, metrics } = &mut *live;
        for event in events {
            let update = match event {
                Event::Task(record) => {
                    has_accounts = true;
                    if let Some((thread, usage)) = ledger.apply(&record) {
                        metrics.add_usage(ledger.thread(thread), usage, record.time);
                    }
                    None
                }
                Event::Sample(sample) if !has_room => {
                    dropped += u64::from(sample.record.kind == kind::SAMPLE);
                    None
                }
                Event::Sample(sample) => {
                    let (thread, process) =
                        ledger.identify(sample.record.task, sample.record.pid, sample.record.time);
                    Some(Update::Sample(process, thread, sample))
                }
                Event::Code(record) => Some(Update::Code(record)),
                Event::Exec { pid, .. } => ledger.process(pid).map(Update::Exec),
                Event::Mapped { pid, region, .. } => {
                    foreign |= ledger.process(pid).is_none();
                    ledger.process(pid).map(|process| Update::Mapped(process, region))
                }
                Event::MappingsLost { .. } => Some(Update::MappingsLost),
            };
            updates.extend(ledger.take_changes().map(Update::Process).chain(update));
        }
        if has_accounts && !ledger.has_live_threads() {
            self.targets_ended.notify_one();
        }
        drop(live);

        self.count_lost("backlog", dropped);
        let maps_own_code = updates.iter().any(|update| matches!(update, Update::Mapped(..)));
        self.send(updates);
        foreign && !maps_own_code
    }

    fn count_lost(&mut self, reason: &'static str, count: u64) {
        if count > 0 {
            *self.info.lost.entry(reason.to_owned()).or_default() += count;
            self.shared.lock().metrics.add_lost(reason, count);
        }
    }
}
