"""What a model class holds whatever its config says, and which settings give its sizes.

One built model cannot show that, so this reads the constructors' source. Whatever is not plain there is optional.
"""

import ast
import functools
import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import transformers

Constructor = list[ast.stmt]


@functools.cache
def constructors_in(module: str) -> dict[str, Constructor]:
    """From the file, since decorators wrap some of them."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    functions = [(kind.name, node) for kind in classes for node in kind.body if isinstance(node, ast.FunctionDef)]
    return {name: function.body for name, function in functions if function.name == "__init__"}


def constructors_of(kind: type) -> list[Constructor]:
    bases = [base for base in kind.__mro__ if base.__module__.startswith("transformers.models")]
    return [body for base in bases if (body := constructors_in(base.__module__).get(base.__name__))]


def sets(node: ast.AST, name: str) -> bool:
    return (
        isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load) and ast.unparse(node) == f"self.{name}"
    )


@functools.cache
def sure_call(kind: type, name: str) -> ast.Call | None:
    """The call whose result `self.name` is, if it is set once and on every path."""
    bodies = constructors_of(kind)
    if sum(sets(node, name) for body in bodies for statement in body for node in ast.walk(statement)) != 1:
        return None
    for body in bodies:
        for statement in body:
            if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                break
            if isinstance(statement, ast.Assign | ast.AnnAssign) and any(sets(n, name) for n in ast.walk(statement)):
                return statement.value if isinstance(statement.value, ast.Call) else None
    return None


def builds(call: ast.AST | None, layer: Any) -> bool:
    """Whether the call gives a layer of this class, with its parameters, under any config."""
    if not isinstance(call, ast.Call) or any("affine" in (keyword.arg or "") for keyword in call.keywords):
        return False
    function = ast.unparse(call.func)
    is_automatic = function.startswith("Auto") and isinstance(layer, transformers.PreTrainedModel)
    return is_automatic or function.removesuffix("._from_config").split(".")[-1] == type(layer).__name__


def setting_in(node: ast.AST) -> str | None:
    found = re.fullmatch(r"(?:self\.)?config\.(\w+)", ast.unparse(node))
    return found[1] if found else None


def stack_of(kind: type, name: str) -> tuple[ast.expr | None, str | None]:
    """What makes each layer of a ModuleList, and the setting that counts them. Each is None if it is not plain."""
    call = sure_call(kind, name)
    changes = [
        (statement, node)
        for body in constructors_of(kind)
        for statement in body
        for node in ast.walk(statement)
        if isinstance(node, ast.Call) and re.fullmatch(rf"self\.{name}\.(append|extend|insert)", ast.unparse(node.func))
    ]
    if call and call.args and isinstance(listing := call.args[0], ast.ListComp | ast.GeneratorExp) and not changes:
        if len(listing.generators) != 1 or listing.generators[0].ifs:
            return None, None
        maker, over = listing.elt, listing.generators[0].iter
    elif call and not call.args and len(changes) == 1 and isinstance(loop := changes[0][0], ast.For):
        if not any(isinstance(statement, ast.Expr) and statement.value is changes[0][1] for statement in loop.body):
            return None, None
        maker, over = changes[0][1].args[0], loop.iter
    else:
        return None, None
    counts = isinstance(over, ast.Call) and ast.unparse(over.func) == "range" and len(over.args) == 1
    return maker, setting_in(over.args[0]) if counts and isinstance(over, ast.Call) else None


class Promises:
    """`sure` has the modules and parameters that are always there. `counts` and `rows` give the settings that say how
    many layers a stack has, and how many rows a vocabulary's matrix. Models inside this one are not entered."""

    def __init__(self, model: Any, key_of_config: Callable[[Any], str | None]) -> None:
        self.sure: set[str] = set()
        self.counts: dict[str, str] = {}
        self.rows: dict[str, str] = {}
        self._key_of_config = key_of_config
        self._has_one_config = not model.config.sub_configs
        self._visit(model, "", model.config, is_sure=True)

    def _key_of(self, config: Any, name: str | None, size: int) -> str | None:
        """The dotted key of a setting, if it has this value."""
        place = None if config is None else self._key_of_config(config)
        if name and place is not None and getattr(config, name, None) == size:
            return f"{place}.{name}".removeprefix(".")
        return None

    def _visit(self, module: Any, prefix: str, config: Any, is_sure: bool) -> None:
        kind: Any = type(module)
        for name, _ in module.named_parameters(recurse=False):
            is_plain_layer = not constructors_of(kind) or isinstance(module, torch.nn.Linear | torch.nn.Embedding)
            call = sure_call(kind, name)
            if is_sure and (
                (name == "weight" and is_plain_layer) or (call and ast.unparse(call.func).endswith("Parameter"))
            ):
                self.sure.add(prefix + name)
        for name, child in module._modules.items():
            path, call = prefix + name, sure_call(kind, name)
            if isinstance(child, torch.nn.ModuleList):
                maker, setting = stack_of(kind, name)
                if is_sure and (key := self._key_of(config, setting, len(child))):
                    self.counts[path] = key
                for number, layer in enumerate(child):
                    self._enter(layer, f"{path}.{number}", config, is_sure and builds(maker, layer))
                self._keep_what_all_have(path, len(child))
            elif child is not None:
                weight = child._parameters.get("weight")
                for setting in map(setting_in, call.args if call and weight is not None else []):
                    if (setting or "").endswith("vocab_size") and (key := self._key_of(config, setting, len(weight))):
                        self.rows[path] = key
                self._enter(child, path, config, is_sure and builds(call, child))

    def _keep_what_all_have(self, stack: str, layers: int) -> None:
        """A model may take a part out of some layers once they are built."""
        inside = {name: name[len(stack) + 1 :].partition(".")[2] for name in self.sure if name.startswith(f"{stack}.")}
        counts = Counter(inside.values())
        self.sure -= {name for name, rest in inside.items() if counts[rest] < layers}

    def _enter(self, module: Any, path: str, outer_config: Any, is_sure: bool) -> None:
        if isinstance(module, transformers.PreTrainedModel):
            self.sure |= {path} if is_sure else set()
        elif module is not None:
            # A layer that keeps no config may have been given any part of a config of several.
            config = getattr(module, "config", outer_config if self._has_one_config else None)
            self._visit(module, f"{path}.", config, is_sure)
