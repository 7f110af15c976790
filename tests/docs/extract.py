"""extract.py OUTPUT PAGE...: gathers the pages' C++ blocks into one file, for the compiler.

Each block becomes the body of a function, in which `target`, `options`, `stub`, `request` and
`reply` already exist.
"""

import re
import sys
from pathlib import Path

PRELUDE = """#include <iostream>
#include <grpcpp/grpcpp.h>
#include <redial/redial.h>
#include <spdlog/spdlog.h>
#include "greeter.grpc.pb.h"
using greeter::Greeter;
using greeter::Text;
extern std::string target;
extern redial::Options options;
extern std::unique_ptr<Greeter::Stub> stub;
extern Text request, reply;
"""


def main(output, *pages):
    includes, functions = [], []
    for page in pages:
        text = Path(page).read_text(encoding="utf-8")
        for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            includes += re.findall(r"^#include.*\n", block[1], re.MULTILINE)
            body = re.sub(r"^#include.*", "", block[1], flags=re.MULTILINE)
            line = text.count("\n", 0, block.start(1)) + 1
            functions.append(f'int Block{len(functions)}() {{\n#line {line} "{page}"\n')
            functions[-1] += f"{body}return 0;\n}}\n"
    if not functions:
        sys.exit("the pages hold no C++")
    Path(output).write_text("".join([PRELUDE, *includes, *functions]), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
