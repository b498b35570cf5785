//! Sets profd beside other profilers, on the same work in the same run.

mod callers;

use anyhow::Result;

use crate::shell::build_profd;
use crate::{tools, workload};

pub fn run() -> Result<()> {
    tools::apt::install(&["linux-perf"])?;
    tools::workloads::install()?;
    callers::run(&build_profd()?, &workload::folder("bench")?)
}
