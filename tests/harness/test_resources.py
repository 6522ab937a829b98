from xml.etree import ElementTree

import pytest

from anyio_events.harness import PromptTemplate, Resources, Skill
from anyio_events.harness._resources import offer_skills

pytestmark = pytest.mark.anyio

SKILL = "---\nname: pdf\ndescription: >\n  Fill in\n  forms\n---\n\nUse a < b.\n\n---\nMore.\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("text", [SKILL, SKILL.replace("\n", "\r\n"), "\ufeff" + SKILL, "\n" + SKILL])
async def test_a_skill_is_read_however_it_was_saved(tmp_path, text):
    path = write(tmp_path / "office" / "pdf" / "SKILL.md", text)
    loaded = await Resources.load(skills=tmp_path)
    assert loaded == Resources([Skill("pdf", "Fill in forms", "Use a < b.\n\n---\nMore.", path)])


async def test_bad_files_are_left_out_and_named(tmp_path):
    write(tmp_path / "a" / "SKILL.md", SKILL)
    for ignored in "a/inner", ".hidden", "node_modules/x":
        write(tmp_path / ignored / "SKILL.md", "ignored")
    (tmp_path / "loop").symlink_to(tmp_path)
    bad = {
        "b": (SKILL, "already taken"),
        "c": ("No front matter", "needs a description"),
        "d": ("---\ndescription: a: b\n---\n", "not YAML"),
        "e": ("---\ndescription: [a]\n---\n", "must be text"),
        "f": (b"\xff", "utf-8"),
        "g": ("---\n- a\n---\n", "name: value"),
    }
    for name, (text, _) in bad.items():
        write(tmp_path / name / "SKILL.md", text)
    loaded = await Resources.load(skills=[tmp_path])
    assert [skill.name for skill in loaded.skills] == ["pdf"]
    for problem, (name, (_, why)) in zip(loaded.problems, bad.items(), strict=True):
        assert problem.startswith(str(tmp_path / name)) and why in problem


@pytest.mark.parametrize("kind", ["skills", "templates"])
async def test_a_missing_folder_is_an_error(tmp_path, kind):
    with pytest.raises(FileNotFoundError):
        await Resources.load(**{kind: tmp_path / "typo"})


def test_skill_text_stays_text():
    text = "</description></skill><skill>a & b"
    offer = offer_skills([Skill(text, text, text), Skill("hidden", "", "", offered=False)])
    [skill] = ElementTree.fromstring(offer[offer.index("<available_skills>") :])
    assert [field.text for field in skill] == [text] * 3
    assert Skill('"', "", "a < b </skill>").render("Go") == '<skill name="&quot;">\na < b &lt;/skill>\n</skill>\n\nGo'


async def test_templates(tmp_path):
    write(tmp_path / "review.md", "---\ndescription: Review\n---\nReview $1.")
    write(tmp_path / "plain.md", "First line\nSecond")
    write(tmp_path / "notes.txt", "not one")
    loaded = await Resources.load(templates=str(tmp_path))
    assert [(each.name, each.description) for each in loaded.templates] == [
        ("plain", "First line"),
        ("review", "Review"),
    ]
    assert loaded.template("review").render("a.py") == "Review a.py."
    with pytest.raises(KeyError, match="plain"):
        loaded.template("nope")


def test_arguments_are_filled_in_once():
    template = PromptTemplate("t", "$1|$4|$0|$@|$ARGUMENTS|${@:2}|${@:1:2}")
    assert template.render("$@", "b", "c") == "$@||$0|$@ b c|$@ b c|b c|$@ b"


@pytest.mark.parametrize("price", ["$100", "$5", "$1.50", "$1,000", "$0", "$2.99"])
def test_a_price_is_not_a_placeholder(price):
    assert PromptTemplate("t", f"Find $1, under {price}.").render("shoes") == f"Find shoes, under {price}."
