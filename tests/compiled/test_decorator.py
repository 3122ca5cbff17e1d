import importlib
import pkgutil
import sys

from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher

import clickodds
from clickodds.compiled import decorator


def test_every_kernel_has_a_cache():
    for module in pkgutil.walk_packages(clickodds.__path__, "clickodds."):
        if not module.name.startswith(("clickodds.__main__", "clickodds.cluster")):
            importlib.import_module(module.name)
    modules = [module for name, module in sys.modules.items() if name.startswith("clickodds.")]
    found = [item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)]
    kernels = [item for item in found if item.targetoptions.get("nogil")]
    assert len(kernels) > 30
    assert [item.__name__ for item in kernels if isinstance(item._cache, NullCache)] == []


def test_a_change_to_an_imported_file_makes_the_cache_stale(tmp_path, monkeypatch):
    def digest_with(deepest):
        (tmp_path / "part").mkdir(exist_ok=True)
        (tmp_path / "top.py").write_text('"""."""\nfrom clickodds.part import inner\n')
        (tmp_path / "part/__init__.py").write_text('"""A cycle."""\nfrom clickodds.top import name\n')
        (tmp_path / "part/inner.py").write_text(deepest)
        for function in (decorator._digest, decorator._survey, decorator._files_of):
            function.cache_clear()
        return decorator._digest(tmp_path / "top.py")

    monkeypatch.setattr(decorator, "_PACKAGE", tmp_path)
    assert digest_with("a = 1") == digest_with("a = 1") != digest_with("a = 2")
