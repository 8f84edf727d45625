//! Messages for misspelt names.

/// Says that `name` is not a known `what`, with the nearest of `known` or, failing that, a short list.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let lower = name.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&lower, other);
    let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("; did you mean `{nearest}`?"),
        Some(_) if known.len() <= 16 => format!("; expected one of: {}", known.join(", ")),
        _ => String::new(),
    };
    format!("unknown {what} `{name}`{hint}")
}
