"""Run the code of docs/tutorial.md, and save each block's figure as the picture that follows it."""

import argparse
import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
BLOCK_AND_PICTURE = re.compile(r"```python\n(.*?)```\n\n!\[.*?\]\(images/(.*?)\)", re.DOTALL)


def main(page, folder):
    namespace = {}
    for code, name in BLOCK_AND_PICTURE.findall(page.read_text(encoding="utf-8")):
        exec(code, namespace)
        plt.savefig(folder / name, dpi=80)
        plt.close("all")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=DOCS / "images")
    main(DOCS / "tutorial.md", parser.parse_args().folder)
