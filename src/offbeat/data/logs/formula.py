"""A reward as arithmetic over this row and the next. It is never run as Python or SQL."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from offbeat.data.formats.table import Cells, Words, find
from offbeat.errors import InputError, unknown

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: np.abs(value),
    "sqrt": lambda value: np.sqrt(value),
    "exp": lambda value: np.exp(value),
    "log": lambda value: np.log(value),
    "min": lambda first, second, *rest: reduce(np.minimum, (first, second, *rest)),
    "max": lambda first, second, *rest: reduce(np.maximum, (first, second, *rest)),
    "clip": lambda value, low, high: np.clip(value, low, high),
}


class Formula:
    """A column's name, or an expression in which `next.name` is the next row's value."""

    def __init__(self, text: str, columns: list[str]) -> None:
        self.text, self._columns = text, columns
        self._quoted: dict[str, str] = {}
        self.uses: dict[tuple[str, bool], None] = {}
        """Each column that it reads, and whether from the next row."""
        self.absent: set[str] = set()
        """The words that it compares a column with, and that the column never holds."""
        # Only spaces may differ in a whole name, or "-cost" would be taken for the column "cost".
        whole = text if text in columns else re.fullmatch(r"\w[\w ]*", text) and find(text, columns)
        self.column = whole or None
        """Its name, if the reward is just one column of this row."""
        source = self._quote(whole) if whole else re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"|\^", self._token, text)
        try:
            self._tree = ast.parse(source.strip(), mode="eval").body
            self.evaluate(self._note)
        except SyntaxError, RecursionError, MemoryError:
            raise self._refusal("is neither a column nor a formula") from None

    def evaluate(self, read: Callable[[str, bool], Cells]) -> np.ndarray:
        """`read` gives a column's values in this row, or in the next."""
        try:
            with np.errstate(all="ignore"):
                return self._number(self._tree, read)
        except InputError:
            raise
        except TypeError, ValueError, OverflowError:
            raise self._refusal("cannot be worked out") from None

    def _note(self, name: str, following: bool) -> Cells:
        self.uses[name, following] = None
        return np.ones(1)

    def _token(self, match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "`" or (token[0] == '"' and token[1:-1] in self._columns):
            return self._quote(token[1:-1])
        return "**" if token == "^" else token

    def _quote(self, name: str) -> str:
        self._quoted[key := f"_quoted_{len(self._quoted)}"] = name
        return key

    def _read(self, name: str, following: bool, read: Callable[[str, bool], Cells]) -> Cells:
        name = self._quoted.get(name, name)
        if following and (explicit := find(f"next_{name}", self._columns)):
            return read(explicit, False)
        if found := find(name, self._columns):
            return read(found, following)
        if not following and name.lower().startswith("next_"):
            return self._read(name[5:], True, read)
        raise InputError(f"In the reward: {unknown('column', name, self._columns)}")

    def _number(self, node: ast.expr, read: Callable[[str, bool], Cells]) -> np.ndarray:
        value = self._value(node, read)
        if isinstance(value, Words | str):
            raise self._refusal("uses text as a number")
        array = np.asarray(value, np.float64)
        if array.ndim and array.size != len(array):
            raise self._refusal("uses a column of lists")
        return array.ravel() if array.ndim else array

    def _value(self, node: ast.expr, read: Callable[[str, bool], Cells]) -> Any:
        def number(node: ast.expr) -> np.ndarray:
            return self._number(node, read)

        match node:
            case ast.Constant(int() | float() | str() as value):
                return value
            case ast.Name(name):
                return self._read(name, False, read)
            case ast.Attribute(ast.Name("next"), name) | ast.Call(ast.Name("next"), [ast.Name(name)], []):
                return self._read(name, True, read)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](number(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](number(left), number(right))
            case ast.BoolOp(operator, operands):
                return reduce(_OPERATORS[type(operator)], map(number, operands))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [ast.Constant(str() as label)]):
                column = self._value(left, read)
                if isinstance(column, Words):
                    self.absent |= {label} - set(column.labels)
                    matches = np.array([*(text == label for text in column.labels), False])[column.codes]
                    return matches == isinstance(operator, ast.Eq)
                if read == self._note:
                    return column
            case ast.Compare(left, operators, others) if all(type(one) in _OPERATORS for one in operators):
                sides = list(map(number, (left, *others)))
                tests = (_OPERATORS[type(one)](*sides[at : at + 2]) for at, one in enumerate(operators))
                return reduce(np.logical_and, tests)
            case ast.IfExp(test, body, otherwise):
                return np.where(number(test), number(body), number(otherwise))
            case ast.Call(ast.Name(name), arguments, []) if name.lower() in _FUNCTIONS:
                return _FUNCTIONS[name.lower()](*map(number, arguments))
        raise self._refusal(f"cannot use {ast.unparse(node)}")

    def _refusal(self, problem: str) -> InputError:
        return InputError(
            f"The reward {self.text!r:.80} {problem}: use columns, next.column, `a name with spaces`, "
            f"numbers, arithmetic, comparisons and {', '.join(_FUNCTIONS)}."
        )
