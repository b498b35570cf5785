//! The command line. Scripts depend on it, so flags are only added.

mod reading;
mod values;

use std::ffi::OsString;
use std::net::SocketAddr;

use std::time::Duration;

use clap::{Args, CommandFactory as _, Parser, Subcommand, ValueHint};

pub use self::reading::{Diff, Report, Selection};
pub use self::values::{Moment, max_frequency};
use crate::export::Output;

use crate::ui;

const USAGE: &str = "profd --pid PID [OPTIONS]
       profd [OPTIONS] -- COMMAND...
       profd report|diff|mark|doctor|completions ...";

/// Shows where each thread of a process spends its time, with whole stacks and no restart
#[derive(Parser)]
#[command(name = "profd", version, override_usage = USAGE, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub record: Record,
    /// Print diagnostics, those of the kernel programs too
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Action {
    /// Read recordings; several are merged
    Report(Report),
    /// Compare two recordings, or two phases of one
    Diff(Diff),
    /// Start or end a named phase of the recordings that this process is part of
    Mark {
        #[arg(required_unless_present = "end", value_parser = values::phase)]
        name: Option<String>,
        /// End the current phase
        #[arg(long, conflicts_with = "name")]
        end: bool,
        /// Of the recordings that this other process is part of
        #[arg(short, long, value_parser = values::pid)]
        pid: Option<u32>,
    },
    /// Say what this machine and a process allow, and how to mend the rest
    Doctor {
        /// Examine this process too
        #[arg(short, long, value_parser = values::pid)]
        pid: Option<u32>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Record {
    /// Running processes, with their present and future descendants
    #[arg(short, long = "pid", value_name = "PID[,PID]", value_delimiter = ',', value_parser = values::pid)]
    pub pids: Vec<u32>,
    /// Start this command, and record it and its descendants from the first instruction
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "pids", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// How long to record, such as 10s or 5m; a bare number is seconds [default: until the target ends, or Ctrl-C]
    #[arg(short, long, value_name = "TIME", value_parser = values::duration, allow_hyphen_values = true)]
    pub duration: Option<Duration>,
    /// Samples per CPU-second [default: 997 for a command, else 97]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, allow_hyphen_values = true)]
    pub frequency: Option<u32>,
    /// Write .pb.gz, .pprof, .folded, .svg, .json or .txt; may be repeated [default: profd-DATE-TIME.pb.gz]
    #[arg(short, long = "output", value_name = "FILE", value_parser = values::output(), value_hint = ValueHint::FilePath)]
    pub outputs: Vec<Output>,
    /// Also record where threads wait
    #[arg(long)]
    pub wall: bool,
    /// Also record which stacks make memory resident
    #[arg(long)]
    pub memory: bool,
    /// Record the named processes alone
    #[arg(long)]
    pub no_children: bool,
    /// Serve /metrics and /healthz here [default: 127.0.0.1:9747, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    pub listen: Option<SocketAddr>,
    /// Serve nothing
    #[arg(long, conflicts_with = "listen")]
    pub no_listen: bool,
    /// How many threads, and how many processes, get metrics of their own
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub max_threads: usize,
    /// How many of the hottest functions get metrics of their own
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub top_functions: usize,
    /// Print plain text, with no full-screen view
    #[arg(long)]
    pub plain: bool,
    /// Do not print the thread table while recording
    #[arg(short, long)]
    pub quiet: bool,
}

/// Exits with status 2 on bad usage.
pub fn parse() -> Arguments {
    let arguments = Arguments::parse();
    if arguments.action.is_none()
        && arguments.record.pids.is_empty()
        && arguments.record.command.is_empty()
    {
        ui::print_to_stderr(&Arguments::command().render_help().to_string());
        std::process::exit(2);
    }
    arguments
}
