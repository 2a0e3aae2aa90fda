"""Every file that decides who may log in is the server's own, also under an allowed root."""

import pytest
from protocol.client import refused


@pytest.mark.parametrize("key", ["jwt.jwks", "jwt.key_file", "jwt.secret_file", "ldap.ca_file"])
def test_sql_cannot_take_away_a_file_that_a_login_setting_names(start_skep, connect, tmp_path, key):
    own, other = tmp_path / "own", tmp_path / "other"
    for file in (own, other):
        file.write_text("wax\n")
    session = connect(to=start_skep(settings={key: own}))
    session.run("CREATE TABLE t (line STRING) STORED AS TEXTFILE")
    session.run(f"LOAD DATA INPATH '{other}' INTO TABLE t")
    with refused("one of Skep's own files"):
        session.run(f"LOAD DATA INPATH '{own}' INTO TABLE t")
    assert own.exists()
