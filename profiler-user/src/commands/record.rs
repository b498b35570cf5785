//! `profd --pid PID` and `profd -- COMMAND`

use std::future::pending;
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::sleep;

use super::launch::{self, Launched};
use super::requirements;
use super::signals::Signals;
use crate::analysis::Lens;
use crate::capture::{Extras, Programs};
use crate::cli::{Record, max_frequency};
use crate::export::{self, Format, OutputFile};
use crate::pipeline::{Action, Recording, Settings, TallyId};
use crate::profile::Profile;
use crate::serve::{self, Metrics, marks};
use crate::ui;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);

pub async fn run(options: Record) -> Result<ExitCode> {
    let program = options.command.first().map(Path::new);
    program.map(launch::check).transpose()?;
    let describe = |pid: &u32| Ok(format!("{} (pid {pid})", requirements::target(*pid)?));
    let targets = options.pids.iter().map(describe).collect::<Result<Vec<_>>>();
    requirements::MACHINE.iter().try_for_each(|check| check().map(drop))?;
    let subject = program.map_or_else(
        || targets.map(|targets| targets.join(", ")),
        |program| Ok(program.display().to_string()),
    )?;
    let mut files =
        options.outputs.iter().cloned().map(OutputFile::prepare).collect::<Result<Vec<_>>>()?;
    if files.is_empty() {
        files.push(OutputFile::dated_recording(Path::new(""))?);
    }
    let listener =
        if options.no_listen { None } else { Some(serve::listen(options.listen).await?) };
    // Every file that a target maps is held open.
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    let mut signals = Signals::listen()?;

    let frequency =
        options.frequency.unwrap_or(if program.is_some() { 997 } else { 97 }).min(max_frequency());
    let (whole, recent) = (TallyId::new(), TallyId::new());
    let recording = start(
        &options,
        frequency,
        [whole].into_iter().chain((!options.quiet).then_some(recent)).collect(),
    )?;
    match marks::listen() {
        Ok(listener) => drop(tokio::spawn(marks::serve(listener, recording.clone()))),
        Err(error) => tracing::warn!("`profd mark` cannot reach this recording: {error}"),
    }
    let mut announcement = format!("sampling {subject} at {frequency} Hz");
    if let Some(listener) = listener {
        announcement =
            format!("{announcement}, with metrics at http://{}/metrics", listener.local_addr()?);
        tokio::spawn(serve::serve(listener, recording.clone()));
    }
    tracing::info!("{announcement}");
    let mut command = program
        .map(|program| Launched::start(program, &options.command[1..], descriptors))
        .transpose()?;

    let is_cut_short =
        wait_for_end(&options, &recording, recent, command.as_mut(), &mut signals).await;
    recording.stop();
    let profile = recording.tally(whole, Action::Close).await?;
    let saved = save(&profile, &files, command.is_some());
    let Some(mut command) = command else { return saved.map(|()| ExitCode::SUCCESS) };
    if is_cut_short {
        tracing::info!("the recording is over; waiting for {subject} to end");
    }
    loop {
        tokio::select! {
            status = command.wait() => return saved.and(Ok(status?)),
            received = signals.next() => command.pass_on(&received),
        }
    }
}

fn start(options: &Record, frequency: u32, tallies: Vec<TallyId>) -> Result<Recording> {
    let settings = Settings {
        frequency,
        tallies,
        extras: Extras { waits: options.wall, memory: options.memory },
        metrics: Metrics::new(options.max_threads, options.top_functions),
    };
    let follow = |programs: &mut Programs| match &options.pids[..] {
        [] => programs.follow_commands(!options.no_children),
        pids => programs.follow(pids, !options.no_children),
    };
    Recording::start(settings, follow).map_err(requirements::explain_refusal)
}

/// Gives whether it was `--duration` that ended the recording.
async fn wait_for_end(
    options: &Record,
    recording: &Recording,
    recent: TallyId,
    mut command: Option<&mut Launched>,
    signals: &mut Signals,
) -> bool {
    let deadline = async {
        match options.duration {
            Some(duration) => sleep(duration).await,
            None => pending().await,
        }
    };
    let target_ends = async {
        match &mut command {
            Some(command) => drop(command.wait().await),
            None => recording.targets_ended().await,
        }
    };
    let received = tokio::select! {
        biased;
        () = target_ends => return false,
        () = deadline => return true,
        received = signals.next() => received,
        () = show_progress(recording, recent), if !options.quiet => return false,
    };
    command.inspect(|command| command.pass_on(&received));
    false
}

/// Ends only if the recording has failed.
async fn show_progress(recording: &Recording, tally: TallyId) {
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let Ok(recent) = recording.tally(tally, Action::Restart).await else { return };
        ui::print_to_stderr(&ui::progress(
            &Lens::default().apply(&recent),
            ui::width_of(io::stderr()),
        ));
    }
}

/// Writes every file that can be written, and prints the summary.
fn save(whole: &Profile, files: &[OutputFile], command_has_stdout: bool) -> Result<()> {
    let profile = &Lens::default().apply(whole);
    let write = |file: &OutputFile| {
        file.write(&export::encode(whole, profile, file.format(), || {
            ui::summary(profile, ui::WIDE)
        })?)
    };
    let results: Vec<_> = files.iter().map(|file| (file.format(), write(file))).collect();
    let printed = if command_has_stdout {
        ui::print_to_stderr(&format!("\n{}", ui::summary(profile, ui::width_of(io::stderr()))));
        Ok(())
    } else {
        ui::print_to_stderr("\n");
        ui::print(&ui::summary(profile, ui::width_of(io::stdout())))
    };
    for (_, result) in &results {
        match result {
            Ok(path) => tracing::info!("wrote {}", path.display()),
            Err(error) => tracing::error!("{error:#}"),
        }
    }
    if results.iter().all(|(_, result)| result.is_ok()) {
        return Ok(printed?);
    }
    let written = results
        .into_iter()
        .find_map(|(format, result)| result.ok().filter(|_| format == Format::Recording));
    let recording =
        written.map_or_else(|| write(&OutputFile::dated_recording(&std::env::temp_dir())?), Ok)?;
    bail!(
        "the recording is in {0}: make the other files with `profd report {0} -o FILE`",
        recording.display()
    )
}
