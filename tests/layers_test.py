"""Dependencies run down the table of parts in docs/architecture.md, and never up."""

import ast
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read_rows():
    """Gives the number of each folder's row, from the top."""
    text = (ROOT / "docs/architecture.md").read_text()
    table = text.split("| folder in `src/` |")[1].split("\n\n")[0]
    rows = [re.findall(r"`([\w/]+)`", line.split("|")[1]) for line in table.splitlines()[2:]]
    return {folder: number for number, row in enumerate(rows) for folder in row}


class LayersTest(unittest.TestCase):
    def test_no_source_includes_a_header_from_a_higher_row(self):
        rows, upward = read_rows(), []
        for path in [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cc")]:
            own_row = rows[str(path.parent.relative_to(ROOT / "src"))]
            for folder in re.findall(r'#include "([\w/]+)/\w+\.h"', path.read_text()):
                if folder != "redial" and rows[folder] < own_row:
                    upward.append(f"{path.relative_to(ROOT)} includes {folder}/")
        self.assertEqual(upward, [])

    def test_only_compat_imports_a_private_module_of_grpcio(self):
        package, offenders = ROOT / "python/redial", []
        for path in set(package.rglob("*.py")) - set(package.glob("_compat/*.py")):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, (ast.Import, ast.ImportFrom)):
                    base = getattr(node, "module", None) or ""
                    names = [f"{base}.{one.name}".lstrip(".") for one in node.names]
                    offenders += [path.name for name in names if re.match(r"grpc\b.*\._", name)]
        self.assertEqual(offenders, [])

    def test_each_file_of_compat_says_what_it_relies_on_and_names_a_real_test(self):
        files = [*ROOT.glob("src/grpc/compat/*.h"), *ROOT.glob("python/redial/_compat/[a-z]*.py")]
        self.assertTrue(files)
        for path in files:
            found = re.search(r"Relies on:.*Shown by:(.*?)Can go:", path.read_text(), re.DOTALL)
            self.assertTrue(found, path)
            tests = re.findall(r"tests/\S+\.(?:cc|py)", found[1])
            self.assertTrue(tests and all((ROOT / test).exists() for test in tests), path)


if __name__ == "__main__":
    unittest.main()
