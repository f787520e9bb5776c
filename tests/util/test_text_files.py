import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.util.text_files import UnreadableText, decode, encode, read_text, save_text


@given(st.text("ab \r\n語😀"), st.booleans())
def test_unchanged_text_keeps_every_byte(text, bom):
    data = ("\ufeff" * bom + text).encode()
    file = decode(data)
    assert "\r" not in file.text and encode(file.text, file.style) == data


@given(st.text("ab\r\n"), st.text("ab\n"))
def test_any_edit_of_mixed_line_ends_reads_back(old, new):
    assert decode(encode(new, decode(old.encode()).style)).text == new


def test_each_line_keeps_its_own_end():
    file = decode(b"a\r\nb\nc\r\nd\r\n")
    assert encode("new\na\nB\nc\nd\n", file.style) == b"new\r\na\r\nB\nc\r\nd\r\n"


@pytest.mark.parametrize(("encoding", "cause"), [("utf-16", "UTF-16"), ("utf-16-le", "UTF-16"), ("cp1252", "0xE9")])
def test_other_encodings_are_named(encoding, cause):
    with pytest.raises(UnreadableText, match=cause):
        decode("café".encode(encoding))


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_keeps_link_and_mode(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"\xef\xbb\xbfa\r\n")
    real.chmod(0o750)
    link.symlink_to(real)
    save_text(link, "語\n", read_text(link).style)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o750
    assert real.read_bytes() == "\ufeff語\r\n".encode()


def test_a_failed_save_leaves_only_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.yaml").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"a\.yaml"):
        save_text(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
