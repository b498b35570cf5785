//! Runs the stages of a recording, each on its own thread:
//!
//! ```text
//! kernel -> track (drain, thread accounts) -> unwind -> collect (names, the profile)
//! ```
//!
//! Only the first keeps pace with the kernel, and it reads no target's file. If a later one falls
//! far behind, samples are dropped and counted.

mod collect;
mod names;
mod phases;
mod shed;
mod tally;
mod targets;
mod track;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context as _, Result};
use tokio::sync::{Notify, oneshot};

use self::collect::Collector;
use self::phases::Phases;
pub use self::targets::Target;
use self::track::Tracker;
use crate::capture::{Drain, Extras, Programs, Tables, Waker, Watches};
use crate::clock::{self, Nanos, SECOND};
use crate::limits::Budget;
use crate::process::{Ledger, Threads};
use crate::profile::{Info, Labels, Profile};
use crate::serve::Metrics;
use crate::unwind::{Batch, Unwinder, Update};

/// How often the stages let go of what they no longer need.
const TIDY_INTERVAL: Nanos = 5 * SECOND;
/// Batches that may wait to be named.
const MAX_BATCHES: usize = 1024;

/// What the stages and the HTTP server share. Nobody holds it while reading a file.
pub struct Live {
    pub ledger: Ledger,
    pub metrics: Metrics,
    pub phases: Phases,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Live>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Live> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Samples are added up for any number of stretches of time at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TallyId(usize);

/// What becomes of a tally once it has been read.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Read,
    /// It starts afresh, or for the first time.
    Restart,
    Close,
}

/// Asks for a profile. It travels down the stages behind the samples that it is to hold.
struct Snapshot {
    tally: TallyId,
    action: Action,
    reply: oneshot::Sender<Profile>,
    /// The first stage fills these in.
    time: Nanos,
    info: Info,
    threads: Threads,
}

enum Request {
    Refresh(oneshot::Sender<()>),
    Snapshot(TallyId, Action, oneshot::Sender<Profile>),
    /// Ends the sampling. Tallies can still be read.
    Stop,
}

enum Message<T> {
    Data(T),
    /// The resident size of all targets, at a time.
    Resident(Nanos, u64),
    Snapshot(Box<Snapshot>),
}

pub struct Settings {
    pub frequency: u32,
    pub with_descendants: bool,
    pub extras: Extras,
    pub budget: Budget,
    /// For every thread.
    pub labels: Labels,
    /// Those that start with the recording.
    pub tallies: Vec<TallyId>,
}

impl TallyId {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A recording that is under way.
#[derive(Clone)]
pub struct Recording {
    pub shared: Shared,
    requests: Sender<Request>,
    waker: Waker,
    targets_ended: Arc<Notify>,
}

impl Recording {
    pub fn start(target: Target, settings: &Settings, metrics: Metrics) -> Result<Self> {
        let mut programs = Programs::load(settings.extras)?;
        let drain = Drain::new(&mut programs)?;
        let unwinder = Unwinder::new(Tables::new(&mut programs)?);
        let watches = Watches::new(&mut programs)?;
        let search = target.follow(&mut programs, settings.with_descendants)?;

        let (requests, request_receiver) = mpsc::channel();
        let (updates, update_receiver) = mpsc::channel();
        let (batches, batch_receiver) = mpsc::sync_channel(MAX_BATCHES);
        let backlog = Arc::new(AtomicUsize::new(0));
        let live = Live { ledger: Ledger::default(), metrics, phases: Phases::default() };
        let recording = Self {
            shared: Shared(Arc::new(Mutex::new(live))),
            requests,
            waker: drain.waker(),
            targets_ended: Arc::default(),
        };

        let collector = Collector::new(recording.shared.clone(), watches, settings);
        let mut tracker =
            Tracker::new(programs, drain, search, &recording, updates, backlog.clone());
        spawn("collect", move || collector.run(&batch_receiver))?;
        spawn("unwind", move || unwind(unwinder, &update_receiver, &batches, &backlog))?;
        tracker.start_sampling(settings)?;
        spawn("track", move || tracker.run(&request_receiver))?;
        Ok(recording)
    }

    /// Brings the threads' accounts and the metrics up to date.
    pub async fn refresh(&self) -> Result<()> {
        self.ask(Request::Refresh).await
    }

    pub async fn tally(&self, tally: TallyId, action: Action) -> Result<Profile> {
        self.ask(|reply| Request::Snapshot(tally, action, reply)).await
    }

    /// The same, without the profile.
    pub fn tell(&self, tally: TallyId, action: Action) {
        let _ = self.requests.send(Request::Snapshot(tally, action, oneshot::channel().0));
        self.waker.wake();
    }

    pub fn stop(&self) {
        let _ = self.requests.send(Request::Stop);
    }

    /// Waits until no thread of any target is left.
    pub async fn targets_ended(&self) {
        self.targets_ended.notified().await;
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.send(request(reply));
        self.waker.wake();
        answer.await.context("the recording has stopped")
    }
}

fn spawn(name: &str, stage: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.into()).spawn(stage).map(drop).context("cannot start a thread")
}

fn unwind(
    mut unwinder: Unwinder,
    updates: &Receiver<Message<Vec<Update>>>,
    batches: &SyncSender<Message<Batch>>,
    backlog: &AtomicUsize,
) {
    let mut tidy = Interval::new(TIDY_INTERVAL);
    let mut waiting = VecDeque::new();
    loop {
        let first = if waiting.is_empty() { updates.recv().ok() } else { None };
        for message in first.into_iter().chain(updates.try_iter()) {
            if let Message::Data(updates) = &message {
                for update in updates {
                    unwinder.anticipate(update);
                }
            }
            waiting.push_back(message);
        }
        let Some(message) = waiting.pop_front() else { return };
        let next = match message {
            Message::Snapshot(mut snapshot) => {
                snapshot.info.throttling = unwinder.quotas.read();
                Message::Snapshot(snapshot)
            }
            Message::Resident(time, bytes) => Message::Resident(time, bytes),
            Message::Data(updates) => {
                let bytes = updates.iter().map(Update::bytes).sum();
                for update in updates {
                    unwinder.apply(update);
                }
                backlog.fetch_sub(bytes, Ordering::Relaxed);
                Message::Data(unwinder.take_batch())
            }
        };
        if batches.send(next).is_err() {
            return;
        }
        if tidy.is_due() {
            unwinder.tidy(clock::now());
        }
    }
}

/// For chores that a stage does between other work.
struct Interval {
    length: Nanos,
    next: Nanos,
}

impl Interval {
    fn new(length: Nanos) -> Self {
        Self { length, next: clock::now() + length }
    }

    fn is_due(&mut self) -> bool {
        let due = clock::now() >= self.next;
        if due {
            *self = Self::new(self.length);
        }
        due
    }
}
