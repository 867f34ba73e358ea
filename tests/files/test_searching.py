import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(params=["rg", "grep"])
def setup(request, setup):
    if request.param == "rg" and not shutil.which("rg"):
        pytest.skip("needs ripgrep")
    if request.param == "grep":
        (folder := setup.workspace.parent / "bin").mkdir()
        for name in ["bash", "grep", "find", "head", "tail", "cut", "tr", "ls", "xargs", "cat", "bwrap"]:
            if program := shutil.which(name):
                (folder / name).symlink_to(program)
        setup.env["PATH"] = str(folder)
    return setup


@pytest.fixture
def search(call):
    async def search(pattern, **options):
        return (await call("search_files", pattern=pattern, **options)).text

    return search


async def test_contents(search, put):
    put({"a.py": "x\nport 80\ny\n", "src/b:1.ts": "port 443\r\nport 22\r\n", "bin.dat": b"\0port 1"})
    put({".git/config": "port 1", "old.txt": b"caf\xe9 menu\n"})
    assert await search(r"port \d+") == "a.py:2:port 80\nsrc/b:1.ts:1:port 443\nsrc/b:1.ts:2:port 22"
    assert await search("port", file_glob="*.{py,md}", context=1) == "a.py-1-x\na.py:2:port 80\na.py-3-y"
    assert await search("port", file_glob="src/**/*.ts", output_mode="count") == "src/b:1.ts:2"
    assert await search("port", output_mode="files_only") == "a.py\nsrc/b:1.ts"
    assert await search("port", limit=1, offset=1) == "src/b:1.ts:1:port 443\n[2-2 of 3. Go on with offset=2]"
    assert await search("menu", path="old.txt") == "old.txt:1:caf\ufffd menu"
    assert await search("absent") == "No matches. There is no file of that name either."
    put({"node_modules/m.ts": "absent"})
    assert (await search("absent")).endswith("\n[Not searched: folders node_modules]")


async def test_other_encodings(search, put):
    put({"old.csv": "Herr Müller;Köln\r\n".encode("cp1252"), "wide.txt": "a\nMüller".encode("utf-16")})
    assert await search("Müller") == "old.csv:1:Herr Müller;Köln\nwide.txt:2:Müller"
    put({"stray.log": "Grüße\n".encode() + b"\x80\n"})
    assert await search("Grüße") == "stray.log:1:Grüße"


async def test_names(search, put):
    put({"a.py": "", "src/deep/b.py": "", "src/Config.yaml": "", ".git/c.py": ""})
    assert await search("*.py", target="files") == await search("**/*.py", target="files") == "a.py\nsrc/deep/b.py"
    assert await search("src/**/*.{py,yaml}", target="files") == "src/Config.yaml\nsrc/deep/b.py"
    assert await search("config", target="files", path="src") == "src/Config.yaml"


async def test_patterns_stay_text(search, put, work):
    put({"a": "--help '; touch made; '\nf(x\n"})
    assert await search("--help '; touch made; '") == "a:1:--help '; touch made; '"
    assert await search("$(touch made)", target="files", file_glob="`touch made`") == "No matches."
    assert await search("f(x") == "That is not a valid regex, so it was taken literally.\na:2:f(x"
    assert not (work / "made").exists()


async def test_ignored_files_are_searched_when_nothing_else_matches(search, put):
    put({".ignore": "data", "data/a": "needle"})
    assert await search("needle") == "data/a:1:needle"


async def test_output_is_bounded(search, put):
    put({"many": "hit\n" * 30_000, "wide": "x" * 3_000_000 + "needle" + "y" * 3_000_000})
    assert (await search("hit")).endswith("[1-50 of 20,000+. Go on with offset=50]")
    found = await search("needle")
    assert "column 2999901: " in found
    assert "xneedley" in found
    assert len(found) < 500
