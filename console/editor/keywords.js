// The words of Skep's SQL. The parser reserves none of them, so these lists only colour, suggest and quote.

/** @param {string} list */
const words = (list) => new Set(list.trim().split(/\s+/));

/** Words that are read as syntax in some place where a name could stand, so such a name needs backticks. */
export const SYNTAX = words(`
  all and anti any as asc between by case cast cluster create cross cube desc distinct distribute div drop else end
  except exists false fetch for from full group grouping having ilike in inner insert intersect interval into is join
  lateral left like limit minus natural not null offset on or order outer over pivot qualify regexp right rlike rollup
  select semi set some sort table tablesample then true try_cast union unpivot using values when where window with`);

export const KEYWORDS = new Set([
  ...SYNTAX,
  ...words(`
    add aggregate alter analyze async broker buckets cancel cascade catalogs clustered column columns comment compact
    current database databases dbproperties default delete delimited describe directory distributed duplicate engine
    engines escape explain extended external fields filter following format formatted function functions grant grants
    groups identified if ignore infile inpath key kill label load local location materialized msck nulls options
    overwrite partition partitioned partitions preceding primary processlist properties range refresh rename repair
    replace reset resource respect revoke role roles row rows schema schemas serde sessions sets show stored swap tables
    tblproperties temporary terminated to truncate unbounded unique unset update use view views within`),
]);

export const TYPES = words(`
  array bigint binary bitmap boolean char date datetime decimal double float hll int integer json largeint map smallint
  string struct timestamp tinyint varchar`);

/** @param {string} list */
const phrases = (list) => list.trim().split(/,\s*/);

/** What a statement may begin with. */
export const OPENINGS = phrases(`
  SELECT, WITH, SHOW, SHOW TABLES, SHOW DATABASES, SHOW CREATE TABLE, SHOW PARTITIONS, SHOW FUNCTIONS, SHOW PROCESSLIST,
  DESCRIBE, EXPLAIN, EXPLAIN ANALYZE, USE, SET, RESET, INSERT INTO, INSERT OVERWRITE, UPDATE, DELETE FROM, CREATE,
  CREATE TABLE, CREATE VIEW, CREATE TEMPORARY VIEW, CREATE MATERIALIZED VIEW, CREATE DATABASE, ALTER, ALTER TABLE, DROP,
  DROP TABLE, DROP VIEW, TRUNCATE TABLE, LOAD DATA, LOAD LABEL, REFRESH MATERIALIZED VIEW, GRANT, REVOKE, KILL QUERY,
  FROM, VALUES`);

/** The commonest words of a query, with those that always come together. They are offered before the rest. */
export const CLAUSES = phrases(`
  SELECT, FROM, WHERE, AND, OR, AS, ON, JOIN, GROUP BY, ORDER BY, HAVING, LIMIT, DISTINCT, DESC, LEFT JOIN, INNER JOIN,
  RIGHT JOIN, FULL JOIN, CROSS JOIN, UNION ALL, CASE, WHEN, THEN, ELSE, END, IN, IS NULL, IS NOT NULL, NOT, NULL, LIKE,
  BETWEEN, OVER, PARTITION BY, LATERAL VIEW, NULLS FIRST, NULLS LAST`);
