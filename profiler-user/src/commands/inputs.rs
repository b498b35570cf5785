//! Reads the recordings that `report` and `diff` are given, and narrows them down.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result, bail, ensure};

use crate::analysis::{Filter, Lens};
use crate::cli::{Moment, Selection};
use crate::clock::Nanos;
use crate::export::{self, Format, Output};
use crate::profile::{self, Measure, Profile, State, Wait};

/// What passes the filters: as it was recorded, and as the views show it.
pub struct Selected {
    pub whole: Profile,
    pub seen: Profile,
}

pub fn read(inputs: &[PathBuf], selection: &Selection, phases: &[String]) -> Result<Selected> {
    let mut recordings = Vec::new();
    for input in inputs {
        for path in recordings_in(input)? {
            let recording = export::read(&path, selection.frequency);
            recordings.push(recording.with_context(|| format!("cannot read {}", path.display()))?);
        }
    }
    let start = recordings.iter().map(|found| found.info.start).min().unwrap_or(0);
    let end = recordings.iter().map(|found| found.info.end()).max().unwrap_or(0);
    let resolve = |moment| match moment {
        Moment::AfterStart(time) => start.saturating_add(time),
        Moment::BeforeEnd(time) => end.saturating_sub(time),
        Moment::At(time) => time,
    };
    let time = selection
        .from
        .or(selection.to)
        .map(|_| selection.from.map_or(0, resolve)..selection.to.map_or(Nanos::MAX, resolve));
    if let Some(time) = &time {
        recordings.retain(|found| found.info.start < time.end && time.start < found.info.end());
        ensure!(
            !recordings.is_empty() && !time.is_empty(),
            "nothing was recorded between --from and --to: widen them"
        );
        ensure!(
            recordings.iter().all(|found| found.info.slot > 0),
            "other tools' profiles have no times: leave out --from and --to"
        );
    }
    let merged = profile::merge(&recordings);
    drop(recordings);
    check(&merged, selection, phases)?;

    let filter = Filter {
        pids: selection.pids.clone(),
        threads: selection.threads.clone(),
        activities: selection.activities.clone(),
        states: selection.states.clone(),
        waits: selection.waits.clone(),
        phases: phases.to_vec(),
        time,
        focus: selection.focus.clone(),
    };
    let whole = filter.apply(&merged);
    ensure!(
        merged.threads.is_empty() || !whole.threads.is_empty(),
        "no thread passes --pid and --thread: `--view threads` without them lists all"
    );
    let Selection { by_thread, all_frames, own_code, measure, .. } = *selection;
    let shows_idle = selection.idle || selection.waits.contains(&Wait::Idle);
    Ok(Selected {
        seen: Lens { by_thread, all_frames, own_code, measure, shows_idle }.apply(&whole),
        whole,
    })
}

/// An empty answer would pass for "none" where the truth is "not recorded".
fn check(profile: &Profile, selection: &Selection, phases: &[String]) -> Result<()> {
    let info = &profile.info;
    let needs_waits = selection.measure == Some(Measure::Wall)
        || !selection.waits.is_empty()
        || !selection.states.is_empty() && !selection.states.contains(&State::Running);
    ensure!(info.has_waits || !needs_waits, "waits were not recorded: record with --wall");
    ensure!(
        info.has_memory || selection.measure != Some(Measure::Memory),
        "memory was not recorded: record with --memory"
    );
    if let Some(unknown) = phases.iter().find(|name| info.phase(name).is_none()) {
        bail!(
            "there is no phase {unknown:?}: `--view phases` lists those that `profd mark` has started"
        );
    }
    Ok(())
}

fn recordings_in(input: &Path) -> Result<Vec<PathBuf>> {
    if !input.is_dir() {
        return Ok(vec![input.to_owned()]);
    }
    let list =
        || fs::read_dir(input)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut paths = list().with_context(|| format!("cannot list {}", input.display()))?;
    paths.retain(|path| {
        path.is_file() && Output::new(path).is_ok_and(|output| output.format == Format::Recording)
    });
    paths.sort();
    ensure!(
        !paths.is_empty(),
        "{} holds no recordings, whose names end in .pb.gz or .pprof",
        input.display()
    );
    Ok(paths)
}
