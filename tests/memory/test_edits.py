import pytest

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.features.memory.edits import Draft, Edit
from famulus.features.memory.files import Document, split

BIKE = "Owns a bike."
CAR = Edit("replace", "Owns a car.", "Owns a bike")


@pytest.mark.parametrize("own", [[], [BIKE]])
@pytest.mark.parametrize("edit", [CAR, Edit("remove", old_text="bike")])
@pytest.mark.parametrize(
    "typed", ["{}\nMINE", "MINE\n{}", "{}\n\n  MINE", "{} MINE", "{}\n§\nMINE", "{}\n\n § \n\nMINE", "{}\n§ MINE"]
)
def test_what_the_user_typed_beside_an_entry_stays(typed, edit, own):
    draft = Draft(split("Likes tea.\n§\n" + typed.format(BIKE)), list(own), seen=BIKE)
    draft.apply(edit)
    text = "\n".join(draft.entries)
    assert "MINE" in text and "Likes tea." in text and "bike" not in text
    assert edit.content in text


@pytest.mark.parametrize("typed", ["{0}\n{1}", "{0}\nMINE\n{1}", "{0} MINE\n{1}", "{0}\n{1}\nMINE"])
def test_all_lines_that_the_agent_wrote_go_together(typed):
    lines = "Server: atlas.", "Port: 22. User: kim."
    draft = Draft([typed.format(*lines)], ["\n".join(lines)])
    draft.apply(Edit("replace", "Server: zeus.", "atlas"))
    assert draft.entries == ["Server: zeus.", *(["MINE"] if "MINE" in typed else [])]


@pytest.mark.parametrize(("own", "seen"), [([BIKE], ""), ([], BIKE)])
def test_a_sentence_that_the_user_reworded_must_be_quoted_whole(own, seen):
    reworded = "Owns a bike and a canoe."
    with pytest.raises(Refused, match="and a canoe"):
        Draft([reworded], list(own), seen).apply(CAR)
    draft = Draft([reworded], list(own), seen)
    draft.apply(Edit("replace", "Owns a car and a canoe.", reworded))
    assert draft.entries == ["Owns a car and a canoe."]


def test_abbreviations_end_no_sentence_and_repeated_words_are_not_doubled():
    draft = Draft(["Sees Dr. Ito, e.g. on Mondays. Pays cash."], [])
    draft.apply(Edit("replace", "Sees Dr. Oz. Pays cash.", "Ito"))
    assert draft.entries == ["Sees Dr. Oz. Pays cash."]


def test_unclear_edits_say_what_to_do():
    draft = Draft(["Likes tea.", "Likes jazz, § 4."], [])
    with pytest.raises(BadInput, match="in 2 entries"):
        draft.apply(Edit("remove", old_text="Likes"))
    with pytest.raises(NotFound, match="Likes jazz, § 4"):
        draft.apply(Edit("remove", old_text="opera"))
    with pytest.raises(BadInput, match="old_text"):
        draft.apply(Edit("remove"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_ends(tmp_path, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    (path := tmp_path / "MEMORY.md").write_bytes(saved("Likes café.\n§\nOwns a bike.\nMINE\n"))
    draft = Draft(list((document := Document.read(path)).entries), [])
    draft.apply(CAR)
    document.save(draft.entries)
    assert path.read_bytes() == saved("Likes café.\n§\nOwns a car.\n§\nMINE\n")


def test_a_code_page_that_lacks_a_character_becomes_utf8(tmp_path):
    (path := tmp_path / "MEMORY.md").write_bytes("Likes café.".encode("cp1252"))
    Document.read(path).save(["Likes café.", "住在杭州"])
    assert path.read_text() == "Likes café.\n§\n住在杭州"


@pytest.mark.parametrize(
    ("entry", "encoding"),
    [("Owes £5", "cp1252"), ("Is naïve", "cp1252"), ("Příliš žluťoučký kůň", "cp1250"), ("Любит чай", "cp1251")],
)
def test_a_short_file_in_a_code_page_opens_as_it_was_written(tmp_path, entry, encoding):
    (path := tmp_path / "MEMORY.md").write_bytes(entry.encode(encoding))
    document = Document.read(path)
    assert document.entries == [entry]
    document.save([entry, "Has a cat."])
    assert Document.read(path).entries == [entry, "Has a cat."]
