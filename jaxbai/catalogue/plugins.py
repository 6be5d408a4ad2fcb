"""Users' own learners and adversaries, by an import path that the user typed."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxbai.errors import InputError


def import_class(path: str, base: type, folder: Path) -> Any:
    """The subclass of `base` at `module.Class`. The module may also be a file in `folder`."""
    module, _, name = path.rpartition(".")
    if not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"{path!r} is not an import path; give one such as my_module.MyClass.")
    searched = list(sys.path)
    sys.path += [str(folder.resolve()), str(Path.cwd())]
    try:
        imported = import_module(module)
    except ImportError as error:
        raise InputError(
            f"{path} can't be imported: {error}. Install it, or run beside it."
        ) from None
    finally:
        sys.path[:] = searched
    beside, origin = folder / f"{module}.py", getattr(imported, "__file__", None)
    if beside.exists() and Path(origin or "").resolve() != beside.resolve():
        raise InputError(f"{module} already means {origin}, not {beside}; rename one of the two.")
    found = getattr(imported, name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} is not a subclass of jaxbai.{base.__name__}; name one that is.")
    if missing := sorted(found.__abstractmethods__):  # type: ignore[attr-defined]
        raise InputError(f"{path} lacks {', '.join(missing)}; define each as a method.")
    return found
