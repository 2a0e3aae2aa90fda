import java.beans.Expression;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Wrapper;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * Runs SQL through whichever driver is on the class path, for tests/peers/jdbc.py.
 *
 * <p>A request is a line of URL-encoded words, the first of which is a command. Its reply is a line
 * of JSON: {"ok": value} or {"error": {...}}. Times are taken here, so that they leave out the pipe.
 */
public final class SqlRunner {
    private final Map<String, Connection> connections = new HashMap<>();
    /** What Python has a handle to. A handle is an index. */
    private final List<Object> objects = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var replies =
                new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        // Hive's logging would otherwise land among the replies.
        System.setOut(System.err);
        Class.forName(System.getProperty("jdbc.driver", "org.apache.hive.jdbc.HiveDriver"));

        var runner = new SqlRunner();
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            String[] words = line.split(" ", -1);
            Arrays.setAll(words, i -> URLDecoder.decode(words[i], StandardCharsets.UTF_8));
            replies.println(json(runner.reply(words)));
        }
    }

    private Map<String, Object> reply(String[] words) throws Exception {
        try {
            return Map.of("ok", run(words));
        } catch (SQLException error) {
            var details = new HashMap<String, Object>();
            details.put("message", error.getMessage());
            details.put("sql_state", error.getSQLState());
            details.put("code", error.getErrorCode());
            Throwable cause = error;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            details.put("cause", cause.toString());
            return Map.of("error", details);
        }
    }

    private Object run(String[] words) throws Exception {
        return switch (words[0]) {
            case "open" -> {
                connections.put(words[1], DriverManager.getConnection(words[2], words[3], words[4]));
                yield true;
            }
            case "close" -> {
                connections.remove(words[1]).close();
                yield true;
            }
            case "query" -> query(connections.get(words[1]), words[2]);
            case "drain" -> drain(connections.get(words[1]), words[2]);
            case "total" -> total(connections.get(words[1]), words[2]);
            case "look-up" -> lookUp(
                    Arrays.stream(words[1].split(",")).map(connections::get).toList(),
                    words[2],
                    Integer.parseInt(words[3]),
                    Double.parseDouble(words[4]));
            case "time-queries" -> time(words[3], () -> drain(connections.get(words[1]), words[2]));
            case "time-sessions" -> time(words[4], () -> {
                try (Connection connection = DriverManager.getConnection(words[1], words[2], "")) {
                    drain(connection, words[3]);
                }
            });
            case "connection" -> export(connections.get(words[1]));
            case "invoke" -> export(invocation(words).getValue());
            case "start" -> {
                var task = new FutureTask<>(invocation(words)::getValue);
                new Thread(task).start();
                yield export(task);
            }
            case "join" -> export(join((FutureTask<?>) object(words[1])));
            case "rows" -> readRows((ResultSet) object(words[1]));
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        };
    }

    /** A value as it is, and for any other object a new handle. */
    private Object export(Object value) {
        if (!(value instanceof Wrapper || value instanceof FutureTask)) {
            return Collections.singletonMap("value", value);
        }
        objects.add(value);
        return Map.of("handle", objects.size() - 1);
    }

    private Object object(String handle) {
        return objects.get(Integer.parseInt(handle));
    }

    /** The words after the command are a handle, a method's name and its arguments. */
    private Expression invocation(String[] words) {
        Object[] arguments = Arrays.stream(words).skip(3).map(SqlRunner::argument).toArray();
        return new Expression(object(words[1]), words[2], arguments);
    }

    /** Reads the name of a Python type, a colon and a value. */
    private static Object argument(String word) {
        String[] parts = word.split(":", 2);
        return switch (parts[0]) {
            case "NoneType" -> null;
            case "int" -> Integer.valueOf(parts[1]);
            case "str" -> parts[1];
            case "list" -> parts[1].split(",");
            default -> throw new IllegalArgumentException("unknown type " + parts[0]);
        };
    }

    private static Object join(FutureTask<?> task) throws Exception {
        try {
            return task.get();
        } catch (ExecutionException error) {
            throw error.getCause() instanceof SQLException cause ? cause : error;
        }
    }

    private static Map<String, Object> query(Connection connection, String sql) throws SQLException {
        var columns = new ArrayList<String>();
        var types = new ArrayList<String>();
        var rows = new ArrayList<List<Object>>();
        long start = System.nanoTime();
        try (Statement statement = connection.createStatement()) {
            if (statement.execute(sql)) {
                ResultSet results = statement.getResultSet();
                ResultSetMetaData schema = results.getMetaData();
                for (int column = 1; column <= schema.getColumnCount(); column++) {
                    columns.add(schema.getColumnLabel(column));
                    types.add(schema.getColumnTypeName(column));
                }
                rows.addAll(readRows(results));
            }
        }
        return Map.of("columns", columns, "types", types, "rows", rows, "seconds", since(start));
    }

    /** Reads every value of a result, keeps none, and counts the rows. */
    private static long drain(Connection connection, String sql) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet results = statement.executeQuery(sql)) {
            int width = results.getMetaData().getColumnCount();
            long count = 0;
            for (; results.next(); count++) {
                readRow(results, width);
            }
            return count;
        }
    }

    /** Reads every value of a result that has no NULL, and adds up each column. */
    private static Map<String, Object> total(Connection connection, String sql) throws SQLException {
        long start = System.nanoTime();
        long count = 0;
        long[] totals;
        try (Statement statement = connection.createStatement();
                ResultSet results = statement.executeQuery(sql)) {
            totals = new long[results.getMetaData().getColumnCount()];
            for (; results.next(); count++) {
                for (int column = 0; column < totals.length; column++) {
                    totals[column] += summand(results.getObject(column + 1));
                }
            }
        }
        List<Long> boxed = Arrays.stream(totals).boxed().toList();
        return Map.of("rows", count, "columns", boxed, "seconds", since(start));
    }

    /** Far cheaper than reading the value was, so that it hardly adds to the client's time. */
    private static long summand(Object value) {
        if (value instanceof String text) {
            return text.isEmpty() ? 0 : text.length() + text.charAt(0);
        }
        if (value instanceof BigDecimal decimal) {
            return decimal.movePointRight(2).longValue();
        }
        if (value instanceof Date date) {
            return TimeUnit.MILLISECONDS.toDays(date.getTime());
        }
        return ((Number) value).longValue();
    }

    /** Each connection, on a thread of its own, ends `prefix` with random keys until time is up. */
    private static Map<String, Object> lookUp(
            List<Connection> clients, String prefix, int keys, double seconds) throws Exception {
        var answers = new ConcurrentLinkedQueue<List<Object>>();
        var tasks = new ArrayList<FutureTask<?>>();
        long start = System.nanoTime();
        for (Connection connection : clients) {
            var task = new FutureTask<>(() -> {
                do {
                    int key = 1 + ThreadLocalRandom.current().nextInt(keys);
                    try (Statement statement = connection.createStatement();
                            ResultSet results = statement.executeQuery(prefix + key)) {
                        answers.add(List.of(key, readRows(results)));
                    }
                } while (since(start) < seconds);
                return true;
            });
            tasks.add(task);
            new Thread(task).start();
        }
        for (FutureTask<?> task : tasks) {
            join(task);
        }
        return Map.of("seconds", since(start), "answers", List.copyOf(answers));
    }

    private static List<List<Object>> readRows(ResultSet results) throws SQLException {
        int width = results.getMetaData().getColumnCount();
        var rows = new ArrayList<List<Object>>();
        while (results.next()) {
            rows.add(readRow(results, width));
        }
        return rows;
    }

    private static List<Object> readRow(ResultSet results, int width) throws SQLException {
        var row = new ArrayList<Object>(width);
        for (int column = 1; column <= width; column++) {
            row.add(results.getObject(column));
        }
        return row;
    }

    private interface Action {
        void run() throws SQLException;
    }

    private static List<Double> time(String repeats, Action action) throws SQLException {
        var seconds = new ArrayList<Double>();
        for (int left = Integer.parseInt(repeats); left > 0; left--) {
            long start = System.nanoTime();
            action.run();
            seconds.add(since(start));
        }
        return seconds;
    }

    private static double since(long start) {
        return (System.nanoTime() - start) / 1e9;
    }

    private static String json(Object value) {
        if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream()
                    .map(entry -> json(entry.getKey()) + ":" + json(entry.getValue()))
                    .collect(Collectors.joining(",", "{", "}"));
        }
        if (value instanceof List<?> list) {
            return list.stream().map(SqlRunner::json).collect(Collectors.joining(",", "[", "]"));
        }
        if (value instanceof byte[] bytes) {
            return quote(HexFormat.of().formatHex(bytes));
        }
        // As a JSON number, a decimal would be read back as a double and lose digits.
        if (value instanceof BigDecimal decimal) {
            return quote(decimal.toPlainString());
        }
        boolean bare = value == null || value instanceof Boolean || value instanceof Number;
        return bare ? String.valueOf(value) : quote(value.toString());
    }

    private static String quote(String text) {
        var quoted = new StringBuilder("\"");
        for (char character : text.toCharArray()) {
            if (character < ' ' || character == '"' || character == '\\') {
                quoted.append(String.format("\\u%04x", (int) character));
            } else {
                quoted.append(character);
            }
        }
        return quoted.append('"').toString();
    }
}
