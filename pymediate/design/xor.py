"""Catch R's power, `^`, in a formula that Python evaluated as an exclusive or."""

import ast

from pymediate.design.frame import Frame
from pymediate.errors import ModelError


def check_no_xor(code: str, frame: Frame, role: str) -> None:
    """Raise if `^` joins anything but truth values."""
    if "^" not in code:
        return
    for node in ast.walk(ast.parse(code)):
        is_xor = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)
        if is_xor and not _is_truth(node, frame):
            raise ModelError(
                f"In {role}, the ^ of {code} is not a power: statsmodels reads it as a bitwise "
                "exclusive or (XOR). Write ** in its place, as in I(x**2), or fit the model with "
                "pymediate.models.lm or glm, which read R's formulas."
            )


def _is_truth(node: ast.AST, frame: Frame) -> bool:
    match node:
        case ast.Compare():
            return True
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return _is_truth(operand, frame)
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.BitXor(), left=left, right=right):
            return _is_truth(left, frame) and _is_truth(right, frame)
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(str(name))]):
            return name in frame.names and bool(frame.column(name).dtype.kind == "b")
    return False
