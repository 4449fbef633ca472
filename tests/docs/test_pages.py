import re

import pytest

from docs.build import EXAMPLE, IMAGES, MANUAL, NOT_RUN, pages_with_examples, pictures_shown
from docs.reference import PAGES
from tests.support import ROOT


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    written = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert written == PAGES[name](), "run: python -m docs.build"


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)[^)]*\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in MANUAL if page.name not in NOT_RUN], ids=name_of)
def test_every_picture_names_its_source(page):
    sourced = [match for match in EXAMPLE.finditer(page.read_text(encoding="utf-8")) if match["source"]]
    assert len(sourced) == len(pictures_shown(page))


def test_every_picture_is_shown_once_and_they_are_small():
    assert sorted(IMAGES.iterdir()) == sorted(path for page in MANUAL for path in pictures_shown(page))
    assert sum(path.stat().st_size for path in IMAGES.iterdir()) < 3_000_000


def test_pages_can_be_pasted_into_one_checkout():
    texts = [page.read_text(encoding="utf-8") for page in pages_with_examples()]
    folders = [name for text in texts for name in set(re.findall(r'(?:-o |out=")(runs/[\w-]+)', text))]
    assert sorted(folders) == sorted(set(folders))
