"""Has PyInstaller pack the core's library, which it cannot see because ctypes loads that."""

from PyInstaller.utils.hooks import collect_dynamic_libs

binaries = collect_dynamic_libs("redial")
