"""The parts of a man page that list flags and commands."""
from programs import Command, Flag, Program


def escape(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("~", r"\(ti")


def describe_flag(flag: Flag) -> str:
    value = f" \\fI{escape(flag.placeholder)}\\fR" if flag.placeholder else ""
    return f".TP\n\\fB{escape(flag.name)}\\fR{value}\n\\&{escape(flag.help)}"


def describe_flags(flags: list[Flag]) -> str:
    return "\n".join(map(describe_flag, flags))


def describe_command(command: Command) -> str:
    operands = escape(command.operands).replace("|", r"|\:")
    return "\n".join(filter(None, [
        f".SS {command.name}", f"\\fBprofctl {command.name}\\fR {'[FLAG...] ' * bool(command.flags)}{operands}".strip(),
        ".PP", f"To {escape(command.purpose)}:", ".IP", escape(command.example), describe_flags(command.flags)]))


def man_parts(program: Program) -> dict[str, str]:
    return {"FLAGS": describe_flags(program.flags), "COMMANDS": "\n".join(map(describe_command, program.commands))}
