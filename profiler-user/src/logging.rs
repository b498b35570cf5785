//! Messages, on standard error.

use std::{fmt, io};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt as _;

pub fn init(verbose: bool) {
    // The kernel programs' crate is `profd_ebpf`, so the prefix covers aya-log's messages.
    let filter =
        Targets::new().with_target("profd", if verbose { Level::DEBUG } else { Level::INFO });
    let output = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .event_format(Line);
    tracing_subscriber::registry().with(output).with(filter).init();
}

struct Line;

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, F> for Line
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, F>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let kind = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        };
        write!(writer, "profd: {kind}")?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
