"""The page of `check --html`, as text and in Chromium."""

import re

import pytest

from devkit import channels, corpus, fatbins
from support import browser, mirrors, oci, wheels
from support.environments import Environment
from support.images import fatbin
from support.machine import follow

MARKUP = """<img src=x onerror=document.title='hit'>"'&amp;<script>$(x)\udcff"""
MANY_GPUS = "sm_61,sm_70,sm_75,sm_80,sm_86,sm_89,sm_90,sm_100,sm_103,sm_120,sm_121"
WIDTH = 1280

in_a_browser = pytest.mark.parametrize(
    "fatpatch", [pytest.param("build", marks=pytest.mark.full)], indirect=True
)


def module(build, names):
    return fatbin(build, names).read_bytes()


@pytest.fixture
def tree(fatpatch, build):
    """With a channel, an image's layer, and names that hold markup."""
    tree = fatpatch.directory / f"tree {MARKUP}"
    mirrors.conda_source(tree)
    channels.wheel(tree / "big-1-py3-none-any.whl", {"a.fatbin": module(build, "ptx80")})
    (tree / f"{MARKUP}.fatbin").write_bytes(module(build, "sm80"))
    (tree / "cut-1-py3-none-any.whl").write_bytes(b"PK\3\4")
    layer = channels.tar({"usr/</td></table><b>.fatbin": module(build, "sm80 sm90 ptx90")})
    (tree / "image.tar").write_bytes(channels.tar({"1/layer.tar": layer}))
    return tree


def write_page(fatpatch, gpus, *paths, status):
    report = fatpatch["check"].json(gpus, *paths, "--html=page.html", status=status)
    return fatpatch.directory / "page.html", report


def packages_of(page):
    """From each name to those of its files."""
    bodies = re.findall("<tbody data-grade.*?</tbody>", page.read_text(), re.S)
    return {name: files for name, *files in (re.findall("<span>(.*?)</span>", x) for x in bodies)}


def test_the_page_stands_alone_and_names_stay_text(fatpatch, tree):
    page, _ = write_page(fatpatch, "sm_80,sm_120", tree, status=2)
    text = page.read_text()
    assert text.count("<script") == 1 and "<img" not in text and "&lt;img src=x" in text
    assert not re.search(r"<link|<\w+ [^>]*(href|src)=|url\(|@import", text)
    assert len(packages_of(page)) == 6
    assert "Of 4 packages with GPU code, 4 need attention. <strong>1 input could not be" in text


def test_an_environment_is_listed_by_package_under_its_totals(fatpatch, build):
    env = Environment(fatpatch.directory / "env", build)
    files = {"solver/a.fatbin": module(build, "ptx80"), "kernels/b.fatbin": module(build, "ptx75")}
    for name, content in files.items():
        env.write(f"{env.site}/{name}", content)
    rows = (f"{name},{wheels.record_hash(data)},{len(data)}\n" for name, data in files.items())
    env.write(f"{env.site}/fast_solver-1.0.dist-info/RECORD", "".join(rows))
    env.write("lib/old.fatbin", module(build, "sm75"))
    page, report = write_page(fatpatch, "sm_75,sm_120", env.path, status=1)
    assert list(packages_of(page).items()) == [
        ("fast_solver", [f"{env.site}/{name}" for name in sorted(files)]),
        ("lib/", ["lib/old.fatbin"]),
    ]
    summary, steps, _ = page.read_text().split("<h2>")
    counts = [
        totals[n]
        for totals in report.input["totals"]
        for n in ("served", "needs_jit", "cannot_run")
    ]
    assert list(map(int, re.findall(r'<td class="size">(\d+)', summary))) == counts
    assert counts == [1, 1, 1, 0, 2, 1]
    assert steps.count("<code>") == page.read_text().count("<code>")
    assert steps.count("<code>") == len(report.input["next_steps"]) > 0
    fatpatch.run("sm_120", env.path / env.site / "kernels")
    page, _ = write_page(fatpatch, "sm_120", env.path, status=1)
    assert list(packages_of(page)) == ["lib/", "fast_solver"]


def test_the_packages_of_an_image_are_told_by_their_paths(fatpatch, build):
    site = "usr/lib/python3/dist-packages"
    expected = {
        "torch": [f"{site}/torch.libs/a.fatbin", f"{site}/torch/lib/b.fatbin"],
        "nvidia/cublas": [f"{site}/nvidia/cublas/lib/c.fatbin"],
        "linux/amd64/usr/lib/": ["usr/lib/d.fatbin", "usr/lib/e.fatbin"],
    }
    code = module(build, "sm80")
    entries = (oci.entry(name, code) for names in expected.values() for name in names)
    image = oci.write(fatpatch.directory / "app", oci.layer(*entries))
    page, _ = write_page(fatpatch, "sm_80", image.path, status=0)
    assert packages_of(page) == {
        package: [f"linux/amd64/{name}" for name in names] for package, names in expected.items()
    }


@pytest.fixture
def chromium():
    with browser.start() as started:
        started.ask("/window/rect", width=WIDTH, height=900)
        yield started
        assert started.complaints() == []


def table(chromium):
    """The packages that can be seen, by name, each by its headings."""
    headings, *rows = chromium.evaluate(
        "[...document.querySelectorAll('#packages tr:first-child')]"
        ".filter(row => row.checkVisibility()).map(row => [...row.cells].map(x => x.innerText))"
    )
    return {row[0].split("\n")[0]: dict(zip(headings, row, strict=True)) for row in rows}


def seen(chromium):
    return chromium.evaluate("document.body.innerText")


@in_a_browser
def test_packages_are_sorted_filtered_and_opened(fatpatch, build, tree, chromium):
    shown_markup = MARKUP.replace("\udcff", "\\xff")
    odd, layered = f"{shown_markup}.fatbin", "1/layer.tar/usr/</td></"
    big, cut, app = "big-1-py3-none-any.whl", "cut-1-py3-none-any.whl", "my-app-2.0-0.tar.bz2"
    chromium.open(write_page(fatpatch, "sm_80,sm_120", tree, status=2)[0])
    rows = table(chromium)
    assert chromium.evaluate("document.title").endswith(f"tree {shown_markup}")
    assert chromium.evaluate("document.querySelectorAll('img, b, script').length") == 1
    assert {
        name: [row[gpu].split("\n")[0] for gpu in ("sm_80", "sm_120")] for name, row in rows.items()
    } == {
        odd: ["native", "cannot run"],
        layered: ["native", "JIT"],
        big: ["JIT", "JIT"],
        cut: ["unknown"] * 2,
        mirrors.CONDA: ["JIT", "JIT"],
        app: ["no GPU code"] * 2,
    }
    assert "B of PTX" in rows[big]["sm_120"]
    assert list(rows)[:2] == [odd, big] and list(rows)[-2:] == [cut, app]

    (cubin,) = fatbins.entries(module(build, "sm80"))
    stored = f"SASS for sm_80 ({(len(cubin.header) + len(cubin.stored)) / 1000:.2f} kB)"
    for place, detail in ((1, stored), (2, "a.fatbin"), (5, "damaged")):
        assert detail not in seen(chromium)
        chromium.click(f"(//summary)[{place}]")
        assert detail in seen(chromium)
    (command,) = (x for x in seen(chromium).splitlines() if "fatpatch add" in x and big in x)

    chromium.click("//button[.='sm_120']")
    order = list(table(chromium))
    assert order[0] == odd and order[3:] == [mirrors.CONDA, cut, app]
    chromium.click("//button[.='sm_120']")
    assert list(table(chromium))[-1] == odd
    chromium.click("//button[.='Package']")
    assert list(table(chromium))[2:5] == [big, cut, mirrors.CONDA]
    chromium.click("//option[.='what cannot run']")
    assert list(table(chromium)) == [odd]
    chromium.click("//option[.='everything']")
    chromium.type("//input", "TABLE><B>")
    assert list(table(chromium)) == [layered]
    assert chromium.evaluate("document.querySelector('output').value") == "1 of 6 shown"

    follow(fatpatch, command)
    fatpatch["check"].run("sm_80,sm_120", *fatpatch.directory.glob("tree*/big-1-1fatpatch-*.whl"))


def assert_fits(chromium, page):
    """With every package open, no text leaves its cell, and nothing leaves the window."""
    chromium.open(page)
    chromium.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert chromium.evaluate("innerWidth") == WIDTH
    assert not chromium.evaluate(
        "[...document.querySelectorAll('html, th, td')]"
        ".filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText)"
    )
    assert chromium.evaluate("document.querySelector('#summary').offsetTop") < 250


@in_a_browser
def test_long_names_and_many_gpus_fit(fatpatch, build, tree, chromium):
    long = "x" * 200
    files = {f"{long}/{long}.fatbin": module(build, "sm70 sm75 sm80 sm86 sm89 sm90 ptx80 ptx90")}
    channels.wheel(tree / f"{long}-1-py3-none-any.whl", files)
    assert_fits(chromium, write_page(fatpatch, MANY_GPUS, tree, status=2)[0])


@in_a_browser
def test_a_real_environment_fits_and_its_bars_are_to_scale(fatpatch, chromium):
    page, report = write_page(fatpatch, MANY_GPUS, corpus.tensorflow_environment(), status=1)
    assert_fits(chromium, page)
    assert "tensorflow-base" in table(chromium)
    widths = chromium.evaluate(
        "[...document.querySelectorAll('#summary tbody tr')].map(row => [...row.querySelectorAll"
        "('i')].reduce((sum, part) => sum + part.getBoundingClientRect().width, 0))"
    )
    sizes = [totals["jit_ptx_size"] for totals in report.input["totals"]]
    assert max(widths) > WIDTH / 3 and len(set(sizes)) > 1
    assert widths == pytest.approx([max(widths) * size / max(sizes) for size in sizes], abs=1)
