//! What the text of a query shows before it runs: the columns that it may use, and whether its first rows are enough.

use anyhow::{Result, anyhow, ensure};
use regex::Regex;
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::model::Dim;

pub const ID: &str = "id";
pub const SECONDS: &str = "seconds";
pub const REQUEST_HASH: &str = "request_hash";
/// Each name or operator can nest an expression deeper, and polars walks them by recursion. Lists of values are flat.
const MOST_WORDS: usize = 1500;
/// polars works a chain of these out in cubic time, and on its own threads, which have small stacks. Each has its limit.
const MOST_CHAINED: [(&[&str], usize); 2] = [(&["+", "-", "*", "/", "%"], 250), (&["||"], 100)];
/// With any of these, or any other function, a row of the result may depend on every row of the table.
const WHOLE_TABLE: [&str; 11] =
    ["order", "group", "distinct", "join", "union", "intersect", "except", "having", "qualify", "over", "with"];
/// Keywords, and functions of one row. Any other name before a bracket may be an aggregate.
const BEFORE_BRACKETS: [&str; 17] = [
    "select",
    "where",
    "and",
    "or",
    "not",
    "in",
    "cast",
    "coalesce",
    "lower",
    "upper",
    "length",
    "substr",
    "starts_with",
    "ends_with",
    "regexp_like",
    "strftime",
    "date_part",
];

pub struct Query<'a> {
    pub text: &'a str,
    /// The query's tokens as text, which are searched for columns, keywords and operators. See [`token_text`].
    words: Vec<String>,
}

/// A name or keyword in lower case, or any other token as written. `None` for tokens that say nothing of the columns or
/// clauses in use: whitespace, `;`, and string literals such as `'order'`.
fn token_text(token: Token) -> Option<String> {
    match token {
        Token::Whitespace(_) | Token::SingleQuotedString(_) | Token::SemiColon => None,
        Token::Word(word) => Some(word.value.to_lowercase()),
        other => Some(other.to_string()),
    }
}

/// Refuses a query that would take polars too much stack or time.
fn check_size(words: &[String]) -> Result<()> {
    let names_and_operators = words.iter().filter(|word| *word != "," && word.parse::<f64>().is_err()).count();
    ensure!(
        names_and_operators <= MOST_WORDS,
        "the query is past the limit of {} names and operators; for a long list of values, use IN (...)",
        crate::words::count(MOST_WORDS as u64)
    );
    for (operators, most) in MOST_CHAINED {
        let used = words.iter().filter(|word| operators.contains(&word.as_str())).count();
        ensure!(used <= most, "the query is past the limit of {most} uses of {}", operators.join(" "));
    }
    Ok(())
}

impl<'a> Query<'a> {
    pub fn new(text: &'a str) -> Result<Query<'a>> {
        let tokens =
            Tokenizer::new(&GenericDialect, text).tokenize().map_err(|it| anyhow!("the query failed: {it}"))?;
        let words: Vec<String> = tokens.into_iter().filter_map(token_text).collect();
        check_size(&words)?;
        Ok(Query { text, words })
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }

    /// The text with the `Z` taken off its times, or `None` if no time has one. apihog prints times with a `Z`, and
    /// polars cannot compare those.
    pub fn with_zoneless_times(&self) -> Option<String> {
        let printed = Regex::new(r"('\d{4}-\d\d-\d\dT[\d:.]+)Z'").expect("the pattern is valid");
        printed.is_match(self.text).then(|| printed.replace_all(self.text, "$1'").into_owned())
    }

    /// The dimensions that the query may use. Only these are put in memory.
    pub fn dims(&self) -> Vec<Dim> {
        let is_wanted = |dim: &Dim| match *dim {
            // The store uses this to merge the records of one call. It is not a column of the table.
            Dim::AlsoLogged => false,
            // This has no column of its own, but the column `id` is made from it.
            Dim::LogId => self.may_use(ID),
            other => self.may_use(other.name()),
        };
        Dim::ALL.into_iter().filter(is_wanted).collect()
    }

    /// Whether the query may read `column`: by its name, or through a `*` or a pattern.
    pub fn may_use(&self, column: &str) -> bool {
        // The star of `count(*)` reads no column.
        let has_star = self.words.array_windows().any(|[before, word]| word == "*" && before != "(");
        // polars takes a name that starts with `^` as a regular expression.
        let has_pattern = self.has("columns") || self.words.iter().any(|word| word.starts_with('^'));
        has_star || has_pattern || self.has(column)
    }

    /// Whether it may use what only events have.
    pub fn needs_ids(&self) -> bool {
        self.may_use(ID) || self.may_use(REQUEST_HASH)
    }

    /// The query's `LIMIT`, if reading can stop early: that is, if each row of the result comes from one row of the
    /// table, in the table's order.
    pub fn first_rows(&self) -> Option<usize> {
        let needs_whole_table = WHOLE_TABLE.iter().any(|word| self.has(word));
        let has_subquery = self.words_after("select").any(|word| word == "select");
        let has_comma_join = self.words_after("from").take_while(|word| *word != "where").any(|word| word == ",");
        if needs_whole_table || has_subquery || has_comma_join || self.may_call_an_aggregate() {
            return None;
        }
        self.words_after("limit").next()?.parse().ok()
    }

    fn words_after(&self, keyword: &'static str) -> impl Iterator<Item = &String> {
        self.words.iter().skip_while(move |word| *word != keyword).skip(1)
    }

    fn may_call_an_aggregate(&self) -> bool {
        let may_be_aggregate = |word: &str| word.starts_with(char::is_alphabetic) && !BEFORE_BRACKETS.contains(&word);
        self.words.array_windows().any(|[word, next]| next == "(" && may_be_aggregate(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_query_that_goes_row_by_row_may_stop_early() {
        let cases = [
            ("SELECT * FROM calls LIMIT 5;", Some(5)),
            ("select lower(caller) from calls where error in ('order', 'b') and (calls > 1) limit 7 offset 2", Some(7)),
            ("SELECT * FROM calls", None),
            ("SELECT count(*) FROM calls LIMIT 5", None),
            ("SELECT * FROM calls ORDER BY time LIMIT 5", None),
            ("SELECT DISTINCT caller FROM calls LIMIT 5", None),
            ("SELECT * FROM calls WHERE caller IN (SELECT caller FROM calls LIMIT 1) LIMIT 5", None),
            ("SELECT * FROM calls a, calls b LIMIT 5", None),
        ];
        cases.into_iter().for_each(|(text, rows)| assert_eq!(Query::new(text).unwrap().first_rows(), rows, "{text}"));
    }
}
