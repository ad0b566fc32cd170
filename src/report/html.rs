//! The self-contained page. Its script builds everything from the embedded JSON, as text nodes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::{comment, documents, escape};
use crate::model::report::Report;

#[derive(Serialize)]
struct Data<'a, R> {
    report: R,
    comments: BTreeMap<&'a str, serde_json::Value>,
    images: BTreeMap<&'a str, String>,
}

/// `pictures` are PNGs, by finding id.
pub fn render(report: &Report, pictures: &[(&str, &[u8])]) -> Result<String> {
    let comments = |finding| serde_json::json!({"markdown": comment::markdown(report, finding), "text": comment::text(report, finding)});
    let data = Data {
        report: documents::report(report),
        comments: report.findings.iter().map(|finding| (finding.id.as_str(), comments(finding))).collect(),
        images: pictures
            .iter()
            .map(|(id, png)| (*id, format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))))
            .collect(),
    };
    let page = include_str!("page/page.html").replacen("/*STYLE*/", include_str!("page/page.css"), 1).replacen(
        "/*SCRIPT*/",
        include_str!("page/page.js"),
        1,
    );
    let (before, after) = page.split_once("/*DATA*/").context("the page has no place for its data")?;
    Ok([before, &escape::json(serde_json::to_string(&data)?).replace('<', "\\u003c"), after].concat())
}
