//! Keeps text from logs as text, wherever it goes.

/// Characters that move a cursor, start a terminal sequence, reorder text or hide in it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes each unsafe character as an escape such as `\n`, so that a terminal shows the text as one inert line.
pub fn plain(text: &str) -> String {
    if !text.contains(is_unsafe) {
        return text.to_owned();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

/// The same JSON, with the unsafe characters that JSON allows in strings written as escapes.
pub fn json(document: String) -> String {
    // JSON has escaped the control characters below the space already.
    let needs_escape = |c: char| c > '~' && is_unsafe(c);
    // This is only a shortcut, much faster than a look at each character.
    let is_plain_ascii = document.is_ascii() && !document.contains('\x7f');
    if is_plain_ascii || !document.contains(needs_escape) {
        return document;
    }
    document.chars().map(|c| if needs_escape(c) { format!("\\u{:04x}", c as u32) } else { String::from(c) }).collect()
}

/// A cell that a spreadsheet does not run as a formula.
pub fn spreadsheet(text: &str) -> String {
    let text = plain(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// A run of at least `least` backticks, longer than any run in `text`.
fn fence(text: &str, least: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest_run + 1))
}

/// A Markdown code span, in which nothing is a link, an image or a mention.
pub fn code(text: &str) -> String {
    let text = plain(text);
    let fence = fence(&text, 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

pub fn code_block(command: &str) -> String {
    fenced("sh", command)
}

pub fn fenced(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    let text = plain(text);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Escapes a sentence by putting each word that Markdown or a bug tracker could act on in a code span.
/// Backslashes would not do, since trackers look for mentions and links after removing them.
pub fn markdown(text: &str) -> String {
    let text = plain(text);
    let mut words: &[&str] = &text.split(' ').collect::<Vec<_>>();
    let mut marked_up = Vec::new();
    while !words.is_empty() {
        let length = words_in_command(words).unwrap_or(1);
        let (word_or_command, rest) = words.split_at(length);
        marked_up.push(markdown_word(&word_or_command.join(" ")));
        words = rest;
    }
    marked_up.join(" ")
}

/// If `words` begin with an apihog command in backticks, how many words it has, so that they stay one code span.
fn words_in_command(words: &[&str]) -> Option<usize> {
    let arguments = words.strip_prefix(&["`apihog"])?;
    let closing = arguments.iter().position(|word| word.contains('`'))?;
    // The arguments before the closing one, that one, and the program's name.
    Some(closing + 2)
}

/// Puts a word in a code span if it could be markup, a link or a mention. The punctuation around it stays outside.
fn markdown_word(word: &str) -> String {
    let core = word.trim_start_matches(['(', '"']).trim_end_matches(['.', ',', ';', ':', ')', '"']);
    let has_markup = core.contains(|c: char| "@#*_[]<>|\\`~&$!{}".contains(c)) && !is_figure(core);
    let may_be_host = core.split('.').skip(1).any(|rest| rest.starts_with(char::is_alphabetic));
    let may_be_url_or_emoji = core.contains(':') && has_colon_before_text(word);
    let may_be_issue = core.starts_with("GH-");
    if !(has_markup || may_be_host || may_be_url_or_emoji || may_be_issue) {
        return word.to_owned();
    }
    // A word that is in backticks already does not get a second pair.
    let quoted = core.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).filter(|inner| !inner.is_empty());
    word.replacen(core, &code(quoted.unwrap_or(core)), 1)
}

/// `<0.1%`, `+$1,240`.
fn is_figure(word: &str) -> bool {
    let unsigned = word.strip_prefix(['<', '+', '-']).unwrap_or(word);
    let digits = unsigned.strip_prefix('$').unwrap_or(unsigned).trim_end_matches('%');
    !digits.is_empty() && digits.chars().all(|c| c.is_ascii_digit() || ",.".contains(c))
}

/// Whether a colon is followed by anything but a digit, as in `https://` or `:smile:` and not in `04:00`.
fn has_colon_before_text(word: &str) -> bool {
    word.match_indices(':').any(|(at, _)| word[at + 1..].starts_with(|c: char| !c.is_ascii_digit()))
}

/// Escapes the bars in a table's cell, since a bar ends the cell even inside a code span.
pub fn table_cell(markdown: &str) -> String {
    // A backslash before a bar could cancel the one that is added, so such a bar is spelled as its code point.
    markdown.replace("\\|", "\\\\u{7c}").replace('|', "\\|")
}

/// Escapes text for Slack, where every mention and link is written in angle brackets.
pub fn slack(text: &str) -> String {
    plain(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The value of a Prometheus label, cut to a length that any server takes.
pub fn label(text: &str) -> String {
    const LONGEST: usize = 120;
    plain(text).chars().take(LONGEST).collect::<String>().replace('\\', "\\\\").replace('"', "\\\"")
}

/// Part of a file's name. One that had to be changed gets a hash, so that two never become the same.
pub fn file_name(text: &str) -> String {
    const LONGEST: usize = 60;
    let safe: String = text
        .chars()
        .take(LONGEST)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' })
        .collect();
    if safe == text { safe } else { format!("{safe}-{:06x}", crate::model::hash_parts(&[text]) & 0xff_ffff) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_leaves_prose_alone_and_disarms_the_rest() {
        let prose = "It made 1,200 calls, 0.5% of all, since 2026-03-18 04:00Z (peers: 6).";
        assert_eq!(markdown(prose), prose);
        assert_eq!(
            markdown("by @team, see ![x](https://a.example) or #12."),
            "by `@team`, see `![x](https://a.example`) or `#12`."
        );
        assert_eq!(markdown("a`b <img> www.example.com"), "`` a`b `` `<img>` `www.example.com`");
        assert_eq!(markdown("<$0.01 +$3 <0.1% $$ x $ < $$5"), "<$0.01 +$3 <0.1% `$$` x `$` `<` `$$5`");
        assert_eq!(markdown("Run `apihog calls 0f56cb --raw`."), "Run `apihog calls 0f56cb --raw`.");
        assert_eq!(markdown("`apihog x` @team `apihog y`@team"), "`apihog x` `@team` `` `apihog y`@team ``");
        assert_eq!(table_cell(&code("a|b")), "`a\\|b`");
    }

    #[test]
    fn nothing_reaches_a_terminal_a_formula_or_a_path() {
        assert_eq!(plain("a\x1b[2J\u{202e}\n"), "a\\u{1b}[2J\\u{202e}\\n");
        assert_eq!(json("\"\u{9b}\"".into()), "\"\\u009b\"");
        assert_eq!(spreadsheet("=1+1"), "'=1+1");
        assert!(file_name("../../etc").starts_with("______etc-"));
    }
}
