//! What a command prints for people, before it is laid out as text or as Markdown.
//!
//! Every string in it is plain and may come from a log. The two renderers escape it.

use unicode_width::UnicodeWidthStr;

use super::text::{self, Style};
use super::{escape, table};
use crate::model::Severity;
use crate::model::report::Table;
use crate::words;

/// Short labels take this much room all the same, so that the fields of one finding line up with the next one's.
const LEAST_LABEL_WIDTH: usize = 7;

#[derive(Default)]
pub struct Document {
    blocks: Vec<Block>,
}

enum Block {
    Title(String),
    /// The answer in a sentence. Text also shows its `tag`, such as `FIXED`.
    Verdict {
        tag: Option<String>,
        sentence: String,
    },
    Heading(String),
    /// A line that belongs to the block under it.
    Caption(String),
    Paragraph(String),
    Entries(Vec<ListedFinding>),
    LabelledLines(LabelledLines),
    Table(Table),
    /// Only Markdown shows it.
    Image {
        description: &'static str,
        file: String,
    },
    Notes(Vec<String>),
}

/// A finding in a list.
pub struct ListedFinding {
    /// Its severity and id.
    pub prefix: String,
    pub text: String,
    pub colour: Severity,
}

/// Labelled lines, and perhaps a command to run next.
#[derive(Default)]
pub struct LabelledLines {
    pub lines: Vec<LabelledLine>,
    pub next_command: Option<String>,
}

pub struct LabelledLine {
    pub label: &'static str,
    pub value: String,
}

impl LabelledLines {
    /// Takes a `String`, or an `Option` of one that may leave the line out.
    pub fn add(&mut self, label: &'static str, value: impl Into<Option<String>>) {
        self.add_each(label, value.into());
    }

    pub fn add_each(&mut self, label: &'static str, values: impl IntoIterator<Item = String>) {
        self.lines.extend(values.into_iter().map(|value| LabelledLine { label, value }));
    }

    fn text(&self) -> String {
        let width = self.lines.iter().map(|field| field.label.width()).fold(LEAST_LABEL_WIDTH, usize::max);
        let prefix = |label: &str| format!("  {label:width$}  ");
        let mut out: String = self.lines.iter().map(|field| text::wrap(&prefix(field.label), &field.value)).collect();
        if let Some(command) = &self.next_command {
            out += &text::command(&prefix("next"), command);
        }
        out
    }

    fn markdown(&self) -> String {
        let mut out = String::new();
        for LabelledLine { label, value } in &self.lines {
            out += &format!("- **{}:** {}\n", words::capitalised(label), escape::markdown(value));
        }
        if let Some(command) = &self.next_command {
            out += &format!("\nNext:\n\n{}\n", escape::code_block(command));
        }
        out
    }
}

impl Document {
    pub fn title(&mut self, title: impl Into<String>) {
        self.blocks.push(Block::Title(title.into()));
    }

    pub fn verdict(&mut self, tag: Option<&str>, sentence: String) {
        self.blocks.push(Block::Verdict { tag: tag.map(str::to_uppercase), sentence });
    }

    pub fn heading(&mut self, heading: impl Into<String>) {
        self.blocks.push(Block::Heading(heading.into()));
    }

    pub fn caption(&mut self, caption: String) {
        self.blocks.push(Block::Caption(caption));
    }

    pub fn paragraph(&mut self, paragraph: impl Into<String>) {
        self.blocks.push(Block::Paragraph(paragraph.into()));
    }

    pub fn entries(&mut self, entries: Vec<ListedFinding>) {
        self.blocks.push(Block::Entries(entries));
    }

    pub fn fields(&mut self, fields: LabelledLines) {
        self.blocks.push(Block::LabelledLines(fields));
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    pub fn image(&mut self, description: &'static str, file: &str) {
        self.blocks.push(Block::Image { description, file: file.to_owned() });
    }

    pub fn notes(&mut self, notes: &[String]) {
        if !notes.is_empty() {
            self.blocks.push(Block::Notes(notes.to_vec()));
        }
    }

    /// Blank lines separate the blocks, except after a heading or caption, and before labelled lines.
    pub fn text(&self, style: Style) -> String {
        let mut out = String::new();
        // True at first, so that the text does not start with a blank line.
        let mut follows_heading = true;
        for block in &self.blocks {
            let Some(lines) = block.text(style) else { continue };
            if !follows_heading && !matches!(block, Block::LabelledLines(_)) {
                out.push('\n');
            }
            out += &lines;
            follows_heading = matches!(block, Block::Heading(_) | Block::Caption(_));
        }
        out
    }

    pub fn markdown(&self) -> String {
        let blocks: Vec<String> = self.blocks.iter().map(Block::markdown).collect();
        blocks.join("\n")
    }
}

impl Block {
    fn text(&self, style: Style) -> Option<String> {
        let bold = |prefix: &str, line: &str| style.bold(text::wrap(prefix, line).trim_end()) + "\n";
        Some(match self {
            Block::Title(line) | Block::Heading(line) | Block::Verdict { tag: None, sentence: line } => bold("", line),
            Block::Verdict { tag: Some(tag), sentence } => bold(&format!("{tag}  "), sentence),
            Block::Caption(line) | Block::Paragraph(line) => text::wrap("", line),
            Block::Entries(entries) => entries.iter().map(|entry| entry.text(style)).collect(),
            Block::LabelledLines(fields) => fields.text(),
            Block::Table(rows) => table::text(rows, style),
            Block::Image { .. } => return None,
            Block::Notes(notes) => {
                let lines: String = notes.iter().map(|note| text::wrap("note: ", note)).collect();
                style.dim(lines.trim_end()) + "\n"
            }
        })
    }

    fn markdown(&self) -> String {
        let prose = |line: &str| escape::markdown(line.trim());
        match self {
            Block::Title(title) => format!("# {}\n", prose(title)),
            Block::Verdict { sentence, .. } => format!("**{}**\n", prose(sentence)),
            Block::Heading(heading) => format!("## {}\n", prose(heading)),
            Block::Caption(line) | Block::Paragraph(line) => prose(line) + "\n",
            Block::Entries(entries) => entries.iter().map(ListedFinding::markdown).collect(),
            Block::LabelledLines(fields) => fields.markdown(),
            Block::Table(rows) => table::markdown(rows),
            Block::Image { description, file } => format!("![{description}]({file})\n"),
            Block::Notes(notes) => {
                let items: String = notes.iter().map(|note| format!("- {}\n", escape::markdown(note))).collect();
                format!("Notes:\n\n{items}")
            }
        }
    }
}

impl ListedFinding {
    fn text(&self, style: Style) -> String {
        let lines = text::wrap(&format!("{}  ", self.prefix), &self.text);
        style.severity(self.colour, lines.trim_end()) + "\n"
    }

    fn markdown(&self) -> String {
        format!("- **{}:** {}\n", self.prefix, escape::markdown(self.text.trim()))
    }
}
