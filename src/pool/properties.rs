//! A Spark job's settings as a private file, since every account on the host can read a process's arguments.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The file is removed when it is dropped.
pub fn write(folder: &Path, spark_home: &Path, settings: &BTreeMap<&str, &str>) -> io::Result<NamedTempFile> {
    // With a file of its own, spark-submit leaves out the operator's. Of two equal keys, the later counts.
    let conf_dir = std::env::var_os("SPARK_CONF_DIR").map_or_else(|| spark_home.join("conf"), PathBuf::from);
    let mut text = match std::fs::read(conf_dir.join("spark-defaults.conf")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        defaults => defaults?,
    };
    text.extend(b"\n\n");
    for (key, value) in settings {
        writeln!(text, "{}={}", escaped(key), escaped(value))?;
    }
    let mut file = tempfile::Builder::new().prefix("job-").suffix(".properties").tempfile_in(folder)?;
    file.write_all(&text).map(|()| file)
}

/// For Java's `Properties`.
fn escaped(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_graphic() && !b"\\=:#!".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}
