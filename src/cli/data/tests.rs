use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

const EDGES: [[f64; 3]; 3] = [[0.0, 1.0, 0.5], [1.0, 2.0, 1234.25], [2.0, 0.0, -3.0]];

fn read(bytes: impl AsRef<[u8]>, shape: Option<&[usize]>) -> Result<Array, DataProblem> {
    parse_file(bytes.as_ref().to_vec(), "", Destination { name: "w", shape }, &mut Vec::new())
}

fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [npy::MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, shape: Option<&[usize]>, part: &str) {
    let problem = read(&bytes, shape).expect_err(&String::from_utf8_lossy(bytes.as_ref()));
    assert!(problem.contains(part), "{problem:?} lacks {part:?}");
}

const SPELLINGS: &[&str] = &[
    "0,1,0.5\n1,2,1234.25\n2,0,-3",
    "a,b,weight\r\n0,1,0.5\r\n\r\n1,2,1234.25\r\n2,0,-3\r\n,,\r\n",
    "a,b,weight\r0,1,0.5\r1,2,1234.25\r2,0,-3\r",
    "\u{feff}Edges of run 3,,\n,,\n\"from\nnode\",to,w\n,,kg\n0,1,5e-1\n1,2,\"1,234.25\"\n2,0,−3\n",
    "Exported,2024-01-02\nRows,3\n\n0, 1, 0.5,\n1, 2, 1234.25,\n   \n2, 0, -3,\n",
    "von;nach;Gewicht\n0;1;0,5\n1;2;1.234,25\n2;0;-3\n",
    "sep=;\n0;1;0,5\n1;2;1\u{a0}234,25\n2;0;-3\n",
    "\"0\",\"1\",\"0,5\"\n\"1\",\"2\",\"1234,25\"\n\"2\",\"0\",\"-3\"\n",
    "a\tb\tw\n0\t1\t0,5\n1\t2\t1234,25\n2\t0\t-3\n",
    "# saved with 3 columns\n  0.0e+00  1.0e+00  5.0e-01\n  1 2 1234.25\n# more\n2 0 -3\n",
    ",a,b,w\n0,0,1,0.5\n1,1,2,1234.25\n2,2,0,-3\n",
    ",0,1,2\n7,0,1,0.5\n3,1,2,1234.25\n5,2,0,-3\n",
    ",,,\n,a,b,w\n,0,1,.5\n,1,2,+1234.25\n,2,0,-3.\n",
    "```csv\n0,1,0.5\n1,2,1234.25\n2,0,-3\n```\n",
    "[[0, 1, 0.5], [1, 2, 1234.25], [2, 0, -3]]",
    "{\"v\": 1, \"w\": [[0, 1, 0.5], [1, 2, 1234.25], [2, 0, -3]]}",
];

#[test]
fn every_spelling_of_a_table_gives_the_same_numbers() {
    for text in SPELLINGS {
        assert_eq!(read(text, None), Ok(EDGES.into()), "{text:?}");
        let utf16 = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(utf16, None), Ok(EDGES.into()), "UTF-16 {text:?}");
    }
}

#[test]
fn a_bad_cell_is_named_by_row_and_column() {
    for (text, message) in [
        ("a,b\n1,2\n\n\n3,n/a\n", "row 5, column 2: `n/a` is not a finite number"),
        ("1,NaN\n3,4\n", "row 1, column 2"),
        ("#DIV/0!\n3\n", "row 1, column 1"),
        ("about 0.5\n3\n", "row 1, column 1"),
        ("50%\n3\n", "row 1, column 1"),
        ("1.5,,3\n4,5,6\n", "row 1, column 2: the cell is empty"),
        ("a,b,c\n1,2,\n3,4,\n", "row 2, column 3: the cell is empty"),
        ("1.5,2\n3\n", "row 2, column 2"),
        ("1,2\n3,(4)\n", "row 2, column 2"),
        ("a,b\n1,2\na,b\n3,4\n", "row 3, column 1"),
        ("a,b\n1,2\nTotal,2\n", "row 3, column 1"),
        ("first,2\nsecond,3\n", "row 1, column 1"),
        ("name,x\nfirst,2\nsecond,oops\nthird,3\n", "row 2, column 1"),
        ("name,x\nfirst,2\nsecond,\nthird,3\n", "row 2, column 1"),
        ("name,x\nfirst,2\nTotal,2\n", "row 2, column 1"),
        ("a,b\n50%,2\n60%,3\n", "row 2, column 1"),
        ("a,b\nn/a,2\nn/a,3\n", "row 2, column 1"),
        ("1,1e999\n", "row 1, column 2"),
        ("0,5;1\n2;0.25\n", "row 2, column 2: `0.25` has another decimal mark"),
        ("1.234;2\n3;4\n", "row 1, column 1: `1.234` may mean 1234 or 1.234"),
        ("2,\"1,234\"\n", "row 1, column 2: `1,234` may mean"),
        ("a,b\n0,5,1,5\n", "row 2, column 3: the row is longer than the header"),
        ("0,1\n0.5,0.25\n", "row 1, column 1: this row may be"),
        ("angle\n0,5\n1,25\n", "row 2, column 1: under a header of one cell"),
        ("a,b\n", "no numbers"),
        (" \n", "empty"),
    ] {
        assert_refused(text, None, message);
    }
}

#[test]
fn labels_are_left_out_and_numbered_columns_sorted_with_a_warning() {
    for (text, warning) in [
        ("name,a,b,w\nfirst,0,1,0.5\nedge_2,1,2,1234.25\nlast,2,0,-3\n", "column 1, `name`, holds text"),
        ("Edges\n\na;b;w;note\n0;1;0,5;\n1;2;1234,25;checked\n2;0;-3;\n", "column 4, `note`"),
        ("a,day,b,w\n0,2024-01-02,1,0.5\n1,2024-01-03,2,1234.25\n2,2024-01-04,0,-3\n", "column 2, `day`"),
        ("x10,x8,x9\n0.5,0,1\n1234.25,1,2\n-3,2,0\n", "`x8`, `x9` and so on"),
        ("w[1],w[0],w[2]\n1,0,0.5\n2,1,1234.25\n0,2,-3\n", "`w[0]`, `w[1]` and so on"),
    ] {
        let mut warnings = Vec::new();
        assert_eq!(
            parse_file(text.into(), "", Destination { name: "w", shape: None }, &mut warnings),
            Ok(EDGES.into()),
            "{text:?}"
        );
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
    assert_eq!(read("y2,x1,x3\n0,1,0.5\n1,2,1234.25\n2,0,-3\n", None), Ok(EDGES.into()));
}

#[test]
fn one_column_of_decimal_commas_is_told_from_two_columns() {
    assert_eq!(read("0,5\n1,05\n2\n", None), Ok([[0.5], [1.05], [2.0]].into()));
    assert_eq!(read("angle\n0,5\n1,25\n", Some(&[])), Ok([0.5, 1.25].into()));
    assert_eq!(read("sep=;\n0,5\n1,25\n", None), Ok([[0.5], [1.25]].into()));
    assert_eq!(read("0,5\n1,25\n", None), Ok([[0.0, 5.0], [1.0, 25.0]].into()));
    assert_refused("0,5\n1,25\n", Some(&[]), "found a table of 2 by 2");
}

#[test]
fn a_table_is_one_sample_or_one_sample_a_row() {
    let shape =
        |text: &str, declared: &[usize]| read(text, Some(declared)).map(|array| array.shape().to_vec());
    let (wide, tall) = ("1,2,3\n4,5,6", "1\n2\n3");
    assert_eq!(shape(wide, &[2, 3]), Ok(vec![2, 3]));
    assert_eq!(shape(wide, &[2, 1, 3]), Ok(vec![2, 1, 3]));
    assert_eq!(shape(wide, &[3]), Ok(vec![2, 3]));
    assert_eq!(shape(tall, &[3]), Ok(vec![3]));
    assert_eq!(shape(tall, &[]), Ok(vec![3]));
    assert_eq!(shape("1,2,3", &[]), Ok(vec![3]));
    assert_refused(wide, Some(&[3, 2]), "the shape [3, 2]");
    assert_refused(wide, Some(&[6]), "a table of 2 by 3");
}

#[test]
fn inline_values_are_numbers_lists_or_expressions() {
    let inline = |text, shape| {
        read_argument(text, Destination { name: "w", shape })
            .map(|it| it.0)
            .map_err(|error| error.to_string())
    };
    assert_eq!(inline("-1e-3", None), Ok((-1e-3).into()));
    assert_eq!(inline("1, 2,3,4", Some(&[2, 2])), Ok([[1.0, 2.0], [3.0, 4.0]].into()));
    assert_eq!(inline("0,pi/2", Some(&[])), Ok([0.0, std::f64::consts::FRAC_PI_2].into()));
    assert_eq!(inline("[[1, 2], [3, 4]]", Some(&[2])), Ok([[1.0, 2.0], [3.0, 4.0]].into()));
    for (text, part) in [
        ("1,2,3,4", "found 4 numbers"),
        ("nan,1", "not a number"),
        ("", "no number"),
        ("Cargo.toml", "`@Cargo.toml`"),
    ] {
        assert!(inline(text, Some(&[2])).is_err_and(|message| message.contains(part)), "{text}");
    }
}

#[test]
fn json_faults_are_located() {
    assert_refused("[[1, 2], [3]]", None, "at [1]: expected a list of 2, found a list of 1");
    assert_refused("[[1, 2], [3, null]]", None, "at [1][1]: expected a number, found null");
    assert_refused("[\"1\"]", None, "found the text \"1\"");
    assert_refused("[1,\n NaN]", None, "line 2 column 2; NaN");
    assert_refused("{\"x\": 1}", None, "no key `w`, only: x");
    assert_refused("[".repeat(100_000) + "]", None, "recursion limit");
}

#[test]
fn npy_takes_every_real_type_in_both_byte_and_memory_orders() {
    let x87 = (1u128 << 63 | 1 << 62 | 16384 << 64).to_le_bytes();
    let quad = (1u128 << 111 | 16384 << 112 | 1).to_le_bytes();
    let threes: [(&str, &[u8]); 13] = [
        ("f2", &0x4200u16.to_le_bytes()),
        ("f4", &3f32.to_le_bytes()),
        ("f8", &3f64.to_le_bytes()),
        ("f16", &x87),
        ("f16", &quad),
        ("i1", &[3]),
        ("i2", &3i16.to_le_bytes()),
        ("i4", &3i32.to_le_bytes()),
        ("i8", &3i64.to_le_bytes()),
        ("u1", &[3]),
        ("u2", &3u16.to_le_bytes()),
        ("u4", &3u32.to_le_bytes()),
        ("u8", &3u64.to_le_bytes()),
    ];
    for (kind, little) in threes {
        assert_eq!(read(npy(&format!("'<{kind}'"), false, "()", little), None), Ok(3.0.into()), "{kind}");
        if kind != "f16" {
            let big: Vec<u8> = little.iter().rev().copied().collect();
            assert_eq!(
                read(npy(&format!("'>{kind}'"), false, "(1,)", &big), None),
                Ok([3.0].into()),
                "{kind}"
            );
        }
    }
    let fortran = npy("'|i1'", true, "(2, 3)", &[1, 4, 2, 5, 3, 250]);
    assert_eq!(read(fortran, None), Ok([[1.0, 2.0, 3.0], [4.0, 5.0, -6.0]].into()));
}

#[test]
fn npy_refuses_what_is_not_an_array_of_real_numbers() {
    assert_refused(npy("'<c8'", false, "()", &[0; 8]), None, "complex");
    assert_refused(npy("'|O'", false, "(1,)", b"pickle"), None, "astype");
    assert_refused(npy("[('a', '<f8')]", false, "(1,)", &[0; 8]), None, "records");
    assert_refused(npy("'<f8'", false, "(2,)", &[0; 8]), None, "promises 16 bytes");
    assert_refused(npy("'<f8'", false, "(4294967296, 4294967296)", &[]), None, "damaged");
    assert_refused(npy("'<f4'", false, "(1, 1)", &f32::NAN.to_le_bytes()), None, "at [0][0] is NaN");
    assert_refused(b"PK\x03\x04", None, "archive");
}

#[test]
fn written_arrays_read_back() {
    let mut bytes = Vec::new();
    let mut array = NpyPieces::new(&mut bytes);
    EDGES.iter().for_each(|row| array.add(&[3, 3], row, || Ok(())).unwrap());
    array.finish().unwrap();
    assert_eq!(read(bytes, None), Ok(EDGES.into()));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.txt");
    write_output(&path, b"old", &[]).unwrap();
    let failed: Result<()> = UsedFiles::default().output(&path).unwrap().write(|file| {
        file.write_all(&[0; 100_000])?;
        Err(std::io::Error::other(Error::Interrupted))
    });
    assert!(matches!(failed, Err(Error::Interrupted)));
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(UsedFiles::default().output(&folder.path().join("missing/out.txt")).is_err());
}

#[test]
fn mutated_files_give_finite_numbers_or_a_message() {
    let mut seeds: Vec<Vec<u8>> = SPELLINGS.iter().map(|text| text.as_bytes().to_vec()).collect();
    seeds.push(npy("'<f4'", true, "(2, 2)", &[1; 16]));
    seeds.push(npy("'<f16'", false, "(1,)", &[0; 16]));
    let alphabet = b",;\t \n\r\"#.-+eE0199[]{}()'\xff\xfe\0\xe2";
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut accepted = 0;
    for round in 0..30_000 {
        let mut bytes = seeds[round % seeds.len()].clone();
        for _ in 0..rng.random_range(1..4) {
            let (place, byte) =
                (rng.random_range(0..bytes.len()), alphabet[rng.random_range(0..alphabet.len())]);
            match rng.random_range(0..4) {
                0 => bytes[place] = byte,
                1 => bytes.insert(place, byte),
                2 if bytes.len() > 1 => drop(bytes.remove(place)),
                _ => bytes.truncate(place + 1),
            }
        }
        match read(&bytes, [None, Some(&[][..]), Some(&[3])][round % 7 % 3]) {
            Ok(array) => {
                assert!(!array.data().is_empty() && array.data().iter().all(|x| x.is_finite()), "{bytes:?}");
                accepted += 1;
            }
            Err(problem) => assert!(!problem.is_empty()),
        }
    }
    assert!(accepted > 1000, "the mutations are too destructive to reach the readers' ends");
}
