//! Finds credentials in text of any format: YAML, JSON, INI, env, properties, TOML, XML, flags and URLs.
//!
//! Templates and half-finished files parse as nothing, and a replacement must keep a file's layout, so this looks only
//! at what stands on either side of each `:`, `=` and `>`.

use std::ops::Range;

use super::credentials::{is_credential, is_distinctive, is_literal};
use crate::credential_names::names_a_credential;

const BLANK: [char; 2] = [' ', '\t'];

/// A credential that stands within a text.
pub(super) struct WrittenCredential<'a> {
    pub key: &'a str,
    /// The credential, without its quotes.
    pub span: Range<usize>,
    /// Prose looks the same, as in `data.password: Required value`.
    pub may_be_prose: bool,
}

/// The credentials in a text, in order and with none within another.
pub(super) fn credentials(text: &str) -> Vec<WrittenCredential<'_>> {
    let mut found: Vec<WrittenCredential> = Vec::new();
    // What the last `name` said, if that was a credential's: the next `value` is one.
    let mut named = None;
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        if !matches!(byte, b':' | b'=' | b'>' | b'{' | b'-' | b'@' | b' ') || at < done {
            continue;
        }
        let rest = &text[at..];
        let written = match byte {
            b'{' => {
                if rest.starts_with("{{") && !rest[2..].trim_start_matches(['-', ' ']).starts_with("/*") {
                    done = rest.find("}}").map_or(done, |end| at + end);
                }
                None
            }
            b'-' => private_key(text, at),
            b'@' => go_dsn(text, at),
            b' ' => directive(text, at),
            b':' if rest.starts_with("://") => user_info(text, at),
            _ => assignment(text, at, &mut named),
        };
        if let Some(written) = written.filter(|one| one.span.start >= found.last().map_or(0, |last| last.span.end)) {
            done = written.span.end;
            found.push(written);
        }
    }
    found
}

/// `text` with what `change` gives for each credential in it.
pub(super) fn replace(text: &str, mut change: impl FnMut(&WrittenCredential, &str) -> Option<String>) -> String {
    let mut replaced = String::new();
    let mut done = 0;
    for written in credentials(text) {
        if let Some(new) = change(&written, &text[written.span.clone()]) {
            replaced += &text[done..written.span.start];
            replaced += &new;
            done = written.span.end;
        }
    }
    replaced + &text[done..]
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// Where `part`, a slice of `text`, stands in it.
fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}

fn until(text: &str, ends: impl Fn(char) -> bool) -> &str {
    &text[..text.find(ends).unwrap_or(text.len())]
}

fn line(text: &str) -> &str {
    until(text, |c| c == '\n' || c == '\r')
}

/// The text before the key that ends `text`, and that key.
fn last_key(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(is_key_char).len())
}

/// Whether only indentation, a list's dash, a comment sign or `export` stands between `before` and the start of its
/// line.
fn starts_line(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t', '-', '#', ';', '"', '\'']).trim_end_matches("export");
    let before = before.trim_end_matches([' ', '\t', '#', '\u{feff}']);
    before.is_empty() || before.ends_with('\n')
}

/// The credential after the `:`, `=` or `>` at `at`. `named` carries a credential's `name` on to its `value`.
fn assignment<'a>(text: &'a str, at: usize, named: &mut Option<&'a str>) -> Option<WrittenCredential<'a>> {
    let sign = text.as_bytes()[at];
    let rest = &text[at + 1..];
    let (before, own) = last_key(text[..at].trim_end_matches(BLANK).trim_end_matches(['"', '\'', '\\']));
    let in_query = before.ends_with(['?', '&']) && sign == b'=';
    let is_signature = in_query && ["key", "sig", "signature", "auth"].contains(&own);
    let is_pair = ["name", "key", "value", "auth"].contains(&own);
    if !(is_pair || is_signature || names_a_credential(own)) || before.ends_with('$') || rest.starts_with('=') {
        return None;
    }
    let given = rest.trim_start_matches(BLANK);
    let on_own_line = starts_line(before) && !own.starts_with("--");
    let (value, may_be_prose) = match (sign, quoted(given)) {
        (b'>', _) if before.ends_with('<') => (element(rest)?, false),
        (b'>', _) => return None,
        (_, Some(value)) => (value, false),
        (b':', _) if on_own_line && given.starts_with(['|', '>']) => (block(before, given)?, true),
        (b':', _) if given.starts_with(['{', '[', '*', '&', '!']) => return None,
        (b':', _) if on_own_line && (given.len() < rest.len() || text.contains('\n')) => (plain(before, given)?, true),
        (b':', _) if before.trim_end().ends_with(['{', ',']) && given.len() < rest.len() => {
            (until(given, |c| ",}\n".contains(c)).trim_end(), true)
        }
        (b':', _) => return None,
        _ if on_own_line && !line(given).trim_end_matches('=').contains('=') => (plain(before, given)?, false),
        _ if given.len() < rest.len() && !text[..at].ends_with(BLANK) => return None,
        _ => (until(given, |c| c.is_whitespace() || "\"'`&;,<>\\".contains(c)), false),
    };
    let key = match own {
        _ if is_signature => "password",
        "name" | "key" => {
            *named = names_a_credential(value).then_some(value);
            return None;
        }
        "value" => named.take().filter(|name| at < span(text, name).end + 80)?,
        _ => own,
    };
    let is_quoted = text[..span(text, value).start].ends_with(['"', '\'']);
    (is_credential(key, value) && !is_code(value, is_quoted)).then(|| WrittenCredential {
        key,
        span: span(text, value),
        may_be_prose,
    })
}

/// What stands between the quotes that `text` starts with, if it starts with any.
fn quoted(text: &str) -> Option<&str> {
    let quote = ["\"\"\"", "'''", "\\\"", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))?;
    let rest = &text[quote.len()..];
    let is_escaped = |end: usize| quote == "\"" && (end - rest[..end].trim_end_matches('\\').len()) % 2 == 1;
    let is_doubled = |end: usize| quote == "'" && (rest[end + 1..].starts_with('\'') || rest[..end].ends_with('\''));
    let end = rest.match_indices(quote).map(|(end, _)| end).find(|end| !is_escaped(*end) && !is_doubled(*end));
    let value = &rest[..end.unwrap_or(0)];
    // Otherwise this quote closes a string that the key stands in.
    let opens = quote.len() == 3 || value.starts_with("-----") || !(value.contains('\n') || value.starts_with(' '));
    Some(if opens { value } else { &rest[..0] })
}

/// The rest of the line, without a comment.
fn plain<'a>(before: &str, rest: &'a str) -> Option<&'a str> {
    let value = line(rest).split(" #").next()?.trim_end_matches([' ', '\t', '\\']);
    let is_comment = before.trim_end_matches([' ', '\t', '-']).ends_with(['#', ';']);
    let value = if before.ends_with(['"', '\'']) { until(value, |c| c == '"' || c == '\'') } else { value };
    (!(value.starts_with("# ") || is_comment && value.contains(' '))).then_some(value)
}

/// The lines of a YAML block scalar.
fn block<'a>(before: &str, rest: &'a str) -> Option<&'a str> {
    let indent = before.len() - before.rfind('\n').map_or(0, |end| end + 1);
    let body = rest.split_once('\n')?.1;
    let is_inside = |line: &&str| line.len() - line.trim_start_matches(' ').len() > indent;
    Some(body[..body.split_inclusive('\n').take_while(is_inside).map(str::len).sum()].trim())
}

/// The text of an XML element whose opening tag has just ended.
fn element(rest: &str) -> Option<&str> {
    match rest.trim_start().strip_prefix("<![CDATA[") {
        Some(data) => Some(data.split_once("]]>")?.0),
        None => rest.split_once('<').filter(|(_, end)| end.starts_with('/')).map(|(value, _)| value.trim()),
    }
}

/// Whether a value is a variable, a call, a format verb or a path, which only says where a secret is.
fn is_code(value: &str, is_quoted: bool) -> bool {
    let is_name = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    let is_path = value.starts_with(['/', '.']) && value.chars().all(|c| c == '/' || is_key_char(c));
    let is_member = value.contains('.') && is_name(value) && names_a_credential(value);
    let is_call = value.split_once(['(', '[']).is_some_and(|(name, rest)| {
        is_name(name) && (rest.is_empty() || rest.trim_end_matches([',', ';']).ends_with([')', ']']))
    });
    value.strip_prefix('$').is_some_and(|rest| is_name(rest) || rest.starts_with(['(', '{']))
        || ["%s", "%v", "<secret:", ".Values."].iter().any(|start| value.starts_with(start))
        || value.contains("{{")
        || (is_path && !value.contains(char::is_uppercase))
        || (!is_quoted && (is_member || is_call))
}

/// The credential in `--password VALUE`, or in a line of just a key and a value, as in `requirepass VALUE`.
fn directive(text: &str, at: usize) -> Option<WrittenCredential<'_>> {
    let (before, key) = last_key(&text[..at]);
    let is_flag = key.starts_with("--");
    let is_first = || before.trim_end_matches(BLANK).is_empty() || before.trim_end_matches(BLANK).ends_with('\n');
    if key.is_empty() || !(is_flag || is_first()) || !names_a_credential(key) {
        return None;
    }
    let rest = line(&text[at..]).trim();
    let word = until(rest, |c| c.is_whitespace() || "\"'`".contains(c));
    let value = quoted(rest).unwrap_or(word);
    let fits = if is_flag { !value.starts_with('-') } else { word == rest && is_distinctive(word) };
    (fits && !value.starts_with(['=', ':', '<']) && is_literal(value) && !is_code(value, false))
        .then(|| WrittenCredential { key, span: span(text, value), may_be_prose: true })
}

fn password<'a>(text: &str, value: &str) -> Option<WrittenCredential<'a>> {
    (is_literal(value) && !is_code(value, true)).then(|| WrittenCredential {
        key: "password",
        span: span(text, value),
        may_be_prose: false,
    })
}

/// The password in the URL whose `://` is at `at`. People leave a `#` in a password unescaped, so one ends the
/// authority only after a web address's host or port.
fn user_info(text: &str, at: usize) -> Option<WrittenCredential<'_>> {
    let is_web = text[..at].ends_with("http") || text[..at].ends_with("https");
    let mut authority = until(&text[at + 3..], |c| c.is_whitespace() || c == '/' || c == '"');
    if let Some((before, _)) = authority.split_once(['#', '?'])
        && (before.contains('@')
            || (is_web && before.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())))
    {
        authority = before;
    }
    let user = authority.rsplit_once('@')?.0;
    // A token may stand in the user's place.
    let token = (is_web && is_distinctive(user)).then_some(user);
    password(text, user.split_once(':').map(|(_, password)| password).or(token)?)
}

/// The password in `user:password@tcp(host)/database`.
fn go_dsn(text: &str, at: usize) -> Option<WrittenCredential<'_>> {
    text[at..].strip_prefix("@tcp(")?;
    let login = text[..at].rsplit(|c: char| c.is_whitespace() || "\"'=".contains(c)).next()?;
    password(text, login.split_once(':')?.1)
}

/// What stands between the first and the last line of a key in PEM.
fn private_key(text: &str, at: usize) -> Option<WrittenCredential<'_>> {
    let (label, rest) = text[at..].strip_prefix("-----BEGIN ")?.split_once("-----")?;
    let body = rest.split_once("-----END ").filter(|_| label.contains("PRIVATE KEY"))?.0;
    password(text, body.trim().trim_start_matches("\\n").trim_end_matches("\\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(text: &str) -> String {
        replace(text, |_, _| Some("X".into()))
    }

    #[test]
    fn a_credential_is_found_in_every_format() {
        let forms = [
            "[db]\r\npassword = X\r\nuser = me\r\n",
            "export DB_PASSWORD=X\nA=b",
            "\u{feff}db.password:X\n",
            r#"{"db":{"password":"X","user":"me"},"env":[{"name":"API_TOKEN","value":"X"}]}"#,
            r#"msg="{\"token\":\"X\"}""#,
            "token = '''X'''\nauth = { password = \"X\" }",
            r#"<db password="X"><apiKey>X</apiKey><token><![CDATA[X]]></token><p name="db.password" value="X"/></db>"#,
            "<name>fs.secret.key</name>\n<value>X</value>",
            "- name: DB_PASS\n  value: X # kept\n- name: MODE\n  value: fast\n",
            "a: {password: X, b: c}\nprivateKey: |\n  X\nnext: 1\n# token: X\n",
            "amqp://u:X@a,amqp://u:X@b https://X@git/x u:X@tcp(db)/x",
            "jdbc:pg://db/x?user=u&password=X&sig=X&ssl=true Server=db;Pwd=X;",
            "run --token=X --password X --port 1\nrequirepass X\n",
            "-----BEGIN EC PRIVATE KEY-----\nX\n-----END EC PRIVATE KEY-----\n",
        ];
        for form in forms {
            let text = form.replace("X", "s3same-ü!");
            assert_eq!(hidden(&text), form);
        }
        assert_eq!(hidden("password = two words\npg://me:12#4@db"), "password = X\npg://me:X@db");
        assert_eq!(hidden(r#"{"token": "a\"b\\", "c": 'd'}"#), r#"{"token": "X", "c": 'd'}"#);
    }

    #[test]
    fn code_addresses_and_switches_are_none() {
        let texts = [
            "{{ $secret = b64dec .x }}\npassword: {{ .Values.password }}\ntoken: \"{{ .a }}\"\n--pass=/run/pw1\n",
            "https://host:8443#minio@5.4.0 ssh://git@host/x pg://u:{{ .p }}@db pg://u:$(PASSWORD)@db",
            "automountServiceAccountToken: false\nsecret:\n  secretName: a\nexistingSecret: b\nimage: a/secret:1.0\n",
            "PASSWORD=$1\ntoken = args.token\nsecret = read(\"x\")\nif token == other\nproxy_pass http://a;\n",
            "# password: the one that you chose\n\"password\": {\"type\": \"string\"}\ntoken: *shared\n",
        ];
        texts.into_iter().for_each(|text| assert_eq!(hidden(text), text));
    }
}
