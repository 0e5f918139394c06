//! The paths of routes, in which `{name}` stands for a segment, or for a part of one.

use percent_encoding::percent_decode_str;

fn segments(path: &str) -> Vec<String> {
    let decoded = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    path.trim_matches('/').split('/').map(decoded).collect()
}

/// The names and values of a route's parameters, if the path fits it.
pub fn route_parameters(route: &str, path: &str) -> Option<Vec<(String, String)>> {
    let (wanted, given) = (segments(route), segments(path));
    let mut found = Vec::new();
    for (mut wanted, mut given) in wanted.iter().zip(&given).map(|(a, b)| (a.as_str(), b.as_str()))
    {
        while let Some((before, rest)) = wanted.split_once('{')
            && let Some((name, after)) = rest.split_once('}')
        {
            given = given.strip_prefix(before)?;
            let end = match after.split_once('{') {
                Some((between, _)) => given.find(between)?,
                None => given.strip_suffix(after)?.len(),
            };
            if end == 0 {
                return None;
            }
            found.push((name.to_owned(), given[..end].to_owned()));
            (wanted, given) = (after, &given[end..]);
        }
        if wanted != given {
            return None;
        }
    }
    (wanted.len() == given.len()).then_some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_a_segment_or_a_part_of_one() {
        for (route, path, expected) in [
            ("/orders/{id}", "/orders/a%2Fb/", Some("a/b")),
            ("/calls/{sid}.json", "/calls/CA1.2.json", Some("CA1.2")),
            ("/{base}...{head}", "/v1...v2", Some("v1 v2")),
            ("/jobs/{id}:cancel", "/jobs/7", None),
            ("/orders/{id}", "/orders/7/items", None),
            ("/{kind}", "/", None),
            ("/", "/", Some("")),
        ] {
            let values = route_parameters(route, path)
                .map(|all| Vec::from_iter(all.into_iter().map(|(_, value)| value)).join(" "));
            assert_eq!(values.as_deref(), expected, "{route} {path}");
        }
    }
}
