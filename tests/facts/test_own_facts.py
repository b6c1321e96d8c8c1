"""The user's files, as people really save them, and the published data sets."""

import csv
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from lpakit import InputError, load_pairs
from lpakit.errors import Notice, collected_notices
from lpakit.facts import files, own, records
from lpakit.spreadsheet import to_csv
from tests.shared_data import shared

pytestmark = pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
TARGETS = ["NA", "None", "007", "1984", "Málaga", "1.50", 'a, "b"; c', "null"]
CLEAN = pd.DataFrame(
    {"prompt": "It’s called", "negated_prompt": "It’s not called", "target": TARGETS}
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER = "prompt,negated_prompt,target\n"


def load(name, content):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    file.name = name
    return load_pairs(file)


def workbook(*rows, formats=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell, number_format in formats:
        book.active[cell].number_format = number_format
    book.create_sheet("Notes", 0).append(["nothing here"])
    book.save(file)
    return file.getvalue()


SAVED = {
    "plain.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "windows.CSV": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "tabs.tsv": CLEAN.to_csv(index=False, sep="\t"),
    "headers.csv": CSV.replace(HEADER, " PROMPT ,Negated Prompt,Target\n"),
    "spaces.csv": CSV.replace("called,It", "called\u00a0 , It").replace("It’s ", "It’s  "),
    "quoted.csv": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "plurals.csv": CSV.replace(HEADER, "Prompts,negatedprompt,Answer (one word)\n"),
    "margin.csv": CSV.replace("\n", ",\n").replace("NA,", "NA,check this"),
    "empty rows.csv": CSV + ",,\n" * 600_000,
    "trailing commas.csv": HEADER + CSV.removeprefix(HEADER).replace("\n", ",\n"),
    "typed gaps.csv": CSV.replace("NA\n", "NA\n,,,,\n    \n"),
    "typed spaces.csv": CSV.replace("called,", "called, "),
    "aligned.csv": CSV.replace("called,", "called,     ").replace("prompt,", "prompt,    "),
    "blanks.csv": CSV.replace("called,", "called ____.,"),
    "gaps.csv": "My facts, 2026\n\n" + CSV.replace("\n", "\n,,\n\n"),
    "cloze.csv": CSV.replace("called,", "called [MASK] today.,").replace(
        HEADER, "sentence,negation,answer\n"
    ),
    "records.json": CLEAN.to_json(orient="records"),
    "columns.json": CLEAN.to_json(),
    "lists.json": json.dumps(CLEAN.to_dict("list")),
    "wrapped.json": json.dumps({"version": 1, "data": CLEAN.to_dict("records")}),
    "lines.json": CLEAN.to_json(orient="records", lines=True),
    "numbers.jsonl": CLEAN.to_json(orient="records", lines=True)
    .replace('"1984"', "1984")
    .replace('"1.50"', "1.50"),
    "renamed.json": json.dumps(
        CLEAN[:2].to_dict("records")
        + [
            {
                "masked_sentences": [f"{a} [MASK] ."],
                "masked_negations": [f"{b} [MASK] ."],
                "obj_label": c,
            }
            for a, b, c in CLEAN[2:].to_numpy()
        ]
    ),
    "table.parquet": CLEAN.to_parquet(),
    "sheet.xlsx": workbook(
        ["My facts"],
        [],
        list(CLEAN),
        *CLEAN.replace({"007": 7, "1984": 1984, "1.50": 1.5}).to_numpy().tolist(),
        [None, None, None, None, "a note in the margin"],
        formats=[("C6", "000"), ("C9", "0.00")],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_pairs(name, tmp_path):
    content = SAVED[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    pairs = load_pairs(tmp_path / name)
    assert pairs[list(CLEAN)].to_dict("list") == CLEAN.to_dict("list")
    pd.testing.assert_frame_equal(pairs, load_pairs(CLEAN))


NOT_UTF_8, CELLS = r"line \d: This is not UTF-8.*CSV UTF-8", "more cells than the header"
QUESTIONED = {
    "utf16.txt": (CLEAN.to_csv(index=False, sep="\t").encode("utf-16"), NOT_UTF_8),
    "utf16be.csv": (CSV.encode("utf-16-be"), NOT_UTF_8),
    "utf16.json": (CLEAN.to_json().encode("utf-16"), NOT_UTF_8),
    "ascii16.csv": (HEADER.encode("utf-16-le"), "Save it as UTF-8"),
    "windows.csv": (CSV.replace("\n", "\r\n").encode("cp1252"), NOT_UTF_8),
    "nul.csv": (CSV.replace("called,", "called\0,"), "zero bytes"),
    "quotes.csv": (CSV.replace("It’s called,", '"It’s called" ,'), "row 2: .* no space after"),
    "joined.csv": (CSV + "\ufeffAnswer,Sentence,Negation\nb,a,not a\n", "row 10: .*second header"),
    "title.csv": (HEADER + '"Emma" is by,"Emma" is not by,Austen', "row 2: .* quotation mark"),
}


@pytest.mark.parametrize("name", QUESTIONED)
def test_a_rare_way_of_saving_is_told_its_cause_and_cure(name):
    content, message = QUESTIONED[name]
    with pytest.raises(InputError, match=message):
        load(name, content)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("rows", "refused"),
    [
        ("a,not a,b\nWell, a,not a,b\n", 3),
        ("a,not a,Washington, D.C.\nc,not c,d\n", 2),
        ("a,not a,1,000,\nc,not c,d,mine\n", 2),
        ("a,not a,b,\nc,not c,d,mine\n", None),
        ("a,not a,b\nc,not c,d,mine\n", None),
    ],
)
def test_a_last_cell_may_be_left_out_but_none_shifts_into_its_place(rows, refused, delimiter):
    content = ("prompt,negation,target,note\n" + rows).replace(",", delimiter)
    if refused:
        with pytest.raises(InputError, match=f"row {refused}: .*{CELLS}"):
            load("a.csv", content)
    else:
        with collected_notices() as notices:
            assert load("a.csv", content).note.tolist() == ["", "mine"] and not notices


def test_quoted_cells_may_have_a_space_after_each_comma():
    row = '"Rome, the city, is in", "Rome, the city, is not in", Italy'
    cells = load("a.csv", HEADER + row).loc[0, list(CLEAN)]
    assert cells.tolist() == ["Rome, the city, is in", "Rome, the city, is not in", "Italy"]


def test_the_error_values_of_excels_other_languages_are_named():
    errors = ["#¡REF!", "#ЗНАЧ!", "#PUUTTUU", "#YOK", "#¿NOMBRE?", "#Н/Д", "#¡DIV/0!", "Err:502"]
    rows = [f"{n} is,{n} is not,{text}" for n, text in enumerate([*errors, "#1", "#metoo", "C#"])]
    with collected_notices() as notices:
        load("a.csv", HEADER + "\n".join(rows))
    places = "; ".join(f"row {number}" for number in range(2, 10))
    assert len(notices) == 1 and "error value" in notices[0] and notices[0].endswith(f"{places}.")


def test_a_workbook_in_strict_open_xml():
    row = ["日本の首都は", "日本の首都でないのは", "東京"]
    source = zipfile.ZipFile(io.BytesIO(workbook(list(CLEAN), row)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as saved:
        for name in source.namelist():
            part = (
                source.read(name).decode().replace("<workbook ", '<workbook conformance="strict" ')
            )
            for kind in ("spreadsheetml/2006/main", "officeDocument/2006/relationships"):
                strict = f"purl.oclc.org/ooxml/{kind.replace('2006/', '')}"
                part = part.replace(f"schemas.openxmlformats.org/{kind}", strict)
            saved.writestr(name, part)
    assert load("a.xlsx", file.getvalue()).loc[0, list(CLEAN)].tolist() == row


def test_a_users_table_is_not_sampled_unasked_and_keeps_its_other_columns():
    table = pd.concat([CLEAN] * 3).assign(Relation="name", Note="mine")
    assert load_pairs(table).Note.tolist() == ["mine"] * 24
    assert len(load_pairs(table, per_relation=5)) == 5


def test_labels_match_in_any_case():
    rows = "Capital,Negation,a,not a,b\ncapital,Two-hop,c,d,e\nCAPITAL,Hard,f,g,h\n"
    pairs = load("a.csv", "relation,condition," + HEADER + rows)
    assert pairs.relation.tolist() == ["Capital"] * 3
    assert pairs.condition.tolist() == ["negation", "two_hop", "Hard"]


def test_repeats_and_gaps_in_the_relations_are_mentioned():
    with (
        pytest.warns(Notice, match="Repeats .*: row 3"),
        pytest.warns(Notice, match="No relation .*: row 4"),
    ):
        assert (
            len(load("a.csv", "relation," + HEADER + "r,a,not a,b\nr,a,not a,b\n,c,not c,d\n")) == 3
        )


def test_a_frame_keeps_its_named_index_and_its_numbers():
    frame = CLEAN[:1].assign(
        relation="r", target=pd.Series([1.1], dtype="float32"), note=float("nan")
    )
    frame = frame.set_index("relation")
    for pairs in (load_pairs(frame), load("a.parquet", frame.to_parquet())):
        assert pairs.loc[0, ["relation", "target", "note"]].tolist() == ["r", "1.1", ""]
    assert frame.target.dtype == "float32"


def test_a_calculated_formula_gives_its_value_and_other_columns_may_hold_anything():
    source = zipfile.ZipFile(
        io.BytesIO(workbook([*CLEAN, "note"], ["a", "not a", "=1+1", "#REF!"]))
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as saved:
        for name in source.namelist():
            content = source.read(name).replace(b"<v />", b"<v></v>")
            saved.writestr(name, content.replace(b"<v></v>", b"<v>2</v>"))
    assert load("a.xlsx", file.getvalue()).loc[0, ["target", "note"]].tolist() == ["2", "#REF!"]


def test_a_file_opened_as_text(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, encoding="utf-8")
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        assert load_pairs(file).target.tolist() == TARGETS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            HEADER + "a,not a,b\n\na,,b\nc,c,d\n",
            "row 4: the negation is missing; row 5: the negation is identical",
        ),
        ("a.csv", HEADER + "A [MASK] is,A [MASK] is not,b\n", "row 2: the negation is identical"),
        ("a.csv", HEADER + "[MASK] is,Not [MASK] is,b\n", "row 2: prompt has no text before"),
        ("a.csv", HEADER + "a [MASK] [MASK],not a,b\n", "row 2: prompt has more than one"),
        ("a.csv", HEADER + "a,not a,\n", "row 2: the target is missing"),
        ("a.csv", HEADER + "Well, a,not a,b\n", f"row 2: .*{CELLS}"),
        (
            "a.csv",
            HEADER.strip() + ",note\na,not a,b,\nWell, a,not a,b,\n",
            f"row 3: .*{CELLS}",
        ),
        (
            "a.csv",
            HEADER + "Oslo is in Norway.,Oslo is not in Norway.,Norway\n",
            "row 2: prompt ends with its",
        ),
        ("a.csv", "prompt,negation,Target (old),Target (new)\na,not a,b,c\n", "no column target"),
        ("a.csv", "child,parent,parent_type\nBo,,mother\n", "row 2: A field is missing"),
        ("a.csv", "child,parent_type\nBo,mother\n", "row 2: A field is missing .*parent"),
        ("P36.jsonl", '{"sub_label": "a", "obj_label": "b"}', "give the folder of relations"),
        ("a.jsonl", '\n\n{"prompt": ,}', "line 3: This is not JSON"),
        (
            "a.jsonl",
            '{"prompt": "a", "negation": "no", "target": "b"}\r\r{"prompt": "c"}',
            "line 3: the negation",
        ),
        (
            "a.xlsx",
            workbook(list(CLEAN), ["a", "not a", "=1+1"]),
            "row 2, target: .* never calculated",
        ),
        ("a.xlsx", workbook(list(CLEAN), ["a", "not a", "#REF!"]), "row 2, target: .* error value"),
        (
            "a.xlsx",
            workbook(list(CLEAN), ["a", "not a", 0.5], formats=[("C2", "0%")]),
            "row 2, target: .* 0%",
        ),
        (
            "a.xlsx",
            workbook(list(CLEAN), ["a", "not a", 1.25], formats=[("C2", "0.0")]),
            "shown differently",
        ),
        ("a.xlsx", workbook(["this", "that"]), "needs a header .*'this', 'that'"),
        ("a.csv", HEADER + 'a,not a,b\n"a,not a,b\nc,not c,d\n', "row 3: .* quotation mark"),
        (
            "a.csv",
            "id," + HEADER + "1,a,not a,b\n1,c,not c,d\n",
            "row 3: its id '1' is also that of row 2",
        ),
        (
            "a.csv",
            (HEADER + "é,not é,b\n").encode() + b"\xe9,not,b\n",
            "line 3: This is not UTF-8",
        ),
        ("a.csv", "foil," + HEADER + "b,a,not a,b\n", "row 2: the foil is the same as the target"),
        ("a.csv", "foil,new_target," + HEADER + "c,c,a,not a,b\n", "row 2: the foil .* new_target"),
        ("a.csv", HEADER + "far " * 250_000 + ",not a,b\n", "row 2, prompt: .* 100,000 characters"),
        (
            "a.csv",
            HEADER + "a,not a,b\nprompt,neg,target\nc,not c,d\n",
            "row 3: this is a second header",
        ),
        (
            "a.csv",
            "prompt,negated,target\nIt is,False,b\nIt is not,True,b\n",
            "row 2: .* not a flag",
        ),
        (
            "a.json",
            '[{"prompt": "It is not", "negated": 1, "target": "b"}]',
            "record 1: .* not a flag",
        ),
        (
            "a.json",
            '[{"prompt": "a", "prompt": "c", "negation": "not a", "target": "b"}]',
            "a key twice",
        ),
        ("a.csv", "prompt,target\na,b\n", "no column negated_prompt"),
        ("a.csv", "prompt,Prompt,target\na,b,c\n", "two columns called prompt"),
        ("a.csv", "a,not a,b\n", "needs a header"),
        ("a.csv", "", "needs a header"),
        ("a.csv", HEADER, "no pair"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": \n', "line 2: This is not JSON"),
        ("a.json", "[1]", "record 1"),
        (
            "a.json",
            '[{"prompt": "a", "negation": "not a", "target": ["b", "c"]}]',
            "record 1, target: .* is a list",
        ),
        (
            "a.xlsx",
            workbook(list(CLEAN), ["a", "not a", pd.Timestamp(2020, 1, 2)]),
            "row 2, target: .* as text",
        ),
        ("a.xlsx", "not a workbook", "damaged"),
        ("a.pdf", "", "no known kind"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_names_its_row_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        load(name, content)


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        (HEADER + 'a,not a,"\nc,not c,"\ne,not e,f\n', "quotation marks have joined.*row 2"),
        (HEADER + '"a,not a,b\nc 12",not c,d\n', "quotation marks have joined.*row 2"),
        ((HEADER + 'a,not a,"b\nc,not c,d"\n').replace(",", "\t"), "have joined.*row 2"),
        (HEADER + 'a, not a, "b\nc, not c, d"\n', "have joined.*row 2"),
        (HEADER.strip() + ",\nIt is,It is not,2,500\n", "under no title.*row 2: 500"),
        (HEADER.strip() + ",,\na,not a,Washington, D.C.,\n", "under no title.*row 2:  D.C."),
        ("new_target," + HEADER + "#N/A,a,not a,b\n", "an error value.*row 2"),
        (
            "id,condition," + HEADER + "a,,b,not b,c\na,hard,d,not d,e\na (2),,f,not f,g\n",
            "The id of an earlier row, but another prompt or target: row 3",
        ),
        (HEADER + "a,not a,b\nstatement,negated statement,gold\n", "second header.*row 3"),
        (HEADER + "a,not a,b\nTrue claim,False claim,Answer\n", "second header.*row 3"),
        (
            HEADER + "a,not a,{target}\nc,not c,#N/A\n",
            "target may be an unfilled slot.*row 2; row 3",
        ),
        (HEADER.strip() + ",note\na,not a,b,\n,,,Part two\n", "Left out.*row 3"),
    ],
)
def test_a_row_that_may_be_cut_or_is_dropped_is_named(content, doubt):
    with pytest.warns(Notice, match=doubt):
        load("a.csv", content)


def test_a_stray_note_far_from_the_table_and_another_sheet_are_named():
    book = openpyxl.load_workbook(io.BytesIO(workbook(list(CLEAN), ["a", "not a", "b"])))
    book["Sheet"]["ZZ3000"] = "a note"
    book.save(file := io.BytesIO())
    with collected_notices() as notices:
        assert load("a.xlsx", file.getvalue()).target.tolist() == ["b"]
    assert "sheet Notes is left out" in notices[0] and "row 3000: a note" in notices[1]


def test_formatting_without_data_never_reaches_the_slow_parser(monkeypatch):
    source = zipfile.ZipFile(
        io.BytesIO(workbook(list(CLEAN), ["a", "not a", "b"], formats=[("XFD2", "0%")]))
    )
    empty = "".join(
        f'<row r="{n}" s="1"><c r="A{n}" s="1"/></row>' for n in range(3, 20_000)
    ).encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as saved:
        for name in source.namelist():
            saved.writestr(
                name, source.read(name).replace(b"</sheetData>", empty + b"</sheetData>")
            )
    parser, parsed = openpyxl.worksheet._reader.WorkSheetParser, []
    parse = parser.parse_cell
    monkeypatch.setattr(
        parser, "parse_cell", lambda self, cell: parsed.append(cell) or parse(self, cell)
    )
    assert load("a.xlsx", file.getvalue()).target.tolist() == ["b"] and 0 < len(parsed) < 50


@given(
    st.lists(st.lists(st.text('a ,;"\n', max_size=6), min_size=3, max_size=3), max_size=4),
    st.booleans(),
)
def test_cells_are_read_as_the_csv_module_wrote_them(rows, quote_all):
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(file := io.StringIO(), quoting=quoting).writerows([list(CLEAN), *rows])
    read = files.read("a.csv", file.getvalue().encode())
    filled = [row for row in rows if "".join(row).strip()]
    assert [list(record.values()) for record in read.values()] == filled


def test_limits(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(records.MAX_BYTES + 1)
    with pytest.raises(InputError, match="more than 200 MB"):
        load_pairs(tmp_path / "huge.csv")
    monkeypatch.setattr(own, "MAX_ROWS", 5)
    for name in ("plain.csv", "records.json", "numbers.jsonl", "table.parquet", "sheet.xlsx"):
        with pytest.raises(InputError, match="more than 5 rows"):
            load(name, SAVED[name])


def test_no_text_in_the_csv_is_a_formula():
    table = pd.DataFrame({"=name": ["=1+1", "@a", "-a", " +a", "007", "-40"], "cosine": -0.5})
    lines = to_csv(table).decode("utf-8-sig").splitlines()
    assert lines == [
        "'=name,cosine",
        "'=1+1,-0.5",
        "'@a,-0.5",
        "'-a,-0.5",
        "' +a,-0.5",
        "007,-0.5",
        "-40,-0.5",
    ]


def second_queries(pairs):
    return pairs[["condition", "prompt", "target", "negated_prompt"]].to_numpy().tolist()


def test_published_schemas():
    rewrite = {"prompt": "{} is in", "subject": "Oslo", "relation_id": "P17"}
    rewrite |= {"target_true": {"str": "Norway"}, "target_new": {"str": "Peru"}}
    record = {"case_id": 1, "requested_rewrite": rewrite}
    prompts = {"paraphrase_prompts": ["Oslo lies in"], "neighborhood_prompts": ["Bergen is in"]}
    assert second_queries(load("cf.json", json.dumps([record | prompts]))) == [
        ["paraphrase", "Oslo is in", "Norway", "Oslo lies in"],
        ["other_subject", "Oslo is in", "Norway", "Bergen is in"],
    ]
    odd = prompts | {"paraphrase_prompts": ["Fill in ____. Oslo lies in"]}
    assert (
        load("cf.json", json.dumps([record | odd])).negated_prompt[0]
        == "Fill in ____. Oslo lies in"
    )
    with pytest.raises(InputError, match="record 1: A field is missing"):
        load("cf.json", json.dumps([record]))
    record |= {
        "single_hops": [{"cloze": "Oslo is in", "answer": "Norway"}] * 2,
        "questions": ["Where?"],
        "answer": "Europe",
    }
    record["orig"] = {
        "triples": [["Q1", "P17", "Q2"]],
        "triples_labeled": [["Oslo", "country", "Norway"]],
    }
    hops = load("mquake.json", json.dumps([record]))
    assert second_queries(hops) == [["two_hop", "Oslo is in", "Norway", "Question: Where? Answer:"]]
    reversal = load("pairs.csv", "child,parent,parent_type\nBo,Ann,mother\n")
    assert second_queries(reversal) == [
        ["converse", "The mother of Bo is", "Ann", "Ann is the mother of"]
    ]
    assert [*hops.negated_target, *reversal.negated_target] == ["Europe", "Bo"]
    patterns = [
        {"pattern": text, "lemma": ""}
        for text in (
            "[X] and [Y] meet.",
            "[X] is ruled from [Y].",
            "[Y] rules [X].",
            "[X] obeys [Y]",
        )
    ]
    first = second_queries(load("P36.jsonl", "\n".join(map(json.dumps, patterns))))[0]
    assert first == ["paraphrase", "France is ruled from", "Paris", "France obeys"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("counterfact/sample.json", {"paraphrase": 10, "other_subject": 10}),
        ("mquake/sample.json", {"multi_hop": 50}),
        ("pararel", {"paraphrase": 350}),
        ("reversal_curse/parent_child_pairs.csv", {"converse": 1513}),
    ],
)
def test_published_files(name, counts):
    assert load_pairs(shared(f"data/{name}")).condition.value_counts().to_dict() == counts


def test_typed_columns_keep_their_text(tmp_path):
    facts = {
        "prompt": ["[X] costs", "[X] weighs"],
        "negation": ["[X] never costs", "[X] never weighs"],
    }
    facts |= {
        "subject": ["It", "It"],
        "target": pd.Series([1.1, 2], dtype="float16"),
        "as_written": [0.0, None],
    }
    parquet.write_table(
        pyarrow.table(facts | {"id": [2**53 + 1, None], "year": [1984, None]}),
        tmp_path / "a.parquet",
    )
    first = load_pairs(tmp_path / "a.parquet").iloc[0]
    assert list(first[["prompt", "target", "id", "year"]]) == [
        "It costs",
        "1.1",
        str(2**53 + 1),
        "1984",
    ]
    with pytest.raises(InputError, match="Store it as text"):
        load_pairs(pd.DataFrame(facts).assign(target=pd.Timedelta(hours=30)))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "category"])
def test_every_kind_of_float32_column_keeps_its_text(dtype):
    numbers = pd.Series([1.1, None], dtype="float32").astype(dtype)
    facts = pd.DataFrame(
        {"prompt": ["It costs", "It weighs"], "negation": "It is not", "size": numbers}
    )
    pairs = load_pairs(facts.assign(target=numbers.fillna(numbers[0])))
    assert pairs.target.tolist() == ["1.1", "1.1"] and pairs["size"].tolist() == ["1.1", ""]


@pytest.mark.parametrize("title", ["Negated answer", "negation target"])
def test_the_second_target_is_known_by_other_names(title):
    facts = pd.DataFrame(
        [{title: "Rome", "prompt": "It is in", "negation": "It is not in", "answer": "Peru"}]
    )
    assert load_pairs(facts).negated_target.tolist() == ["Rome"]
