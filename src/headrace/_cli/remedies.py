"""The options that an error suggests. The readers word them for Python, as in `skip_rows=1`."""

from __future__ import annotations

import ast
import inspect
import re
import shlex
from collections.abc import Iterator
from typing import Any

from headrace._cli.flags import flag_of, open_view

# A message can quote a file, so it must never be able to name a format, which may be code.
_OPTIONS = inspect.signature(open_view).parameters.keys() - {"path", "format", "quotes_style"}
_REPEATED = frozenset({"na_values", "comments"})
_FORMATS = {"CsvDataset": "csv", "TableDataset": "table", "TextLineDataset": "text"}

_QUOTED = r"""r?'(?:[^'\\]|\\.)*'|r?"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""{_QUOTED}|\[(?:{_QUOTED}|[^]'"])*]|\{{(?:{_QUOTED}|[^}}'"])*}}|-?\w+(?:\.\w+)?"""
# The leading path and quoted texts come from the user, and backticks hold Python. They are matched
# first, so that nothing in them is taken for an option.
_WORD = re.compile(
    rf"^\S+: |`[^`]*`|(?<!\w)(?:{_QUOTED})"
    rf"|(?<![\w/.-])(?P<name>\w+)(?:(?P<is>=)(?P<value>{_VALUE})?|(?![\w/]))"
)


def flags_of(option: str, value: Any) -> str:
    flag = flag_of(option)
    if isinstance(value, bool):
        return flag if value else f"--no-{flag[2:]}"
    flag += "-style" * (option == "quotes")
    if isinstance(value, dict):
        value = [f"{name}:{part}" for name, part in value.items()]
    values = value if isinstance(value, list) else ["" if value is None else value]
    texts = [str(part).replace("\t", r"\t") for part in values]
    texts = texts if option in _REPEATED else [",".join(texts)]
    # A lone comma or point is quoted, or it would look like the sentence's punctuation.
    words = (f"'{text}'" if text in (",", ".") else shlex.quote(text) for text in texts)
    return " ".join(f"{flag} {word}" for word in words)


def remedies_in(message: str) -> Iterator[tuple[str, Any]]:
    """Each option that comes with a value. A reader's name counts as the option `format`."""
    return filter(None, map(_remedy, _WORD.finditer(message)))


def with_flags(message: str) -> str:
    def flags(word: re.Match[str]) -> str:
        if remedy := _remedy(word):
            return flags_of(*remedy)
        # Without a value, `columns` and `header` may be just words.
        named = word["name"] in _OPTIONS and (word["is"] or "_" in word["name"])
        return flag_of(word["name"]) if named else word[0]

    return _WORD.sub(flags, message)


def _remedy(word: re.Match[str]) -> tuple[str, Any] | None:
    if word["name"] in _FORMATS:
        return "format", _FORMATS[word["name"]]
    if word["name"] not in _OPTIONS or not word["value"]:
        return None
    try:
        return word["name"], _value(ast.parse(word["value"], mode="eval").body)
    except (SyntaxError, ValueError):
        return None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return list(map(_value, node.elts))
    if isinstance(node, ast.Dict):
        return {_value(k): _value(v) for k, v in zip(node.keys, node.values, strict=True) if k}
    if isinstance(node, ast.Name | ast.Attribute):  # A type, such as `bytes` or `np.float64`.
        return ast.unparse(node).removeprefix("np.")
    if (value := ast.literal_eval(node)) is ...:
        raise ValueError("the message leaves the value to the user")
    return value
