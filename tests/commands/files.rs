use kfs::cli::files::parse;
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: v1\nkind: Thing\n";
const CLEAN: &str = "apiVersion: v1\nkind: Thing\na: {size: 1}\nb: {size: 1}\ntext: |\n  one\n  two\n";

fn objects(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.object).collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    parse("f", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_object() {
    let clean = json!({"apiVersion": "v1", "kind": "Thing", "a": {"size": 1}, "b": {"size": 1}, "text": "one\ntwo\n"});
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect();
    let untyped = crate::merged(clean.clone(), "{apiVersion: null, kind: null}");
    let forms: [Vec<u8>; 13] = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n").into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("# top\n---\n---\n{}...\n---\n# end\n", CLEAN.replace("}\n", "} # note\n")).into(),
        [b"# caf\xe9\n", CLEAN.as_bytes()].concat(),
        CLEAN.replace("a: {", "a: &a {").replace("b: {size: 1}", "b: *a").into(),
        CLEAN.replace("a: {", "a: &a {").replace("b: {size: 1}", "b: {<<: *a}").into(),
        clean.to_string().into(),
        format!("{clean:#}").replace("  ", "\t").into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [clean]}).to_string().into(),
        json!({"apiVersion": "v1", "kind": "ThingList", "items": [untyped]}).to_string().into(),
    ];
    for form in forms {
        assert_eq!(objects(&form), std::slice::from_ref(&clean), "{}", String::from_utf8_lossy(&form));
    }
    for several in [format!("{CLEAN}---\n\u{feff}{CLEAN}"), format!("{clean}\n{clean:#}")] {
        assert_eq!(objects(several), [clean.clone(), clean.clone()]);
    }
}

/// The expected values are what kubectl makes of these.
#[test]
fn scalars_keys_and_merges_mean_what_they_mean_to_kubectl() {
    for (written, expected) in [
        (
            "[yes, No, on, OFF, y, n, 'yes', yEs, ~, Null]",
            json!([true, false, true, false, true, false, "yes", "yEs", null, null]),
        ),
        ("[010, 0o10, 0x1F, 0b11, 1_000, -010, +5, 08, 0]", json!([8, 8, 31, 3, 1000, -8, 5, 8, 0])),
        (
            "[1.10, 2.0, 1e3, .5, 1.14.1, 1e, '1:30', 10%, inf]",
            json!([1.1, 2, 1000, 0.5, "1.14.1", "1e", "1:30", "10%", "inf"]),
        ),
        ("1:30", json!("1:30")),
        ("[2026-01-02, 012345678901, 000000000017]", json!(["2026-01-02", 12_345_678_901_i64, 15])),
        ("[!!str 010, !!int '7', !!binary aGk=, !custom 1]", json!(["010", 7, "hi", "1"])),
        ("{on: a, 010: b, 'no': c}", json!({"true": "a", "8": "b", "no": "c"})),
        ("{a: 1, <<: [{a: 2, b: 2, c: 2}, {b: 3}], c: 4}", json!({"a": 2, "b": 2, "c": 4})),
    ] {
        assert_eq!(objects(format!("{HEAD}value: {written}\n"))[0]["value"], expected, "{written}");
    }
}

#[test]
fn a_broken_file_gets_its_line_and_column() {
    for (rest, expected) in [
        ("a: b: c\n", "f:3:5: "),
        ("a:\n\tb: 1\n", "f:4:"),
        ("a: 1\nb: 2\na: 3\n", "f:5:1: a is given twice"),
        ("a: *nowhere\n", "f:3:4: "),
        ("a: &a [*a]\n", "f:3:8: "),
        ("a: {{ .Values.a }}\n", "f:3:5: this key is not text"),
        ("a:\u{a0}b\nc: d\n", "f:3:3: this is a no-break space"),
        ("a:\n\u{a0}\u{a0}b: c\n", "f:4:1: this is a no-break space"),
        ("```\n", "f:3:1: this is a Markdown code fence"),
        ("a: .inf\n", "f:3:4: JSON has no .inf"),
        ("---\n\nspec: {}\n", "f:5:1: this is not a Kubernetes object"),
    ] {
        let error = error(format!("{HEAD}{rest}"));
        assert!(error.starts_with(expected), "{rest:?}: {error}");
    }
}

#[test]
fn a_value_that_cannot_be_decoded_is_refused() {
    let latin1 = [HEAD.as_bytes(), b"a: caf\xe9\n"].concat();
    let utf16: Vec<u8> = format!("\u{feff}{HEAD}a: caf").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (lone_surrogate, cut_short) = ([&utf16[..], b"\x00\xd8\n\x00"].concat(), [&utf16[..], b"e"].concat());
    for bytes in [latin1, lone_surrogate, cut_short] {
        assert_eq!(error(bytes), "f:3:4: this value is not valid UTF-8. Fix: save the file as UTF-8.");
    }
}

#[test]
fn what_would_exhaust_memory_is_refused() {
    let padded = |size: usize| format!("{HEAD}#{}", "x".repeat(size - HEAD.len() - 1));
    assert_eq!(objects(padded(5 << 20)).len(), 1);
    assert!(error(padded((5 << 20) + 1)).contains("larger than 5 MiB"));

    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "));
    assert!(error(format!("{HEAD}l0: &l0 x\n{}", (1..30).map(level).collect::<String>())).contains("aliases expand"));
    assert!(error(format!("{HEAD}a:\n{}x\n", "- ".repeat(100_000))).starts_with("f:4:"));
    let nest = |n: usize| format!("l{n}: &l{n} [*l{}]\n", n - 1);
    assert!(error(format!("{HEAD}l0: &l0 x\n{}", (1..200).map(nest).collect::<String>())).contains("levels deep"));
}
