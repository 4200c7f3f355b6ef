//! Slurm's lists of nodes, such as `gpu_a100_[01-02,7],rack[1-2]n[1-4]`.

/// A longer list is refused before it is expanded.
const MOST_NODES: usize = 1 << 16;

/// The names in order. `None` if `list` is not such a list.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut is_in_brackets = false;
    let patterns = list.split(|character: char| {
        is_in_brackets = character == '[' || (is_in_brackets && character != ']');
        !is_in_brackets && (character == ',' || character.is_whitespace())
    });
    let mut nodes = Vec::new();
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        nodes.extend(names(pattern, MOST_NODES - nodes.len())?);
    }
    (!nodes.is_empty()).then_some(nodes)
}

/// The names of one pattern, unless there are more than `most`.
fn names(pattern: &str, most: usize) -> Option<Vec<String>> {
    let (mut starts, mut rest) = (vec![String::new()], pattern);
    while let Some((text, bracketed)) = rest.split_once('[') {
        let (ranges, after) = bracketed.split_once(']')?;
        let numbers = numbers(ranges, most / starts.len())?;
        let numbered = |start: &String| {
            numbers.iter().map(|number| format!("{start}{text}{number}")).collect::<Vec<_>>()
        };
        (starts, rest) = (starts.iter().flat_map(numbered).collect(), after);
    }
    let names: Vec<String> = starts.into_iter().map(|start| start + rest).collect();
    // A name is given to `scontrol`, which must not take it for an option.
    (names.len() <= most && !names[0].contains(']') && !pattern.starts_with('-')).then_some(names)
}

/// The numbers of `01-03,7`, each as wide as the start of its range, unless there are more than `most`.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, low, high) = (first.len(), first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if high.checked_sub(low)? >= (most - numbers.len()) as u64 {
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
