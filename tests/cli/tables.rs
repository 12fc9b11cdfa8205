//! Rows of a table that hold no numbers.

use serde_json::json;

use super::{Finished, Folder, assert_close};

fn run(columns: usize, table: &str) -> Finished {
    let folder = Folder::new();
    folder.write("x.csv", table);
    let source = format!("qubits 1; input x[{columns}]; ry(x[0]) 0; expect Z(0)");
    folder.qcc("run - --device cpu --set x=@x.csv --json", &source)
}

#[test]
fn a_missing_row_is_an_error() {
    for (columns, table, row) in [
        (1, "x\n1\n\"\"\n3\n", 3),
        (1, "x\n\"\"\n1\n3\n", 2),
        (1, "x\r\n1\r\n3\r\n\"\"\r\n", 4),
        (1, "\"\"\n1\n3\n", 1),
        (3, "a,b,c\n1,2,3\n,,\n4,5,6\n", 3),
        (3, "a,b,c\n,,\n1,2,3\n4,5,6\n", 2),
        (3, "1;2;3\n\n;;\n4;5;6\n", 3),
        (2, "a\tb\n1\t2\n\t\n4\t5\n", 3),
        (2, "1,2\n\"\",\"\"\n4,5\n", 2),
    ] {
        run(columns, table).assert_fails(1, &format!("x.csv: row {row}: its numbers are missing"));
    }
    for table in ["a,b\n1,2\n-,-\n3,4\n", "-,-\n1,2\n3,4\n", "a,b\n-,0.5\n1,2\n", "a,b\n-,n/a\n1,2\n"] {
        run(2, table).assert_fails(1, "column 1: `-` is not a finite number");
    }
}

#[test]
fn units_and_padding_are_no_samples() {
    for (columns, table, warning) in [
        (2, "a,b\n1,2\n\n3,4\n", ""),
        (2, "Run 3,\n,\na,b\n1,2\n3,4\n", ""),
        (2, "a,b\n-,rad\n1,2\n3,4\n", ""),
        (2, "a;b\n–;1/s\n1;2\n3;4\n", ""),
        (2, ",a,b\n,-,rad\n0,1,2\n1,3,4\n", ""),
        (2, "x1,x0\n-,rad\n2,1\n4,3\n", "in the order of their numbers"),
        (2, "a,b\n-,-\n1,2\n3,4\n", "row 2 holds only dashes"),
        (2, "name,a,b\nu,-,-\nv,1,2\nw,3,4\n", "row 2 holds only dashes"),
        (1, "a\n-\n1\n3\n", "row 2 holds only dashes"),
        (2, "a,b\n1,2\n3,4\n,\n,\n", "row 4 holds no numbers"),
        (1, "a\n1\n\n3\n", "row 3 is blank"),
    ] {
        let finished = run(columns, table);
        let is_as_warned =
            finished.errors.contains(warning) && finished.errors.is_empty() == warning.is_empty();
        assert!(is_as_warned, "{table:?}: {}", finished.errors);
        let rows = [1f64, 3.0].map(|angle| json!({ "expectations": [angle.cos()] }));
        assert_close(&finished.json()["rows"], &json!(rows));
    }
}
