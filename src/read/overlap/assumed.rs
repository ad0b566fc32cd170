//! What the exports that are kept do not say, and what was assumed in its place.

use super::export::Export;
use crate::model::{Facts, Set, Tenant, Window};
use crate::traffic::Snapshot;
use crate::words;

/// By account, the exports that are snapshots with no times inside them, and those that have no error column.
pub fn missing_detail(exports: &[Export], facts: &Facts) -> (Vec<Snapshot>, Vec<(Tenant, Window)>) {
    let mut snapshots = Vec::new();
    let mut without_errors = Vec::new();
    for Export { file, rows, .. } in exports {
        let is_snapshot = file.interval.is_none();
        let lacks_errors = !file.properties.logs_outcomes;
        let lacks_detail = is_snapshot || lacks_errors;
        if !lacks_detail {
            continue;
        }
        for tenant in rows.iter().map(|row| facts.label_set(row).tenant()).collect::<Set<Tenant>>() {
            if is_snapshot {
                snapshots.push(Snapshot {
                    tenant,
                    window: file.window,
                    has_assumed_period: file.properties.assumed_period,
                });
            }
            if lacks_errors {
                without_errors.push((tenant, file.window));
            }
        }
    }
    (snapshots, without_errors)
}

/// A note if the length or the end of an export in the window had to be assumed.
pub fn note(exports: &[Export], window: Window) -> Option<String> {
    let mut assumed_times: Vec<Window> = Vec::new();
    for Export { file, rows, .. } in exports {
        let is_in_window = !rows.is_empty() && file.window.start >= window.start;
        let is_assumed = file.properties.assumed_period || file.properties.assumed_end;
        if is_in_window && is_assumed {
            assumed_times.push(file.window);
        }
    }
    let newest = assumed_times.iter().max_by_key(|time| time.end)?;
    let length = words::duration(newest.length());
    let end = newest.end.readable();
    let older = if assumed_times.iter().any(|time| time != newest) { ", and older ones likewise" } else { "" };
    Some(format!(
        "Assumed: the export has no times, so it is taken as the {length} to {end}{older}. If not, pass --period or --as-of."
    ))
}
