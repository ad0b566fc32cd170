//! Tar, zip and Parquet: what is read of them, and their limits.

use serde_json::json;

use crate::support::{Scratch, audit, calls, every, files_under, gzip, lines, records};
use crate::tools::{codecs, parquet, tar, zip};

fn audit_log(numbers: std::ops::Range<u64>) -> Vec<u8> {
    lines(numbers.map(|number| audit(number, number as i64, "sweeper", "list pods", 200))).into()
}

#[test]
fn a_must_gather_is_read_in_place_and_each_call_once() {
    let (first, second) = (gzip(audit_log(0..30)), audit_log(20..50));
    let files: [(&str, &[u8]); 4] = [
        ("gather/audit_logs/node-a-audit.log.gz", &first),
        ("gather/audit_logs/node-b-audit.log", &second),
        ("gather/pods.yaml", b"apiVersion: v1\nkind: PodList\n"),
        ("gather/._node-b-audit.log", b"\0\x05\x16\x07"),
    ];
    for archive in [gzip(tar(&files)), zip(&files)] {
        let scratch = Scratch::new();
        assert_eq!(scratch.write("in/gather", &archive).total("in/gather"), 50);
        assert_eq!(scratch.feed("analyze - --format json", &archive).exits(0).json()["total_calls"], 50);
        assert_eq!(Vec::from_iter(files_under(&scratch.path("")).into_keys()), ["in/gather"]);
        scratch.run("ingest in").exits(0);
        scratch.run("ingest in").exits(0);
        assert_eq!(scratch.total("--since 2026-03-01 --until 2026-03-02"), 50);
    }
}

#[test]
fn a_bad_record_is_named_by_its_archive_file_and_line() {
    let damaged = [audit_log(0..2), b"{\"auditID\": oops}\n".to_vec(), audit_log(2..4)].concat();
    let scratch = Scratch::new();
    scratch.write("logs.zip", zip(&[("a/audit.log", &damaged)]));
    scratch.run("analyze logs.zip").exits(3).says("logs.zip/a/audit.log").says("line 3");
}

#[test]
fn an_archive_that_is_cut_short_is_never_taken_for_whole() {
    let (log, scratch) = (audit_log(0..40), Scratch::new());
    let whole = tar(&[("a", &log), ("b", &audit_log(40..80))]);
    let between_files = 512 + log.len().next_multiple_of(512);
    for length in [between_files, between_files + 100, between_files + 2000] {
        scratch.write("cut.tar", &whole[..length]).run("analyze cut.tar").exits(3).says("cut short");
    }
    let zipped = zip(&[("a", &log)]);
    scratch.write("cut.zip", &zipped[..zipped.len() - 30]).run("analyze cut.zip").exits(2).says("cut short");
}

#[test]
fn the_limits_hold_inside_archives() {
    let scratch = Scratch::new();
    let nested = |depth: usize| (0..depth).fold(audit_log(0..3), |inner, _| zip(&[("inner", &inner)]));
    assert_eq!(scratch.write("three", nested(3)).total("three"), 3);
    scratch.write("four", nested(4)).run("analyze four").exits(2).says("inside 3 archives");

    // No one file is past the limit.
    let blank = zstd::encode_all(&vec![b'\n'; 15 << 20][..], 1).unwrap();
    let file = [zstd::encode_all(&audit_log(0..1)[..], 1).unwrap(), blank].concat();
    let names: Vec<String> = (0..30).map(|number| number.to_string()).collect();
    let bomb = zip(&names.iter().map(|name| (&**name, &file[..])).collect::<Vec<_>>());
    scratch.write("bomb", bomb).run("analyze bomb").exits(2).says("inflates");
}

#[test]
fn parquet_is_read_in_every_usual_codec_and_refused_when_damaged() {
    let (scratch, events) = (Scratch::new(), calls("signer", "kms.Sign", every(1.0, 0..600)));
    for codec in codecs() {
        assert_eq!(
            scratch.write("unloaded", parquet(&events, codec)).split("unloaded", "caller"),
            json!({"signer": 600})
        );
    }
    let whole = parquet(&events, codecs()[1]);
    scratch.write("cut", &whole[..whole.len() / 2]).run("analyze cut").exits(2).says("cannot be read as Parquet");
    scratch.write("trail.json", records(events)).run("ingest trail.json --store kept").exits(0);
    scratch.run("analyze kept/calls").exits(2).says("use --store");
}

#[test]
fn a_workbook_is_named_as_one() {
    Scratch::new().write("calls", zip(&[("xl/workbook.xml", b"<a/>")])).run("analyze calls").exits(2).says("as CSV");
}

#[test]
fn parquet_that_is_nested_past_the_limit_is_refused() {
    let record = (0..65).fold(json!(1), |inner, _| json!({"a": inner}));
    let write = move || parquet(&[record], codecs()[0]);
    let file = std::thread::Builder::new().stack_size(64 << 20).spawn(write).unwrap().join().unwrap();
    Scratch::new().write("deep", file).run("analyze deep").exits(2).says("nested deeper");
}
