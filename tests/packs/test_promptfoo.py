"""What promptfoo would have sent is carried over, or the test is listed as left out."""

import json

import pytest

from evalfarm_core.errors import BadInput
from tests.packs.helpers import imported, png, said

JUDGED = [{"type": "llm-rubric", "value": "Is right."}]
WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.fixture
def config(file):
    def write(prompt, variables=None, **more):
        tests = {"tests": [{"vars": variables}]} if variables else {}
        values = {"prompts": [prompt], "defaultTest": {"assert": JUDGED}, **tests, **more}
        return file("promptfooconfig.json", json.dumps(values))

    return write


def texts(cases):
    return [case["messages"][-1]["content"] for case in cases]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "Help {{who}} with {{task}}\n---\nCheer {{who}} on with {{task}}\n"),
        ("p.csv", "prompt,label\nHelp {{who}} with {{task}},a\nCheer {{who}} on,b\n"),
        ("p.yaml", "- Help {{who}} with {{task}}\n- Cheer {{who}} on\n"),
        ("p.jsonl", json.dumps(said("Help {{who}} with {{task}}")) + "\n" + json.dumps(said("Cheer"))),
    ],
)
def test_only_the_first_of_a_files_prompts_is_used(config, file, name, content):
    file(name, content)
    (one,), losses, _ = imported(config(f"file://{name}", {"who": "Ada", "task": "halves"}))
    assert (one["messages"], one["vars"]) == (said("Help Ada with halves"), {"who": "Ada", "task": "halves"})
    assert "Prompts after the first" in losses


@pytest.mark.parametrize(
    ("prompt", "variables", "sent"),
    [
        (
            "{{ a.b | upper }} {{ a.items.length }} {{ flag }}",
            {"a": {"b": "x", "items": [1]}, "flag": True},
            "X 1 true",
        ),
        ("{% if vip %}Dear {% endif %}{{ name }}", {"name": "Ada"}, "Ada"),
        (
            "Write a {{item}} for {{who}}",
            {"item": "poem on {{topic}}", "topic": "ice", "who": "Bo"},
            "Write a poem on ice for Bo",
        ),
        ("Summarise {{url}}", {"url": "https://example.com/a"}, "Summarise https://example.com/a"),
        ("Tell a joke.", None, "Tell a joke."),
        ("Be kind. {{q}}", {"q": "Why?"}, "Why?"),
    ],
)
def test_a_prompt_is_filled_in_as_promptfoo_fills_it(config, prompt, variables, sent):
    assert texts(imported(config(prompt, variables))[0]) == [sent]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", "{{ history | dump }}"),
        (
            "p.json",
            '[{% for m in history %}{"role": "{{m.role}}", '
            '"content": {{ m.content | dump }}}{% if not loop.last %},{% endif %}{% endfor %}]',
        ),
        (
            "p.yaml",
            "- {role: user, content: Hi}\n- {role: assistant, content: Hello}\n"
            "- role: user\n  content: '{{ history[2].content }}'\n",
        ),
    ],
)
def test_a_conversation_stays_one_case(config, file, name, content):
    history = [*said("Hi"), {"role": "assistant", "content": "Hello"}, *said('Why "so"?')]
    file(name, content)
    assert [case["messages"] for case in imported(config(f"file://{name}", {"history": history}))[0]] == [
        history
    ]


@pytest.mark.parametrize(
    ("prompt", "variables", "reason"),
    [
        ("file://prompt.js", {"review": "Cold soup.", "label": "NEGATIVE"}, "--column input=NAME"),
        ("langfuse://mine@production", {"url": "https://example.com"}, "--column input=NAME"),
        (
            "{% for c in _conversation %}{{c.input}}{% endfor %}{{q}}",
            {"q": "And then?"},
            "one turn of a conversation",
        ),
        ("{{a}} {{b}}", {"a": "Why do you like {{stored}}?", "b": 1}, '"stored" has no value'),
        ("{{q}} {{ env.HOME }}", {"q": "?"}, '"env" has no value'),
        ("{{ q | shout }}", {"q": "?"}, "not supported"),
        ("{{ q * 999999999999 }}", {"q": "?"}, "not supported"),
        ("{{ q.__class__.__mro__ }}", {"q": "?"}, "not supported"),
        ("Describe {{picture}}", {"picture": "file://a.png"}, "an image stands in its text"),
        ("{{q}}", {"q": "file://load.py"}, "from a script"),
        ("{{q}}", {"q": "file://gone.txt"}, 'no file "gone.txt"'),
    ],
)
def test_a_test_whose_message_is_not_certain_is_left_out_with_the_reason(
    config, file, prompt, variables, reason
):
    file("a.png", png())
    with pytest.raises(BadInput, match=reason):
        imported(config(prompt, variables))


def test_column_names_the_message_and_the_answer_stays_from_the_actor(config):
    path = config(
        "file://prompt.js", {"review": "Cold soup.", "label": "NEGATIVE", "shop": "Bo's", "stars": 1}
    )
    (one,), losses, _ = imported(path, input="review", reference="label", **{"vars.place": "shop"})
    assert (one["messages"], one["reference"]) == (said("Cold soup."), "NEGATIVE")
    assert one["vars"] == {"review": "Cold soup.", "place": "Bo's"}
    assert '"stars" is only in metadata' in losses


def test_variables_come_from_files_globs_and_scenarios(config, file):
    file("q1.txt", "One?\n"), file("q2.txt", "Two?\n"), file("more.yaml", "q: Three?\n")
    file(
        "scenario.yaml",
        "- config: [{vars: {to: Welsh}}, {vars: {to: Irish}}]\n  tests: [{vars: {q: 'Four?'}}]\n",
    )
    path = config(
        "In {{to}}: {{q}}",
        defaultTest={"assert": JUDGED, "vars": {"to": "French"}},
        tests=[{"vars": {"q": "file://q*.txt"}}, {"vars": "more.yaml"}],
        scenarios=["file://scen*.yaml"],
    )
    assert texts(imported(path)[0]) == [
        *("In French: One?", "In French: Two?", "In French: Three?", "In Welsh: Four?", "In Irish: Four?")
    ]


def test_each_assertion_keeps_its_weight(config):
    assertions = [
        {"$ref": "#/assertionTemplates/kind"},
        {"type": "contains-all", "value": ["a", "b"]},
        {
            "type": "assert-set",
            "weight": 8,
            "assert": [{"type": "equals", "value": "x", "weight": 3}, *JUDGED],
        },
        {"type": "equals", "value": "file://check.js"},
    ]
    templates = {"kind": {"type": "llm-rubric", "value": "Is kind.", "weight": "3.00"}}
    (one,), losses, _ = imported(
        config("{{q}}", {"q": "?"}, defaultTest={"assert": assertions}, assertionTemplates=templates)
    )
    assert [criterion["weight"] for criterion in one["rubric"]] == [3, 0.5, 0.5, 6, 2]
    assert "An assertion was left out: it comes from a script" in losses


@pytest.mark.parametrize(
    "tools",
    [
        [
            {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
            {"type": "web_search"},
        ],
        [{"name": "weather", "input_schema": WEATHER}],
        [{"toolSpec": {"name": "weather", "inputSchema": {"json": WEATHER}}}],
        [{"functionDeclarations": [{"name": "weather", "parameters": WEATHER | {"type": "OBJECT"}}]}],
    ],
)
def test_tools_are_carried_in_any_vendors_format(config, file, tools):
    file("tools.json", json.dumps(tools))
    providers = [{"id": "any", "config": {"tools": "file://tools.json"}}]
    called = {"assert": [{"type": "tool-call-f1", "value": ["weather"]}]}
    (one,), losses, _ = imported(config("{{q}}", {"q": "Rain?"}, providers=providers, defaultTest=called))
    assert one["tools"] == [{"name": "weather", "parameters": WEATHER}]
    assert one["rubric"][0]["check"] == {"type": "tool_call", "name": "weather"}
    assert "Give each tool a `result`" in losses


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,{{picture}}"}},
        {"type": "input_image", "image_url": "{{picture}}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "{{picture}}"}},
    ],
)
def test_an_image_is_carried_as_an_image(config, file, part):
    file("a.png", png(12)), file("p.json", json.dumps(said([{"type": "text", "text": "{{q}}"}, part])))
    (one,), _, _ = imported(config("file://p.json", {"q": "What is it?", "picture": "file://a.png"}))
    (message,) = one["messages"]
    assert (message["content"], message["images"][0]["width"], one["vars"]) == (
        "What is it?",
        12,
        {"q": "What is it?"},
    )


def test_a_bare_sheet_of_tests_takes_a_rubric_where_it_has_no_assertion(file):
    path = file("t.csv", "question,__expected\nHalve 8.,4\nName a pie.,\nWhat do you pay?,cost\n")
    cases, _, _ = imported(path, ["Is kind."])
    assert [[criterion["id"] for criterion in case["rubric"]] for case in cases] == [
        ["c1", "own-c1"],
        ["c1"],
        ["c1", "own-c1"],
    ]
