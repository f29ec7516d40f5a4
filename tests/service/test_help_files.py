"""The man pages, and completion in real shells. The tables in the programs' sources say what they have to cover."""
import os
import re
import shutil

import pytest

from harness import BUILD, ROOT, run

ARGUMENTS = (ROOT / "client/arguments.c").read_text()
COMMANDS = set(re.findall(r'\[COMMAND_\w+\] = {"(\w+)"', ARGUMENTS))
QUERY_FLAGS = re.sub(r".*, FOR_PAGE, .*", "", (ROOT / "schema/query_flags.c").read_text())
FLAGS = set(re.findall(r'{"(-[a-z-]+)", "', ARGUMENTS + QUERY_FLAGS)) - {"-h", "--output"}
CONFIG = (ROOT / "daemon/server/config/config.c").read_text()
SETTINGS = {f"--{name}" for name in re.findall(r'^    {"([a-z-]+)", "', CONFIG, re.MULTILINE)} - {"--private-fd"}

# Each prints the candidates for each of its arguments, and then a line with a dot. Bash breaks words at =.
DRIVERS = {
    "bash": ["bash", "-c", """
        . "$HELP/profd.bash" && . "$HELP/profctl.bash" || exit
        compopt() { [ "$2" != default ] || compgen -f -- "${COMP_WORDS[COMP_CWORD]}"; }
        for line; do
            read -ra COMP_WORDS <<<"${line//=/ = }"
            [[ $line != *' ' ]] || COMP_WORDS+=('')
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
            "_${COMP_WORDS[0]}"
            printf '%s\n' "${COMPREPLY[@]}" .
        done""", "-"],
    "fish": ["fish", "--no-config", "-c", """
        set -p fish_complete_path $HELP
        for line in $argv
            complete -C $line | string split -f1 \\t | string replace -r '.*=' ''
            echo .
        end"""],
    # Completion needs the line editor, and so a terminal.
    "zsh": ["zsh", "-f", "-c", """
        zmodload zsh/zpty
        print -r -- 'fpath=($HELP $fpath); autoload compinit; compinit -uD; bindkey -e
            compadd() {
                local -a found
                (( ${@[(I)-[OAD]]} )) || { builtin compadd -O found "$@"; print -rl -- $found >>$OUT }
                builtin compadd "$@"
            }
            ended() { print . >>$OUT; zle kill-buffer; zle accept-line }
            unsetopt auto_list; zle -N ended; bindkey "^T" ended
            zle-line-init() { print "rea"dy }; zle -N zle-line-init' >$OUT.rc
        zpty shell zsh -f -i
        zpty -w shell 'source $OUT.rc'
        zpty -r shell seen '*ready*'
        for line; do
            zpty -wn shell $line$'\\t\\C-t'
            zpty -r shell seen '*ready*'
        done
        zpty -d shell
        cat $OUT""", "-"],
}


@pytest.fixture(scope="module")
def help_files():
    run("make", "-C", ROOT, "help-files")
    return BUILD / "help"


@pytest.fixture(params=DRIVERS)
def complete(request, help_files, tmp_path):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed; make check-packages installs it")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/perf.data").touch()

    def candidates(*lines):
        (tmp_path / "out").write_text("")
        result = run(*DRIVERS[request.param], *lines, cwd=tmp_path / "work", timeout=60,
                     env={"PATH": f"{BUILD}:{os.environ['PATH']}", "HELP": help_files, "HOME": tmp_path,
                          "OUT": tmp_path / "out", "TERM": "vt100"})
        assert result.stderr == ""
        # zsh pads its columns with a lone dash.
        return [set(part.split()) - {"-"} for part in re.split(r"^\.$", result.stdout, flags=re.MULTILINE)[:-1]]
    return candidates


@pytest.mark.parametrize("page, words", [("profd.8", SETTINGS | {"--config", "--check"}),
                                         ("profctl.1", COMMANDS | FLAGS)])
def test_a_man_page_formats_cleanly_and_has_every_command_and_flag(help_files, page, words):
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", help_files / page)
    assert result.stderr == "" and len(words) > 30
    assert words - set(re.findall(r"^ {3,7}(\S+)", result.stdout, re.MULTILINE)) == set()


def test_every_command_flag_and_setting_is_completed(complete):
    commands, settings, *flags = complete("profctl ", "profd --", *(f"profctl {name} -" for name in COMMANDS))
    assert commands == COMMANDS and set().union(*flags) == FLAGS
    assert settings == SETTINGS | {"--config", "--check", "--help", "--version"}


def test_completion_follows_the_command_and_the_flag(complete):
    expected = {
        "profctl --db top rep": {"report"}, "profctl --db=x record --fre": {"--frequency"},
        "profctl status --fre": set(), "profctl query --format top --inv": {"--invert"},
        "profctl diff --per ": {"second", "run"}, "profctl query --format=fol": {"folded"},
        "profctl report --limit 3 wa": {"waits", "wakeups"}, "profctl report --format ro": {"ros2-csv"},
        "profctl list gpu": {"gpu-counters"}, "profctl import ": {"perf.data"}, "profctl query ": set(),
        "profctl symbols add ": {"perf.data"}, "profctl query -o ": {"perf.data"}, "profctl top --since ": set(),
        "profctl record --sources he": {"heap"}, "profd --quiet ": {"on", "off"}, "profd --config ": {"perf.data"},
        "profd --log-level ": {"error", "warning", "info", "debug"}, "profd --http-key ": {"perf.data"}}
    assert dict(zip(expected, complete(*expected))) == expected


def test_the_formats_offered_are_those_that_profctl_takes(complete, tmp_path):
    (formats,) = complete("profctl query --format ")
    refusal = run(BUILD / "profctl", "--db", tmp_path, "query", "--format", "none", status=2).stderr
    assert formats == set(refusal.partition("one of ")[2].strip().split(", ")), refusal


def test_the_help_of_record_names_every_source(plain):
    refusal = plain.ctl("record", "--sources", "nonsense", "--", "true", status=None).stderr
    sources = re.search(r"the sources are: ([\w,]+)", refusal)[1].split(",")
    listed = re.search(r"any of (.*?) \(", run(BUILD / "profctl", "record", "--help").stdout, re.DOTALL)[1]
    assert set(re.findall(r"\w+", listed)) - {"and"} == set(sources)
