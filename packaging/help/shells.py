"""Completion for bash, zsh and fish."""
import re
from shlex import quote
from typing import Callable

from programs import DIRECTORY, FILE, PID, PROGRAM, Command, Flag, Program, Values


def pick(values: Values, kinds: dict[str, str], words: Callable[[str], str]) -> str:
    return kinds[values] if isinstance(values, str) else words(" ".join(values))


def bash_parts(program: Program) -> dict[str, str]:
    """The arms of two case statements; the empty command stands for all."""
    def joined(values: Values) -> str:
        return quote(values if isinstance(values, str) else " ".join(values))
    flags, values = [], [f"' first') REPLY={joined([command.name for command in program.commands])} ;;"]
    for name, own in [("", program.flags), *((command.name, command.flags) for command in program.commands)]:
        flags.append(f"{quote(name)}) REPLY={joined([flag.name for flag in own])} ;;")
        values += [f"{'' if name else '*'}'{name} {flag.name}') REPLY={joined(flag.values)} ;;"
                   for flag in own if flag.placeholder]
    for command in program.commands:
        values.append(f"'{command.name} first') REPLY={joined(command.values)} ;;")
        values += [f"'{command.name} later') REPLY={FILE} ;;"] * command.takes_files
    return {"FLAGS": "\n    ".join(flags), "VALUES": "\n    ".join(values)}


def zsh_action(values: Values) -> str:
    return pick(values, {FILE: "_files", DIRECTORY: "_files -/", PID: "_pids", PROGRAM: "_normal"},
                lambda words: f"({words})" if words else " ")


def zsh_flag(flag: Flag) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\[\]:\\$`])", r"\\\1", text)
    if not flag.placeholder:
        return quote(f"{flag.name}[{escape(flag.help)}]")
    return quote(f"{'*' * ('repeatable' in flag.help)}{flag.name}{'=' * flag.name.startswith('--')}"
                 f"[{escape(flag.help)}]:{escape(flag.placeholder)}:{zsh_action(flag.values)}")


def zsh_command(command: Command) -> str:
    operands = ["*::program:_normal"] if command.values == PROGRAM else \
        [f"1:operand:{zsh_action(command.values)}", f"*:operand:{'_files' if command.takes_files else ' '}"]
    specs = " \\\n            ".join([*map(zsh_flag, command.flags), *map(quote, operands)])
    return f"    {command.name})\n        _arguments -S $common {specs} ;;"


def zsh(program: Program) -> list[str]:
    lines = [f"#compdef {program.name}", "", "local -a common=(", *(f"    {zsh_flag(flag)}" for flag in program.flags),
             ")"]
    if not program.commands:
        return [*lines, "_arguments $common"]
    return [*lines, "local -a subcommands=(",
            *(f"    {quote(f'{command.name}:{command.purpose}')}" for command in program.commands), ")",
            "local curcontext=$curcontext state state_descr line", "local -A opt_args",
            "_arguments -C $common '1:command:{_describe command subcommands}' '*::argument:->arguments' && return",
            "[[ $state = arguments ]] || return", "case $words[1] in", *map(zsh_command, program.commands), "esac"]


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def fish_values(values: Values) -> str:
    return pick(values, {FILE: "-F", DIRECTORY: "-f -a '(__fish_complete_directories)'",
                         PID: "-f -a '(__fish_complete_pids)'", PROGRAM: "-f -a '(__profctl_program)'"},
                lambda words: f"-f -a {fish_quote(words)}")


def fish_flag(flag: Flag) -> str:
    return " ".join([f"-l {flag.name[2:]}" if flag.name.startswith("--") else f"-s {flag.name[1:]}",
                     *([f"-r {fish_values(flag.values)}"] if flag.placeholder else []), f"-d {fish_quote(flag.help)}"])


def fish_rules(program: Program) -> list[str]:
    rules = ["-f", *map(fish_flag, program.flags)]
    for command in program.commands:
        within = f"-n '__profctl_in {command.name}'"
        rules += [f"-n __profctl_in -a {command.name} -d {fish_quote(command.purpose)}",
                  *(f"{within} {fish_flag(flag)}" for flag in command.flags)]
        if isinstance(command.values, str):
            rules.append(f"{within} {fish_values(command.values)}")
        elif command.values:
            chosen = f"__fish_seen_subcommand_from {' '.join(command.values)}"
            rules.append(f"-n '__profctl_in {command.name}; and not {chosen}' -a '{' '.join(command.values)}'")
            rules += [f"-n '__profctl_in {command.name}; and {chosen}' -F"] * command.takes_files
    return [f"complete -c {program.name} {rule}" for rule in rules]
