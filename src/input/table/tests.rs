use serde_json::json;

use super::*;

fn read(text: &str) -> Result<Value> {
    let table = Table::parse(text)?;
    let rows: Vec<Vec<Value>> = table.rows().collect::<Result<_>>()?;
    Ok(json!({"columns": table.columns, "rows": rows}))
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = json!({"columns": ["at", "cpu", "mode"], "rows": [[0.25, "500m", "0644"], [1.125, 2, null]]});
    let variants = [
        "at,cpu,mode\n0.25,500m,0644\n1.125,2,\n",
        "at;cpu;mode\n0,25;500m;0644\n1,125;2;",
        "at\tcpu\tmode\n0,25\t500m\t0644\n1,125\t2\t\n",
        "sep=;\nat;cpu;mode\n0.25;500m;0644\n1.125;2;\n",
        "\"at\",\"cpu\",\"mode\"\n\"0,25\",\"500m\",\"0644\"\n\"1,125\",\"2\",\"\"\n",
        " at , \"cpu\" , mode \n 0.25 , 500m , 0644\n\n,,\n1.125, 2,\n\n\n",
        "Trace, March\n\nat;cpu;mode;;\n0,25;500m;0644;;\n;;;;\n1,125;2;;;\n",
        "Exported:;2026-03-01;\nat;cpu;mode\n0,25;500m;0644\n1,125;2;\n",
        "Trace; March,,\nat,cpu,mode\n2.5E-01,500m,0644\n1.125,2.0,\n",
    ];

    for text in variants {
        assert_eq!(read(text).unwrap(), clean, "{text}");
    }
}

#[test]
fn text_that_resembles_a_number_stays_text() {
    let text = "a,b\n+49,1.5\n\"0,1\",99999999999999999999\n10.0.0.1,1e999\n\"x\ny\",nan\n";
    let rows = json!([["+49", 1.5], ["0,1", "99999999999999999999"], ["10.0.0.1", "1e999"], ["x\ny", "nan"]]);
    assert_eq!(read(text).unwrap()["rows"], rows);

    let lists = read("job,gpus\na,\"0,1\"\nb,\"0,1,2\"\n").unwrap();
    assert_eq!(lists["rows"], json!([["a", "0,1"], ["b", "0,1,2"]]));
}

#[test]
fn one_column_or_no_row_is_a_table_too() {
    assert_eq!(read("at\n1\n\n\u{2212}2.5\n").unwrap(), json!({"columns": ["at"], "rows": [[1], [-2.5]]}));
    assert_eq!(read("at;cpu\n").unwrap(), json!({"columns": ["at", "cpu"], "rows": []}));
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_line() {
    let cases = [
        ("a;b\n\n1,234;x\n", "line 3: 1,234 could have decimals or thousands"),
        ("a;b\n0,5;1.234\n", "line 2: 1.234 could have decimals or thousands"),
        ("a;b\n1.234,5;x\n", "line 2: 1.234,5 has its thousands set off"),
        ("a;b\n0.5;x\n0,5;y\n", "line 3: 0,5 has a comma, and 0.5 on line 2 has a point"),
        ("a,b\n1,2\n0,5,2\n", "line 3: it has 3 cells, and the header on line 1 has 2"),
        ("a,b,c\n1,2\nx,y,z\n", "line 2: it has 2 cells"),
        ("a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        ("1,2\n3,4\n", "line 1: 1 is a number"),
        ("a\n0,5\n1,5\n", "line 2: 0 is a number"),
        ("a;b\n0;500\n1;1.000\n", "line 3: 1.000 could have decimals or thousands"),
        ("Jobs, March 2026\nat,cpu\n0.25,2\n", "line 1: it could be the header, or a title"),
        ("a, b, c\n1, \"x, y\"\n", "line 2: a quoted cell"),
        ("a;b\n1\u{a0}200;x\n", "line 2: 1\u{a0}200 has its thousands set off"),
        ("a,a\n1,2\n", "line 1: two columns are named \"a\""),
        (",a,b\n0,1,2\n", "line 1: column 1 has no name"),
        ("a;b,c\nx;y,z\n", "line 1: the separator could be ',' or ';'"),
        ("Trace\nat\n1\n2\n", "line 2: it could be the header below a title"),
        ("name\nweb\na,b\n", "line 3: it seems to be the header"),
        ("a,b\n1,2\na,b\n", "line 3: it repeats the header"),
        ("\n\n", "the file is empty"),
    ];

    for (text, message) in cases {
        let error = read(text).expect_err(text).to_string();
        assert!(error.starts_with(message), "{text:?}: {error}");
    }
}

#[test]
fn more_than_one_line_of_title_draws_a_warning() {
    assert_eq!(Table::parse("Jobs\n\na,b\n1,2").unwrap().warning_of_title(), None);
    assert!(
        Table::parse("name\nweb\nx,y\nz,w")
            .unwrap()
            .warning_of_title()
            .unwrap()
            .starts_with("line 3 is taken as the header")
    );
}

#[test]
fn a_word_among_numbers_draws_a_warning_and_a_quantity_does_not() {
    let warnings = |text| Vec::from_iter(Table::parse(text).unwrap().warnings());

    assert_eq!(warnings("at,cpu\n1,2\nn/a,2"), ["line 3: \"n/a\" is read as text, in a column that has numbers"]);
    assert!(warnings("at,cpu\n-1,2\n,500m").is_empty());
}
