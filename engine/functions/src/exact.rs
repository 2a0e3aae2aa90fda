//! A decimal number of any scale, through which every cast and rounding that must be exact goes.

use std::fmt::{self, LowerExp};

use arrow::datatypes::i256;

/// `digits / 10^scale`
#[derive(Debug, Clone, Copy)]
pub struct Exact {
    pub digits: i256,
    pub scale: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

/// `10^exponent`, up to 38.
pub fn power_of_ten(exponent: i32) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS.get(exponent as usize).copied()
}

fn wide_power_of_ten(exponent: i32) -> Option<i256> {
    power_of_ten(exponent).map(i256::from_i128).or_else(|| i256::from(10).checked_pow(exponent as u32))
}

impl Exact {
    pub fn new(digits: impl Into<i128>, scale: i32) -> Self {
        Self { digits: i256::from_i128(digits.into()), scale }
    }

    /// Reads `-12.5` or `1.25e-3`. Digits beyond the seventieth are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let (mut digits, mut count) = (i256::ZERO, 0);
        let mut scale = (fraction.len() as i64) - i64::from(exponent.parse::<i32>().ok()?);
        for digit in whole.chars().chain(fraction.chars()) {
            let digit = digit.to_digit(10)?;
            count += usize::from(count > 0 || digit > 0);
            if count > 70 {
                scale -= 1;
            } else {
                digits = digits * i256::from(10) + i256::from(digit as i32);
            }
        }
        let digits = if number.starts_with('-') { -digits } else { digits };
        let scale = scale.clamp(-1_000_000, 1_000_000) as i32;
        (whole.len() + fraction.len() > 0).then_some(Self { digits, scale })
    }

    /// The shortest digits that read back as the float, which is what Java rounds. NaN and infinity have none.
    pub fn of_float(value: impl LowerExp) -> Option<Self> {
        Self::parse(&format!("{value:e}"))
    }

    pub fn to_f64(self) -> f64 {
        // Both are then exact, and so is their quotient's rounding.
        match (self.digits.to_i128().filter(|digits| digits.unsigned_abs() < 1 << 53), power_of_ten(self.scale)) {
            (Some(digits), Some(unit)) if self.scale <= 22 => digits as i64 as f64 / unit as f64,
            _ => self.scientific().parse().unwrap_or(f64::NAN),
        }
    }

    pub fn to_f32(self) -> f32 {
        self.scientific().parse().unwrap_or(f32::NAN)
    }

    fn scientific(self) -> String {
        format!("{}e{}", self.digits, -self.scale)
    }

    /// How many digits it has.
    pub fn precision(self) -> i32 {
        self.digits.wrapping_abs().to_string().len() as i32
    }

    /// With no more than `scale` places.
    pub fn round(self, scale: i32, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return self;
        }
        let unit = wide_power_of_ten(self.scale.saturating_sub(scale)).unwrap_or(i256::MAX);
        Self { digits: divide(self.digits, unit, rounding), scale }
    }

    /// The digits at exactly `scale` places.
    pub fn rescale(self, scale: i32, rounding: Rounding) -> Option<i256> {
        match self.round(scale, rounding) {
            rounded if rounded.scale == scale || rounded.digits == i256::ZERO => Some(rounded.digits),
            rounded => rounded.digits.checked_mul(wide_power_of_ten(scale - rounded.scale)?),
        }
    }

    /// The digits of a `DECIMAL(precision, scale)`, if it fits one.
    pub fn to_decimal(self, precision: i32, scale: i32) -> Option<i128> {
        let (digits, limit) = (self.rescale(scale, Rounding::HalfUp)?.to_i128()?, power_of_ten(precision)?);
        (-limit < digits && digits < limit).then_some(digits)
    }

    /// The value, if it has no fraction and a LARGEINT holds it.
    pub fn to_whole(self) -> Option<i128> {
        let floor = self.rescale(0, Rounding::Floor)?;
        floor.to_i128().filter(|_| self.rescale(0, Rounding::Ceiling) == Some(floor))
    }

    /// Both numbers' digits at one scale, and that scale.
    pub fn align(self, other: Self) -> Option<(i256, i256, i32)> {
        let scale = self.scale.max(other.scale);
        Some((self.rescale(scale, Rounding::Down)?, other.rescale(scale, Rounding::Down)?, scale))
    }

    /// Rounded half up to `scale` places. `None` for a zero divisor or a quotient that no decimal holds.
    pub fn divide(self, divisor: Self, scale: i32) -> Option<Self> {
        let shift = scale + divisor.scale - self.scale;
        let dividend = self.digits.checked_mul(wide_power_of_ten(shift.max(0))?)?;
        let divisor = divisor.digits.checked_mul(wide_power_of_ten((-shift).max(0))?)?;
        (divisor != i256::ZERO).then(|| Self { digits: divide(dividend, divisor, Rounding::HalfUp), scale })
    }
}

fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> i256 {
    let (quotient, remainder) = match dividend.to_i128().zip(divisor.to_i128()) {
        Some((dividend, divisor)) if dividend != i128::MIN => {
            (i256::from_i128(dividend / divisor), i256::from_i128(dividend % divisor))
        }
        _ => (dividend / divisor, dividend % divisor),
    };
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let to_half = remainder.wrapping_abs().cmp(&(divisor.wrapping_abs() - remainder.wrapping_abs()));
    let goes_outward = remainder != i256::ZERO
        && match rounding {
            Rounding::HalfUp => to_half.is_ge(),
            Rounding::HalfEven => to_half.is_gt() || (to_half.is_eq() && quotient.as_i128() & 1 == 1),
            Rounding::Floor => is_negative,
            Rounding::Ceiling => !is_negative,
            Rounding::Down => false,
        };
    quotient + i256::from(i32::from(goes_outward) * if is_negative { -1 } else { 1 })
}

/// With no exponent. A precision pads the fraction with zeros; it does not round.
impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let places = (self.scale.max(0) as usize).max(f.precision().unwrap_or(0));
        let zeros = if self.digits == i256::ZERO { 0 } else { (places as i32 - self.scale) as usize };
        let digits = format!("{}{}", self.digits.wrapping_abs(), "0".repeat(zeros));
        let digits = format!("{}{digits}", "0".repeat((places + 1).saturating_sub(digits.len())));
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let (sign, point) = (if self.digits.is_negative() { "-" } else { "" }, if places > 0 { "." } else { "" });
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
