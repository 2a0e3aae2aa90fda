"""The settings in conf/ for dbt, Superset and Hue, on the gateways of docs/production.md."""

import configparser
import re
import shutil
import ssl
import subprocess
from xml.etree import ElementTree

import pytest
import sqlalchemy
import yaml

from peers.cache import CACHE, installed
from peers.server import HOST

from .deployment import PASSWORDS, log_in
from .manual import REPOSITORY, conf
from .stand_ins import localize

AS_ANN = {"hive.server2.proxy.user": "ann"}
WHO_AND_WHAT = "SELECT current_user(), count(*) FROM hive.sales.orders WHERE dt = '2024-03-01'"


@pytest.mark.parametrize("target", yaml.safe_load(conf("dbt/profiles.yml"))["skep"]["outputs"])
def test_dbt_builds_a_project_with_the_profile(deployment, target, tmp_path, environment):
    first, second = deployment.gateways
    project = shutil.copytree(REPOSITORY / "tests/clients/tools/shop", tmp_path / "shop")
    shutil.copy(REPOSITORY / "conf/dbt/profiles.yml", project)
    variables = {
        "SKEP_HOST": HOST,
        "SKEP_PORT": str(first.port),
        "DBT_ENV_SECRET_SKEP_PASSWORD": PASSWORDS["dbt"],
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "DO_NOT_TRACK": "1",
    }
    with log_in(second, "dbt", deployment.tls) as session:
        session.run("DROP TABLE IF EXISTS marts.customers")
        dbt = [installed(CACHE / "dbt/bin/dbt"), "build", "--profile", "skep", "--target", target]
        dbt += ["--vars", "run: 1", "--full-refresh"]
        subprocess.run(dbt, cwd=project, env=environment | variables, check=True, timeout=300)
        assert session.value("SELECT count(*) FROM marts.customers") == 2


@pytest.fixture
def superset(deployment):
    """An engine that is made as Superset makes one for the user ann."""
    fields = yaml.safe_load(conf("superset/database.yaml"))
    address = f"{HOST}:{deployment.gateways[0].port}"
    stand_ins = {"gw1.example.com:10000": address, "PASSWORD": PASSWORDS["superset"]}
    arguments = {"configuration": AS_ANN} if fields["impersonate_user"] else {}
    uri = localize(fields["sqlalchemy_uri"], stand_ins)
    engine = sqlalchemy.create_engine(uri, connect_args=arguments)
    yield engine
    engine.dispose()


def test_supersets_uri_queries_as_the_end_user(superset, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    assert "marts" in sqlalchemy.inspect(superset).get_schema_names()
    with superset.connect() as connection:
        assert connection.execute(sqlalchemy.text(WHO_AND_WHAT)).all() == [("ann", 2)]


def test_supersets_uri_can_name_the_catalog_to_browse(superset, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    [addition] = re.findall(r"add &(\S+)\.$", conf("superset/database.yaml"), re.MULTILINE)
    uri = superset.url.update_query_string(addition, append=True)
    engine = sqlalchemy.create_engine(uri, connect_args={"configuration": AS_ANN})
    assert sqlalchemy.inspect(engine).get_table_names("sales") == ["orders"]
    engine.dispose()


def test_supersets_uri_refuses_a_certificate_of_an_unknown_authority(superset):
    with pytest.raises(ssl.SSLCertVerificationError):
        superset.connect()


def test_hues_login_with_its_settings_queries_as_the_end_user(deployment):
    ini = configparser.ConfigParser()
    ini.read_string(conf("hue/hue.ini"))
    properties = ElementTree.fromstring(conf("hue/hive-site.xml"))
    site = {each.findtext("name"): each.findtext("value") for each in properties}
    # For this, Hue uses SASL PLAIN.
    assert site["hive.server2.authentication"] == "LDAP"
    tls = deployment.tls if site["hive.server2.use.SSL"] == "true" else None
    account = ini["beeswax"]["auth_username"]
    with log_in(deployment.gateways[0], account, tls, version=11, configuration=AS_ANN) as session:
        session.run("SET -v")
        assert session.rows(WHO_AND_WHAT) == [("ann", 2)]
