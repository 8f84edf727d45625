//! Renders events. Reporters decide nothing.

mod digest;
mod html;
mod human;
mod junit;
mod markdown;
pub(crate) mod saved;

use std::io::Write;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use self::digest::Digest;
use crate::event::{Counts, Event};

pub(crate) trait Reporter {
    fn event(&mut self, event: &Event) -> Result<()>;
}

impl Reporter for Vec<Box<dyn Reporter + '_>> {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.iter_mut().try_for_each(|reporter| reporter.event(event))
    }
}

/// One JSON object a line.
struct JsonLines<W>(W);

impl<W: Write> Reporter for JsonLines<W> {
    fn event(&mut self, event: &Event) -> Result<()> {
        serde_json::to_writer(&mut self.0, event).map_err(std::io::Error::from)?;
        self.0.write_all(b"\n")?;
        if matches!(event, Event::Run(_) | Event::Summary(_)) {
            self.0.flush()?;
        }
        Ok(())
    }
}

/// A line on a terminal that shows how far the run is. It shows nothing in a pipe.
pub(crate) struct Progress {
    bar: ProgressBar,
    counts: Counts,
}

impl Progress {
    /// `total` is the number of cases, if that is known.
    pub fn new(total: Option<u64>) -> Progress {
        let template = if total.is_some() {
            "{bar:30} {human_pos}/{human_len} cases, {elapsed}  {msg}"
        } else {
            "{spinner} {human_pos} cases, {elapsed}  {msg}"
        };
        Progress {
            bar: ProgressBar::new(total.unwrap_or(0))
                .with_style(ProgressStyle::with_template(template).expect("it is valid")),
            counts: Counts::default(),
        }
    }
}

impl Reporter for Progress {
    fn event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Case(verdict) => {
                self.counts.add(verdict);
                if self.counts.cases.is_multiple_of(256) {
                    self.bar.set_message(format!(
                        "{} unexpected  {} {}",
                        self.counts.unexpected, verdict.backend, verdict.op
                    ));
                    self.bar.set_position(self.counts.cases);
                }
            }
            Event::Summary(_) => self.bar.finish_and_clear(),
            _ => {}
        }
        Ok(())
    }
}

/// The forms that a run's report can take.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Human,
    Json,
    Html,
    Junit,
    Markdown,
}

/// A report that is written once the run is over.
struct Document<W> {
    out: W,
    format: Format,
    verbose: bool,
    digest: Digest,
}

impl<W: Write> Reporter for Document<W> {
    fn event(&mut self, event: &Event) -> Result<()> {
        let (Event::Summary(summary), out) = (event, &mut self.out) else {
            self.digest.add(event);
            return Ok(());
        };
        match self.format {
            Format::Html => html::html(out, &self.digest, summary),
            Format::Junit => junit::junit(out, &self.digest, summary),
            Format::Markdown => markdown::markdown(out, &self.digest, summary),
            _ => human::human(out, &self.digest, summary, self.verbose),
        }?;
        Ok(out.flush()?)
    }
}

impl Format {
    pub fn reporter<'a>(self, out: impl Write + 'a, verbose: bool) -> Box<dyn Reporter + 'a> {
        match self {
            Format::Json => Box::new(JsonLines(std::io::BufWriter::with_capacity(1 << 16, out))),
            format => Box::new(Document { out, format, verbose, digest: Digest::default() }),
        }
    }
}

/// `text` with its later lines indented, and no control characters that a library put in it.
pub(crate) fn indented(text: &str, width: usize) -> String {
    text.trim_end()
        .replace(|c: char| c.is_control() && c != '\n', " ")
        .replace('\n', &format!("\n{:width$}", ""))
}

fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
