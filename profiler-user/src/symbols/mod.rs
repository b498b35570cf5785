//! Names code: function, file and line, with inlined calls.

mod debug_file;
mod elf;
mod kernel;
mod quality;
mod stubs;

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use self::elf::ElfNames;
pub use self::kernel::KernelSymbols;
pub use self::quality::Quality;
use crate::process::{Module, ModuleId};
use crate::profile::SourceLine;
use crate::text::{Name, base_name, clean};

/// Gigabytes of compressed debug info take some seconds. A file that takes longer never will.
const DEADLINE: Duration = Duration::from_secs(30);

/// For each offset, its lines, innermost first.
type Names = Vec<Vec<SourceLine>>;

enum Request {
    Name(Arc<Module>, Vec<u64>),
    Tidy,
}

/// Does the parsing on a thread that it can walk away from, so a bad file costs only its own names.
#[derive(Default)]
pub struct Symbolizer {
    worker: Option<(Sender<Request>, Receiver<Option<Names>>)>,
    given_up: HashSet<ModuleId>,
}

impl Symbolizer {
    /// Code that has no name gets its module's and its offset.
    pub fn name(&mut self, module: &Arc<Module>, offsets: &[u64]) -> Names {
        let names = self.ask(module, offsets);
        names.unwrap_or_else(|| {
            offsets.iter().map(|offset| vec![unnamed(module, *offset)]).collect()
        })
    }

    fn ask(&mut self, module: &Arc<Module>, offsets: &[u64]) -> Option<Names> {
        if module.file.is_none() && module.description.is_none()
            || self.given_up.contains(&module.id)
        {
            return None;
        }
        let (requests, replies) = self.worker.get_or_insert_with(start_worker);
        requests.send(Request::Name(module.clone(), offsets.to_vec())).ok()?;
        let problem = match replies.recv_timeout(DEADLINE) {
            _ if module.was_overwritten() => "was overwritten after it ran",
            Ok(Some(names)) => return Some(names),
            Ok(None) => "has damaged symbols",
            Err(_) => "takes too long to read",
        };
        tracing::warn!("{} {problem}; the rest of its code stays unnamed", module.name);
        self.given_up.insert(module.id);
        self.worker = None;
        None
    }

    /// Lets go of what was parsed for modules that have been dropped.
    pub fn tidy(&self) {
        if let Some((requests, _)) = &self.worker {
            let _ = requests.send(Request::Tidy);
        }
    }
}

fn start_worker() -> (Sender<Request>, Receiver<Option<Names>>) {
    let ((request_sender, requests), (replies, reply_receiver)) =
        (mpsc::channel(), mpsc::channel());
    let serve = move || {
        let mut parsed: HashMap<ModuleId, (Weak<Module>, ElfNames)> = HashMap::default();
        for request in requests {
            let Request::Name(module, offsets) = request else {
                parsed.retain(|_, (module, _)| module.strong_count() > 0);
                continue;
            };
            let name_all = AssertUnwindSafe(|| {
                if let Some(description) = &module.description {
                    let or_unnamed = |lines: Vec<_>| {
                        if lines.is_empty() { vec![unnamed(&module, 0)] } else { lines }
                    };
                    return description.lines(&offsets).into_iter().map(or_unnamed).collect();
                }
                let (_, names) = parsed
                    .entry(module.id)
                    .or_insert_with(|| (Arc::downgrade(&module), ElfNames::new(&module)));
                offsets.iter().map(|offset| names.lines(&module, *offset)).collect()
            });
            let _ = replies.send(panic::catch_unwind(name_all).ok());
        }
    };
    // Without the thread, the channel is closed and nothing gets a name.
    if let Err(error) =
        thread::Builder::new().name("symbols".into()).stack_size(16 << 20).spawn(serve)
    {
        tracing::warn!("cannot start a thread to name code: {error}");
    }
    (request_sender, reply_receiver)
}

/// For names that do not come through blazesym.
pub fn demangle(name: &Name) -> Name {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(&**name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).map_or_else(|| name.clone(), clean)
}

fn unnamed(module: &Module, offset: u64) -> SourceLine {
    // An offset in anonymous memory is a run-time address, which a recording must not hold.
    if module.is_anonymous || module.description.is_some() {
        SourceLine::named(module.name.clone())
    } else {
        SourceLine::named(format!("{}+{offset:#x}", base_name(&module.name)))
    }
}
