//! Expands Slurm's node lists, such as `gpu_a100_[01-02,7],rack[1-2]n[1-4]`.

/// A longer list is refused before it is expanded.
const MAX_NODES: usize = 1 << 16;

/// The node names in order, or `None` if `list` is malformed or too long.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut is_in_brackets = false;
    let patterns = list.split(|character: char| {
        is_in_brackets = character == '[' || (is_in_brackets && character != ']');
        !is_in_brackets && (character == ',' || character.is_whitespace())
    });
    let mut nodes = Vec::new();
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        nodes.extend(names(pattern, MAX_NODES - nodes.len())?);
    }
    (!nodes.is_empty()).then_some(nodes)
}

/// The names of one pattern, or `None` if there are more than `limit`.
fn names(pattern: &str, limit: usize) -> Option<Vec<String>> {
    let (mut prefixes, mut rest) = (vec![String::new()], pattern);
    while let Some((text, bracketed)) = rest.split_once('[') {
        let (ranges, after) = bracketed.split_once(']')?;
        let numbers = numbers(ranges, limit / prefixes.len())?;
        let numbered = |prefix: &String| {
            numbers.iter().map(|number| format!("{prefix}{text}{number}")).collect::<Vec<_>>()
        };
        (prefixes, rest) = (prefixes.iter().flat_map(numbered).collect(), after);
    }
    let names: Vec<String> = prefixes.into_iter().map(|prefix| prefix + rest).collect();
    // A name is passed to `scontrol`, so it must not look like an option.
    (names.len() <= limit && !names[0].contains(']') && !pattern.starts_with('-')).then_some(names)
}

/// The numbers of a list such as `01-03,7`, each padded to the width of its range's start. Returns `None` if there are
/// more than `limit`.
fn numbers(ranges: &str, limit: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, low, high) = (first.len(), first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if high.checked_sub(low)? >= (limit - numbers.len()) as u64 {
            return None;
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_its_names_in_order() {
        for (list, names) in [
            ("gpu_a100_[01-02]", "gpu_a100_01 gpu_a100_02"),
            ("n[9-10,007],login.site", "n9 n10 n007 login.site"),
            ("r[1-2]n[1-2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib"),
            ("[1-2] _x", "1 2 _x"),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn a_broken_or_enormous_list_is_refused() {
        for list in
            ["", "n[1-", "n1]", "n[]", "n[2-1]", "n[a]", "--help", "n[0-99999999999]", "a[1-999]b[1-999]"]
        {
            assert_eq!(expand(list), None, "{list}");
        }
    }
}
