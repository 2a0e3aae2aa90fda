"""Marked secrets are planted everywhere, and then looked for everywhere."""

import psutil
import pytest
from protocol.client import ENDLESS, ERROR, FIRST
from protocol.waiting import until

import peers.skep
from peers.server import HOST, free_port

from .callers import audited, lines, rest
from .conftest import ADMIN, password_of, secure

MARK = "propolis"
LOAD = "LOAD LABEL l (DATA INFILE('/absent') INTO TABLE t)"
STATEMENTS = [
    "CREATE USER carl IDENTIFIED BY '@'",
    "CREATE USER carl IDENTIFIED BY '@'",
    '/* a /* b */ */ -- c\n aLtEr\tUsEr carl IDENTIFIED BY "@"',
    "ALTER USER carl WITH PASSWORD '@' '@'",
    "ALTER USER carl IDENTIFIED BY @",
    "ALTER USER carl IDENTIFIED BY 1.5@",
    "ALTER USER carl IDENTIFIED BY 'it's @'",
    "ALTER USER carl IDENTIFIED BY '@",
    "ALTER USER carl IDENTIFED BY '@'",
    "CREATE USER IDENTIFIED BY '@'",
    "CRAETE USER dora '@'",
    "CREATE UESR dora IDENTIFIED BY `@`",
    "SELECT 1; CREATE USER dora IDENTIFIED BY '@'",
    "GRANT ROLE admin TO USER carl IDENTIFIED BY '@'",
    "SET PASSWORD FOR carl = '@'",
    "SELECT 1 -- my password is @",
    "SET hivevar:verb=ALTER USER",
    "SET hivevar:pw=@",
    "${verb} carl IDENTIFIED BY '${pw}'",
    "${verb} carl IDENTIFIED ${hivevar:pw}",
    "SET hivevar:whole=ALTER USER carl IDENTIFIED BY '@'",
    "${whole}",
    "SET hivevar:innocent=@",
    "ALTER USER carl IDENTIFIED BY '${innocent}' ${innocent}",
    "RESET hivevar:innocent",
    "SET fs.s3a.secret.key=@",
    "SET some.secret @",
    "SET my.url=jdbc:postgresql://db/x?user=a&password=@",
    "SELECT raise_error('${fs.s3a.secret.key}')",
    "SELECT length('${fs.s3a.secret.key}')",
    "SELECT ${fs.s3a.secret.key}",
    "SET a.copy=${fs.s3a.secret.key}",
    "RESET a.copy",
    "SELECT aes_encrypt('a', '@')",
    "CREATE RESOURCE r PROPERTIES ('type' = 'spark', 'broker.password' = '@')",
    "ALTER RESOURCE r SET PROPERTIES ('broker.password' = @)",
    "CREATE RESORCE r PROPERTIES ('anything' = '@')",
    f"{LOAD} WITH BROKER ('aws.s3.access_key' = '@', 'aws.s3.secret_key' = '@')",
    f"{LOAD} PROPERTIES ('fs.s3a.secret.key' = '@')",
    "CREATE TABLE t (n INT) TBLPROPERTIES ('fs.s3a.secret.key' = '@')",
    "CREATE TABLE u (n INT) USING csv OPTIONS (password '@')",
    "CREATE TABLE v (n INT) LOCATION 'ftp://me:@%files/v'",
    "ALTER TABLE t SET TBLPROPERTIES ('jdbc.password' = '@')",
]
LISTINGS = [
    *("SET", "SET -v", "SET fs.s3a.secret.key", "SET opened.secret", "SET hivevar:pw"),
    *(f"SHOW {what}" for what in ("PROCESSLIST", "SESSIONS", "ENGINES", "RESOURCES", "USERS")),
    "SHOW LOAD",
]
TABLE_LISTINGS = ["SHOW CREATE TABLE t", "SHOW TBLPROPERTIES t", "DESCRIBE FORMATTED t"]
CONFIGURATION = {"set:hiveconf:opened.secret": MARK, "set:hivevar:db_password": MARK}


def marked(text):
    """@ stands for the secret, and @% for the secret before a host."""
    return text.replace("@", MARK).replace(f"{MARK}%", f"{MARK}@")


def output_of(session, sql):
    """All that a client is given for a statement."""
    operation = session.start(marked(sql))
    status = operation.wait()
    rows = [] if status.operationState == ERROR else operation.rows()
    return f"{status.errorMessage} {rows} {operation.log(-1)}"


def assert_clean(texts):
    secrets = [MARK, password_of(ADMIN)]
    leaks = [f"{name}: {text}" for name, text in texts if any(s in text.lower() for s in secrets)]
    assert not leaks, "\n".join(leaks)


def test_no_secret_in_a_statement_is_shown_or_logged(skep_binary, tmp_path):
    with secure(skep_binary, tmp_path / "data", {"server.log_level": "debug"}, ()) as secured:
        session = secured.connect(ADMIN, configuration=CONFIGURATION)
        session.start(f"{ENDLESS} WHERE 'password={MARK}' <> '' /* token {MARK} */")
        outputs = [(sql, output_of(session, sql)) for sql in STATEMENTS + LISTINGS + TABLE_LISTINGS]
        assert "opened.secret=******" in dict(outputs)["SET -v"]
        assert "sum(id % 7)" in dict(outputs)["SHOW PROCESSLIST"]
        assert "fs.s3a.secret.key" in dict(outputs)["SHOW TBLPROPERTIES t"]
        assert session.value("SELECT '${opened.secret}'") == MARK
        rest(secured, ADMIN, "POST", body={"source": "t", "target": "u", "properties": MARK})

        audit = secured.data_dir / "audit.log"
        audited(audit, event="request")
        assert audited(audit, text="ALTER USER carl IDENTIFIED BY '******'", outcome="ok")
        assert len(audited(audit, event="statement")) > len(outputs)
        outputs += [("audit", str(line)) for line in lines(audit)]
        assert_clean(
            outputs + [("log", line) for line in secured.server.log.read_text().split("\n")]
        )


def test_no_account_reaches_another_engine_and_its_settings_are_masked(
    start_skep, connect, tmp_path
):
    there = start_skep(settings={"audit.file": tmp_path / "there.log"})
    here = start_skep(settings={"engines.old": there.url(f"user=skep;password={MARK}")})
    session = connect(to=here, configuration=CONFIGURATION | {"skep.engine": "old"})
    statements = [sql for sql in STATEMENTS if "carl" in sql or "dora" in sql or "hivevar:" in sql]
    statements += ["SET fs.s3a.secret.key=@", *LISTINGS]
    assert_clean([(sql, output_of(session, sql)) for sql in statements])
    assert (
        session.value("SELECT '${fs.s3a.secret.key}'", confOverlay={"skep.engine": "native"})
        == MARK
    )
    session.run("SELECT 'last'")
    audited(tmp_path / "there.log", text="SELECT 'last'")
    texts = [line["text"] for line in lines(tmp_path / "there.log")]
    assert [text for text in texts if "carl" in text or "dora" in text or "whole" in text] == []


# It prints its settings as Spark would, and then waits.
SPARK_SUBMIT = """#!/bin/sh
while [ "$1" != --properties-file ]; do shift; done
cat "$2"
echo "Submitting query 'SET a.token={mark}'"
echo ready
exec sleep 600
"""


def test_no_secret_in_the_settings_is_an_argument_or_logged(
    skep_binary, connect, tmp_path, monkeypatch
):
    monkeypatch.delenv("SPARK_CONF_DIR", raising=False)
    for folder in ("bin", "conf"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/spark-submit").write_text(SPARK_SUBMIT.format(mark=MARK))
    (tmp_path / "bin/spark-submit").chmod(0o700)
    (tmp_path / "conf/spark-defaults.conf").write_text("spark.operators.own 1")
    (tmp_path / "skep.toml").write_text(f"""
        server.log_level = "debug"
        s3 = {{ access_key_id = "{MARK}", secret_access_key = "{MARK}" }}
        engines.away = "jdbc:hive2://{HOST}:{free_port()}/;user=skep;password={MARK}"
        spark.home = "{tmp_path}"
        spark.conf."spark.hadoop.fs.s3a.secret.key" = "{MARK}"
    """)
    # In a file, since the flags of the gateway itself are for its operator to keep clean.
    (wrapper := tmp_path / "skep").write_text(
        f'#!/bin/sh\nexec "{skep_binary.absolute()}" "$@" --config "{tmp_path}/skep.toml"'
    )
    wrapper.chmod(0o700)
    with peers.skep.serve(wrapper, data_dir=tmp_path / "data") as server:
        away = output_of(connect(to=server, configuration={"skep.engine": "away"}), "SELECT 1")
        assert "unavailable" in away
        launch = connect(to=server, configuration={"skep.engine": "spark"}).start("SELECT 1")
        until(lambda: "ready" in launch.log(-1, FIRST))
        [properties] = (tmp_path / "data/spark").glob("*/*.properties")
        assert properties.stat().st_mode & 0o777 == 0o600
        assert properties.read_text().startswith("spark.operators.own 1\n")
        assert f"spark.hadoop.fs.s3a.secret.key={MARK}\n" in properties.read_text()

        gateway = psutil.Process(server.process.pid)
        arguments = [
            " ".join(one.cmdline()) for one in [gateway, *gateway.children(recursive=True)]
        ]
        assert any("--properties-file" in line for line in arguments)
        texts = [away, *launch.log(-1, FIRST), *arguments, *server.log.read_text().split("\n")]
        assert_clean(enumerate(texts))
    assert not properties.exists()


@pytest.mark.parametrize(
    "setting",
    [
        'zookeeper.password = ["@"]',
        's3.secret_access_key = ["@"]',
        'metastore.url = ["postgres://skep:@%db/skep"]',
        'metastore.url = "postgres://skep:@%127.0.0.1:port/skep"',
        'worker.spares = "postgres://skep:@%db/skep"',
        '"metastore.url postgres://skep:@%db/skep?sslmode" = "require"',
        'engines.old = "jdbc:hive2://skep:@%127.0.0.1:1"',
        'engines.old = "jdbc:hive://127.0.0.1:1/;password=@"',
        'spark.conf."a.secret" = ["@"]',
    ],
)
def test_the_error_for_a_bad_setting_does_not_quote_its_secret(command, tmp_path, setting):
    (tmp_path / "skep.toml").write_text(marked(setting))
    result = command("serve", "--port", "0", "--config", "skep.toml")
    assert (result.returncode, "Error" in result.stderr) == (1, True)
    assert MARK not in result.stdout + result.stderr
