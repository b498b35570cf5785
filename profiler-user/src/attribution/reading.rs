//! Reads a stack: its activity, its thread's role, and its part in a thread pool.

use std::sync::Arc;

use foldhash::HashMap;

use super::waits::kind_of_wait;
use crate::arch;
use crate::process::{Module, ModuleId};
use crate::profile::{
    Activity, FunctionId, Importer, Line, Location, LocationId, Profile, Role, StackId, Wait,
};
use crate::runtime::{self, Meaning, RuntimeRef, Topic};
use crate::unwind::{Batch, Frame};

/// A thread's own function has two frames of the C library's above it.
const ENTRY_DEPTH: usize = 2;

#[derive(Clone, Default)]
pub struct Reading {
    pub activity: Activity,
    pub worker: Option<Worker>,
    /// What the stack shows of its thread.
    pub role: Option<Role>,
    pub runtime: Option<RuntimeRef>,
    /// The thread has nothing to do.
    pub is_idle: bool,
    /// What it waits for, if it is blocked with this stack.
    pub wait: Wait,
    /// Its innermost frame only runs a pool or talks to the kernel.
    pub is_in_machinery: bool,
    /// The pools that it has handed work to, each with the part of the stack that did so.
    pub submissions: Vec<(RuntimeRef, StackId)>,
}

#[derive(Clone, Copy)]
pub struct Worker {
    pub pool: RuntimeRef,
    pub role: Role,
    /// The function that it was given to run. An idle worker has none.
    pub job: Option<FunctionId>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    runtime: Option<RuntimeRef>,
    meaning: Meaning,
    /// It is in a function of a pool's that waits by spinning.
    waits: bool,
    is_exported: bool,
}

#[derive(Default)]
pub struct Reader {
    libraries: HashMap<ModuleId, Option<RuntimeRef>>,
    places: HashMap<LocationId, Place>,
    readings: HashMap<StackId, Arc<Reading>>,
    spin_loops: HashMap<Frame, bool>,
}

impl Reader {
    pub fn library(&mut self, module: &Module) -> Option<RuntimeRef> {
        *self.libraries.entry(module.id).or_insert_with(|| runtime::of_library(module))
    }

    /// Takes note of a user location, when it is first named.
    pub fn learn(&mut self, profile: &Profile, location: LocationId, module: &Module, offset: u64) {
        let Some(outermost) = profile.locations[location].lines.last() else { return };
        let name = &profile.functions[outermost.function].name;
        let Some(runtime) = runtime::of_function(name, self.library(module)) else { return };
        let meaning = runtime.meaning(name);
        let pauses = || {
            let elf = module.elf()?;
            Some(arch::has_pause(elf.code_at(offset)?, elf.frames().locate(elf, offset).ok()?))
        };
        let waits = meaning.is_machinery && runtime.pool().is_some() && pauses() == Some(true);
        let is_exported =
            module.elf().is_some_and(|elf| elf.symbols().export_at(elf, offset).is_some());
        self.places.insert(location, Place { runtime: Some(runtime), meaning, waits, is_exported });
    }

    /// Whether a sample's innermost user frame is in a loop that only waits.
    pub fn spins_at(&mut self, batch: &Batch, frame: Frame) -> bool {
        *self.spin_loops.entry(frame).or_insert_with(|| {
            let module = &batch.modules[&frame.module];
            // The vDSO reads the clock in a loop that hardly ever repeats.
            let code = module
                .elf()
                .filter(|_| !module.name.starts_with('['))
                .and_then(|elf| elf.code_at(frame.offset));
            code.is_some_and(|code| arch::is_in_spin_loop(code, frame.offset))
        })
    }

    /// `stack` has `kernel_frames` frames of the kernel's at its start.
    pub fn read(
        &mut self,
        profile: &mut Profile,
        stack: StackId,
        kernel_frames: usize,
    ) -> Arc<Reading> {
        let places = &self.places;
        let read = || {
            let locations = profile.stacks[stack][kernel_frames..].to_vec();
            let places: Vec<_> = locations
                .iter()
                .map(|location| places.get(location).copied().unwrap_or_default())
                .collect();
            let worker = as_worker(profile, &locations, &places);
            let (activity, source) = match worker {
                Some(Worker { job: None, .. }) => (Activity::Spin, None),
                _ => activity(&places, kernel_frames > 0),
            };
            let is_idle = worker.is_some_and(|worker| worker.job.is_none())
                || source.is_some_and(|place| place.meaning.is_idle);
            let role = worker
                .map(|worker| worker.role)
                .or_else(|| places.iter().find_map(|place| place.meaning.role));
            let language = places
                .iter()
                .filter_map(|place| place.runtime)
                .find(|runtime| runtime.advice(Topic::LessGc).is_some());
            let runtime = worker.map(|worker| worker.pool).or(language);
            let waits_for_work = is_idle
                || role == Some(Role::Gc)
                || places.is_empty()
                || places.iter().any(|place| place.meaning.is_idle);
            let wait = if waits_for_work {
                Wait::Idle
            } else {
                wait(profile, stack, kernel_frames, &places)
            };
            let submissions = submissions(&places, worker)
                .map(|(pool, index)| (pool, callers(profile, &locations[index..], places[index])));
            let is_in_machinery = places.first().is_some_and(|place| place.meaning.is_machinery);
            Arc::new(Reading {
                activity,
                worker,
                role,
                runtime,
                is_idle,
                wait,
                is_in_machinery,
                submissions: submissions.collect(),
            })
        };
        self.readings.entry(stack).or_insert_with(read).clone()
    }

    pub fn move_locations(&mut self, importer: &Importer<'_>) {
        self.places = self
            .places
            .drain()
            .filter_map(|(old, place)| Some((importer.copy_of(old)?, place)))
            .collect();
        (self.readings, self.spin_loops) = Default::default();
    }

    pub fn forget_modules(&mut self, is_kept: impl Fn(ModuleId) -> bool) {
        self.libraries.retain(|module, _| is_kept(*module));
        self.spin_loops.retain(|frame, _| is_kept(frame.module));
    }
}

/// With the place that it follows from. `places` are innermost first, here and below.
fn activity(places: &[Place], in_kernel: bool) -> (Activity, Option<&Place>) {
    // A waiting function may read a clock, two calls deep. In the kernel it has stopped spinning.
    let mut machinery = places.iter().take_while(|place| place.meaning.is_machinery).take(4);
    if !in_kernel && machinery.any(|place| place.waits) {
        return (Activity::Spin, None);
    }
    // Whatever a compiler sets off is the cost of compiling, as the runtimes' own counters have it.
    let compiler = places.iter().find(|place| place.meaning.activity == Some(Activity::Compile));
    let source = compiler.or_else(|| places.iter().find(|place| place.meaning.activity.is_some()));
    (source.and_then(|place| place.meaning.activity).unwrap_or_default(), source)
}

fn wait(profile: &Profile, stack: StackId, kernel_frames: usize, places: &[Place]) -> Wait {
    match places.iter().rposition(|place| place.meaning.wait.is_some()) {
        // The library has started this thread for itself.
        Some(outermost) if outermost + 1 + ENTRY_DEPTH >= places.len() => Wait::Idle,
        Some(outermost) => places[outermost].meaning.wait.unwrap_or_default(),
        None => {
            let names: Vec<_> =
                profile.calls(stack).take(kernel_frames).map(|call| &*call.name).collect();
            kind_of_wait(&names)
        }
    }
}

/// A pool's worker is a thread that starts in a function that the pool keeps to itself.
fn as_worker(profile: &Profile, locations: &[LocationId], places: &[Place]) -> Option<Worker> {
    let function =
        |index: usize| profile.locations[locations[index]].lines.last().map(|line| line.function);
    let is_whole = !profile.functions[function(places.len().checked_sub(1)?)?].is_marker();
    let entry = places
        .len()
        .checked_sub(1 + ENTRY_DEPTH)
        .filter(|entry| is_whole && !places[*entry].is_exported)?;
    let pool = places[entry].runtime?;
    let job = places[..entry].iter().rposition(|place| !place.meaning.is_machinery);
    // A BLAS that runs on OpenMP makes OpenMP's workers its own.
    let does_blas = job.is_some_and(|job| places[job].meaning.activity == Some(Activity::Blas));
    let role = pool.pool().map(|pool| if does_blas { Role::Blas } else { pool.role })?;
    Some(Worker { pool, role, job: job.and_then(function) })
}

/// The part of a submitter's stack that its workers stand under. It starts at the `place` that
/// submits. Where the thread is in there depends on the moment, and would split the graph.
fn callers(profile: &mut Profile, stack: &[LocationId], place: Place) -> StackId {
    let location = &profile.locations[stack[0]];
    let lines = location.lines.last().map(|line| Line { number: 0, ..*line });
    let whole_function =
        Location { binary: location.binary, offset: 0, lines: lines.into_iter().collect() };
    let first = (!place.meaning.is_machinery).then(|| profile.locations.add(whole_function));
    profile.stacks.add(first.into_iter().chain(stack[1..].iter().copied()).collect())
}

/// Each pool that the thread has handed work to, with the index of the frame that did so.
fn submissions(
    places: &[Place],
    worker: Option<Worker>,
) -> impl Iterator<Item = (RuntimeRef, usize)> {
    let mut pools: Vec<_> = worker.iter().map(|worker| worker.pool).collect();
    places.iter().enumerate().rev().filter(|(_, place)| place.meaning.submits).filter_map(
        move |(index, place)| {
            let pool = place.runtime.filter(|pool| !pools.contains(pool))?;
            pools.push(pool);
            Some((pool, index))
        },
    )
}
