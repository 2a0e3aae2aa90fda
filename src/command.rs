//! The little that the gateway reads of a statement: its first words, which say where it goes.

/// No statement of the gateway's own is longer, and no other needs more to be told apart.
const WORDS: usize = 6;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// The gateway answers it.
    Inspect(Inspection),
    Use,
    Set {
        key: String,
    },
    Reset {
        key: Option<String>,
    },
    /// SET with no value.
    ShowSettings {
        key: Option<String>,
    },
    /// It reads only the catalog.
    Browse,
    /// It leaves something in the session that lasts as long as the session does.
    MakeTemporary,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Inspection {
    ShowEngines,
    ShowSessions,
    ShowProcesses,
    ShowUsage,
    /// The words after KILL.
    Kill(Vec<String>),
}

impl Command {
    pub fn of(sql: &str) -> Self {
        let typed: Vec<_> = Words(sql).take(WORDS).collect();
        let lower: Vec<_> = typed.iter().map(|word| format!("{word:.100}").to_ascii_lowercase()).collect();
        let key = || typed.get(1).map(|key| key.trim_matches('`').trim_start_matches("hiveconf:").to_owned());
        match lower.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["show", "engines"] => Self::Inspect(Inspection::ShowEngines),
            ["show", "sessions"] => Self::Inspect(Inspection::ShowSessions),
            ["show", "processlist"] | ["show", "full", "processlist"] => Self::Inspect(Inspection::ShowProcesses),
            ["show", "usage", "resource", "groups"] => Self::Inspect(Inspection::ShowUsage),
            ["kill", ..] => Self::Inspect(Inspection::Kill(lower[1..].to_vec())),
            ["use", ..] | ["set", "catalog", _] if !lower.contains(&"=".into()) => Self::Use,
            ["set", _, "=", ..] => Self::Set { key: key().unwrap_or_default() },
            ["set", "time", "zone", ..] => Self::Set { key: "spark.sql.session.timeZone".into() },
            ["reset"] | ["reset", _] => Self::Reset { key: key() },
            ["set"] | ["set", _] => Self::ShowSettings { key: key() },
            ["show" | "describe" | "desc", ..] => Self::Browse,
            ["add" | "cache" | "declare", ..] => Self::MakeTemporary,
            ["create", ref rest @ ..] => {
                let kind = rest.iter().find(|word| !["or", "replace", "global"].contains(word));
                if matches!(kind, Some(&"temp" | &"temporary")) { Self::MakeTemporary } else { Self::Other }
            }
            _ => Self::Other,
        }
    }

    /// Whether any worker can run it in a moment.
    pub fn is_light(&self) -> bool {
        !matches!(self, Self::MakeTemporary | Self::Other)
    }

    /// The setting that it changes or shows.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Set { key } | Self::Reset { key: Some(key) } | Self::ShowSettings { key: Some(key) } => Some(key),
            _ => None,
        }
    }
}

/// Skips space, semicolons and comments. An equals sign is a word.
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let is_gap = |c: char| c.is_whitespace() || c == ';';
        let mut text = self.0.trim_start_matches(is_gap);
        while let Some((_, end)) = [("--", "\n"), ("/*", "*/")].iter().find(|(start, _)| text.starts_with(start)) {
            text = text[2..].split_once(end)?.1.trim_start_matches(is_gap);
        }
        let length = text.find(|c| is_gap(c) || c == '=').map_or(text.len(), |length| length.max(1));
        let word;
        (word, self.0) = text.split_at(length);
        Some(word).filter(|word| !word.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_told_by_its_first_words() {
        let assign = |key: &str| Command::Set { key: key.into() };
        for (sql, expected) in [
            ("/* dbt */ -- note\n Show  Engines ; -- done", Command::Inspect(Inspection::ShowEngines)),
            ("SHOW ENGINES LIKE 'x'", Command::Browse),
            ("set hiveconf:Skep.x=a=b", assign("Skep.x")),
            ("SET `k` = 1", assign("k")),
            ("RESET k;", Command::Reset { key: Some("k".into()) }),
            ("SET -v", Command::ShowSettings { key: Some("-v".into()) }),
            ("CREATE OR REPLACE GLOBAL TEMP VIEW v AS SELECT 1", Command::MakeTemporary),
            ("CREATE TABLE temp (a INT)", Command::Other),
            ("/* never closed KILL 1", Command::Other),
            ("é=é", Command::Other),
            ("", Command::Other),
        ] {
            assert_eq!(Command::of(sql), expected, "{sql}");
        }
    }
}
