//! Reads and checks the properties of a group.

use std::str::FromStr;

use bytesize::ByteSize;
use skep_dialect::groups::Properties;
use skep_dialect::suggestion;
use skep_metastore::groups::{Group, Groups};

use crate::error::{Error, Result};

/// StarRocks' weights go up to a machine's cores.
const MAX_WEIGHT: u32 = 1000;

const WEIGHT: &str = "cpu_weight";
const OLD_WEIGHT: &str = "cpu_core_limit";
const CORES: &str = "exclusive_cpu_cores";
const MEMORY: &str = "mem_limit";
const SPILL: &str = "spill_mem_limit_threshold";
const CONCURRENCY: &str = "concurrency_limit";
const QUERY_SECONDS: &str = "big_query_cpu_second_limit";
const QUERY_ROWS: &str = "big_query_scan_rows_limit";
const QUERY_MEMORY: &str = "big_query_mem_limit";
const ALL: [&str; 9] = [WEIGHT, OLD_WEIGHT, CORES, MEMORY, SPILL, CONCURRENCY, QUERY_SECONDS, QUERY_ROWS, QUERY_MEMORY];

pub fn new_group(id: i64, name: String, properties: &Properties) -> Result<Group> {
    let blank = Group {
        id,
        name,
        cpu_weight: 0,
        exclusive_cpu_cores: 0,
        mem_limit: 0.0,
        spill_mem_limit_threshold: 1.0,
        concurrency_limit: None,
        big_query_cpu_second_limit: None,
        big_query_scan_rows_limit: None,
        big_query_mem_limit: None,
    };
    altered(blank, properties)
}

pub fn altered(mut group: Group, properties: &Properties) -> Result<Group> {
    for (key, value) in properties {
        set(&mut group, key, value.trim())?;
    }
    let gives = |wanted: &str| properties.iter().any(|(key, _)| key == wanted);
    // Giving one of the two ways to get processors ends the other.
    match (gives(WEIGHT) || gives(OLD_WEIGHT), gives(CORES)) {
        (true, false) if group.cpu_weight > 0 => group.exclusive_cpu_cores = 0,
        (false, true) if group.exclusive_cpu_cores > 0 => group.cpu_weight = 0,
        _ => {}
    }
    Err(Error::Invalid(if gives(WEIGHT) && gives(OLD_WEIGHT) {
        format!("{OLD_WEIGHT} is the older name of {WEIGHT}. Give only one of them")
    } else if (group.cpu_weight > 0) == (group.exclusive_cpu_cores > 0) {
        format!("A resource group needs exactly one of {WEIGHT} and {CORES} above 0")
    } else if group.mem_limit == 0.0 {
        format!("A resource group needs {MEMORY}, such as '{MEMORY}' = '30%'")
    } else {
        return Ok(group);
    }))
}

/// Fails if the group takes more cores than it had, and leaves none to share. A catalog that has moved to a smaller
/// machine can thus still be changed.
pub fn check_cores(group: &Group, groups: &Groups, cores: usize) -> Result<()> {
    let (same, others): (Vec<_>, Vec<_>) = groups.all.iter().partition(|other| other.id == group.id);
    let sum = |groups: Vec<&Group>| groups.iter().map(|one| one.exclusive_cpu_cores as usize).sum::<usize>();
    let (wanted, taken) = (group.exclusive_cpu_cores as usize, sum(others));
    let most = cores.saturating_sub(taken + 1);
    if wanted <= most.max(sum(same)) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{CORES} can be at most {most}: of the {cores} cores, other groups have {taken} to themselves, and one must be \
         left for the rest. Use {WEIGHT} instead"
    )))
}

fn set(group: &mut Group, key: &str, text: &str) -> Result<()> {
    let invalid = |what: &str| Error::Invalid(format!("{key} must be {what}, not '{text:.100}'"));
    let bad_limit = || invalid("a whole number, or 0 for no limit");
    match key {
        WEIGHT | OLD_WEIGHT => {
            let weight = text.parse().ok().filter(|weight| *weight <= MAX_WEIGHT);
            group.cpu_weight = weight.ok_or_else(|| invalid(&format!("a whole number from 1 to {MAX_WEIGHT}")))?;
        }
        CORES => group.exclusive_cpu_cores = text.parse().map_err(|_| invalid("a number of cores"))?,
        MEMORY => group.mem_limit = fraction(text).ok_or_else(|| invalid("a percentage above 0% and at most 100%"))?,
        SPILL => {
            group.spill_mem_limit_threshold =
                fraction(text).ok_or_else(|| invalid("a fraction above 0 and at most 1"))?;
        }
        CONCURRENCY => group.concurrency_limit = limit::<i32, _>(text).ok_or_else(bad_limit)?,
        QUERY_SECONDS => group.big_query_cpu_second_limit = limit::<i32, _>(text).ok_or_else(bad_limit)?,
        QUERY_ROWS => group.big_query_scan_rows_limit = limit::<i64, _>(text).ok_or_else(bad_limit)?,
        QUERY_MEMORY => {
            let size = text.parse().ok().and_then(|ByteSize(bytes)| limit::<i64, _>(&bytes.to_string()));
            group.big_query_mem_limit = size.ok_or_else(|| invalid("a number of bytes, or 0 for no limit"))?;
        }
        // Older scripts give it for every group.
        "type" if text.eq_ignore_ascii_case("normal") => {}
        "type" => {
            return Err(Error::Invalid(format!(
                "Not supported: a resource group of the type '{text:.100}'. {CORES} keeps cores for a group"
            )));
        }
        _ => {
            let hint = suggestion(&format!("{key:.100}"), ALL);
            return Err(Error::Invalid(format!("Not supported: the property '{key:.100}' of a resource group{hint}")));
        }
    }
    Ok(())
}

/// `30%` or `0.3`
fn fraction(text: &str) -> Option<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number.trim_end(), 100.0));
    Some(number.parse::<f64>().ok()? / whole).filter(|fraction| *fraction > 0.0 && *fraction <= 1.0)
}

/// The inner `None` is for 0. It must fit `Shown`, the signed type in which clients are given it.
fn limit<Shown: FromStr, T: TryFrom<Shown> + Default + PartialEq>(text: &str) -> Option<Option<T>> {
    let number = T::try_from(text.parse().ok()?).ok()?;
    Some((number != T::default()).then_some(number))
}
