"""The container file and the Kubernetes example: what they would run, run with no container."""

import http.client
import json
import os
import re
import shlex
import tomllib
from contextlib import ExitStack, closing

import pytest
import yaml
from protocol.client import ENDLESS, Session
from protocol.waiting import PATIENCE, until
from protocol.wire import Sasl

import peers.skep
from peers.server import HOST

from .deployment import GUIDE, PASSWORDS, POSTGRES_PASSWORD, add_admin, database, log_in, trusting
from .manual import REPOSITORY, conf, page
from .stand_ins import folders, localize

# Of an instruction that repeats, the last is the final image's.
IMAGE = dict(re.findall(r"^([A-Z]+) (.*)", conf("container/Containerfile"), re.MULTILINE))
OBJECTS = {each["kind"]: each for each in yaml.safe_load_all(conf("kubernetes/skep.yaml"))}
POD = OBJECTS["Deployment"]["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
SETTINGS = tomllib.loads(OBJECTS["ConfigMap"]["data"]["skep.toml"])
ANY_PORT = ["--port", "0"]


@pytest.fixture
def entry_point(skep_binary):
    program, *arguments = json.loads(IMAGE["ENTRYPOINT"])
    assert IMAGE["COPY"].endswith(f" /usr/local/bin/{program}")
    return [skep_binary.absolute(), *arguments]


def test_the_images_commands_make_a_user_and_serve_that_user(entry_point, tmp_path):
    assert IMAGE["WORKDIR"] == IMAGE["VOLUME"]
    *_, arguments = page("install").command("docker run --rm").partition(" localhost/skep ")
    add_admin([*entry_point, *arguments.split()], cwd=tmp_path)
    command = [*entry_point, *json.loads(IMAGE["CMD"]), *ANY_PORT]
    with (
        peers.skep.run(command, tmp_path / "log") as gateway,
        log_in(gateway, "root", None) as session,
    ):
        assert session.rows("SHOW USERS") == [("root",)]


def test_the_image_is_built_with_the_projects_rust():
    package = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
    assert f"FROM rust:{package['rust-version']}-" in conf("container/Containerfile")


class Pod:
    """Does the kubelet's part: the container's volumes, variables and arguments."""

    def __init__(self, root, name, secrets, postgres):
        self.log = root / f"{name}.log"
        self.stand_ins = {"db.example.com": postgres}
        volumes = {volume["name"]: volume for volume in POD["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in CONTAINER["volumeMounts"]}
        for path, volume in mounts.items():
            owner = volume.get("persistentVolumeClaim", {}).get("claimName", name)
            self.stand_ins |= folders(root / owner, path)
        for path, volume in mounts.items():
            for file, text in self._files(volume, secrets).items():
                (self.stand_ins[path] / file).write_text(text)
        self.variables = {"TMPDIR": str(self.stand_ins["/tmp"])}
        for variable in CONTAINER["env"]:
            secret = variable["valueFrom"].get("secretKeyRef")
            value = secrets[secret["name"]][secret["key"]] if secret else name
            self.variables[variable["name"]] = value
        self.environment = os.environ | self.variables

    def expand(self, arguments):
        local = (localize(argument, self.stand_ins) for argument in arguments)
        return [re.sub(r"\$\((\w+)\)", lambda name: self.variables[name[1]], one) for one in local]

    def _files(self, volume, secrets):
        if "configMap" in volume:
            data = OBJECTS["ConfigMap"]["data"]
            return {key: localize(text, self.stand_ins) for key, text in data.items()}
        if "secret" not in volume:
            return {}
        secret, items = secrets[volume["secret"]["secretName"]], volume["secret"].get("items")
        return {item["path"]: secret[item["key"]] for item in items} if items else secret


@pytest.fixture
def gateways(entry_point, certificates, tmp_path):
    secrets = {
        "skep-tls": {
            "tls.crt": certificates.certificate.read_text(),
            "tls.key": certificates.key.read_text(),
        },
        "skep-postgres": {"password": POSTGRES_PASSWORD, "ca.pem": certificates.ca.read_text()},
    }
    with ExitStack() as running:
        postgres = running.enter_context(database(certificates))
        replicas = range(OBJECTS["Deployment"]["spec"]["replicas"])
        pods = [Pod(tmp_path, f"skep-{number}", secrets, postgres) for number in replicas]

        def start(pod):
            command = [*entry_point, *pod.expand(CONTAINER["args"]), *ANY_PORT]
            return running.enter_context(peers.skep.run(command, pod.log, pod.environment))

        gateways = [start(pod) for pod in pods]
        arguments = shlex.split(GUIDE.command("deployment/skep -- skep "))
        add_admin([*entry_point, *pods[0].expand(arguments)], env=pods[0].environment)
        yield gateways


def failing_probes(gateway, tls):
    def passes(request):
        assert request["scheme"] == "HTTPS"
        connection = http.client.HTTPSConnection(HOST, gateway.port, context=tls, timeout=PATIENCE)
        with closing(connection):
            # The kubelet names the pod by its address.
            connection.request("GET", request["path"], headers={"Host": "10.244.1.7:10000"})
            return connection.getresponse().status == 200

    probes = ("startupProbe", "livenessProbe", "readinessProbe")
    return [probe for probe in probes if not passes(CONTAINER[probe]["httpGet"])]


def test_the_pods_share_their_tables_and_one_that_drains_is_alive_but_not_ready(
    gateways, certificates
):
    (leaving, staying), tls = gateways, trusting(certificates)
    assert failing_probes(leaving, tls) == []
    with Sasl(leaving, "root", password=PASSWORDS["root"], tls=tls) as socket:
        session = Session(socket, "root")
        session.run("CREATE TABLE t AS SELECT 1 AS n")
        operation = session.start(ENDLESS)
        leaving.process.terminate()
        assert until(lambda: failing_probes(leaving, tls)) == ["readinessProbe"]
        operation.close()
    assert leaving.process.wait(PATIENCE) == 0
    assert failing_probes(staying, tls) == []
    with log_in(staying, "root", tls) as session:
        assert session.value("SELECT n FROM t") == 1


def test_the_manifests_ports_labels_and_times_agree():
    [port], service = CONTAINER["ports"], OBJECTS["Service"]["spec"]
    assert port["containerPort"] == SETTINGS["server"]["port"] == int(IMAGE["EXPOSE"])
    assert service["ports"][0]["targetPort"] == port["name"]
    assert service["selector"] == OBJECTS["Deployment"]["spec"]["template"]["metadata"]["labels"]
    _, pause = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    drain = 60 * int(SETTINGS["server"]["drain_timeout"].removesuffix("m"))
    assert POD["terminationGracePeriodSeconds"] > int(pause) + drain
