//! `profd report`

use std::io;

use anyhow::Result;

use super::inputs;
use crate::cli::Report;
use crate::export::{Format, OutputFile, json};
use crate::ui;

pub fn run(options: Report) -> Result<()> {
    let files = options.outputs.into_iter().map(OutputFile::prepare).collect::<Result<Vec<_>>>()?;
    let selection = &options.selection;
    let viewed = inputs::read(&options.inputs, selection, &selection.phases)?;

    let text = |width| {
        ui::render(&viewed.seen, options.view.unwrap_or_default(), selection.focus.as_ref(), width)
    };
    for file in &files {
        let path = file.write(&viewed.encode(file.format(), || text(ui::WIDE))?)?;
        tracing::info!("wrote {}", path.display());
    }
    let view_is_in_file = files.iter().any(|file| file.format() == Format::Text);
    if options.json {
        ui::print(&json::encode(&viewed.seen)?)?;
    } else if files.is_empty() || options.view.is_some() && !view_is_in_file {
        ui::print(&text(ui::width_of(io::stdout())))?;
    }
    Ok(())
}
