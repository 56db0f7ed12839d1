"""Each kind of project in the real editor: our pre-labels land on the right words, and what it saves reads back."""

import re

import pytest
from playwright.sync_api import expect

from spanloop.formats.documents import read_documents
from spanloop.formats.options import ReadOptions
from spanloop.text.spans import Example, Span
from tests.live.browser import browser_page, log_in, served_by, start_labelling, submit_button
from tests.live.harness import Project

# Selects the last occurrence of a word, and lets go of the mouse there.
DRAW = """(root, word) => {
    const walker = root.ownerDocument.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    let found;
    while (walker.nextNode()) if (walker.currentNode.data.includes(word)) found = walker.currentNode;
    const range = root.ownerDocument.createRange(), at = found.data.lastIndexOf(word);
    range.setStart(found, at);
    range.setEnd(found, at + word.length);
    const selection = root.ownerDocument.getSelection();
    selection.removeAllRanges();
    selection.addRange(range);
    found.parentElement.dispatchEvent(new MouseEvent("mouseup", {bubbles: true}));
}"""
LABELS = '<Label value="A place" alias="Ort-名"/><Label value="Other"/>'
HTML = (
    "<!DOCTYPE html><html><head><title>T</title></head>\r\n<body><style>b {}</style>😀 <!-- c -->a<script>x</script>b"
    "<p>Fly   to <b>New</b> York<p>😀&amp;\n Oslo<br>so<table><tr><td>Lima<td>😀 end</table></body></html>"
)
CASES = {
    "text": (
        f'<Labels name="ents" toName="body">{LABELS}</Labels><Text name="body" value="$doc.body"/>',
        {"doc": {"body": "👩\u200d🔬 Zoe\u0308\r\n<b> New York 我在北京工作\r\nגר בעיר חיפה היום 😀 end"}},
        ["New York", "北京", "חיפה"],
    ),
    "page": (
        f'<HyperTextLabels name="ents" toName="body">{LABELS}</HyperTextLabels><HyperText name="body" value="$html"/>',
        {"html": HTML},
        ["New York", "Oslo", "Lima"],
    ),
    "inline": (
        f'<Labels name="ents" toName="body">{LABELS}</Labels><HyperText name="body" value=" To: $html" inline="true"/>',
        {"html": HTML},
        ["New York", "Oslo", "Lima"],
    ),
    "paragraphs": (
        f'<ParagraphLabels name="ents" toName="body">{LABELS}</ParagraphLabels>'
        '<Paragraphs name="body" value="$chat" layout="dialogue"/>',
        {"chat": [{"author": "A", "text": "Hello"}, {"author": "B", "text": "😀 Fly to Oslo or 😀 Lima, 😀 end"}]},
        ["Oslo", "Lima"],
    ),
}


@pytest.fixture(scope="module")
def page(site):
    with browser_page() as opened:
        log_in(opened, site.url, *site.login)
        yield opened


def span_of(text, words, label):
    return Span(text.rindex(words), text.rindex(words) + len(words), label)


def taught(project, data, spans):
    """Two tasks with the same data, of which one is answered."""
    example = Example(project.labeling.read(data).text, tuple(sorted(spans)))
    known, unknown = project.add([example] * 2, [data] * 2)
    project.answer(known)
    project.connect().wait(lambda status: status.trained_on == 1)
    return unknown


def submit(page, project):
    served_by(page, submit_button(page).click, parse=False)
    return project.wait(lambda status: status.trained_on == 2)


@pytest.mark.parametrize("kind", CASES)
def test_prelabels_and_drawn_spans_agree_with_the_editor(site, backend, page, kind, tmp_path):
    tags, data, places = CASES[kind]
    project = Project(site, backend, [], f"<View>{tags}</View>")
    text = project.labeling.read(data).text
    spans = [span_of(text, place, "Ort-名") for place in places]
    task_id = taught(project, data, spans)

    start_labelling(page, f"{site.url}/projects/{project.project_id}/data")
    shown = page.frame_locator("iframe").locator("body") if kind == "page" else page.locator(".lsf-object")
    marks = shown.locator(".htx-highlight").filter(has_text=re.compile(r"\S"))
    expected = [piece for place in places for piece in (place.split() if kind in ("page", "inline") else [place])]
    expect(marks).to_have_text(expected, timeout=30_000)
    page.locator(".lsf-label").filter(has_text="Other").click()
    shown.evaluate(DRAW, "end")
    expect(marks).to_have_text([*expected, "end"])
    page.screenshot(path=tmp_path / "editor.png")
    status = submit(page, project)

    drawn = tuple(sorted([*spans, span_of(text, "end", "Other")]))
    assert project.learned()[task_id] == drawn and (status.edits, status.problems) == (1, [])
    # The editor's own XPaths say the same as its global offsets.
    [task] = project.studio.tasks(project.project_id, [task_id])
    for region in (result := task.annotations[0].result):
        region["value"].pop("globalOffsets", None)
    assert tuple(project.labeling.read(data).answer(result).spans) == drawn

    (config := tmp_path / "config.xml").write_text(project.config, encoding="utf-8")
    for export_type in "JSON", "JSON_MIN", "CSV", "TSV":
        reply = site.api.http.get(f"/api/projects/{project.project_id}/export", params={"exportType": export_type})
        (file := tmp_path / f"export.{export_type[:4].lower()}").write_bytes(reply.content)
        found = read_documents(file, ReadOptions(config=config if kind == "inline" else None))
        assert sorted((one.text, one.spans) for one in found) == sorted([(text, tuple(spans)), (text, drawn)]), (
            export_type
        )


def test_several_tags_and_texts_beside_other_controls(site, backend, page, tmp_path):
    config = """<View>
        <Labels name="topic" toName="title"><Label value="Company"/></Labels><Text name="title" value="$title"/>
        <Labels name="kind" toName="body" choice="multiple">
            <Label value="Company"/><Label value="Bank"/><Label value="City"/>
        </Labels>
        <Labels name="role" toName="body"><Label value="Buyer"/></Labels><Text name="body" value="$body"/>
        <Choices name="mood" toName="body"><Choice value="Good news"/></Choices>
    </View>"""
    project = Project(site, backend, [], config)
    data = {"title": "Acme grows", "body": "Acme bought Bank of Oslo"}
    spans = [Span(0, 4, "topic/Company"), Span(11, 15, "kind/Company"), Span(11, 15, "Buyer")]
    spans += [Span(23, 35, "Bank"), Span(23, 35, "kind/Company"), Span(31, 35, "City")]
    task_id = taught(project, data, spans)

    task = start_labelling(page, f"{site.url}/projects/{project.project_id}/data")
    regions = [
        (one["from_name"], one["to_name"], *map(one["value"].get, ("start", "end", "text", "labels")))
        for one in task["predictions"][0]["result"]
    ]
    assert sorted(regions, key=str) == [
        ("kind", "body", 0, 4, "Acme", ["Company"]),
        ("kind", "body", 12, 24, "Bank of Oslo", ["Bank", "Company"]),
        ("kind", "body", 20, 24, "Oslo", ["City"]),
        ("role", "body", 0, 4, "Acme", ["Buyer"]),
        ("topic", "title", 0, 4, "Acme", ["Company"]),
    ]
    expect(page.locator(".htx-highlight")).to_have_count(5, timeout=30_000)
    page.get_by_text("Good news").click()
    page.screenshot(path=tmp_path / "editor.png")
    status = submit(page, project)
    assert project.learned()[task_id] == tuple(sorted(spans)) and (status.edits, status.problems) == (0, [])
    [saved] = project.studio.tasks(project.project_id, [task_id])
    assert [one["value"] for one in saved.annotations[0].result if one["from_name"] == "mood"] == [
        {"choices": ["Good news"]}
    ]


@pytest.mark.parametrize("by_url", [False, True])
def test_an_uploaded_text_file(site, backend, page, by_url):
    text_tag = f'<Text name="body" value="$text" valueType="{"url" if by_url else "text"}"/>'
    project = Project(site, backend, [], f'<View><Labels name="ents" toName="body">{LABELS}</Labels>{text_tag}</View>')
    text = "Hi\r\nfrom\r\nOslo" if by_url else "Hi there, Oslo"
    for name in "my note.txt", "note.txt":
        content = b"\xef\xbb\xbf" * by_url + text.encode()
        project.upload(name, content, as_one_task=by_url)
    project.connect()
    known = project.status().queue[0]
    result = project.labeling.page([text]).result_of([Span(10, 14, "Ort-名")], "x")
    project.studio.call("POST", f"/api/tasks/{known}/annotations/", {"result": result})
    project.wait(lambda status: status.trained_on == 1)

    task = start_labelling(page, f"{site.url}/projects/{project.project_id}/data")
    assert ("text" in task["predictions"][0]["result"][0]["value"]) != by_url
    expect(page.locator(".htx-highlight")).to_have_text(["Oslo"], timeout=30_000)
    assert submit(page, project).edits == 0 and project.learned()[task["id"]] == (Span(10, 14, "Ort-名"),)
