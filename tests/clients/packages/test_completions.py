"""`skep completions`, with Tab pressed in real shells."""

import os
import re

import pexpect
import pytest
from protocol.waiting import PATIENCE

from .manual import page

# How each starts with none of the user's files, and what it needs before the manual's line.
SHELLS = {
    "bash": ("bash --norc --noprofile", ""),
    "zsh": ("zsh --no-rcs", "autoload compinit; compinit -u -D; "),
    "fish": ("fish --no-config --private", ""),
}
# Stands in for the program, once its script is read, and shows the arguments that it got.
ECHO = {"fish": "function skep; echo got=$argv[-1]=; end"}
POSIX_ECHO = 'skep() { echo "got=${@: -1}="; }'


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_commands_options_and_values(name, skep_binary, environment, tmp_path):
    (tmp_path / "skep").symlink_to(skep_binary.absolute())
    (tmp_path / "settings.toml").touch()
    variables = environment | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TERM": "dumb"}
    [line] = re.findall(rf"^\| {name} \|.* `(.*)` \|$", page("install").prose(), re.MULTILINE)
    start, preparation = SHELLS[name]
    options = {"cwd": tmp_path, "env": variables, "encoding": "utf-8", "timeout": PATIENCE}
    with pexpect.spawn(start, **options) as shell:

        def completed(typed):
            shell.sendline(typed)
            shell.expect(r"got=([\w./-]+)=")
            return shell.match[1]

        shell.sendline(preparation + line.replace("\\|", "|"))
        assert completed(f"{ECHO.get(name, POSIX_ECHO)}; skep ready") == "ready"
        assert completed("skep ser\t") == "serve"
        assert completed("skep admin dr\t") == "drain"
        assert completed("skep serve --zoo\t") == "--zookeeper"
        assert completed("skep serve --config sett\t") == "settings.toml"
        assert completed("skep sql --format js\t") == "json"


def test_the_commands_that_only_a_gateway_starts_are_not_offered(command):
    script = command("completions", "bash").stdout
    assert "builder" in script
    assert not re.search("worker|supervise", script)


def test_an_unknown_shell_is_told_the_known_ones(command):
    result = command("completions", "csh")
    assert result.returncode != 0
    assert "bash, elvish, fish, powershell, zsh" in result.stderr
