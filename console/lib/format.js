// Numbers and times as people read them. What is unknown shows as a dash.

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {Figure} value 1,234,567 */
export function count(value) {
  return typeof value === "number" ? WHOLE.format(value) : UNKNOWN;
}

/** @param {Figure} value 1.23M */
export function compact(value) {
  return typeof value === "number" ? COMPACT.format(value) : UNKNOWN;
}

/**
 * "1 row", "2 rows".
 * @param {number} value
 * @param {string} one
 */
export function plural(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {Figure} value */
export function bytes(value) {
  if (typeof value !== "number") return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), BYTE_UNITS.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled < 100 ? SHORT.format(scaled) : Math.round(scaled)} ${BYTE_UNITS[power]}`;
}

/** @param {Figure} millis */
export function duration(millis) {
  if (typeof millis !== "number") return UNKNOWN;
  if (millis > 0 && millis < 0.01) return "<0.01 ms";
  if (millis < 999.5) return `${SHORT.format(Number(millis.toFixed(2)))} ms`;
  if (millis < 59_950) return `${SHORT.format(millis / 1000)} s`;
  return seconds(Math.round(millis / 1000));
}

/** @param {Figure} whole In its two largest units. */
export function seconds(whole) {
  if (typeof whole !== "number") return UNKNOWN;
  const minutes = Math.floor(whole / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${whole} s`;
  if (hours < 1) return `${minutes} min ${whole % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** @param {Figure} fraction Rounded down, so that 100% means all. */
export function percent(fraction) {
  return typeof fraction === "number" ? `${Math.floor(fraction * 100 + 1e-9)}%` : UNKNOWN;
}

/** @param {string | number} time 14:05:09, in the browser's zone */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

/** @param {string | null | undefined} time With its date, unless that is today's. */
export function moment(time) {
  if (!time) return UNKNOWN;
  const date = new Date(time);
  if (date.toDateString() === new Date().toDateString()) return clock(time);
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year: "numeric" })}, ${clock(time)}`;
}

/** @param {string} name `timed_out` becomes "Timed out". */
export function words(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ");
}

/** @param {string} message A statement's error, less the opening words that clients of Hive expect. */
export function cause(message) {
  return message.replace(
    /^Error while (compiling|processing) statement: (FAILED: )?(\w+Exception )?(\[Error \d+\]: )?/,
    "",
  );
}
