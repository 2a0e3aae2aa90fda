// Decides what could be typed at the cursor.

import { CLAUSES, KEYWORDS, OPENINGS, TYPES } from "./keywords.js";
import { commonTables, sources, tablePlaces } from "./scope.js";
import { is, isName, sqlName, tokenize } from "./tokens.js";

/**
 * @typedef {import("./tokens.js").Token} Token
 * @typedef {import("./catalog.js").Catalog} Catalog
 *
 * @typedef {object} Suggestion
 * @property {"column" | "alias" | "table" | "database" | "function" | "keyword"} kind
 * @property {string} label
 * @property {string} text What is put in the editor.
 * @property {string} [detail] A type, or where it is from.
 * @property {string | null} [usage]
 * @property {string | null} [help]
 *
 * @typedef {object} Place
 * @property {number} start Of the text that a suggestion replaces.
 * @property {number} end
 * @property {string} typed In lower case.
 * @property {string[]} qualifier The names before it, as in `tpch.nation.`
 * @property {Token[]} code The statement, without the word that is being typed.
 * @property {number} index Of the first token of the whole name.
 * @property {boolean} mayBeNewName Whether an alias could stand here.
 */

const MAX_SUGGESTIONS = 60;
/** Each table is a request the first time. */
const MAX_SOURCES = 24;

/**
 * What is being typed at the cursor, unless that is a string, a number or a comment.
 * @param {string} text
 * @param {Token[]} written
 * @param {number} cursor
 * @returns {Place | undefined}
 */
export function placeAt(text, written, cursor) {
  const tokens = withBacktickClosed(text, written, cursor);
  const touched = tokens.find((token) => token.start < cursor && cursor <= token.end);
  const word = isName(touched) ? touched : undefined;
  const hasEnded =
    touched?.kind === "symbol" || (touched?.end === cursor && !touched.isOpen && touched.kind !== "number");
  if (touched && !word && !hasEnded) return undefined;

  const start = word?.start ?? cursor;
  const from = tokens.findLastIndex((token) => token.end <= start && is(token, ";")) + 1;
  const to = tokens.findIndex((token) => token.start >= cursor && is(token, ";"));
  const code = tokens
    .slice(from, to < 0 ? undefined : to)
    .filter((token) => token.kind !== "comment" && token !== word);
  let index = code.findLastIndex((token) => token.end <= start) + 1;
  const qualifier = [];
  for (; is(code[index - 1], ".") && isName(code[index - 2]); index -= 2)
    qualifier.unshift(code[index - 2]?.value ?? "");
  const typed = text.slice(start, cursor).replace(/^`|`$/g, "").toLowerCase();
  const mayBeNewName = qualifier.length === 0 && (is(code[index - 1], "as", "with") || endsValue(code[index - 1]));
  return { start, end: word?.end ?? cursor, typed, qualifier, code, index, mayBeNewName };
}

/**
 * A backtick that has just been opened runs on to the next one, and would hide the tables that follow.
 * @param {string} text
 * @param {Token[]} tokens
 * @param {number} cursor
 */
function withBacktickClosed(text, tokens, cursor) {
  const at = tokens.findIndex((token) => token.start < cursor && cursor <= token.end);
  const [name, last] = [tokens[at], tokens.at(-1)];
  if (name?.kind !== "quoted" || last?.kind !== "quoted" || !last.isOpen) return tokens;
  return [...tokens.slice(0, at), { ...name, end: cursor }, ...tokenize(text, cursor)];
}

/** @param {Token | undefined} token */
function endsValue(token) {
  if (token?.kind === "word") return !KEYWORDS.has(token.value) || is(token, "end", "null", "true", "false");
  return token !== undefined && (token.kind !== "symbol" || is(token, ")", "]"));
}

/**
 * The best first.
 * @param {Place} place
 * @param {Catalog} catalog
 * @param {string} database The session's.
 */
export async function suggest(place, catalog, database) {
  const seen = new Set();
  return (await candidates(place, catalog, database))
    .map((suggestion) => ({ suggestion, distance: distance(suggestion, place.typed) }))
    .filter(({ suggestion, distance }) => {
      const key = `${suggestion.kind} ${suggestion.text}`;
      return distance < Infinity && !seen.has(key) && seen.add(key);
    })
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MAX_SUGGESTIONS)
    .map(({ suggestion }) => suggestion);
}

/**
 * @param {Suggestion} suggestion
 * @param {string} typed
 */
function distance({ kind, label }, typed) {
  const name = label.toLowerCase();
  if (name === typed) return 0;
  if (name.startsWith(typed)) return 1;
  // So that `name` finds `n_name`, and `nation` finds `tpch.nation`.
  return kind !== "keyword" && kind !== "function" && typed.length > 1 && name.includes(typed) ? 2 : Infinity;
}

/**
 * In the order of their likelihood.
 * @param {Place} place
 * @param {Catalog} catalog
 * @param {string} database
 * @returns {Promise<Suggestion[]>}
 */
async function candidates({ code, index, qualifier, typed }, catalog, database) {
  const wantsTable = tablePlaces(code).has(index);
  if (qualifier.length > 0) {
    const path = qualifier.join(".");
    const named = wantsTable
      ? undefined
      : sources(code).find((source) => source.name === path || source.path.join(".") === path);
    if (named) return columns(named, catalog);
    if ((await orNone(catalog.attached())).includes(path)) return databases(catalog, path);
    return tables(path, catalog);
  }
  if (index === 0) return keywords(OPENINGS);
  if (is(code[index - 1], "as")) return keywords(["select", ...TYPES]);
  if (
    is(code[index - 1], "use", "database", "schema") ||
    (is(code[0], "show") && is(code[index - 2], "tables", "views"))
  ) {
    return [...(await databases(catalog)), ...(typed ? keywords(KEYWORDS) : [])];
  }
  if (wantsTable) {
    const common = [...commonTables(code).keys()].map((name) => nameOf("table", name, "WITH"));
    const temporary = (await orNone(catalog.temporaryViews())).map(({ name }) => nameOf("table", name, "temporary"));
    const [own, others] = await Promise.all([tables(database, catalog), databases(catalog)]);
    const rest = typed ? [...(await tablesElsewhere(database, catalog)), ...keywords(KEYWORDS)] : [];
    return [...common, ...temporary, ...own, ...others, ...rest];
  }
  const inScope = sources(code).slice(0, MAX_SOURCES);
  const [functions, ...lists] = await Promise.all([
    calls(catalog),
    ...inScope.map((source) => columns(source, catalog)),
  ]);
  const names = [
    ...unambiguous(lists, inScope),
    ...inScope.map(({ name, path }) => nameOf("alias", name, path.join("."))),
  ];
  // After a value comes an operator or a clause, and after those a value.
  const followsValue =
    endsValue(code[index - 1]) || (is(code[index - 1], "*") && is(code[index - 2], "select", ".", ","));
  const words = [...keywords(KEYWORDS), ...keywords(TYPES)];
  return followsValue ? [...keywords(CLAUSES), ...words] : [...names, ...keywords(CLAUSES), ...functions, ...words];
}

/**
 * A column that several tables have is offered with each one's name.
 * @param {Suggestion[][]} lists The columns of each source.
 * @param {import("./scope.js").Source[]} inScope
 */
function unambiguous(lists, inScope) {
  /** @type {Map<string, Set<string>>} */
  const owners = new Map();
  const owned = lists.flatMap((list, at) => list.map((column) => ({ column, source: inScope[at] })));
  for (const { column, source } of owned) {
    // A subquery passes on the columns of its own tables, which makes them no more ambiguous.
    if (source && !source.columns) owners.set(column.label, (owners.get(column.label) ?? new Set()).add(source.name));
  }
  return owned.map(({ column, source }) =>
    source && (owners.get(column.label)?.size ?? 0) > 1
      ? { ...column, text: sqlName(source.name, column.label), detail: `${source.name} · ${column.detail ?? ""}` }
      : column,
  );
}

/**
 * @param {import("./scope.js").Source} source
 * @param {Catalog} catalog
 * @returns {Promise<Suggestion[]>}
 */
async function columns({ name, path, columns }, catalog) {
  if (columns) return columns.map((column) => nameOf("column", column, name));
  const found = await orNone(catalog.columns(path.slice(0, -1).join("."), path.at(-1) ?? ""));
  return found.map((column) => ({ ...nameOf("column", column.name, column.type.toLowerCase()), help: column.comment }));
}

/**
 * @param {string} database
 * @param {Catalog} catalog
 * @returns {Promise<Suggestion[]>}
 */
async function tables(database, catalog) {
  const found = await orNone(catalog.tables(database));
  return found.map((table) => ({ ...nameOf("table", table.name, database), help: table.comment }));
}

/**
 * Those of the other databases, with their whole names.
 * @param {string} current
 * @param {Catalog} catalog
 */
async function tablesElsewhere(current, catalog) {
  const others = (await orNone(catalog.searchedDatabases())).filter((database) => database !== current);
  const qualified = others.map(async (database) =>
    (await tables(database, catalog)).map((table) => ({
      ...table,
      label: `${database}.${table.label}`,
      text: `${sqlName(database)}.${table.text}`,
      detail: "table",
    })),
  );
  return (await Promise.all(qualified)).flat();
}

/**
 * @param {Catalog} catalog
 * @param {string} [attached] The name of a catalog other than Skep's own.
 */
async function databases(catalog, attached) {
  const [names, catalogs] = await Promise.all([orNone(catalog.databases(attached)), orNone(catalog.attached())]);
  const others = attached ? [] : catalogs.map((name) => nameOf("database", name, "catalog"));
  return [...names.map((name) => nameOf("database", name)), ...others];
}

/**
 * @param {Catalog} catalog
 * @returns {Promise<Suggestion[]>}
 */
async function calls(catalog) {
  // The list also has the operators.
  const named = (await orNone(catalog.functions())).filter(({ name }) => /^\w+$/.test(name));
  return named
    .sort((a, b) => a.name.length - b.name.length)
    .map(({ name, usage, description }) => ({
      kind: "function",
      label: name,
      text: `${name}(`,
      usage,
      help: description,
    }));
}

/**
 * @param {Iterable<string>} words
 * @returns {Suggestion[]}
 */
function keywords(words) {
  return [...words].map((word) => ({ kind: "keyword", label: word.toUpperCase(), text: word.toUpperCase() }));
}

/**
 * @param {Suggestion["kind"]} kind
 * @param {string} name
 * @param {string} [detail]
 * @returns {Suggestion}
 */
function nameOf(kind, name, detail) {
  return { kind, label: name, text: sqlName(name), detail };
}

/**
 * A half-typed name is often no table's, and the schema browser reports a catalog that cannot be read.
 * @template T
 * @param {Promise<T[]>} list
 * @returns {Promise<T[]>}
 */
function orNone(list) {
  return list.catch(() => []);
}
