//! The few things that query tools and SIEMs do to records, and the files that they put them in.

use std::io::{Cursor, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Map, Value, json};

use crate::support::{gzip, lines};

fn members(record: &Value) -> &Map<String, Value> {
    record.as_object().unwrap()
}

pub fn respelled(value: &Value, spell: fn(&str) -> String) -> Value {
    match value {
        Value::Object(members) => members.iter().map(|(key, value)| (spell(key), respelled(value, spell))).collect(),
        Value::Array(items) => items.iter().map(|item| respelled(item, spell)).collect(),
        other => other.clone(),
    }
}

pub fn snake_case(key: &str) -> String {
    regex::Regex::new("([a-z])([A-Z])").unwrap().replace_all(key, "${1}_$2").to_lowercase()
}

pub fn pascal_case(key: &str) -> String {
    key[..1].to_uppercase() + &key[1..]
}

pub fn flattened(record: &Value, joint: &str) -> Value {
    let leaves = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => {
            let inside = flattened(value, joint);
            members(&inside).iter().map(|(path, leaf)| (format!("{key}{joint}{path}"), leaf.clone())).collect()
        }
        Value::Array(items) => {
            items.iter().zip(0..).map(|(it, at)| (format!("{key}{joint}{at}"), it.clone())).collect()
        }
        leaf => vec![(key.clone(), leaf.clone())],
    };
    members(record).iter().flat_map(leaves).collect()
}

pub fn nested_as_text(record: &Value, print: fn(&Value) -> String) -> Value {
    let cell = |value: &Value| if value.is_object() || value.is_array() { print(value).into() } else { value.clone() };
    members(record).iter().map(|(key, value)| (key.clone(), cell(value))).collect()
}

fn printed(value: &Value, member: fn(&str, String) -> String, quote: &str) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| member(key, printed(value, member, quote)));
            format!("{{{}}}", joined(members.collect()))
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(|it| printed(it, member, quote)).collect())),
        Value::String(text) => format!("{quote}{text}{quote}"),
        other => other.to_string(),
    }
}

pub fn as_athena(value: &Value) -> String {
    printed(value, |key, value| format!("{}={value}", key.to_lowercase()), "")
}

pub fn as_python(value: &Value) -> String {
    printed(value, |key, value| format!("'{key}': {value}"), "'")
}

pub fn packed_in_base64(text: &str) -> String {
    BASE64_STANDARD.encode(gzip(text))
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A header of every key, and a row for each record.
fn grid(records: &[Value]) -> Vec<Vec<String>> {
    let mut keys = Map::new();
    records.iter().for_each(|record| keys.extend(members(record).clone()));
    let rows = records.iter().map(|record| keys.keys().map(|key| text_of(&record[key])).collect());
    [keys.keys().cloned().collect()].into_iter().chain(rows).collect()
}

pub fn delimited(records: &[Value], delimiter: u8) -> Vec<u8> {
    let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    grid(records).iter().for_each(|row| table.write_record(row).unwrap());
    table.into_inner().unwrap()
}

pub fn markdown(records: &[Value]) -> Vec<u8> {
    let mut rows = grid(records);
    rows.insert(1, vec!["---".to_owned(); rows[0].len()]);
    rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect::<String>().into()
}

pub fn fields_and_values(records: &[Value]) -> Vec<u8> {
    let cell = |(key, value): (&String, &Value)| json!({"field": key, "value": text_of(value)});
    let rows: Vec<Value> = records.iter().map(|record| members(record).iter().map(cell).collect()).collect();
    json!({"results": rows, "status": "Complete"}).to_string().into()
}

pub fn columns_and_rows(records: &[Value]) -> Vec<u8> {
    let mut rows = grid(records);
    let columns: Vec<Value> = rows.remove(0).iter().map(|name| json!({"name": name, "type": "string"})).collect();
    json!({"tables": [{"name": "result", "columns": columns, "rows": rows}]}).to_string().into()
}

pub fn codecs() -> [Compression; 6] {
    use Compression::*;
    [UNCOMPRESSED, SNAPPY, LZ4_RAW, GZIP(Default::default()), ZSTD(Default::default()), BROTLI(Default::default())]
}

pub fn parquet(records: &[Value], codec: Compression) -> Vec<u8> {
    let schema = Arc::new(arrow::json::reader::infer_json_schema_from_iterator(records.iter().map(Ok)).unwrap());
    let batches = arrow::json::ReaderBuilder::new(schema.clone()).build(Cursor::new(lines(records.to_vec()))).unwrap();
    let properties = WriterProperties::builder().set_compression(codec).build();
    let mut file = parquet::arrow::ArrowWriter::try_new(Vec::new(), schema, Some(properties)).unwrap();
    batches.for_each(|batch| file.write(&batch.unwrap()).unwrap());
    file.into_inner().unwrap()
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        archive.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
