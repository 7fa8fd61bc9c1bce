"""Where the installed C++ package is, for building against it."""

from __future__ import annotations

import os
import sys


def get_include() -> str:
    """The folder to put on the include path for `#include <credal_fast/credal_fast.hpp>`."""
    return _installed_folder("include")


def get_cmake_dir() -> str:
    """The folder to give CMake as `credal_fast_DIR` for `find_package(credal_fast)`."""
    return _installed_folder(os.path.join("lib", "cmake", "credal_fast"))


def _installed_folder(relative: str) -> str:
    for root in sys.modules["credal_fast"].__path__:
        if os.path.isdir(folder := os.path.join(root, relative)):
            return os.path.abspath(folder)
    raise RuntimeError("this installation has no C++ library; install a C++17 compiler and reinstall credal_fast")
