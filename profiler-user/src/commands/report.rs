//! `profd report`

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result, ensure};

use crate::analysis::{Filter, Lens};
use crate::cli::Report;
use crate::export::{self, Format, Output, OutputFile, json, pprof};
use crate::{profile, ui};

pub fn run(options: Report) -> Result<()> {
    let files = options.outputs.into_iter().map(OutputFile::prepare).collect::<Result<Vec<_>>>()?;
    let mut recordings = Vec::new();
    for input in &options.inputs {
        for path in recordings_in(input)? {
            recordings.push(
                pprof::read(&path).with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
    }
    let whole = profile::merge(&recordings);
    let filter = Filter {
        pids: options.pids,
        threads: options.threads,
        activities: options.activities,
        focus: options.focus,
    };
    let kept = filter.apply(&whole);
    let profile = Lens {
        by_thread: options.by_thread,
        all_frames: options.all_frames,
        own_code: options.own_code,
    }
    .apply(&kept);
    ensure!(
        whole.threads.is_empty() || !profile.threads.is_empty(),
        "no thread passes --pid and --thread: `--view threads` without them lists all"
    );

    let text = |width| {
        ui::render(&profile, options.view.unwrap_or_default(), filter.focus.as_ref(), width)
    };
    for file in &files {
        let path =
            file.write(&export::encode(&kept, &profile, file.format(), || text(ui::WIDE))?)?;
        tracing::info!("wrote {}", path.display());
    }
    let view_is_in_file = files.iter().any(|file| file.format() == Format::Text);
    if options.json {
        ui::print(&json::encode(&profile)?)?;
    } else if files.is_empty() || options.view.is_some() && !view_is_in_file {
        ui::print(&text(ui::width_of(io::stdout())))?;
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
