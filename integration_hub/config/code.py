"""Users' own functions, named `module:function` and kept in definitions/code/."""

import hashlib
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from integration_hub.config.base import Loading, suggest
from integration_hub.errors import SetupError

_PACKAGE = "ihub_code_"


def _well_named(name: str, info: ValidationInfo) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise ValueError("write module:function, for a function in definitions/code/module.py.")
    if isinstance(info.context, Loading) and (missing := _missing(name, info.context.root / "definitions")):
        raise ValueError(missing)
    return name


FunctionName = Annotated[str, AfterValidator(_well_named)]


def _missing(name: str, definitions: Path) -> str | None:
    module = name.partition(":")[0].replace(".", "/")
    if any((definitions / "code" / f"{module}{end}").is_file() for end in (".py", "/__init__.py")):
        return None
    return f"there is no file definitions/code/{module}.py."


def load_function(name: str, definitions: Path) -> Callable[..., Any]:
    """Imports the function. Modules in definitions/code/ reach each other with `from . import other`."""
    if missing := _missing(name, definitions):
        raise SetupError(f"{name}: {missing}")
    module_name, _, function_name = name.partition(":")
    # In a package of its own, a user's email.py hides no library and two projects never share a module.
    folder = str((definitions / "code").resolve())
    package = ModuleType(f"{_PACKAGE}{hashlib.sha256(folder.encode()).hexdigest()[:12]}")
    package.__path__ = [folder]
    sys.modules.setdefault(package.__name__, package)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(f"{package.__name__}.{module_name}")
    except Exception as error:
        raise SetupError(
            f"{name}: importing {module_name} failed: {type(error).__name__}: {error}"
        ) from error
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in vars(module).items() if callable(value)
    }
    if function_name not in functions:
        raise SetupError(f"{name}: there is no such function. {suggest(function_name, functions)}")
    return functions[function_name]


def forget_functions() -> None:
    """A fork of this process then imports them as they are at that time."""
    for name in [name for name in sys.modules if name.startswith(_PACKAGE)]:
        del sys.modules[name]
