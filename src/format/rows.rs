//! Tables as query services write them in JSON: rows of field and value, or rows of cells under a list of names.

use std::borrow::Cow;

use super::json::Node;
use super::record::{ColumnOverride, Record, resolve};

pub enum JsonRow<'a> {
    Header(Vec<String>),
    Cells(Vec<(Cow<'a, str>, Node<'a>)>),
    Other,
}

/// Tells whether `list` is a table's header, a row of cells, or neither. `header` is the last header seen, or empty.
pub fn read<'a>(list: Node<'a>, header: &'a [String], overrides: &[ColumnOverride]) -> JsonRow<'a> {
    // Bare values, as in `["GetUser", 5]` or `[{"VarCharValue": "GetUser"}, …]`.
    if let Some(cells) = cells_of(list, header.len()) {
        // A header is written like any row. So a row may be a header if it repeats the last header's names, or has
        // another width, as the first row of all does.
        let is_data = cells.len() == header.len() && cells.iter().zip(header).any(|(it, name)| it.text() != **name);
        if is_data {
            return JsonRow::Cells(header.iter().map(Cow::from).zip(cells.iter().copied()).collect());
        }
        return as_header(cells.iter().map(|cell| cell.text()).collect(), overrides);
    }
    // Descriptions of columns, as in `[{"name": "eventName", "type": "string"}, …]`.
    if let Some(names) = list.items().map(column_name).collect::<Option<Vec<_>>>() {
        return as_header(names, overrides);
    }
    // Cells that carry their own names, as in `[{"field": "eventName", "value": "GetUser"}, …]`.
    match list.items().map(named_cell).collect::<Option<Vec<_>>>() {
        Some(cells) => JsonRow::Cells(cells),
        None => JsonRow::Other,
    }
}

/// A header, if `names` may be the columns of a table of calls. Otherwise [`JsonRow::Other`].
fn as_header<'a>(names: Vec<Cow<'_, str>>, overrides: &[ColumnOverride]) -> JsonRow<'a> {
    let is_header =
        names.len() > 1 && Record::of_header(&resolve(names.iter().map(|name| &**name), overrides)).may_be_calls();
    if is_header { JsonRow::Header(names.into_iter().map(Cow::into_owned).collect()) } else { JsonRow::Other }
}

/// The values in `list`, if it is a row of cells. A cell may be an object or a list only in a row that is as wide as
/// the header, and has a scalar too.
fn cells_of(list: Node<'_>, header_width: usize) -> Option<Vec<Node<'_>>> {
    let fits_header = list.items().count() == header_width && list.items().any(|item| unwrap_scalar(item).is_some());
    if fits_header {
        return Some(list.items().map(|item| unwrap_scalar(item).unwrap_or(item)).collect());
    }
    list.items().map(unwrap_scalar).collect()
}

/// The key and value of a JSON object that has exactly one.
fn only_member(object: Node<'_>) -> Option<(&str, Node<'_>)> {
    let mut members = object.members();
    let first = members.next()?;
    if members.next().is_none() { Some(first) } else { None }
}

/// A cell's value, taken out of any wrapper that gives only its type: `{"VarCharValue": "x"}`, `{"v": "x"}`, or `{}`
/// for NULL. `None` for a list, or any other object.
fn unwrap_scalar(node: Node<'_>) -> Option<Node<'_>> {
    if let Some((key, value)) = only_member(node)
        && (key == "v" || key.ends_with("Value"))
    {
        return Some(value);
    }
    let has_members = node.members().next().is_some();
    if node.is_list() || has_members { None } else { Some(node) }
}

/// The name in a column's description, such as `{"name": "eventName", "type": "string"}`.
fn column_name(node: Node<'_>) -> Option<Cow<'_, str>> {
    (node.has("name") && node.has("type") && !node.has("value")).then(|| node.field("name"))
}

/// The name and value of a cell that names itself: `{"field": "eventName", "value": "x"}`, or `{"eventName": "x"}`.
fn named_cell(node: Node<'_>) -> Option<(Cow<'_, str>, Node<'_>)> {
    let name = ["field", "name", "key"].into_iter().map(|key| node.field(key)).find(|name| !name.is_empty());
    if let Some(name) = name
        && node.members().all(|(key, _)| matches!(key, "field" | "name" | "key" | "value"))
    {
        let value = node.get("value");
        return Some((name, unwrap_scalar(value).unwrap_or(value)));
    }
    let (key, value) = only_member(node)?;
    // A list of envelopes, each with one member that is a record, is no row.
    let is_plain_value = unwrap_scalar(value).is_some() && !value.text().starts_with("{\"");
    if is_plain_value || is_known_field_name(key) { Some((key.into(), value)) } else { None }
}

/// Whether `key` names a known field whose value is never a whole record.
fn is_known_field_name(key: &str) -> bool {
    let resolved = resolve([key].into_iter(), &[])[0];
    !resolved.name.may_wrap()
}
