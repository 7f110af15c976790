"""Tells PyInstaller, through an entry point, where redial's hook is."""

import os


def list_hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
