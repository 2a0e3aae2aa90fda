//! A decimal number of any scale, through which every cast and rounding that must be exact goes.
//!
//! Most numbers have fewer than 19 digits. Each operation inlines a way for those, and calls out for the rest.

use std::fmt::{self, LowerExp};

use arrow::datatypes::{ArrowNativeTypeOp, i256};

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
#[inline]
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

#[inline]
fn wide_power_of_ten(exponent: i32) -> Option<i256> {
    power_of_ten(exponent).map(i256::from_i128).or_else(|| i256::from(10).checked_pow(exponent as u32))
}

/// The powers that a DOUBLE holds exactly, as far as 64 bits hold them too.
#[inline]
fn float_power_of_ten(exponent: i32) -> Option<f64> {
    i64::try_from(power_of_ten(exponent)?).ok().map(|power| power as f64)
}

#[inline]
fn narrow(number: i256) -> Option<i64> {
    i64::try_from(number.to_i128()?).ok()
}

/// `digits * 10^places`
#[inline(always)]
fn shifted(digits: i256, places: i32) -> Option<i256> {
    let unit = wide_power_of_ten(places)?;
    match narrow(digits).zip(narrow(unit)) {
        Some((digits, unit)) => Some(i256::from_i128(i128::from(digits) * i128::from(unit))),
        None => digits.checked_mul(unit),
    }
}

impl Exact {
    #[inline]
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

    /// The same, with no more than `scale` places.
    #[inline]
    pub fn of_rounded_float(value: f64, scale: i32, rounding: Rounding) -> Option<Self> {
        if matches!(rounding, Rounding::HalfUp | Rounding::HalfEven)
            && let Some(unit) = float_power_of_ten(scale)
        {
            // This is within two roundings of what the digits give, so they decide only near a half.
            let scaled = value.abs() * unit;
            let (whole, margin) = (scaled as i64, scaled * 4.0 * f64::EPSILON);
            let past_half = scaled - whole as f64 - 0.5;
            if margin < 0.5 && past_half.abs() > margin {
                let nearest = whole + i64::from(past_half > 0.0);
                return Some(Self::new(if value < 0.0 { -nearest } else { nearest }, scale));
            }
        }
        Self::of_float(value).map(|digits| digits.round(scale, rounding))
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        // Both are then exact, and so is their quotient's rounding.
        match (narrow(self.digits).filter(|digits| digits.unsigned_abs() < 1 << 53), float_power_of_ten(self.scale)) {
            (Some(digits), Some(unit)) => digits as f64 / unit,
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
    #[inline(always)]
    pub fn round(self, scale: i32, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return self;
        }
        let unit = wide_power_of_ten(self.scale.saturating_sub(scale)).unwrap_or(i256::MAX);
        Self { digits: divide(self.digits, unit, rounding), scale }
    }

    /// The digits at exactly `scale` places.
    #[inline(always)]
    pub fn rescale(self, scale: i32, rounding: Rounding) -> Option<i256> {
        match self.round(scale, rounding) {
            rounded if rounded.scale == scale || rounded.digits == i256::ZERO => Some(rounded.digits),
            rounded => shifted(rounded.digits, scale - rounded.scale),
        }
    }

    /// The digits of a `DECIMAL(precision, scale)`, if it fits one.
    #[inline(always)]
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
    #[inline(always)]
    pub fn align(self, other: Self) -> Option<(i256, i256, i32)> {
        let scale = self.scale.max(other.scale);
        Some((self.rescale(scale, Rounding::Down)?, other.rescale(scale, Rounding::Down)?, scale))
    }

    /// With the sign of `self`. `None` for a zero divisor.
    #[inline(always)]
    pub fn remainder(self, divisor: Self) -> Option<Self> {
        let (dividend, divisor, scale) = self.align(divisor)?;
        let quick = narrow(dividend).zip(narrow(divisor)).and_then(|(dividend, divisor)| dividend.checked_rem(divisor));
        Some(Self { digits: quick.map(i256::from).or_else(|| dividend.checked_rem(divisor))?, scale })
    }

    /// Rounded half up to `scale` places. `None` for a zero divisor or a quotient that no decimal holds.
    #[inline(always)]
    pub fn divide(self, divisor: Self, scale: i32) -> Option<Self> {
        let shift = scale + divisor.scale - self.scale;
        let (dividend, divisor) = (shifted(self.digits, shift.max(0))?, shifted(divisor.digits, (-shift).max(0))?);
        (divisor != i256::ZERO).then(|| Self { digits: divide(dividend, divisor, Rounding::HalfUp), scale })
    }
}

#[inline(always)]
fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> i256 {
    match narrow(dividend).zip(narrow(divisor)) {
        Some((dividend, divisor)) if dividend.min(divisor) > i64::MIN => quotient(dividend, divisor, rounding).into(),
        _ => divide_wide(dividend, divisor, rounding),
    }
}

fn divide_wide(dividend: i256, divisor: i256, rounding: Rounding) -> i256 {
    match dividend.to_i128().zip(divisor.to_i128()) {
        Some((dividend, divisor)) if dividend.min(divisor) > i128::MIN => {
            i256::from_i128(quotient(dividend, divisor, rounding))
        }
        _ => quotient(dividend, divisor, rounding),
    }
}

/// Neither number may be the least of its type.
#[inline(always)]
fn quotient<T: ArrowNativeTypeOp>(dividend: T, divisor: T, rounding: Rounding) -> T {
    let size = |number: T| if number < T::ZERO { number.neg_wrapping() } else { number };
    let (quotient, rest) = (dividend.div_wrapping(divisor), size(dividend.mod_wrapping(divisor)));
    let (is_negative, lack) = ((dividend < T::ZERO) != (divisor < T::ZERO), size(divisor).sub_wrapping(rest));
    let goes_outward = match rounding {
        Rounding::HalfUp => rest >= lack,
        Rounding::HalfEven => rest > lack || (rest == lack && !quotient.mod_wrapping(T::usize_as(2)).is_zero()),
        Rounding::Floor => !rest.is_zero() && is_negative,
        Rounding::Ceiling => !rest.is_zero() && !is_negative,
        Rounding::Down => false,
    };
    let step = T::usize_as(goes_outward.into());
    if is_negative { quotient.sub_wrapping(step) } else { quotient.add_wrapping(step) }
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

#[cfg(test)]
mod tests {
    use super::*;

    const ROUNDINGS: [Rounding; 5] =
        [Rounding::HalfUp, Rounding::HalfEven, Rounding::Floor, Rounding::Ceiling, Rounding::Down];

    #[test]
    fn a_quotient_is_the_same_at_every_width() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = || [i64::MIN, i64::MAX, random.i64(..) >> random.u32(..64)][random.usize(..10).min(2)];
        for _ in 0..20_000 {
            let (dividend, divisor) = (i256::from(number()), i256::from(number()));
            for rounding in ROUNDINGS.into_iter().filter(|_| divisor != i256::ZERO) {
                let narrow = divide(dividend, divisor, rounding);
                for bits in [40, 130] {
                    assert_eq!(divide(dividend << bits, divisor << bits, rounding), narrow, "{dividend} / {divisor}");
                }
            }
        }
    }

    #[test]
    fn a_float_is_rounded_by_its_digits() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let scale = random.i32(-1..20);
            // A half at that scale, or a float close to it.
            let half: f64 = format!("{}5e{}", random.i64(..) >> random.u32(..64), -scale - 1).parse().unwrap();
            let value = f64::from_bits(half.to_bits().wrapping_add_signed(random.i64(..) >> random.u32(20..64)));
            for rounding in ROUNDINGS {
                let digits = |number: Option<Exact>| number.unwrap().rescale(scale, rounding);
                let quick = Exact::of_rounded_float(value, scale, rounding);
                assert_eq!(digits(quick), digits(Exact::of_float(value)), "{value} to {scale} places");
            }
        }
        assert!([f64::NAN, f64::INFINITY].iter().all(|x| Exact::of_rounded_float(*x, 2, Rounding::HalfUp).is_none()));
    }
}
