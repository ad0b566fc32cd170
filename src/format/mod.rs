//! From bytes to calls: undo compression, recognise the content, and apply each provider's counting rules.

mod azure;
mod bigquery;
mod cloudtrail;
mod decode;
mod gcp;
mod gzip;
mod harvest;
mod identity;
pub mod json;
mod kubernetes;
pub mod sniff;
pub mod table;
mod timestamp;
mod wrappers;

use std::io::Read;

pub use cloudtrail::as_in_format_1;
pub use harvest::{Counts, Origin, Reading, Receiver, Sink, Verdict};
pub use table::ColumnOverride;
pub use timestamp::DateOrder;

use decode::Text;
use harvest::{Crew, Harvest};
use json::Node;
use kubernetes::Cluster;
use sniff::Shape;

/// The most bytes in one record or row. CloudTrail Lake allows one megabyte.
pub const LARGEST_RECORD: usize = 16 << 20;

/// Takes a JSON record if it is of its kind, and says whether it was.
type RecordFormat = fn(Node, Cluster, &mut Harvest) -> bool;

/// Wrappers come before Azure, whose envelope also carries Kubernetes events.
const RECORD_FORMATS: [RecordFormat; 5] = [cloudtrail::take, kubernetes::take, gcp::take, wrappers::take, azure::take];

fn take_record(record: Node, cluster: Cluster, harvest: &mut Harvest) {
    if !RECORD_FORMATS.iter().any(|take| take(record, cluster, harvest)) {
        harvest.foreign(sniff::describe_record(record));
    }
}

/// Reads one input to its end, handing its events or counts to `sink`.
pub fn read(bytes: Box<dyn Read + '_>, origin: &Origin, sink: &dyn Sink) -> Reading {
    let mut text = Text::open(bytes);
    let head = text.head();
    let shape = sniff::shape(&head, origin.columns);
    let mut reading = Crew::assemble(origin, sink, |crew| match shape {
        Shape::Json => json::read(head, &mut text, crew),
        Shape::Table(layout) => table::read(&head, &mut text, layout, crew),
        Shape::Other(what) => crew.here(|harvest| harvest.foreign(&what)),
    });
    if let Some(fault) = text.fault() {
        reading.note_fault(fault);
    }
    reading
}
