//! Reads a failed container's log: which lines say why, and whether it could not reach another program.

use std::{net::Ipv4Addr, sync::LazyLock};

use regex::Regex;

/// How many lines a finding quotes.
const QUOTED: usize = 3;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
/// The words with which programs give up.
static FATAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(fatal|panic|emerg|critical|caused by)\b|^F\d{4} |flag provided but not defined|unknown (flag|option|command|directive)|(unrecognized|invalid|illegal) option",
    )
});
/// The words with which programs tell of an error, which may or may not be their last.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)error|exception|^E\d{4} |\b(err|failed|failure|cannot|can't|could not|unable|invalid|denied|forbidden|refused|not found|no such|missing|required|must|not set|unsupported|incompatible|bad)\b",
    )
});
/// A line whose program goes on after it.
static WARNING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bWARN(ING)?\b|\[warn\]|level"?[=:]"?warn"#));
/// A line that explains the one before it.
static DETAIL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(DETAIL|HINT):|^>>> "));
/// A line of a stack trace, or of a program's list of its flags.
static FILLER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^\s+(at |File "|/|-|\t|\.\.\. )|^goroutine \d|^[\w./*()\-]+\(.*\)$|^\s*$"#));
static NO_CONNECTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)connection (refused|timed out|reset)|(could not|couldn't|cannot|can't|failed to|unable to) (connect|resolve|translate host)|no such host|name or service not known|name resolution|host not found|unknown ?host|bad address|unreachable|no route to host|i/o timeout|getaddrinfo|ECONNREFUSED|ENOTFOUND|no response|is starting up",
    )
});
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b\d{1,3}(\.\d{1,3}){3}\b"));
/// A host's name under a top-level domain that is not also a common ending of source files.
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b[a-z0-9-]+\.(com|net|org|io|dev|cloud|ai|co|de|eu|uk|internal|corp|lan|test|example|invalid)([^\w.-]|\.?$)",
    )
});

/// The few lines of a log that best say why its program failed, in their order.
pub fn key_lines(log: &str) -> Vec<String> {
    let plain = COLOURS.replace_all(log, "");
    let lines = Vec::from_iter(plain.lines().filter(|line| !FILLER.is_match(line)).map(str::trim));
    let places = |words: &Regex| {
        Vec::from_iter(
            (0..lines.len()).filter(|place| words.is_match(lines[*place]) && !WARNING.is_match(lines[*place])),
        )
    };
    let mut picked = [&FATAL, &ERROR].into_iter().map(|words| places(words)).find(|found| !found.is_empty());
    if let Some(found) = &mut picked {
        let last = found[found.len() - 1];
        // A closing line such as `fatal error, exiting` leaves the reason to the error before it.
        let reason = last.checked_sub(1).filter(|before| places(&ERROR).contains(before));
        found.extend(reason);
        let is_detail = |place: &usize| DETAIL.is_match(lines[*place]);
        let rest = last + 1..lines.len();
        found.extend(rest.clone().take_while(is_detail));
        // A log that ends soon after its error may first name the place, and then explain it.
        found.extend(rest.clone().skip_while(|place| rest.len() > QUOTED || !is_detail(place)));
        found.sort_unstable();
        found.dedup();
    }
    let mut picked = Vec::from_iter(picked.unwrap_or((0..lines.len()).collect()).into_iter().map(|place| lines[place]));
    // A program that retries says the same again, at another time.
    picked.dedup_by_key(|line| line.replace(|letter: char| letter.is_ascii_digit(), ""));
    picked[picked.len().saturating_sub(QUOTED)..].iter().map(ToString::to_string).collect()
}

/// Whether the log's key lines tell of a connection that could not be made.
pub fn tells_of_failed_connection(log: &str) -> bool {
    key_lines(log).iter().any(|line| NO_CONNECTION.is_match(line))
}

/// Whether the log's key lines tell of a failed connection to a host that is no part of a kind cluster.
pub fn tells_of_outside_host(log: &str) -> bool {
    let is_outside = |address: Ipv4Addr| !matches!(address.octets(), [0 | 127, ..] | [10, 96 | 244, ..]);
    key_lines(log).iter().filter(|line| NO_CONNECTION.is_match(line)).any(|line| {
        HOST.is_match(line) || ADDRESS.find_iter(line).filter_map(|found| found.as_str().parse().ok()).any(is_outside)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_quoted_and_neither_the_start_nor_a_trace_nor_the_usage() {
        let postgres =
            "starting\nWARNING: could not read /x\n12:00 FATAL:  files are incompatible\n12:00 DETAIL:  made by 15\n";
        assert_eq!(key_lines(postgres), ["12:00 FATAL:  files are incompatible", "12:00 DETAIL:  made by 15"]);
        let usage = "flag provided but not defined: -x\nUsage of app:\n  -a\n    \tfails on error\n  -b\n    \tmust\n";
        assert_eq!(key_lines(usage), ["flag provided but not defined: -x"]);
        let panic = "up\n\x1b[31mpanic: no key\x1b[0m\n\ngoroutine 1 [running]:\nmain.onError()\n\t/src/error.go:3\n";
        assert_eq!(key_lines(panic), ["panic: no key"]);
        let redis = "Loading\n# Can't handle RDB format version 12\n# Fatal error loading the DB. Exiting.\n";
        assert_eq!(key_lines(redis)[0], "# Can't handle RDB format version 12");
        let settings = "*** FATAL CONFIG FILE ERROR ***\nReading the file, at line 5\n>>> 'save x'\nBad directive\n";
        assert_eq!(key_lines(settings), ["*** FATAL CONFIG FILE ERROR ***", ">>> 'save x'", "Bad directive"]);
        let query = "ERROR: no such function\nLINE 1: SELECT f()\n^\nHINT: Add a cast.\n";
        assert_eq!(key_lines(query), ["ERROR: no such function", "HINT: Add a cast."]);
        assert_eq!(key_lines("a\nb\nc\n1 waiting\n2 waiting\n"), ["b", "c", "1 waiting"]);
        assert_eq!(key_lines(""), [""; 0]);
    }

    #[test]
    fn only_a_public_name_or_a_foreign_address_is_outside() {
        for outside in
            ["lookup sts.amazonaws.com on 10.96.0.10:53: no such host", "dial 192.0.2.7:5432: connection refused"]
        {
            assert!(tells_of_outside_host(outside), "{outside}");
        }
        for inside in [
            "main.go:3 lookup db.shop.svc.cluster.local on 10.96.0.10:53: no such host",
            "java.net.ConnectException: Connection refused",
        ] {
            assert!(tells_of_failed_connection(inside) && !tells_of_outside_host(inside), "{inside}");
        }
        assert!(!tells_of_failed_connection("error: see https://example.com/help"));
    }
}
