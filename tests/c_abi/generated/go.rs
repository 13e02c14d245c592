//! The generated parts of the Go module. Blank lines between declarations leave gofmt nothing to align.

use super::declarations::{Field, Type, failures, fields, without_unit};

pub fn generate(part: &str, c_type: &str) -> Vec<String> {
    let lines = match part {
        "failures" => return errors(),
        "fields" => member,
        "conversion" if c_type.ends_with("_options") => to_c,
        "conversion" => from_c,
        _ => panic!("there is no region called {part:?}"),
    };
    let mut region: Vec<_> = fields(c_type).iter().flat_map(lines).collect();
    if part == "fields" {
        region.push(String::new());
    }
    region
}

fn errors() -> Vec<String> {
    let mut lines = vec![String::new()];
    for (doc, name) in failures() {
        lines.extend(comment(&doc));
        lines.push(format!(
            "Err{} error = status(C.EVERBLOOM_{name})",
            camel_case(name)
        ));
        lines.push(String::new());
    }
    // gofmt would outdent a closing comment that stands alone.
    lines.pop();
    lines
}

/// Go's zero value means "not given". So a parameter for which 0 is a value, and whose documentation
/// therefore tells C to set its bit, is a pointer.
fn bit_if_pointer(field: &Field) -> Option<&String> {
    (field.given_bit.as_ref()).filter(|&bit| field.doc.concat().contains(bit))
}

fn member(field: &Field) -> Vec<String> {
    let pointer = bit_if_pointer(field).map_or("", |_| "*");
    let go_type = match field.kind {
        Type::Flag(_) => "bool",
        Type::Integer => "uint64",
        Type::Real => "float64",
        Type::Duration => "time.Duration",
    };
    let mut lines = vec![String::new()];
    lines.extend(comment(&field.doc));
    let name = camel_case(field.name_without_unit());
    lines.push(format!("{name} {pointer}{go_type}"));
    lines
}

fn to_c(field: &Field) -> Vec<String> {
    let (c, go) = (field.name, camel_case(field.name_without_unit()));
    let store = |value: String| match field.kind {
        Type::Flag("uint32_t") => format!("c.{c} = flag({value})"),
        Type::Flag(wider) => format!("c.{c} = C.{wider}(flag({value}))"),
        Type::Integer => format!("c.{c} = C.uint64_t({value})"),
        Type::Real => format!("c.{c} = C.double({value})"),
        Type::Duration => format!("setMilliseconds(&c.{c}, {value})"),
    };
    match bit_if_pointer(field) {
        None => vec![store(format!("o.{go}"))],
        Some(bit) => vec![
            format!("if o.{go} != nil {{"),
            format!("\t{}", store(format!("*o.{go}"))),
            format!("\tc.given |= C.{bit}"),
            "}".into(),
        ],
    }
}

fn from_c(field: &Field) -> Vec<String> {
    let (c, go) = (field.name, camel_case(field.name_without_unit()));
    vec![match field.kind {
        Type::Flag(_) => format!("to.{go} = c.{c} != 0"),
        Type::Integer => format!("to.{go} = uint64(c.{c})"),
        Type::Real => format!("to.{go} = float64(c.{c})"),
        Type::Duration => format!("to.{go} = durationOf(uint64(c.{c}))"),
    }]
}

/// Rewrites C's documentation with Go's names. Lines about the `given` bits and about the ABI's
/// versions concern only C.
fn comment(doc: &[&str]) -> Vec<String> {
    let for_go = doc
        .iter()
        .filter(|line| !line.contains("EVERBLOOM_GIVEN_") && !line.starts_with("Added after"));
    for_go
        .map(|line| {
            let line = (line
                .replace("Not 0:", "If true:")
                .replace("1 if ", "True if "))
            .replace("How many milliseconds", "How long")
            .replace(", in milliseconds", "")
            .replace(" 0 if ", " false if ")
            .replace("otherwise 0", "otherwise false");
            let words: Vec<_> = line.split(' ').map(go_word).collect();
            format!("// {}", words.join(" "))
        })
        .collect()
}

fn go_word(word: &str) -> String {
    let (word, punctuation) = word.split_at(word.trim_end_matches(['.', ',', ';', ':']).len());
    let name = if let Some(constant) = word.strip_prefix("EVERBLOOM_") {
        let is_failure = failures().iter().any(|&(_, name)| name == constant);
        let prefix = if is_failure { "Err" } else { "" };
        format!("[{prefix}{}]", camel_case(constant))
    } else if let Some(item) = word.strip_prefix("everbloom_") {
        let item = item.trim_end_matches("()");
        match item.split_once('_') {
            Some((handle @ ("reader" | "writer" | "builder"), method)) => {
                format!("[{}.{}]", camel_case(handle), camel_case(method))
            }
            _ => format!("[{}]", camel_case(item)),
        }
    } else if word.starts_with('`') {
        camel_case(without_unit(word.trim_matches('`')))
    } else {
        word.to_owned()
    };
    name + punctuation
}

fn camel_case(name: &str) -> String {
    name.split('_')
        .map(|word| match word {
            "IO" => word.to_owned(),
            _ => word[..1].to_uppercase() + &word[1..].to_lowercase(),
        })
        .collect()
}
