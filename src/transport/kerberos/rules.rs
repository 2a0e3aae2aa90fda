//! Hadoop's `auth_to_local` rules, which turn a principal into a user's name.

use std::str::FromStr;

use regex::{Captures, Regex};

const GRAMMAR: &str = r"(?x) ^ (?:
        DEFAULT
      | RULE: \[ (?<count>[0-9]+) : (?<format>[^\]]*) \]
        (?: \( (?<filter>[^)]*) \) )?
        (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<everywhere>g)? )?
    ) /? (?<lower>L)? \s*";

/// The first that applies decides.
#[derive(Debug, Clone)]
pub struct Rules(Vec<Rule>);

#[derive(Debug, Clone)]
struct Rule {
    /// `None` is DEFAULT: the first component of any principal of the service's own realm.
    pattern: Option<Pattern>,
    lowers_case: bool,
}

#[derive(Debug, Clone)]
struct Pattern {
    /// Of the components before the realm.
    count: usize,
    format: Vec<Piece>,
    filter: Option<Regex>,
    substitution: Option<Substitution>,
}

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    /// 0 is the realm.
    Part(usize),
}

#[derive(Debug, Clone)]
struct Substitution {
    from: Regex,
    to: String,
    is_everywhere: bool,
}

impl Rules {
    pub fn user_of(&self, principal: &str, own_realm: &str) -> Result<String, String> {
        let unmapped = || format!("no rule in kerberos.auth_to_local gives {principal} a user's name");
        // A backslash hides a separator, with which one name could pass for another.
        let (name, realm) = principal.split_once('@').filter(|_| !principal.contains('\\')).ok_or_else(unmapped)?;
        let parts: Vec<_> = [realm].into_iter().chain(name.split('/')).collect();
        let user = self.0.iter().find_map(|rule| {
            let user = match &rule.pattern {
                Some(pattern) => pattern.apply(&parts)?,
                None => parts.get(1).filter(|_| realm == own_realm)?.to_string(),
            };
            Some(if rule.lowers_case { user.to_lowercase() } else { user })
        });
        user.filter(|user| !user.is_empty() && !user.contains(['/', '@'])).ok_or_else(unmapped)
    }
}

impl Pattern {
    fn apply(&self, parts: &[&str]) -> Option<String> {
        if parts.len() - 1 != self.count {
            return None;
        }
        let pieces = self.format.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Part(index) => parts[*index],
        });
        let name: String = pieces.collect();
        self.filter.as_ref().is_none_or(|filter| filter.is_match(&name)).then(|| match &self.substitution {
            Some(Substitution { from, to, is_everywhere: true }) => from.replace_all(&name, to).into_owned(),
            Some(Substitution { from, to, is_everywhere: false }) => from.replace(&name, to).into_owned(),
            None => name,
        })
    }

    fn read(count: &str, rule: &Captures) -> Result<Self, String> {
        let count = count.parse().map_err(|_| format!("no principal has {count} components"))?;
        let text = |name| rule.name(name).map(|found| found.as_str());
        let substitution = text("from").zip(text("to")).map(|(from, to)| {
            let is_everywhere = text("everywhere").is_some();
            compile(from).map(|from| Substitution { from, to: replacement(to), is_everywhere })
        });
        Ok(Self {
            count,
            format: pieces(text("format").unwrap_or_default(), count)?,
            filter: text("filter").map(|filter| compile(&format!("^(?:{filter})$"))).transpose()?,
            substitution: substitution.transpose()?,
        })
    }
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (grammar, mut rest, mut rules) = (compile(GRAMMAR)?, text.trim(), Vec::new());
        while !rest.is_empty() {
            let rule = grammar
                .captures(rest)
                .ok_or_else(|| format!("expected DEFAULT or RULE:[n:format](regex)s/from/to/ at '{rest:.40}'"))?;
            let pattern = rule.name("count").map(|count| Pattern::read(count.as_str(), &rule)).transpose()?;
            rules.push(Rule { pattern, lowers_case: rule.name("lower").is_some() });
            rest = &rest[rule[0].len()..];
        }
        if rules.is_empty() { Err("it needs a rule, such as DEFAULT".into()) } else { Ok(Self(rules)) }
    }
}

fn pieces(format: &str, count: usize) -> Result<Vec<Piece>, String> {
    let mut runs = format.split('$');
    let mut pieces = vec![Piece::Text(runs.next().unwrap_or_default().into())];
    for run in runs {
        let (digits, text) = run.split_at(run.bytes().take_while(u8::is_ascii_digit).count());
        let index = digits.parse().ok().filter(|index| *index <= count);
        let index = index.ok_or_else(|| format!("in '{format}', each $ needs a number from 0 to {count}"))?;
        pieces.extend([Piece::Part(index), Piece::Text(text.into())]);
    }
    Ok(pieces)
}

/// From Java's spelling, in which `$1x` is the first group and an `x`, and a backslash quotes.
fn replacement(java: &str) -> String {
    let (mut ours, mut characters) = (String::new(), java.chars().peekable());
    while let Some(character) = characters.next() {
        if character == '$'
            && let Some(digit) = characters.next_if(char::is_ascii_digit)
        {
            ours += &format!("${{{digit}}}");
        } else {
            let literal = if character == '\\' { characters.next().unwrap_or(character) } else { character };
            ours += &literal.to_string().replace('$', "$$");
        }
    }
    ours
}

fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rules: &str, principal: &str, expected: Option<&str>) {
        let user = rules.parse::<Rules>().unwrap().user_of(principal, "HOME");
        assert_eq!(user.as_deref().ok(), expected, "{principal} by {rules}");
    }

    #[test]
    fn the_default_rule_takes_the_first_component_in_the_own_realm_only() {
        check("DEFAULT", "ann@HOME", Some("ann"));
        check("DEFAULT", "etl/host@HOME", Some("etl"));
        check("DEFAULT/L", "Ann@HOME", Some("ann"));
        check("DEFAULT", "ann@AWAY", None);
        check("DEFAULT", r"ann\@HOME@AWAY", None);
        check("DEFAULT", r"ann\/x@HOME", None);
    }

    #[test]
    fn the_first_rule_whose_count_and_whole_filter_match_decides() {
        let rules =
            "RULE:[2:$1/$2@$0](etl/.*@HOME)s/.*/loader/\n RULE:[1:$1@$0](.*@AWAY)s/@.*/_away/L RULE:[1:$1](ann)";
        check(rules, "etl/host@HOME", Some("loader"));
        check(rules, "Bob@AWAY", Some("bob_away"));
        check(rules, "Bob@AWAY.TOO", None);
        check(rules, "ann@HOME", Some("ann"));
        check(rules, "joann@HOME", None);
        check(rules, "ann/host@HOME", None);
    }

    #[test]
    fn substitutions_are_spelled_as_in_java() {
        check(r"RULE:[1:$1]s/\./_/", "a.b.c@HOME", Some("a_b.c"));
        check(r"RULE:[1:$1]s/\./_/g/L", "A.b.c@HOME", Some("a_b_c"));
        check(r"RULE:[1:$1]s/(.)(.*)/$2x$1\$/", "abc@HOME", Some("bcxa$"));
    }

    #[test]
    fn a_name_that_is_empty_or_still_has_a_realm_is_no_user() {
        check("RULE:[1:$1@$0] DEFAULT", "ann@HOME", None);
        check("RULE:[1:$1]s/.*//", "ann@HOME", None);
    }

    #[test]
    fn a_rule_that_cannot_work_is_refused() {
        for rules in ["", "DEFAULTS", "RULE:[1:$2]", "RULE:[1:$]", "RULE:[1:$1]([)", "RULE:[1:$1]s/a/b"] {
            assert!(rules.parse::<Rules>().is_err(), "{rules}");
        }
    }
}
