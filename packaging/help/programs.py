"""Reads a program's commands and flags from its --help, which it prints from the tables that it parses them by."""
import re
import subprocess
from dataclasses import dataclass, field
from typing import Union

FILE, DIRECTORY, PID, PROGRAM = "@file", "@directory", "@pid", "@program"
KINDS = {"FILE": FILE, "PATH": FILE, "DIR": DIRECTORY, "PID": PID}

# One of the kinds above; or the words to choose from, which for free text are none.
Values = Union[str, list[str]]


@dataclass
class Flag:
    name: str
    placeholder: str  # empty for a switch
    help: str

    @property
    def values(self) -> Values:
        if "|" in self.placeholder:
            return self.placeholder.split("|")
        return KINDS.get(self.placeholder) or listed_words(self.help)


@dataclass
class Command:
    name: str
    operands: str
    purpose: str
    example: str
    flags: list[Flag]

    @property
    def values(self) -> Values:
        """Those of its first operand."""
        if "-- PROGRAM" in self.operands:
            return PROGRAM
        words = re.findall(r"\b[a-z][a-z-]*", self.operands)
        if not words and self.takes_files:
            return FILE
        return words

    @property
    def takes_files(self) -> bool:
        return bool(re.search(r"\b(FILE|PATH)\b", self.operands))


@dataclass
class Program:
    name: str
    version: str
    flags: list[Flag]
    commands: list[Command] = field(default_factory=list)


def listed_words(text: str) -> list[str]:
    """Of a description such as "text (default), csv or json", "any of a, b and c" or "json, which is ..."."""
    text = re.sub(r"^any of |, which is .*|,? with -o .*| \(.*?\)", "", text)
    words = re.split(r",? or |, | and |; for \w+ also ", text)
    return words if all(re.fullmatch(r"[a-z][a-z0-9-]*", word) for word in words) and text != "likewise" else []


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_flags(text: str) -> list[Flag]:
    return [Flag(*parts) for parts in re.findall(r"^  (-[a-z-]+) (\S*) +(.+)$", text, re.MULTILINE)]


def read_command(path: str, name: str, common: list[Flag]) -> Command:
    text = output(path, name, "--help")
    parts = re.match(r"Usage: \S+ \S+ \[FLAG\.\.\.\] ?(.*)\n\nTo (.*):\n  (.*)\n", text)
    if not parts:
        raise SystemExit(f"cannot read the head of {path} {name} --help; adapt {__file__} to it")
    operands, purpose, example = parts.groups()
    return Command(name, operands, purpose, example, [flag for flag in read_flags(text) if flag not in common])


def read_program(path: str) -> Program:
    name, version = output(path, "--version").split()
    text = output(path, "--help")
    flags = [*read_flags(text), Flag("--help", "", "show the flags"), Flag("--version", "", "show the version")]
    return Program(name, version, flags,
                   [read_command(path, word, flags) for word in re.findall(r"^  ([a-z]+) ", text, re.MULTILINE)])
