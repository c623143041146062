"""Reads shell command lines well enough to name their programs and the packages that they install."""

import os
import re
import shlex

_SEPARATORS = "();|&`"
_KEYWORDS = {"if", "then", "else", "elif", "do", "while", "until", "!", "{", "}", "fi", "done"}
_WRAPPERS = {"sudo", "env", "time", "nohup", "nice", "exec", "command", "xargs", "timeout"}
_INSTALLERS = re.compile(r"pip[\d.]*|conda|mamba|micromamba")
_OPTIONS_WITH_VALUE = {
    *("-r", "--requirement", "-c", "--constraint", "--channel", "-i", "--index-url", "--extra-index-url"),
    *("-f", "--find-links", "-t", "--target", "--prefix", "--root", "-n", "--name", "--python", "--timeout"),
    *("--only-binary", "--no-binary", "--trusted-host", "--upgrade-strategy", "--cache-dir", "--retries"),
    *("--progress-bar", "--root-user-action", "--default-timeout"),
}
_MAX_LINE = 20_000  # shlex takes quadratic time over a long word.


def split_commands(line: str) -> list[list[str]]:
    """The words of each command in a pipeline, a list or a substitution."""
    lexer = shlex.shlex(line[:_MAX_LINE], posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # An open quote, as in a string that spans lines.
        words = line.split()
    commands: list[list[str]] = [[]]
    for word in words:
        if word and not word.strip(_SEPARATORS) and not (commands[-1] and commands[-1][-1].endswith(">")):
            commands.append([])
        else:
            commands[-1].append(word)
    scripts = [
        command[command.index("-c") + 1]
        for command in commands
        if "-c" in command[:-1] and {"sh", "bash"} & set(programs(command))
    ]
    return commands + [inner for script in scripts for inner in split_commands(script)]


def as_script(argv: list[str]) -> str:
    """What to check of a program and its arguments. A shell that is only there to run a script is left out."""
    if os.path.basename(argv[0]) in {"sh", "bash"} and "-c" in argv[:-1]:
        return "\n".join(argv[argv.index("-c") + 1 :])
    return shlex.join(argv)


def programs(words: list[str]) -> list[str]:
    """The program, with any that it is run through, as in `sudo env A=1 rm`."""
    found: list[str] = []
    for word in words:
        if word in _KEYWORDS or re.match(r"\w+=", word) or (found and re.match(r"-|\d", word)):
            continue
        found.append(os.path.basename(word))
        if found[-1] not in _WRAPPERS:
            break
    return found


def requirements(words: list[str]) -> list[str]:
    if "install" not in words or programs(words)[-1:] == ["echo"]:
        return []
    start = words.index("install")
    if not any(_INSTALLERS.fullmatch(os.path.basename(word)) for word in words[:start]):
        return []
    return [
        word
        for previous, word in zip(words[start:], words[start + 1 :], strict=False)
        if previous not in _OPTIONS_WITH_VALUE
        and not previous.endswith(">")
        and not re.match(r"-|\d?>|&$", word)
        if previous != "&"
    ]
