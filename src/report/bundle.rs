//! The files that `--out` and the nightly run write.

use anyhow::Result;
use bytes::Bytes;
use rayon::prelude::*;

use super::chart::{self, Canvas};
use super::document::Document;
use super::json::json;
use super::{Printable, analyze_json, analyze_markdown, comment, file_names, html, limits, organisation, waste};
use crate::blob::Blobs;
use crate::model::diff::Comparison;
use crate::model::diff_runs::Runs;
use crate::model::limits::Usage;
use crate::model::report::{Account, Report};
use crate::model::waste::WasteReport;
use crate::model::{Finding, Map, Set, Severity};

/// Nobody looks at more charts than this, and each adds a tenth of a megabyte to the page.
const FINDINGS_DRAWN: usize = 20;
/// With more accounts, only those that have something to show are drawn, and no more than this many.
const ACCOUNTS_DRAWN: usize = 10;
/// In the Markdown beside a chart.
const ROWS_LISTED: usize = 10;

pub struct Bundle {
    /// The name of the file that lists `files`, so that the next run can remove those that it does not replace.
    manifest_name: &'static str,
    files: Vec<File>,
}

impl Bundle {
    pub fn len(&self) -> usize {
        self.files.len()
    }
}

struct File {
    name: String,
    content: Bytes,
}

impl File {
    fn new(name: impl Into<String>, content: impl Into<Bytes>) -> File {
        File { name: name.into(), content: content.into() }
    }
}

fn charts(stem: String, canvas: &Canvas, with_svg: bool) -> Result<Vec<File>> {
    let mut files = vec![File::new(format!("{stem}.png"), canvas.png()?)];
    if with_svg {
        files.push(File::new(format!("{stem}.svg"), canvas.svg()?));
    }
    Ok(files)
}

/// All the files of a report of `analyze`. Only the leading findings get a chart, and those whose ids are in
/// `linked`, since a notice links to their charts.
pub fn analysis(report: &Report, with_svg: bool, linked: &Set<String>) -> Result<Bundle> {
    let findings = findings_with_files(report);
    let (leading, rest) = findings.split_at(FINDINGS_DRAWN.min(findings.len()));
    let drawn: Vec<&Finding> =
        leading.iter().chain(rest.iter().filter(|it| linked.contains(&it.id))).copied().collect();

    let mut files = in_parallel(&drawn, |finding| {
        charts(file_names::of_finding(&finding.id), &chart::finding(report, finding), with_svg)
    })?;
    let page = html::render(report, &charts_to_embed(leading, &files))?;
    files.extend(in_parallel(&findings, |finding| Ok(comments(report, finding)))?);
    files.extend(in_parallel(&accounts_to_draw(report), |account| account_charts(report, account, with_svg))?);
    let markdown = analyze_markdown::render(report, &names(&files));
    files.extend([
        File::new("report.md", markdown),
        File::new("report.json", json(&analyze_json::report(report))?),
        File::new(file_names::PAGE, page),
    ]);
    Ok(Bundle { manifest_name: ".report-files", files })
}

/// The findings that get files of their own: those above `info`, and any about a rate limit. Muted ones come last.
fn findings_with_files(report: &Report) -> Vec<&Finding> {
    let mut findings: Vec<&Finding> =
        report.findings.iter().filter(|it| it.severity > Severity::Info || it.bucket.is_some()).collect();
    findings.sort_by_key(|finding| finding.is_muted());
    findings
}

fn names(files: &[File]) -> Set<&str> {
    files.iter().map(|file| file.name.as_str()).collect()
}

fn in_parallel<T: Sync>(items: &[T], files_of: impl Fn(&T) -> Result<Vec<File>> + Sync + Send) -> Result<Vec<File>> {
    let files: Vec<Vec<File>> = items.par_iter().map(files_of).collect::<Result<_>>()?;
    Ok(files.into_iter().flatten().collect())
}

/// The PNG of each of these findings, by its id.
fn charts_to_embed<'a>(findings: &[&'a Finding], files: &'a [File]) -> Map<&'a str, &'a [u8]> {
    let mut charts = Map::default();
    for finding in findings {
        let name = file_names::of_finding(&finding.id) + ".png";
        if let Some(file) = files.iter().find(|file| file.name == name) {
            charts.insert(finding.id.as_str(), &file.content[..]);
        }
    }
    charts
}

fn comments(report: &Report, finding: &Finding) -> Vec<File> {
    let stem = file_names::of_finding(&finding.id);
    vec![
        File::new(format!("{stem}.md"), comment::markdown(report, finding)),
        File::new(format!("{stem}.txt"), comment::text(report, finding)),
    ]
}

fn accounts_to_draw(report: &Report) -> Vec<&Account> {
    let has_room_for_all = report.accounts.len() <= ACCOUNTS_DRAWN;
    let accounts = report.accounts.iter().filter(|it| has_room_for_all || organisation::is_notable(report, it));
    accounts.take(ACCOUNTS_DRAWN).collect()
}

fn account_charts(report: &Report, account: &Account, with_svg: bool) -> Result<Vec<File>> {
    in_parallel(&chart::account(report, account), |(name, canvas)| {
        charts(file_names::of_account(name, account), canvas, with_svg)
    })
}

pub fn diff(comparison: &Comparison, with_svg: bool) -> Result<Bundle> {
    let mut files = charts("diff".into(), &chart::diff(comparison), with_svg)?;
    files.extend(documents("diff", comparison.document(ROWS_LISTED), comparison)?);
    Ok(Bundle { manifest_name: ".diff-files", files })
}

pub fn runs(runs: &Runs, limit: usize, with_svg: bool) -> Result<Bundle> {
    let mut files = charts("diff".into(), &chart::runs(runs), with_svg)?;
    files.extend(documents("diff", runs.document(limit), runs)?);
    Ok(Bundle { manifest_name: ".diff-files", files })
}

pub fn limits(usage: &Usage, with_svg: bool) -> Result<Bundle> {
    let mut files = documents("limits", usage.document(ROWS_LISTED), usage)?;
    for (number, bucket) in (1..).zip(limits::in_detail(usage)) {
        let chart = chart::limit(bucket, usage.window, usage.data_through);
        files.extend(charts(format!("limit-{number}"), &chart, with_svg)?);
    }
    Ok(Bundle { manifest_name: ".limits-files", files })
}

pub fn waste(report: &WasteReport, limit: usize, with_svg: bool) -> Result<Bundle> {
    let mut files = charts("waste".into(), &chart::waste(report), with_svg)?;
    files.extend(documents("waste", waste::with_chart(report, limit, Some("waste.png")), report)?);
    Ok(Bundle { manifest_name: ".waste-files", files })
}

/// A result as Markdown, and the whole of it as JSON.
fn documents(stem: &str, document: Document, result: &impl Printable) -> Result<Vec<File>> {
    Ok(vec![
        File::new(format!("{stem}.md"), document.markdown()),
        File::new(format!("{stem}.json"), result.json(usize::MAX)?),
    ])
}

/// Writes the files under `folder`, which is empty or ends in a slash. Files of an earlier report there are removed,
/// lest an old finding or an unredacted chart be posted with this one. Nothing else is touched.
pub fn write(blobs: &dyn Blobs, folder: &str, Bundle { manifest_name, files }: &Bundle) -> Result<()> {
    let key = |name: &str| format!("{folder}{name}");
    let earlier_manifest = blobs.get(&key(manifest_name))?.map(|(content, _)| content).unwrap_or_default();
    files.par_iter().try_for_each(|file| blobs.overwrite(&key(&file.name), file.content.clone()))?;
    let written = names(files);
    for name in String::from_utf8_lossy(&earlier_manifest).split_whitespace() {
        if is_plain_file_name(name) && !written.contains(name) {
            blobs.delete(&key(name))?;
        }
    }
    let new_manifest: String = files.iter().map(|file| format!("{}\n", file.name)).collect();
    blobs.overwrite(&key(manifest_name), new_manifest.into())
}

/// Whether a name in an earlier run's manifest is a plain file name, and so is safe to delete. The manifest may have
/// been edited to point outside its folder.
fn is_plain_file_name(name: &str) -> bool {
    !name.starts_with('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
