"""Write the manual's figures from the saved results, measuring nothing: `python -m bench.pages`.

A page asks for a table by a function of `bench.tables`, and the cases to give it:

    <!-- bench figures train-vw train-tsv -->
    <!-- end -->
"""

import re
from pathlib import Path

from bench import results, tables
from clickodds.files import replacing

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"^(<!-- bench (\w+)([^>]*)-->\n).*?^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)


def manual() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def filled(text: str, saved: results.Results) -> str:
    def table(marked: re.Match[str]) -> str:
        marker, kind, cases = marked.groups()
        return f"{marker}\n{getattr(tables, kind)(saved, *cases.split())}\n\n"

    return MARKED.sub(table, text)


def main() -> None:
    saved = results.load()
    for page in manual():
        if (new := filled(old := page.read_text("utf-8"), saved)) != old:
            with replacing(page) as draft:
                draft.write_text(new, "utf-8")
            print(f"Rewrote {page.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
