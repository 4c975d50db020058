import re

import pytest
from support.command import boxcar, run
from support.paths import program

# Each prints what may follow "boxcar WORDS".
SHELLS = {
    "bash": """source {file}; COMP_WORDS=(boxcar {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _boxcar; echo ${{COMPREPLY[@]}}""",
    "fish": "source {file}; complete --do-complete 'boxcar {words}'",
    "zsh": """_arguments() {{ print -l -- $@ }}; _describe() {{ print -l -- ${{(P)2}} }}
              _boxcar() {{ source {file} }}; words=(boxcar {words}); CURRENT=$#words; _boxcar""",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_and_their_own_flags(shell, tmp_path):
    file = tmp_path / "completion"
    file.write_text(boxcar("generate", shell).stdout)

    def offered(words):
        script = SHELLS[shell].format(file=file, words=words)
        result = run(program(shell), "-c", script, env={"HOME": tmp_path})
        assert result.stderr == ""
        return result.stdout

    assert "quantize" in offered("qua")
    assert "--drain-delay" in offered("serve --dra")
    assert "--draw" in offered("detect --dra")
    assert "--drain-delay" not in offered("detect --dra")


def test_the_man_page_has_every_flag_of_every_command():
    source = boxcar("generate", "man").stdout
    page = run(program("man"), "--warnings", "-l", "-", input=source, env={"MANWIDTH": 120})
    assert page.stderr == ""
    sections = re.split(r"^   boxcar (\w+)$", page.stdout, flags=re.MULTILINE)[1:]
    commands = re.findall(r"^  (\w+)  ", boxcar("--help").stdout, re.MULTILINE)
    assert sections[::2] == commands != []
    for command, section in zip(commands, sections[1::2], strict=True):
        flags = re.findall(r"^  (--[a-z-]+)", boxcar(command, "--help").stdout, re.MULTILINE)
        assert [flag for flag in flags if flag not in section] == []


def test_another_kind_is_refused():
    assert "man, bash, zsh or fish" in boxcar("generate", "tcsh", status=2).stderr
