//! Numbers read and written by a format such as `$9,999.00S`.

use datafusion::common::{Result, exec_err, plan_datafusion_err, plan_err};
use regex::Regex;

use crate::call::Call;
use crate::exact::Rounding;
use crate::registry::{Definition, define};
use crate::types::{self, *};
use crate::{Exact, Typed};

pub const FUNCTIONS: &[Definition] = &[
    define(
        "to_number(text, format)",
        "The decimal in text that fits a format of 0, 9, comma, point, $, S, MI and PR.",
        |call| read(call, false),
    ),
    define("try_to_number(text, format)", "As to_number, but NULL for text that does not fit.", |call| {
        read(call, true)
    }),
    define(
        "to_char to_varchar(x, format)",
        "A number by a format of to_number, a time by a date pattern, or bytes as hex, base64 or utf-8.",
        write,
    ),
];

/// In upper case, with `,` for `G`, `.` for `D`, `M` for `MI` and `P` for `PR`.
struct Format {
    before: String,
    whole: String,
    /// `None` if there is no point.
    places: Option<usize>,
    after: String,
}

impl Format {
    fn new(text: &str) -> Result<Self> {
        let plain = text.to_uppercase().replace("MI", "M").replace("PR", "P").replace('G', ",").replace('D', ".");
        let shape = Regex::new(r"^([SM]?\$?)((?:[09]+(?:,[09]+)*)?)(\.[09]*|)(\$?[SMP]?)$").ok();
        let parts = shape.and_then(|shape| Some(shape.captures(&plain)?.extract().1));
        let format = parts.map(|[before, whole, fraction, after]| Self {
            before: before.into(),
            whole: whole.into(),
            places: fraction.len().checked_sub(1),
            after: after.into(),
        });
        let format = format.filter(|format| (1..=MAX_PRECISION).contains(&format.digits().0));
        format.ok_or_else(|| plan_datafusion_err!("'{text:.100}' is not a number format"))
    }

    fn digits(&self) -> (i32, i32) {
        let scale = self.places.unwrap_or(0) as i32;
        (self.whole.replace(',', "").len() as i32 + scale, scale)
    }

    fn reader(&self) -> Result<Regex> {
        let marks = |marks: &str| -> String {
            let mark = |mark| match mark {
                'S' => r"[+-]?\s*",
                'M' => r"-?\s*",
                '$' => r"\$\s*",
                _ => r">?\s*",
            };
            marks.chars().map(mark).collect()
        };
        let open = if self.after.ends_with('P') { r"<?\s*" } else { "" };
        let fraction = self.places.map_or("()".into(), |places| format!(r"(\.[0-9]{{0,{places}}}|)"));
        let pattern = format!(r"^\s*{open}{}([0-9,]*){fraction}\s*{}$", marks(&self.before), marks(&self.after));
        Regex::new(&pattern).map_err(|cause| plan_datafusion_err!("{cause}"))
    }

    fn read(&self, reader: &Regex, text: &str) -> Option<Exact> {
        let [whole, fraction] = reader.captures(text)?.extract().1;
        // Each group must be as long as the format's, but the first may be shorter unless that begins with a zero.
        let fits = whole
            .bytes()
            .rev()
            .zip(self.whole.bytes().rev())
            .all(|(given, wanted)| (given == b',') == (wanted == b','));
        let least = if self.whole.starts_with('0') { self.whole.len() } else { 0 };
        let is_valid = fits && (least..=self.whole.len()).contains(&whole.len()) && !whole.starts_with(',');
        let sign = if text.contains(['-', '<']) { "-" } else { "" };
        Exact::parse(&format!("{sign}{}{fraction}", whole.replace(',', "")))
            .filter(|_| is_valid && text.contains('<') == text.contains('>'))
    }

    fn write(&self, number: Exact) -> String {
        let (is_negative, (precision, scale)) = (number.digits.is_negative(), self.digits());
        let size = Exact { digits: number.digits.wrapping_abs(), ..number };
        let is_whole = size.rescale(scale, Rounding::Floor) == size.rescale(scale, Rounding::Ceiling);
        let digits = match size.to_decimal(precision, scale).filter(|_| is_whole) {
            Some(0) => "0".repeat(scale as usize),
            Some(digits) => format!("{digits:0>0$}", scale as usize),
            None => "#".repeat(precision as usize),
        };
        let (units, places) = digits.split_at(digits.len() - scale as usize);
        let (mut units, mut whole) = (units.chars().collect::<Vec<_>>(), String::new());
        let fill = if self.whole.starts_with('0') { '0' } else { ' ' };
        for slot in self.whole.chars().rev() {
            let is_blank = units.is_empty() && fill == ' ';
            whole.insert(0, if slot == ',' && !is_blank { ',' } else { units.pop().unwrap_or(fill) });
        }
        let mark = |mark| match (mark, is_negative) {
            ('S' | 'M', true) => "-",
            ('S', false) => "+",
            ('M', false) => " ",
            ('P', true) => ">",
            ('P', false) => "  ",
            _ => "$",
        };
        let open = if is_negative && self.after.ends_with('P') { "<" } else { "" };
        let [before, after] = [&self.before, &self.after].map(|marks| marks.chars().map(mark).collect::<String>());
        let (blanks, whole) = whole.split_at(whole.len() - whole.trim_start().len());
        let point = if self.places.is_some() { "." } else { "" };
        let written = match before.contains('$') {
            true => format!("{open}{before}{blanks}{whole}{point}{places}{after}"),
            false => format!("{blanks}{open}{before}{whole}{point}{places}{after}"),
        };
        let written = written.replace(" .", "0.");
        if self.places == Some(0) { written.replace('.', "") + " " } else { written }
    }
}

fn read(mut call: Call, is_lenient: bool) -> Result<Typed> {
    let Some(written) = call.constant_text(1)? else { return Typed::null(&decimal(10, 0)) };
    let format = Format::new(&written)?;
    let ((precision, scale), reader) = (format.digits(), format.reader()?);
    rows!(call.keep(1).returning(decimal(precision, scale)); |text: &str| match format.read(&reader, text) {
        None if !is_lenient => exec_err!("'{text:.100}' does not fit the number format '{written}'"),
        number => Ok(number),
    })
}

fn write(mut call: Call) -> Result<Typed> {
    if is_datetime(call.type_of(0)) {
        return call.forward("date_format");
    }
    let Some(written) = call.constant_text(1)? else { return Typed::null(&STRING) };
    let mut call = call.keep(1);
    if *call.type_of(0) == BINARY {
        return match written.to_lowercase().as_str() {
            "utf-8" => call.forward("validate_utf8"),
            name @ ("hex" | "base64") => call.forward(name),
            _ => plan_err!("The format for bytes is hex, base64 or utf-8, not '{written:.100}'"),
        };
    }
    if *call.type_of(0) != LARGEINT {
        let (precision, scale) = types::digits(call.type_of(0)).unwrap_or((30, 15));
        call.coerce(0, &decimal(precision, scale))?;
    }
    let format = Format::new(&written)?;
    rows!(call; |number: Exact| format.write(number))
}
