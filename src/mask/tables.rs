//! Tables inside a text, in which a value's name stands at the head of its column: CSV, Markdown,
//! and SQL's `INSERT`. And records in a text, whose fields follow each other.

/// Values, each after its name.
pub(super) type Fields<'t> = Vec<(&'t str, &'t str)>;

/// The fields of Python's `repr`, of XML and of YAML, in order. Where a record ends is not known.
pub(super) fn fields(text: &str) -> Fields<'_> {
    let field = pattern!(
        r#"(\w+)=['"]([^'"\n]*)['"]"#
        r"|<(\w+)>([^<>]*)</"
        r#"|(?m:^)[ \t-]*(\w+): +['"]?([^'"\r\n]*)"#
    );
    field.captures_iter(text).map(|groups| groups.extract::<2>().1.into()).collect()
}

/// Each row's cells, after the names of their columns.
pub(super) fn rows(text: &str) -> Vec<Fields<'_>> {
    let insert =
        pattern!(r"(?i)insert into [^\s(]+ ?\(([^()]*)\)\s*values\s*((?:\([^()]*\)[,\s]*)+)");
    let mut all = Vec::new();
    for statement in insert.captures_iter(text) {
        let (_, [columns, rows]) = statement.extract();
        let rows = rows.split(')').filter_map(|row| Some(row.split_once('(')?.1));
        add(columns, rows, ',', &mut all);
    }
    let lines: Vec<&str> = text.lines().collect();
    for delimiter in ['|', '\t', ',', ';'] {
        let width = |line: &str| line.matches(delimiter).count();
        for table in lines.chunk_by(|a, b| width(a) == width(b)).filter(|it| width(it[0]) > 0) {
            add(table[0], table[1..].iter().copied(), delimiter, &mut all);
        }
    }
    all
}

fn add<'t>(
    header: &'t str,
    rows: impl Iterator<Item = &'t str>,
    delimiter: char,
    all: &mut Vec<Fields<'t>>,
) {
    /// A longer one is a sentence that happens to have a comma.
    const NAME_BYTES: usize = 32;
    let split = |line: &'t str| {
        line.split(delimiter).map(|cell| cell.trim_matches([' ', '"', '\'', '`', '*']))
    };
    let names: Vec<&str> = split(header).collect();
    if names.iter().any(|name| name.len() > NAME_BYTES || name.contains([':', '{'])) {
        return;
    }
    for row in rows.filter(|row| split(row).count() == names.len()) {
        // Markdown has a row of dashes under the header.
        let cells = names.iter().copied().zip(split(row));
        all.push(cells.filter(|(_, cell)| cell.contains(char::is_alphanumeric)).collect());
    }
}
