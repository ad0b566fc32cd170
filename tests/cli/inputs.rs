//! Files as people save them give the clean result, or a message that names the cause.

use serde_json::json;

use crate::support::{Scratch, event, gzip, in_repository, lines, records};

const CLEAN: &str = "hour,recipientaccountid,eventsource,eventname,count\n\
    2026-03-18 04:00:00.000 UTC,012345678901,iam.amazonaws.com,GetUser,1200\n\
    2026-03-18 05:00:00.000 UTC,012345678901,kms.amazonaws.com,Decrypt,35\n";

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_rows() {
    let (first, second) = CLEAN.split_at(60);
    let variants: [(&str, Vec<u8>); 15] = [
        ("gzip in two members", [gzip(first), gzip(second)].concat()),
        ("gzip twice", gzip(gzip(CLEAN))),
        ("zstd", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()),
        ("BOM and CRLF", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("UTF-16 with tabs", utf16(&CLEAN.replace(',', "\t"), u16::to_le_bytes)),
        ("UTF-16, big-endian", utf16(CLEAN, u16::to_be_bytes)),
        (
            "semicolons and dots",
            CLEAN.replace(',', ";").replace("1200", "1.200").replace("2026-03-18", "18.03.2026").into(),
        ),
        ("title and empty rows", format!("API calls, March\n,,,,\n{}", CLEAN.replace('\n', "\n\n,,,,\n")).into()),
        ("header spelling", CLEAN.replace("eventname", " Event Name ").replace(",count", ",COUNT(*)").into()),
        ("thousands", CLEAN.replace("1200", "\"1,200\"").into()),
        ("lost leading zero", CLEAN.replace("012345678901", "12345678901").into()),
        ("American times", CLEAN.replace("2026-03-18 0", "3/18/2026 ").replace(":00.000 UTC", " AM").into()),
        ("no final newline", CLEAN.trim_end().into()),
        ("trailing commas", CLEAN.replace('\n', ",\n").into()),
    ];
    let rows = |content: &[u8]| {
        Scratch::new()
            .write("export.bin", content)
            .run("top export.bin --by hour,account,operation --format csv")
            .exits(0)
            .out
    };
    let clean = "hour,account,operation,calls\n2026-03-18T04:00:00Z,012345678901,iam.GetUser,1200\n2026-03-18T05:00:00Z,012345678901,kms.Decrypt,35\n";
    assert_eq!(rows(CLEAN.as_bytes()), clean);
    variants.iter().for_each(|(name, content)| assert_eq!(rows(content), clean, "{name}"));
}

#[test]
fn what_is_ambiguous_is_refused_with_the_flag_that_settles_it() {
    let scratch = Scratch::new();
    scratch
        .write("dates.csv", CLEAN.replace("2026-03-18", "03/04/2026"))
        .run("top dates.csv")
        .exits(2)
        .says("line 2")
        .says("--date-order");
    assert_eq!(scratch.split("dates.csv --date-order dmy", "day"), json!({"2026-04-03T00:00:00Z": 1235}));
    scratch.write("n.csv", CLEAN.replace(",count", ",n")).run("top n.csv").exits(2).says("--column count=n");
    assert_eq!([scratch.total("n.csv --column count=n"), scratch.total("n.csv --column count=")], [1235, 2]);
    scratch.run("top n.csv --column count=m").exits(2).says("--column names `m`");
    scratch.write("id.csv", CLEAN.replace("012345678901", "1.23457E+10")).run("top id.csv").exits(0).says("--account");
    assert_eq!(scratch.split("id.csv --account 012345678901", "account"), json!({"012345678901": 1235}));
}

#[test]
fn a_damaged_row_is_named_and_never_misread() {
    let damaged = [
        (CLEAN.replace(",35", ",3,500"), "line 3: it has 6 cells under 5 headers"),
        (CLEAN.replace(",35", ",4E+01"), "line 3: the count `4E+01` is not a whole number"),
        (CLEAN.replace(",35\n", ",\"3"), "line 3: the file ends in the middle of this row"),
        // The cut row is the one that fills a block of rows.
        (CLEAN.replace(",35\n", ",\"3") + &" ".repeat(1 << 20), "line 3: the file ends in the middle of this row"),
        (
            CLEAN.replace("kms.amazonaws.com,Decrypt", "Decrypt,kms.amazonaws.com"),
            "line 3: `kms.amazonaws.com` is no operation",
        ),
    ];
    for (content, message) in damaged {
        let ran = Scratch::new().write("a.csv", content).run("analyze a.csv --format json").exits(3).says(message);
        assert_eq!(ran.json()["total_calls"], 1200);
    }
}

#[test]
fn projections_and_partition_columns_are_understood() {
    let scratch = Scratch::new();
    let window = |time: &str, cells: &str| {
        let report =
            scratch.write("t.csv", format!("{time},eventname,count\n{cells},GetUser,7\n")).json("analyze t.csv");
        format!("{} {}", report["window"]["start"], report["window"]["end"]).replace('"', "")
    };
    assert_eq!(window("day,hour,minute", "2026-03-18,10,5"), "2026-03-18T10:05:00Z 2026-03-18T10:06:00Z");
    assert_eq!(window("timestamp", "2026/03/18"), "2026-03-18T00:00:00Z 2026-03-19T00:00:00Z");
    assert_eq!(window("week", "2026-03-16"), "2026-03-16T00:00:00Z 2026-03-23T00:00:00Z");
    scratch.write(
        "parts.csv",
        "year,month,day,hour,eventsource,eventname,_col6\n2026,03,18,4,iam.amazonaws.com,GetUser,7\n",
    );
    assert_eq!(scratch.split("parts.csv", "hour"), json!({"2026-03-18T04:00:00Z": 7}));
    assert_eq!(
        scratch
            .write("agents.csv", "useragent,count\nterraform/1.7.5,9\n")
            .split("agents.csv --provider aws", "caller"),
        json!({"terraform": 9})
    );
}

#[test]
fn input_past_a_limit_is_refused_and_a_megabyte_record_is_not() {
    let with = |number, parameters| {
        let mut call = event(number, 60, "builder", "iam.GetUser");
        call["requestParameters"] = parameters;
        call
    };
    let scratch = Scratch::new();
    let calls = [
        with(1, json!("x".repeat(1 << 20))),
        with(2, json!("x".repeat(17 << 20))),
        with(3, json!("DEEP")),
        with(4, json!(null)),
    ];
    for text in [records(calls.clone()), lines(calls)] {
        let text = text.replace("\"DEEP\"", &("[".repeat(5000) + &"]".repeat(5000)));
        let ran = scratch
            .write("a.json", text)
            .run("analyze a.json --format json")
            .exits(3)
            .says("limit of 16 MiB")
            .says("limit of 256 levels");
        assert_eq!(ran.json()["total_calls"], 2);
    }
    let spaces = zstd::encode_all(&vec![b' '; 1 << 24][..], 1).unwrap();
    scratch.write("bomb.zst", spaces.repeat(1000)).run("analyze bomb.zst").exits(2).says("inflates past the limit");
    scratch
        .write("quote.csv", format!("{CLEAN}\"{}", "x".repeat(17 << 20)))
        .run("analyze quote.csv")
        .exits(2)
        .says("a quote is not closed");
}

#[test]
fn a_must_gather_folder_is_read_as_it_is() {
    let (scratch, audit) = (Scratch::new(), std::fs::read(in_repository("tests/cases/shapes/k8s/stages.log")).unwrap());
    scratch
        .write("must-gather/audit_logs/kube-apiserver/node-audit.log.gz", gzip(&audit))
        .write("must-gather/audit_logs/openshift-apiserver/node-audit.log.gz", gzip(&audit));
    scratch
        .write("must-gather/pods/current.log", "2026-03-18T04:00:00Z {\"level\":\"info\"}\nI0318 started\n")
        .write("must-gather/timestamp", "2026-03-18\n");
    scratch.write("must-gather/pods/pod.yaml", "apiVersion: v1\nkind: Pod\n").write("must-gather/empty.log", "");
    let ran = scratch
        .run("analyze must-gather --account lab --format json")
        .exits(0)
        .says("2 files read, 4 skipped as not a log");
    assert_eq!(json!([ran.json()["total_calls"], ran.json()["accounts"][0]["account"]]), json!([5, "lab"]));
}

#[test]
fn no_damage_to_any_shape_causes_a_panic() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(3));
    let shapes = crate::support::files_under(in_repository("tests/cases/shapes").as_ref());
    for (number, mut content) in shapes.values().cycle().take(600).cloned().enumerate() {
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..content.len());
            let junk = random
                .choice([&b""[..], b"\"", b"{", b"}", b"]", b",", b"\n", b"\\", b"\xff", b"\0", "é".as_bytes()])
                .unwrap();
            content.splice(start..content.len().min(start + random.usize(..12)), junk.iter().copied());
        }
        scratch.write(&format!("logs/{number}"), content);
    }
    let tally = scratch.run("ingest logs --format json").exits(3).json();
    assert!(tally["stored"].as_u64() > Some(100) && tally["rejected"].as_u64() > Some(100), "{tally}");
    scratch.run("analyze --since 2017-01-01 --out report").exits(0);
}

#[cfg(unix)]
#[test]
fn a_folder_is_read_through_links_but_not_round_them_or_beside_the_trail() {
    let (scratch, log) = (Scratch::new(), |number| records([event(number, 60, "builder", "iam.GetUser")]));
    scratch.write("logs/CloudTrail/a.json", log(1)).write("elsewhere/b.json", log(2));
    scratch.write("logs/CloudTrail-Lake/c.json", log(3)).write("logs/.hidden/d.json", log(4));
    for (target, link) in [("elsewhere", "logs/linked"), ("logs", "logs/CloudTrail/up")] {
        std::os::unix::fs::symlink(scratch.path(target), scratch.path(link)).unwrap();
    }
    scratch.run("ingest logs").exits(0).says("2 files read, 1 skipped").says("2 stored");
}
