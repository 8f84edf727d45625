//! Finds the functions that a reproduction calls, in the source files that they ran from.

/// Where a function's signature starts, where it goes on after its visibility, and the function's name.
fn signature(item: &str) -> Option<(usize, usize, &str)> {
    let mut start = 0;
    item.split_inclusive('\n').find_map(|line| {
        let at = start;
        start += line.len();
        let (visibility, rest) = line.split_once("fn ")?;
        let name = rest.split(['(', '<']).next()?;
        ["", "pub ", "pub(super) ", "pub(crate) "].contains(&visibility).then_some((
            at,
            at + visibility.len(),
            name,
        ))
    })
}

/// Whether `text` calls the free function `name`.
fn calls(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let is_part = before.ends_with(|c: char| c.is_alphanumeric() || "_.:".contains(c));
        (after.starts_with('(') || after.starts_with("::<")) && !is_part && !before.ends_with("fn ")
    })
}

/// The functions in `files` that `body` calls, directly or through each other, as private items.
///
/// A blank line ends a function, so none may hold one.
pub(crate) fn quoted(files: &[&str], body: &str) -> String {
    let mut rest: Vec<_> = files
        .iter()
        .flat_map(|file| file.split("\n\n"))
        .filter_map(|item| Some((item, signature(item)?)))
        .collect();
    let mut quoted = String::new();
    while let Some(place) = rest.iter().position(|(_, (.., name))| calls(body, name) || calls(&quoted, name))
    {
        let (item, (line, keyword, _)) = rest.remove(place);
        quoted += &format!("\n{}{}\n", &item[..line], item[keyword..].trim_end());
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn only_what_is_called_is_quoted_from_any_file() {
        let files = [
            "/// Doubles.\npub(super) fn twice(x: u8) -> u8 {\n    x.max(0) * 2\n}\n\npub fn max() {}\n",
            "use super::twice;\n\npub fn outer<const N: u8>() -> [u8; 1] {\n    [twice(N)]\n}\n",
        ];
        assert_eq!(
            quoted(&files, "outer::<1>();"),
            "\nfn outer<const N: u8>() -> [u8; 1] {\n    [twice(N)]\n}\n\
             \n/// Doubles.\nfn twice(x: u8) -> u8 {\n    x.max(0) * 2\n}\n"
        );
    }
}
