"""All that goes into a call, as one key: values, code, and whatever that code reads."""

import dis
import hashlib
import inspect
import pickle
from dataclasses import fields, is_dataclass
from types import CodeType, MethodType, SimpleNamespace
from typing import Any


def names_read(code: CodeType) -> list[str]:
    """The global names that some code reads, its inner functions and comprehensions included."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = [step.argval for step in dis.get_instructions(code) if step.opname in loads]
    for inner in filter(inspect.iscode, code.co_consts):
        names += names_read(inner)
    return list(dict.fromkeys(names))


class Ingredients(pickle.Pickler):
    """Pickles values into a hash. `key` differs if they do, and `models` are those among them.

    A function counts by its code. If it was written in the notebook, or in the module `home`, it
    also counts by the globals that it reads.
    """

    def __init__(self, *values: Any, home: str = "") -> None:
        digest = hashlib.sha1()
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self.models: dict[Any, tuple] = {}
        self._homes = ("__main__", home)
        self._seen: list[Any] = []
        self._opaque: list[Any] = []
        self.dump(values)
        self.key = (digest.digest(), *self.models.values(), *self._opaque)

    def persistent_id(self, value: Any) -> Any:
        """What stands for a value that pickle would take only by its name, or too slowly."""
        if isinstance(value, str):
            return ascii(value).encode()  # so that it does not matter which texts are one object
        if inspect.ismodule(value):
            return value.__name__
        if inspect.iscode(value):
            return value.co_code, value.co_consts, value.co_names
        if inspect.isfunction(value) or inspect.isclass(value):
            if value in self._seen:
                return self._seen.index(value)
            self._seen.append(value)
            return value.__module__, value.__qualname__, self._definition(value)
        if isinstance(value, property):
            return [value.fget]
        if is_dataclass(value):  # and not what it has cached
            return type(value), [getattr(value, field.name, None) for field in fields(value)]

        # Kinds go by their names, since the theory lessons never import torch.
        kinds = {kind.__name__ for kind in type(value).__mro__}
        if "GradientProbe" in kinds:
            return value.options, value.model, value.tokenizer
        if "PreTrainedModel" in kinds:
            return self._model(value)
        if "PreTrainedTokenizerBase" in kinds:
            return value.name_or_path, len(value), value.chat_template
        if "Tensor" in kinds and not value.is_meta:
            usual = value.float() if value.element_size() < 4 else value  # numpy has no bfloat16
            return str(value.dtype), usual.numpy(force=True)
        if kinds & {"Widget", "WeakKeyDictionary"}:  # the second is a remembered function's memory
            return [getattr(value, "value", None)]
        return None

    def _model(self, model: Any) -> Any:
        """Its state joins the key. A hook from the notebook also counts by what it reads."""
        from lpakit.models.state import hooks, state

        if model in self.models:
            return list(self.models).index(model)
        self.models[model] = state(model)
        return [hook for hook in hooks(model).values() if hook.__module__ in self._homes]

    def _definition(self, value: Any) -> list[Any]:
        if inspect.isclass(value):
            own = vars(value).items() if value.__module__ in self._homes else ()
            parts = [part for name, part in own if name[0] != "_" or inspect.isfunction(part)]
            return [parts, value.__bases__]
        names = (
            names_read(value.__code__) if value.__globals__.get("__name__") in self._homes else []
        )
        read = [value.__globals__.get(name) for name in names]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, read]

    def reducer_override(self, value: Any) -> Any:
        """What cannot be pickled, such as a lock or a compiled function, counts by its identity."""
        try:
            reduced = value.__reduce_ex__(5)
        except (TypeError, RuntimeError, pickle.PicklingError):
            reduced = ""
        if isinstance(reduced, tuple):
            return reduced
        self._opaque.append(MethodType(id, value))  # equal only for the same object, which it holds
        return list, ([getattr(value, "__wrapped__", None)],)
