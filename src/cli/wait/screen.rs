//! A bar for each pool on a terminal, and elsewhere a line for each change.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::cli::output::{plain, print};
use crate::model::Result;
use crate::overview::course::Line;

pub struct Screen {
    terminal: Option<MultiProgress>,
    bars: BTreeMap<String, ProgressBar>,
    shown: Vec<Line>,
}

impl Screen {
    pub fn new() -> Self {
        let terminal = std::io::stdout().is_terminal().then(ProgressDrawTarget::stdout);
        let terminal = terminal.filter(|target| !target.is_hidden()).map(MultiProgress::with_draw_target);
        Self { terminal, bars: BTreeMap::new(), shown: Vec::new() }
    }

    pub fn show(&mut self, lines: &[Line]) -> Result<()> {
        match &self.terminal {
            None => print(&lines.iter().filter(|line| !self.shown.contains(line)).map(text).collect::<String>())?,
            Some(terminal) => {
                let is_gone = |pool: &String, _: &mut ProgressBar| !lines.iter().any(|line| line.pool == *pool);
                self.bars.extract_if(.., is_gone).for_each(|(_, bar)| terminal.remove(&bar));
                for line in lines {
                    let bar =
                        self.bars.entry(line.pool.clone()).or_insert_with(|| terminal.add(ProgressBar::no_length()));
                    draw(bar, line);
                }
            }
        }
        self.shown = lines.into();
        Ok(())
    }

    /// Bars cut their words short, so the last lines stay in full.
    pub fn close(self) {
        if self.terminal.is_some() {
            self.bars.values().for_each(ProgressBar::finish_and_clear);
            let _ = print(&self.shown.iter().map(text).collect::<String>());
        }
    }
}

fn label(line: &Line) -> String {
    if line.pool.is_empty() { String::new() } else { format!("{}: ", plain(&line.pool)) }
}

fn text(line: &Line) -> String {
    format!("{}{}\n", label(line), plain(&line.words))
}

fn draw(bar: &ProgressBar, line: &Line) {
    let template = if line.count.is_some() { "{prefix}[{bar:24}] {wide_msg}" } else { "{prefix}{wide_msg}" };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("=> "));
    }
    let (done, all) = line.count.unwrap_or_default();
    bar.update(|state| {
        state.set_len(all);
        state.set_pos(done);
    });
    bar.set_prefix(label(line));
    bar.set_message(plain(&line.words));
}
