//! The patterns of Go's `filepath.Match`, on which the ignore files of Helm and of Flux are built.

/// A parsed pattern.
pub(super) struct Glob(Vec<Token>);

/// One element of a pattern: `*`, a character, or a class such as `[a-z]` or `?`.
enum Token {
    Star,
    Literal(char),
    Class { negated: bool, ranges: Vec<(char, char)> },
}

impl Glob {
    /// Parses a pattern, or returns `None` for one that Go calls malformed.
    pub(super) fn parse(pattern: &str) -> Option<Self> {
        tokens(pattern).map(Self)
    }

    pub(super) fn matches(&self, text: &[char]) -> bool {
        // Most names are ruled out by their first or last letter, which spares a large repository the full comparison.
        let ends = [(self.0.first(), text.first()), (self.0.last(), text.last())];
        let differs = ends.iter().any(|end| matches!(end, (Some(Token::Literal(own)), letter) if Some(own) != *letter));
        !differs && matches(&self.0, text)
    }
}

fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let mut rest = pattern.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(next) = rest.next() {
        tokens.push(match next {
            '*' => Token::Star,
            '?' => Token::Class { negated: true, ranges: vec![('/', '/')] },
            '\\' => Token::Literal(rest.next()?),
            '[' => {
                let negated = rest.next_if_eq(&'^').is_some();
                let mut ranges = Vec::new();
                while ranges.is_empty() || rest.next_if_eq(&']').is_none() {
                    let low = class_member(&mut rest)?;
                    ranges.push((low, if rest.next_if_eq(&'-').is_some() { class_member(&mut rest)? } else { low }));
                }
                Token::Class { negated, ranges }
            }
            literal => Token::Literal(literal),
        });
    }
    Some(tokens)
}

/// Takes one character of a class such as `[a-z]`.
fn class_member(rest: &mut impl Iterator<Item = char>) -> Option<char> {
    match rest.next()? {
        '\\' => rest.next(),
        '-' | ']' => None,
        member => Some(member),
    }
}

/// Whether `pattern` matches all of `text`. It tracks every position that the pattern so far can reach, so many stars
/// cost no more than few.
fn matches(pattern: &[Token], text: &[char]) -> bool {
    let mut reached: Vec<bool> = (0..=text.len()).map(|position| position == 0).collect();
    for token in pattern {
        let mut next = vec![reached[0] && matches!(token, Token::Star)];
        for (position, letter) in text.iter().enumerate() {
            next.push(match token {
                Token::Star => reached[position + 1] || (next[position] && *letter != '/'),
                Token::Literal(literal) => reached[position] && literal == letter,
                Token::Class { negated, ranges } => {
                    reached[position] && ranges.iter().any(|(low, high)| (low..=high).contains(&letter)) != *negated
                }
            });
        }
        reached = next;
    }
    reached[text.len()]
}
