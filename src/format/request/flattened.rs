//! Puts parameters together again after a tool has made a column of each: `requestParameters.tasks.0`, or Splunk's
//! `requestParameters.tasks{}` with a line for each item.

use serde_json::Value as Json;

use crate::format::value::Value;

const PREFIX: &str = "requestParameters.";
/// A request with a longer list or a deeper path than this is left unknown.
const LONGEST_LIST: usize = 10_000;
const MOST_STEPS: usize = 32;

#[derive(Default)]
pub struct FlattenedParameters {
    whole: Json,
    is_unreadable: bool,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Member(&'a str),
    Item(usize),
    /// The cell has a line for each item of the list.
    EveryItem,
}

impl FlattenedParameters {
    /// If `header` is like `requestParameters.a.b`, puts `value` at that path in the parameters being rebuilt.
    pub fn add_if_parameter(&mut self, header: &str, value: Value) {
        // Most headers are too short, and are spared the search.
        if header.len() <= PREFIX.len() {
            return;
        }
        let Some((_, path)) = header.split_once(PREFIX) else { return };
        let steps: Vec<Step> = path.split('.').flat_map(steps_of).collect();
        let text = value.text();
        // Parameters that are partly flattened and partly nested are not rebuilt.
        self.is_unreadable |= value.is_nested() || steps.len() > MOST_STEPS;
        if self.is_unreadable || text.is_empty() {
            return;
        }
        let has_lines = steps.iter().any(|step| matches!(step, Step::EveryItem));
        let lines: Vec<&str> = if has_lines { text.lines().collect() } else { vec![&text] };
        for (number, line) in lines.into_iter().enumerate() {
            match place(&mut self.whole, &steps, number) {
                Some(slot) => *slot = line.into(),
                None => self.is_unreadable = true,
            }
        }
    }

    /// The parameters as JSON, if there were any.
    pub fn finish(self) -> Option<String> {
        if self.is_unreadable || self.whole.is_null() { None } else { Some(self.whole.to_string()) }
    }
}

/// The steps in one word of a path, such as `items`, `0`, `items[0]` or `items{}`.
fn steps_of(word: &str) -> impl Iterator<Item = Step<'_>> {
    word.split(['[', ']', '{']).filter(|piece| !piece.is_empty()).map(|piece| match piece.parse() {
        Ok(index) => Step::Item(index),
        Err(_) if piece == "}" => Step::EveryItem,
        Err(_) => Step::Member(piece),
    })
}

/// The value that `steps` lead to from `at`, made if it is missing. `line` is the index for an `EveryItem` step. `None`
/// if two columns disagree on whether something is a list, or a list is too long.
fn place<'a>(mut at: &'a mut Json, steps: &[Step], mut line: usize) -> Option<&'a mut Json> {
    for step in steps {
        at = match *step {
            Step::Member(key) => member(at, key)?,
            Step::Item(index) => item(at, index)?,
            // Lines do not show where an inner list ends, so the outermost list takes `line` and the others take 0.
            Step::EveryItem => item(at, std::mem::take(&mut line))?,
        };
    }
    Some(at)
}

fn member<'a>(object: &'a mut Json, key: &str) -> Option<&'a mut Json> {
    if object.is_null() {
        *object = Json::Object(Default::default());
    }
    Some(object.as_object_mut()?.entry(key).or_insert(Json::Null))
}

fn item(list: &mut Json, index: usize) -> Option<&mut Json> {
    if list.is_null() {
        *list = Json::Array(Vec::new());
    }
    if index >= LONGEST_LIST {
        return None;
    }
    let items = list.as_array_mut()?;
    items.resize(items.len().max(index + 1), Json::Null);
    items.get_mut(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebuilt(cells: &[(&str, &str)]) -> Option<String> {
        let mut flattened = FlattenedParameters::default();
        cells
            .iter()
            .for_each(|(key, text)| flattened.add_if_parameter(&format!("requestParameters.{key}"), Value::Text(text)));
        flattened.finish()
    }

    #[test]
    fn each_tool_s_way_to_flatten_a_list_is_read_back() {
        let whole = Some(r#"{"set":{"items":[{"id":"a"},{"id":"b"}]}}"#.to_owned());
        assert_eq!(rebuilt(&[("set.items{}.id", "a\nb"), ("other", "")]), whole);
        assert_eq!(rebuilt(&[("set.items.1.id", "b"), ("set.items.0.id", "a")]), whole);
        assert_eq!(rebuilt(&[("set.items[0].id", "a"), ("set.items[1].id", "b")]), whole);
        assert_eq!(rebuilt(&[("set.0", "a"), ("set.id", "b")]), None);
        assert_eq!(rebuilt(&[("set.99999999999", "a")]), None);
    }
}
