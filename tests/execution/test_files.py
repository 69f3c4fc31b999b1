import pytest

from fourfold.execution import files


@pytest.fixture(params=["disk", "hadoop"])
def folder(request, tmp_path):
    if request.param == "disk":
        return files.at(tmp_path)
    request.getfixturevalue("spark")
    return files.at(f"file://{tmp_path}")


def put(place, content):
    with place.writing() as path:
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("path", "is_uri"),
    [("s3a://b/x", True), ("file:/x", True), ("x.csv", False), ("run:1", False), ("C:/x", False)],
)
def test_a_scheme_makes_a_uri(path, is_uri):
    assert files.is_uri(path) == is_uri


@pytest.mark.parametrize("name", ["plain", "two words", "50%20 Größe"])
def test_files_are_written_listed_and_read(folder, tmp_path, name):
    (folder / name).make_dir()
    for file in ("b.csv", "a.csv", "c.txt"):
        put(folder / name / file, b"hello")

    assert sorted(p.name for p in (tmp_path / name).iterdir()) == ["a.csv", "b.csv", "c.txt"]
    assert [each.name for each in (folder / name).list()] == ["a.csv", "b.csv", "c.txt"]
    first, _ = (folder / name / "*.csv").glob()
    assert (first.name, first.size(), first.read(1, 2), first.is_dir()) == (
        "a.csv",
        5,
        b"el",
        False,
    )
    assert first.parent == folder / name
    with (folder / name).fetched() as path:
        assert (path / "c.txt").read_bytes() == b"hello"


def test_a_folder_is_renamed_and_deleted(folder, tmp_path):
    (folder / "a").make_dir()
    put(folder / "a" / "x", b"1")
    (folder / "a").rename(folder / "b")
    assert (tmp_path / "b" / "x").read_bytes() == b"1"
    assert not (folder / "a").exists()

    (folder / "b").delete()
    (folder / "b").delete()
    assert list(tmp_path.iterdir()) == []


def test_a_missing_file_is_an_os_error(folder):
    assert (folder / "none*").glob() == []
    with pytest.raises(OSError, match="none"):
        (folder / "none").size()
