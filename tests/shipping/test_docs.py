"""What the pages say to type, and where they point."""

import re
from pathlib import Path

from support.native import build, build_library
from support.running import BUILD, ROOT, read_report, run

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, page.parent / file if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"]\(([\w./-]*)#?([\w-]*)\)", page.read_text())
    ]
    assert len(links) > 50
    assert [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_hook_on_the_architecture_page_works(tmp_path):
    hook = re.findall(r"```c\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[0]
    (tmp_path / "hook.c").write_text(hook)
    (tmp_path / "vectors.c").write_text(
        "void vector_log(const float *x, float *y, long count) { *y = -count / *x; }\n"
    )
    (tmp_path / "job.c").write_text(
        "void vector_log(const float *, float *, long);\n"
        "int main(void) { float x = 0, y; vector_log(&x, &y, 1); return 0; }\n"
    )
    folders = "agent", "common", "hooks/linking"
    sources = [file for folder in folders for file in (ROOT / folder).rglob("*.c")]
    objects = [
        BUILD / "obj" / file.relative_to(ROOT).with_suffix(".o")
        for file in [*sources, *ROOT.glob("symbolize/*.c")]
    ]
    objects = [*filter(Path.exists, objects), *BUILD.glob("obj/agent/device/cuda/*.ptx.o")]
    flags = f"-I{ROOT}", "-Wall", "-Werror", *objects, "-Wl,--no-as-needed", "-llz4"
    agent = build_library(tmp_path / "hook.c", tmp_path / "agent.so", *flags)
    job = build(
        tmp_path, tmp_path / "job.c", build_library(tmp_path / "vectors.c", tmp_path / "v.so")
    )
    assert run([job], LD_PRELOAD=agent, TFC_DIR=tmp_path / "run").returncode == 0
    (finding,) = read_report(tmp_path / "run")["findings"]
    assert (finding["op"], finding["source"]["line"]) == ("log", 2)
