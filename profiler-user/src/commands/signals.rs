//! The signals that end a recording.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Signals {
    streams: Vec<(Signal, unix::Signal)>,
    from_terminal: Arc<AtomicBool>,
}

pub struct Received {
    pub signal: Signal,
    /// The terminal sends it to a command that profd started, too.
    pub from_terminal: bool,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let from_terminal = Arc::new(AtomicBool::new(false));
        let listen = |signal: Signal| {
            let from_terminal = from_terminal.clone();
            let note_sender = move |info: &libc::siginfo_t| {
                from_terminal.store(info.si_code == libc::SI_KERNEL, Ordering::SeqCst);
            };
            // SAFETY: the handler only stores to an atomic.
            unsafe { signal_hook_registry::register_sigaction(signal.as_raw(), note_sender) }?;
            Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?))
        };
        // Under nohup, a hang-up stays ignored, also for a command.
        let hang_up = (!is_ignored(Signal::HUP)).then_some(Signal::HUP);
        let streams = [Signal::INT, Signal::TERM]
            .into_iter()
            .chain(hang_up)
            .map(listen)
            .collect::<io::Result<_>>()?;
        Ok(Self { streams, from_terminal })
    }

    pub async fn next(&mut self) -> Received {
        let poll = |context: &mut Context<'_>| {
            let mut ready = self.streams.iter_mut().filter_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.next().map_or(Poll::Pending, Poll::Ready)
        };
        let signal = std::future::poll_fn(poll).await;
        Received { signal, from_terminal: self.from_terminal.load(Ordering::SeqCst) }
    }
}

fn is_ignored(signal: Signal) -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign >> (signal.as_raw() - 1) & 1 != 0)
}
