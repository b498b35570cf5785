//! Makes the pictures of the README from real recordings.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;

use crate::shell::{Run as _, as_root, build_profd, workspace};
use crate::workload::{self, Workload};
use crate::{tools, web};

const TERMINAL_STYLE: &str = "<meta charset=utf-8><style>pre { margin: 0; padding: 10px; width: fit-content; \
background: #111; color: #ddd; font: 14px/17px 'DejaVu Sans Mono' }</style>";

pub fn run() -> Result<()> {
    tools::apt::install(&["aha", "chromium", "fonts-dejavu-core", "gcc", "tmux"])?;
    web::install()?;
    let (profd, folder) = (build_profd()?, workload::folder("screenshots")?);
    let mut julia = Command::new(tools::workloads::julia("1.12")?.join("bin/julia"));
    julia
        .arg(workload::source("modes.jl"))
        .args(["simulate", "60"])
        .envs(workload::blas_settings(2));
    let mut waiting = Command::new(workload::compile("frames.c", &folder)?);
    waiting.args(["60", "loop"]);
    let mut idle = Command::new(folder.join("frames"));
    idle.args(["60", "kinds"]);
    for (name, mut command, flags) in
        [("julia", julia, "-F 997"), ("waiting", waiting, "--wall -F 997"), ("idle", idle, "")]
    {
        let running = Workload::start(&mut command)?;
        photograph(
            &format!(
                "{} --pid {} -d 10 --no-listen -o {name}.html {flags}",
                profd.display(),
                running.pid()
            ),
            name,
            &folder,
        )?;
    }
    for view in ["terminal", "page"] {
        fs::copy(
            folder.join(format!("julia-{view}.png")),
            workspace().join(format!("docs/{view}.png")),
        )?;
    }
    println!("The README's pictures are renewed, and more are in {}", folder.display());
    Ok(())
}

fn photograph(line: &str, name: &str, folder: &Path) -> Result<()> {
    let tmux = |words: &[&str]| {
        as_root("tmux")
            .args(["-u", "-S", "socket", "-f", "/dev/null"])
            .args(words)
            .current_dir(folder)
            .read()
    };
    tmux(&["new-session", "-d", "-x", "110", "-y", "12", line])?;
    thread::sleep(Duration::from_secs(9));
    // aha gets the default colours wrong when they are set after the reversal.
    let screen = tmux(&["capture-pane", "-peN"])?
        .replace("\x1b[7m\x1b[39m", "\x1b[39m\x1b[7m")
        .replace("\x1b[0;7m\x1b[39m\x1b[49m", "\x1b[0m\x1b[7m");
    fs::write(folder.join("screen"), screen)?;
    while as_root("tmux")
        .args(["-S", "socket", "has-session"])
        .current_dir(folder)
        .read_quietly()
        .is_ok()
    {
        thread::sleep(Duration::from_millis(200));
    }
    let screen = Command::new("aha")
        .args(["--black", "--no-header", "-f"])
        .arg(folder.join("screen"))
        .read()?;
    fs::write(folder.join("screen.html"), format!("{TERMINAL_STYLE}<pre>{screen}</pre>"))?;
    let shoot = |page: &str, view: &str, more: &[&str]| {
        web::script("screenshot.mjs")
            .arg(format!("file://{}/{page}.html", folder.display()))
            .arg(folder.join(format!("{name}-{view}.png")))
            .args(more)
            .run()
    };
    shoot("screen", "terminal", &["dark", "pre"])?;
    shoot(name, "page", &["light"])?;
    shoot(name, "dark-page", &["dark"])
}
