//! The generated parts of the C++ header.

use super::declarations::{Field, Type, fields};

pub fn generate(part: &str, c_type: &str) -> Vec<String> {
    let line = match part {
        "fields" => member,
        "conversion" if c_type.ends_with("_options") => to_c,
        "conversion" => from_c,
        _ => panic!("there is no region called {part:?}"),
    };
    fields(c_type).iter().map(line).collect()
}

fn member(field: &Field) -> String {
    let name = field.name_without_unit();
    let (cpp_type, default) = match field.kind {
        Type::Flag(_) => ("bool", "false"),
        Type::Integer if name == "max_size" => ("std::uint64_t", "no_max_size"),
        Type::Integer => ("std::uint64_t", "0"),
        Type::Real => ("double", "0"),
        Type::Duration => ("std::chrono::milliseconds", "{}"),
    };
    match field.given_bit {
        Some(_) => format!("std::optional<{cpp_type}> {name};"),
        None => format!("{cpp_type} {name} = {default};"),
    }
}

fn to_c(field: &Field) -> String {
    let (c, cpp) = (field.name, field.name_without_unit());
    match (&field.given_bit, field.kind) {
        (Some(bit), _) => format!("give(from.{cpp}, to.{c}, {bit});"),
        (None, Type::Duration) => format!("store(from.{cpp}, to.{c});"),
        (None, _) => format!("to.{c} = from.{cpp};"),
    }
}

fn from_c(field: &Field) -> String {
    let (c, cpp) = (field.name, field.name_without_unit());
    match field.kind {
        Type::Duration => format!("to.{cpp} = duration_of(from.{c});"),
        _ => format!("to.{cpp} = from.{c};"),
    }
}
