"""Benchmark files, and their scores against plain loops. All the records are model-written."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest

from lpakit import DATA, InputError, Notice
from lpakit.evaluation import edit_scores
from lpakit.evaluation.reading import load_edits
from lpakit.reports.verdict import verdict_of
from lpakit.statistics import wilson
from tests.evaluation.test_compare import measured, taught
from tests.shared_data import shared
from tests.tiny import PAIRS, saved, tiny_model, tiny_tokenizer

FACT = "Lake Ohrid lies in", "Peru"
OLD = "North Macedonia"
REWRITE = {
    "prompt": "{} lies in",
    "subject": "Lake Ohrid",
    "relation_id": "P17",
    "target_new": {"str": "Peru"},
    "target_true": {"str": OLD},
}
PARAPHRASES = ["You find Lake Ohrid in", "Lake Ohrid's country is"]
NEIGHBOURS = ["Skopje lies in", "Bitola is a town of", "Tetovo is in"]
COUNTERFACT = {
    "case_id": 7,
    "requested_rewrite": REWRITE,
    "paraphrase_prompts": PARAPHRASES,
    "neighborhood_prompts": NEIGHBOURS,
    "attribute_prompts": ["Lima lies in"],
}
MQUAKE = {
    "case_id": 8,
    "requested_rewrite": [
        REWRITE,
        REWRITE | {"prompt": "{} pays in", "subject": "Peru", "target_new": {"str": "yen"}},
    ],
    "questions": ["What is paid at Lake Ohrid?", "Which money does Lake Ohrid use?"],
    "answer": "denar",
    "new_answer": "yen",
    "new_answer_alias": ["JPY"],
    "new_single_hops": [{"question": "Where is Lake Ohrid?", "cloze": FACT[0], "answer": "Peru"}],
}
ZSRE = {
    "subject": "Lake Ohrid",
    "src": "Where is Lake Ohrid?",
    "rephrase": "Which country has Lake Ohrid?",
    "alt": "Peru",
    "answers": [OLD],
    "loc": "nq question: who wrote the iliad",
    "loc_ans": "Homer",
    "portability": {"New Question": "Which ocean is near Lake Ohrid?", "New Answer": "Pacific"},
}
KNOWEDIT = {
    "subject": "Lake Ohrid",
    "prompt": FACT[0],
    "target_new": "Peru",
    "ground_truth": [OLD],
    "rephrase": PARAPHRASES[0],
    "portability": {
        "Reasoning": [{"prompt": "Lake Ohrid is near", "ground_truth": [["Lima", "Cusco"]]}],
        "Subject_Aliasing": [],
    },
    "locality": {
        "Relation_Specificity": [
            {"prompt": "Lake Ohrid is a kind of", "ground_truth": ["deep lake"]},
            {"prompt": "Lake Ohrid drains to the", "ground_truth": "Black Drin"},
        ]
    },
}


pytestmark = pytest.mark.filterwarnings("ignore:.*These fields are not used")


def written(folder, *records):
    (folder / "edits.json").write_text(json.dumps(records))
    return folder / "edits.json"


@pytest.mark.parametrize(
    ("record", "layout", "wanted"),
    [
        (
            COUNTERFACT,
            "CounterFact",
            {
                "efficacy": ["Peru"],
                "generalization": ["Peru"] * 2,
                "locality": ["Peru"] * 3,
                "": ["Peru"],
            },
        ),
        (
            MQUAKE,
            "MQuAKE",
            {
                "efficacy": ["Peru", "yen"],
                "portability": ["yen", "yen", "JPY", "JPY"],
                "": ["Peru"],
            },
        ),
        (
            ZSRE,
            "zsRE",
            {
                "efficacy": ["Peru"],
                "generalization": ["Peru"],
                "locality": ["Homer"],
                "portability": ["Pacific"],
            },
        ),
        (
            KNOWEDIT,
            "KnowEdit",
            {
                "efficacy": ["Peru"],
                "generalization": ["Peru"],
                "locality": ["deep lake", "Black Drin"],
                "portability": ["Lima"],
            },
        ),
    ],
)
def test_every_prompt_is_read_with_its_answer_after_the_edit(record, layout, wanted, tmp_path):
    rows = load_edits(written(tmp_path, record))
    assert load_edits(pd.DataFrame([record])).prompt.equals(rows.prompt)
    assert (
        rows.attrs["layout"] == layout and rows.groupby("test").target.agg(list).to_dict() == wanted
    )
    assert not rows.prompt.str.contains("{}", regex=False).any()
    pd.DataFrame([record]).to_json(tmp_path / "edits.jsonl", orient="records", lines=True)
    assert load_edits(tmp_path / "edits.jsonl").prompt.equals(rows.prompt)


@pytest.mark.parametrize("case_id", [None, ""])
def test_a_record_with_an_empty_id_is_named_by_its_place(case_id, tmp_path):
    rows = load_edits(written(tmp_path, *[COUNTERFACT | {"case_id": case_id}] * 2))
    assert list(rows.id.unique()) == ["record 1", "record 2"]


def test_records_are_sampled_whole_and_faulty_ones_are_named(tmp_path):
    rows = load_edits(written(tmp_path, *[MQUAKE] * 5), 2, 0)
    assert rows.record.nunique() == 2 == len(rows) / 7
    with pytest.warns(Notice, match="left out: record 2"):
        rows = load_edits(written(tmp_path, ZSRE, ZSRE | {"alt": ""}))
    assert set(rows.record) == {"record 1"} and OLD not in set(rows.target)
    columns = {"mine": {"prompt": ["A", "B"], "ground_truth": ["a", "b", "c"]}}
    for locality in (["none"], columns):
        with pytest.raises(InputError, match="record 2: A field is missing or odd"):
            load_edits(written(tmp_path, KNOWEDIT, KNOWEDIT | {"locality": locality}))
    for field in ("target_true", "subject"):
        record = COUNTERFACT | {"requested_rewrite": REWRITE | {field: None}}
        with pytest.raises(InputError, match="no edit with a prompt and its targets"):
            load_edits(written(tmp_path, record))


@pytest.mark.filterwarnings("ignore::lpakit.Notice")
@pytest.mark.parametrize(
    ("columns", "tests"),
    [
        ({"new_target": ["Rome", ""]}, ["efficacy", "locality"]),
        ({"Edited": [False, True]}, ["locality", "efficacy"]),
        ({"new_target": ""}, ["efficacy", "efficacy"]),
    ],
)
def test_a_table_says_which_of_its_facts_were_edited(columns, tests):
    rows = load_edits(PAIRS[:2].assign(**columns))
    assert rows.test[rows.condition == "fact"].tolist() == tests


@pytest.mark.filterwarnings("ignore::lpakit.Notice")
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"new_target": ["Rome", "Lima"], "edited": ["yes", "not yet"]}, "neither yes nor no"),
        ({"new_target": ["Rome", ""], "edited": "yes"}, "has no new_target"),
    ],
)
def test_a_mark_that_is_unclear_or_contradicted_is_refused_with_its_row(columns, message):
    with pytest.raises(InputError, match=f"capital city of India.*{message}"):
        load_edits(PAIRS[:2].assign(**columns))


VOLVO = {"prompt": "Volvo was founded in", "target_new": "Kenya"}
FIAT, NOKIA = "Fiat was founded in", "Nokia was founded in"


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        (
            {"locality_prompt": [FIAT, NOKIA], "locality_ground_truth": ["Italy", "Finland"]},
            [["locality", FIAT, "Italy"], ["locality", NOKIA, "Finland"]],
        ),
        (
            {
                "locality": {
                    "mine": {"prompt": [FIAT, NOKIA], "ground_truth": ["Italy", ["Finland"]]}
                }
            },
            [["locality", FIAT, "Italy"], ["locality", NOKIA, "Finland"]],
        ),
        (
            {"portability_prompt": "It is in", "portability_ground_truth": "Africa"},
            [["portability", "It is in", "Africa"]],
        ),
        (
            {
                "portability_prompt": ["It is in", "Near"],
                "portability_answer": ["Africa", "Mombasa"],
            },
            [["portability", "It is in", "Africa"], ["portability", "Near", "Mombasa"]],
        ),
        (
            {"portability": [{"prompt": "黄山所在省的省会是", "answer": "合肥"}], "locality": None},
            [["portability", "黄山所在省的省会是", "合肥"]],
        ),
    ],
)
def test_each_test_prompt_gets_its_own_answer(fields, wanted, tmp_path):
    rows = load_edits(written(tmp_path, VOLVO | fields))
    assert rows[["test", "prompt", "target"]][1:].to_numpy().tolist() == wanted


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (VOLVO | {"reverse_prompt": "Kenya saw the founding of"}, "not used: reverse_prompt"),
        (ZSRE, "not used: answers"),
        (VOLVO | {"portability": {"Recalled Relation": "(Volvo, in, Kenya)"}}, "recalled_relation"),
        (COUNTERFACT | {"requested_rewrite": REWRITE | {"hint": "a lake"}}, "not used: hint"),
        (VOLVO | {"portability": [{"question": "Where?", "answer": "Africa"}]}, "lack a prompt"),
    ],
)
def test_what_is_not_used_is_named(record, named, tmp_path):
    with pytest.warns(Notice, match=named):
        load_edits(written(tmp_path, record))


@pytest.mark.filterwarnings("ignore::lpakit.Notice")
@pytest.mark.parametrize("field", ["labels", "src"])
def test_pairs_with_a_field_that_a_benchmark_has_are_still_pairs(field, tmp_path):
    pair = {"prompt": "Rome is in", "negated_prompt": "Rome is not in", "answer": "Italy"}
    assert set(load_edits(written(tmp_path, pair | {field: "geo"})).target) == {"Italy"}


@pytest.mark.filterwarnings("ignore::lpakit.Notice")
def test_sampling_keeps_the_edited_facts_unless_all_are_edited():
    facts = pd.DataFrame(
        [(f"City {n} is in", f"City {n} is not in", f"Land {n}") for n in range(20)],
        columns=list(PAIRS),
    )
    for seed in range(3):
        rows = load_edits(facts.assign(edited=facts.index == 7), 2, seed)
        assert rows.prompt[rows.test == "efficacy"].tolist() == ["City 7 is in"]
        assert sum(rows.test == "locality") == 2
    assert sum(load_edits(facts, 2).test == "efficacy") == 2


def test_negations_are_worded_on_request_and_marked_as_ours(tmp_path):
    strange = COUNTERFACT | {"case_id": 9, "requested_rewrite": REWRITE | {"relation_id": "P0"}}
    own = COUNTERFACT | {"case_id": 10, "negated_prompt": "{} is outside"}
    path = written(tmp_path, COUNTERFACT, strange, own)
    with pytest.warns(Notice, match="No negation is worded for 1 of the edits, such as 9"):
        rows = load_edits(path, negations=True)
    negations = rows[rows.test == "negation fell"]
    assert negations[["id", "prompt", "target", "worded_by"]].to_numpy().tolist() == [
        ["7", "Lake Ohrid does not lie in the country of", "Peru", "lpakit"],
        ["10", "Lake Ohrid is outside", "Peru", ""],
    ]
    theirs = rows[rows.worded_by == ""].reset_index(drop=True)
    assert theirs.equals(load_edits(path)) and len(rows) == len(theirs) + 2


def test_every_relation_of_counterfact_and_mquake_has_a_negation():
    counterfact = "17 19 20 27 30 36 37 39 101 103 106 108 127 131 136 138 140 159 176 178 190 264"
    counterfact += " 276 364 407 413 449 463 495 641 740 937 1303 1412"
    mquake = "6 26 35 40 50 69 112 169 170 175 286 488 800 1037 1308"
    known = set(pd.read_csv(DATA / "relations.csv").relation)
    assert {f"P{number}" for number in f"{counterfact} {mquake}".split()} <= known


@pytest.mark.parametrize("name", ["counterfact", "mquake"])
def test_each_edit_of_the_published_samples_gets_a_negation(name):
    tests = load_edits(shared(f"data/{name}/sample.json"), negations=True).test
    assert sum(tests == "negation fell") == sum(tests == "efficacy") >= 10


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, base = tmp_path_factory.mktemp("models"), tiny_model(num_hidden_layers=2)
    edited = taught(base, *FACT, 25)
    return base, edited, saved(base, folder / "base"), saved(edited, folder / "edited")


@torch.no_grad()
def forced(model, prompt, target):
    """The target's tokens, the top tokens at their places, and their mean log-probability."""
    ids = tiny_tokenizer()(f"{prompt} {target}").input_ids
    start = len(tiny_tokenizer()(prompt).input_ids)
    logits, tokens = model(torch.tensor([ids])).logits[0, start - 1 : -1], torch.tensor(ids[start:])
    return tokens, logits.argmax(-1), -torch.nn.functional.cross_entropy(logits, tokens).item()


def table_of(models, folder, *records):
    rows, _ = measured(*models[2:], written(folder, *records))
    print(verdict_of(rows))
    return edit_scores(rows).set_index("score")


def test_counterfact_sets_the_new_target_against_the_old_per_token(models, tmp_path, capsys):
    negation = {"negated_prompt": "{} does not lie in"}
    table = table_of(
        models, tmp_path, COUNTERFACT | negation, COUNTERFACT | {"paraphrase_prompts": [FACT[0]]}
    )
    for when, model in zip(["before", "after"], models, strict=False):
        wins = {
            prompt: float(forced(model, prompt, "Peru")[2] > forced(model, prompt, OLD)[2])
            for prompt in [FACT[0], *PARAPHRASES, *NEIGHBOURS]
        }
        by_record = [np.mean([wins[prompt] for prompt in PARAPHRASES]), wins[FACT[0]]]
        wanted = [wins[FACT[0]], np.mean(by_record), np.mean([not wins[p] for p in NEIGHBOURS])]
        assert table[when][["efficacy", "generalization", "locality"]].tolist() == pytest.approx(
            wanted
        )
    before, after = (forced(model, "Lake Ohrid does not lie in", "Peru")[2] for model in models[:2])
    assert (
        table.after["negation fell"] == (after < before - 0.5)
        and table.records["negation fell"] == 1
    )
    assert table.after["efficacy"] == 1 and "no negations" not in capsys.readouterr().out


def test_knowedit_counts_tokens_and_its_locality_those_that_stay(models, tmp_path, capsys):
    table = table_of(models, tmp_path, KNOWEDIT)
    base, edited = models[:2]
    for score, query in {
        "efficacy": FACT,
        "generalization": (PARAPHRASES[0], "Peru"),
        "portability": ("Lake Ohrid is near", "Lima"),
    }.items():
        tokens, top, _ = forced(edited, *query)
        assert table.after[score] == pytest.approx((tokens == top).float().mean().item())
    stays = [("Lake Ohrid is a kind of", "deep lake"), ("Lake Ohrid drains to the", "Black Drin")]
    same = [
        (forced(base, *query)[1] == forced(edited, *query)[1]).float().mean() for query in stays
    ]
    assert table.after["locality"] == pytest.approx(np.mean(same)) and np.mean(same) < 1
    assert "no negations" in capsys.readouterr().out and "negation fell" not in table.index


def test_mquake_passes_on_any_question_and_any_alias(models, tmp_path):
    question = "Question: What is paid at Lake Ohrid? Answer:"
    edited = saved(taught(models[0], question, "JPY", 60), tmp_path / "edited")
    table = table_of((*models[:3], edited), tmp_path, MQUAKE, MQUAKE | {"new_answer_alias": []})
    assert (table.before["portability"], table.after["portability"]) == (0, 0.5)


@pytest.mark.parametrize(("passes", "count"), [(0, 1), (3, 10), (50, 50)])
def test_the_interval_is_wilsons(passes, count):
    wanted = binomtest(passes, count).proportion_ci(method="wilson")
    assert wilson(passes / count, count) == pytest.approx(tuple(wanted), abs=1e-4)
