"""Record a release's API, documented programs, examples and files, in its folder here.

    PYTHONPATH=RELEASE/src python -m tests.releases.record

RELEASE is a checkout of it. record_values.py records its values.
"""

import hashlib
import re
import shutil
from pathlib import Path

import spoxlite
from tests.releases import api, export_files


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def main():
    checkout, folder = Path(spoxlite.__file__).parents[2], Path(__file__).parent
    pages = [checkout / "README.md", *checkout.glob("docs/*.md")]
    texts = {page.stem.lower(): page.read_text("utf-8") for page in pages}
    folder /= spoxlite.__version__
    shutil.rmtree(folder / "pages", ignore_errors=True)
    for name in ("pages", "files"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    write(folder / "api.txt", api.lines())
    for name, text in texts.items():
        if blocks := re.findall(r"^```python\n(.*?)^```", text, re.S | re.M):
            (folder / "pages" / f"{name}.txt").write_text("\n".join(blocks), "utf-8")
    digests = {
        path.name: hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()
        for path in sorted(checkout.glob("examples/*.py"))
    }
    write(folder / "examples.sha256", (f"{text}  examples/{n}" for n, text in digests.items()))
    export_files.main(folder / "files")
    print(f"Recorded {spoxlite.__version__} from {checkout}.")


if __name__ == "__main__":
    main()
