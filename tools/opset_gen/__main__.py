"""Write the opset modules into the package."""

from pathlib import Path

from tools.opset_gen.modules import generate, generate_microsoft

if __name__ == "__main__":
    folder = Path(__file__).parents[2] / "src" / "spoxlite"
    for name, source in (generate() | generate_microsoft()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source, encoding="utf-8", newline="\n")
