import base64
import io
import json
import random

import pytest
from PIL import Image, ImageDraw

from evalfarm_core.errors import BadInput
from evalfarm_core.model.images import MAX_IMAGE_BYTES, MOST_TOKENS_AN_IMAGE
from evalfarm_packs.duplicates import collisions, survey
from evalfarm_packs.duplicates.images import perceptual_hash
from evalfarm_packs.image_files import image_file
from evalfarm_packs.read import read_pack
from tests.support.packs import BETTER, make_cases, text_of, write_pack

QUESTION = "Where did I go wrong in this working?"


def drawing(seed, kind="PNG", scale=1.0, **options):
    chance, image = random.Random(seed), Image.new("RGB", (320, 240), "white")
    points = [(chance.randrange(320), chance.randrange(240)) for _ in range(6)]
    ImageDraw.Draw(image).line(points, fill="navy", width=3)
    return saved(image.resize((int(320 * scale), int(240 * scale))), kind, **options)


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def sideways(seed):
    """As a phone stores a photograph."""
    (exif := Image.Exif())[0x0112] = 6
    return saved(Image.open(io.BytesIO(drawing(seed))).rotate(90, expand=True), "JPEG", exif=exif)


def transparent(seed):
    image = Image.new("RGBA", (320, 240))
    image.putalpha(Image.open(io.BytesIO(drawing(seed))).convert("L").point(lambda value: 255 - value))
    return saved(image)


def inline(data):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}"},
    }


def row(name, *content, split="train"):
    messages = [{"role": "user", "content": list(content)}]
    rubric = [{"id": "hint", "description": "Gives a hint."}]
    return {"id": name, "family": name, "split": split, "messages": messages, "rubric": rubric}


def read(folder, *rows):
    return read_pack(write_pack(folder / "pack.jsonl", rows))


def test_the_digest_covers_an_images_bytes_and_place_but_not_its_name(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/a.png").write_bytes(drawing(1))

    def digest(*content):
        return read(tmp_path, row("a", *content)).digest

    by_path = digest(QUESTION, {"type": "image", "path": "work\\a.png"})
    assert by_path == digest({"type": "text", "text": QUESTION}, inline(drawing(1)))
    assert len({by_path, digest(QUESTION, inline(drawing(2))), digest(inline(drawing(1)), QUESTION)}) == 3


FILES = {
    "notes.png": b"Not an image.",
    "scan.bmp": drawing(1, "BMP"),
    "half.png": drawing(1)[:600],
    "half.jpg": drawing(1, "JPEG")[:2000],
    "wide.png": saved(Image.new("1", (8001, 1))),
    "moving.gif": drawing(1, "GIF", save_all=True, append_images=[Image.new("RGB", (320, 240))]),
    "huge.png": drawing(1) + bytes(MAX_IMAGE_BYTES),
}


@pytest.mark.parametrize(
    ("part", "says"),
    [
        *(
            ({"type": "image", "path": path}, says)
            for path, says in [
                ("gone.png", 'there is no file "gone.png"'),
                (".", "there is no file"),
                ("notes.png", "not a PNG, JPEG, WebP or GIF"),
                ("scan.bmp", "not a PNG, JPEG, WebP or GIF"),
                ("half.png", "damaged or cut short"),
                ("half.jpg", "damaged or cut short"),
                ("wide.png", "8,000 pixels"),
                ("moving.gif", "animated"),
                ("huge.png", "larger than the limit of 5"),
            ]
        ),
        ({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}, "never fetched"),
        ({"type": "image_url", "image_url": "data:image/png;base64,A"}, "not base64"),
        ({"type": "audio"}, "a part is"),
    ],
)
def test_an_image_that_cannot_be_sent_is_named_when_the_pack_is_read(tmp_path, part, says):
    if (name := part.get("path")) in FILES:
        (tmp_path / name).write_bytes(FILES[name])
    with pytest.raises(BadInput, match=rf"line 1: messages\[0\].content\[1\]: .*{says}"):
        read(tmp_path, row("a", QUESTION, part))


@pytest.mark.parametrize(
    ("known", "new", "same"),
    [
        ([drawing(1)], [drawing(2)], False),
        ([drawing(1), drawing(2)], [drawing(1), drawing(3)], False),
        ([drawing(1)], [drawing(1, "JPEG", 0.6, quality=50)], True),
        ([drawing(1)], [drawing(1, "WEBP", 1.5)], True),
        ([sideways(1)], [drawing(1)], True),
        ([sideways(1)], [saved(Image.open(io.BytesIO(sideways(1))), "JPEG")], True),
        ([transparent(1)], [transparent(2)], False),
        ([transparent(1)], [drawing(1)], True),
        ([], [drawing(1)], True),
        ([drawing(1)], [], True),
        ([drawing(1)], [drawing(2), drawing(1)], True),
        ([drawing(1), drawing(2)], [drawing(2)], True),
    ],
    ids=range(12),
)
def test_the_same_text_is_a_new_task_only_if_both_have_images_that_differ(tmp_path, known, new, same):
    def prints(*rows):
        pack = read(tmp_path, *rows)
        return list(survey(pack.cases(), pack.images).prints("train"))

    # More cases with this text than a match by text alone would try.
    crowd = [row(f"a{n}", QUESTION, inline(drawing(100 + n))) for n in range(6) if new]
    used = prints(*crowd, row("old", QUESTION, *map(inline, known)))
    others = [row("other", "Is this triangle isosceles, or scalene?", inline(drawing(1)))]
    found = collisions(prints(row("new", QUESTION, *map(inline, new)), *others), ((0, each) for each in used))
    assert [(each.case_id, each.other_id) for each in found] == [("new", "old")] * same


def test_pictures_with_no_text_are_families_of_their_own_unless_they_are_copies(tmp_path):
    pictures = [drawing(1), drawing(2), drawing(3), drawing(1, "JPEG")]
    pack = read(tmp_path, *(row(f"p{n}", inline(each)) for n, each in enumerate(pictures)))
    assert survey(pack.cases(), pack.images).merged["train"] == {"p3": "p0"}


@pytest.mark.parametrize(("mode", "kind"), [("I;16", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("LA", "PNG")])
def test_the_way_that_colours_are_stored_makes_no_new_image(tmp_path, mode, kind):
    grey = Image.open(io.BytesIO(drawing(1))).convert("L")
    source = grey.convert("I").point(lambda value: value * 256) if mode == "I;16" else grey
    copy = saved(source.convert(mode), kind, exif=b"Exif\0\0broken")
    pack = read(tmp_path, row("a", inline(drawing(1))), row("b", inline(copy)))
    assert survey(pack.cases(), pack.images).merged["train"] == {"b": "a"}


def test_the_hash_is_a_stored_format():
    noise = Image.frombytes("L", (64, 64), random.Random(0).randbytes(64 * 64))
    assert (
        perceptual_hash(image_file(saved(noise), "it"))[0].tobytes().hex()
        == "8dc3694e2739d8bb3b68b8ea18496a9a27cea63a2b8030093fc7dd3925c5a9e7"
    )


def pictured(workspace, cases):
    for case in cases:
        workspace.folder.joinpath(f"{case['split']}.png").write_bytes(drawing(case["split"]))
        case["messages"][0]["content"] = [{"type": "image", "path": f"{case['split']}.png"}, text_of(case)]
    return cases


def test_images_reach_actor_judge_and_reader_are_stored_once_and_stay_sealed(workspace, monkeypatch):
    workspace.init()
    gate = workspace.serve()
    gate.aim(monkeypatch)
    bodies = []
    workspace.simulator.behaviour.intercept = lambda call: bodies.append((call.role, json.dumps(call.body)))
    run = workspace.experiment("promote", pictured(workspace, make_cases(("validation", "holdout"))), BETTER)
    shown, sealed = (base64.b64encode(drawing(split)).decode() for split in ("validation", "holdout"))
    assert [sum(shown in body for who, body in bodies if who == role) for role in ("actor", "judge")] == [
        12,
        12,
    ]
    stored = [path for path in (workspace.folder / ".evalfarm").rglob("*") if path.is_file()]
    (file,) = [path for path in stored if sealed.encode() in path.read_bytes()]

    here = f"/v1/projects/default/runs/{run['id']}"
    page = gate.get(f"{here}/export", params={"format": "html"}).text
    assert (shown in page, sealed in page) == (True, False)
    image = gate.get(f"{here}/splits/validation/episodes").json()["items"][0]["conversations"][0][0][
        "images"
    ][0]
    assert gate.get(f"{here}/splits/validation/images/{image['digest']}").content == drawing("validation")
    codes = [
        gate.get(f"{here}/splits/{split}/images/{file.name}").status_code
        for split in ("validation", "holdout")
    ]
    assert codes == [404, 403]
    workspace.json("holdout", "unseal", run["id"])
    assert gate.get(f"{here}/splits/holdout/images/{file.name}").content == drawing("holdout")

    workspace.json("verify")
    file.unlink()
    assert file.name in json.dumps(workspace.json("verify", exit=1))


def test_a_gate_takes_inline_images_and_never_reads_a_path(workspace):
    gate = workspace.serve(working=False)
    (own := workspace.folder / "own.png").write_bytes(drawing(1))

    def upload(case):
        return gate.post("/v1/projects/default/packs", content=json.dumps(case))

    for path in (str(own), "own.png"):
        assert "has no folder" in upload(row("a", QUESTION, {"type": "image", "path": path})).text
    sent = gate.post("/v1/projects/default/images", content=drawing(2)).json()
    for image, status in (
        (sent, 201),
        (sent | {"width": 1}, 400),
        (sent | {"digest": "sha256:" + "0" * 64}, 400),
    ):
        message = {"role": "user", "content": QUESTION, "images": [image]}
        assert upload(row("a") | {"messages": [message]}).status_code == status
    case = row("a", QUESTION, inline(drawing(3)))
    assert upload(case).json()["digest"] == read(workspace.folder, case).digest


def test_a_cost_cap_reserves_the_most_that_an_image_can_cost(workspace):
    prices = "max_tokens = 400\ninput_price_per_million = 1\noutput_price_per_million = 0\n"
    workspace.configure(role_extra=prices)
    workspace.init()
    pack = workspace.pack(pictured(workspace, make_cases("train", 1)))
    run = workspace.json(
        "teaching-bench", "--cases", pack, "--max-cost", 0.9 * MOST_TOKENS_AN_IMAGE / 1e6, exit=5
    )
    assert (run["error"]["code"], run["usage"]["input_tokens"] < 100) == ("max_cost", True)
