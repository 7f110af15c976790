"""examples/upload, as a new user would run it: through a late start and several killed servers.

REDIAL_TEST_UPLOADER may name a program that takes the place of `python upload.py`.
"""

import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from servers import PATIENCE, reserve_port

EXAMPLE = Path(__file__).parents[2] / "examples/upload"
MORE_KILLS_THAN_ATTEMPTS = 4


class UploadTest(unittest.TestCase):
    def start(self, *command):
        process = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(process.kill)
        return process

    def test_the_file_arrives_whole(self):
        folder, port = self.enterContext(tempfile.TemporaryDirectory()), reserve_port(self)
        source, copy = Path(folder, "source"), Path(folder, "copy")
        source.write_bytes(random.Random(1).randbytes(64 << 20))
        frozen = os.environ.get("REDIAL_TEST_UPLOADER")
        program = [frozen] if frozen else [sys.executable, EXAMPLE / "upload.py"]
        uploader = self.start(*program, f"127.0.0.1:{port}", source)
        store = (sys.executable, EXAMPLE / "store.py", f"[::1]:{port}", copy)
        for _ in range(MORE_KILLS_THAN_ATTEMPTS):
            server = self.start(*store)
            for _ in range(2):  # the second chunk shows that the uploader knows of the first
                self.assertIn("stored", server.stdout.readline())
            server.kill()
            server.wait()
        self.start(*store)
        said = uploader.communicate(timeout=PATIENCE)[0]
        self.assertEqual(said, f"The server holds {64 << 20} bytes.\n")
        self.assertTrue(copy.read_bytes() == source.read_bytes())


if __name__ == "__main__":
    unittest.main()
