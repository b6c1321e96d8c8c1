"""The built-in facts, and LAMA: its layout, its faulty templates, its download from loopback."""

import hashlib
import json
import shutil
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from lpakit import InputError, load_pairs
from lpakit.errors import Notice
from lpakit.facts import lama
from lpakit.facts.templates import builtin_facts, builtin_relations, fault
from tests.shared_data import shared

pytestmark = pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
GOOD = {
    "relation": "P36",
    "template": "[X] is ruled from [Y] .",
    "template_negated": "[X] is not ruled from [Y] .",
}


def layout(folder, *relations):
    (folder / "TREx").mkdir(parents=True)
    (folder / "relations.jsonl").write_bytes(
        "".join(json.dumps(row) + "\r\n" for row in relations).encode()
    )
    for row in relations:
        facts = [
            json.dumps({"sub_label": f"Land {n}", "obj_label": f"Town {n}"}) for n in range(30)
        ]
        (folder / "TREx" / f"{row['relation']}.jsonl").write_text("\n".join(facts))
    return folder


def test_the_builtin_set():
    pairs = load_pairs()
    assert list(pairs) == ["id", "relation", "subject", "prompt", "negated_prompt", "target"]
    assert pairs.relation.value_counts().tolist() == [10] * 41 and pairs.id.is_unique
    assert not any(row.target.lower() in row.subject.lower() for row in pairs.itertuples())
    assert pairs.target.str.contains(" ").sum() > 50
    for relation in builtin_relations().values():
        assert fault(relation, builtin_relations().values()) is None
        assert all(
            relation[key].endswith(" [Y]") for key in ("template", "template_negated", "paraphrase")
        )
    for name, condition in [("converse", "converse"), ("two-hop", "two_hop")]:
        assert (load_pairs(name).condition == condition).sum() >= 50


def test_the_builtin_facts_agree_with_trex_as_far_as_the_readme_says():
    relations, facts = lama.read(shared("data/trex"))
    assert set(relations) <= set(builtin_relations())
    subjects = defaultdict(
        list
    )  # by whether the relation has many answers, and whether T-REx lists ours
    for name, relation in relations.items():
        theirs = {(subject.lower(), target.lower()) for subject, target in facts[name]}
        known = {subject for subject, _ in theirs}
        for subject, target in builtin_facts()[name]:
            if subject.lower() in known:
                subjects[
                    relation["type"] == "N-M", (subject.lower(), target.lower()) in theirs
                ].append(subject)
    assert len(subjects[False, True]) == 45 and subjects[False, False] == ["Astor Piazzolla"]
    assert (len(subjects[True, True]), len(subjects[True, False])) == (24, 17)


def test_sampling_is_by_seed_from_a_folder_or_an_archive(tmp_path):
    folder = layout(tmp_path / "lama", GOOD)
    pairs = load_pairs(folder)
    assert len(pairs) == 10 and len(load_pairs(folder, "all")) == 30
    assert (pairs.prompt == pairs.subject + " is ruled from").all()
    assert set(load_pairs(folder, 3).id) < set(pairs.id) != set(load_pairs(folder, seed=1).id)
    for kind in ("zip", "gztar"):
        pd.testing.assert_frame_equal(
            load_pairs(shutil.make_archive(tmp_path / "a", kind, tmp_path, "lama")), pairs
        )
    with pytest.warns(Notice, match="Fewer than 31"):
        load_pairs(folder, 31)
    with pytest.raises(InputError, match="whole number"):
        load_pairs(folder, 0)


@pytest.mark.parametrize(
    ("template", "negated", "why"),
    [
        ("[X] grew up speaking [Y] .", None, "missing"),
        ("[X] grew up speaking [Y] .", "[X] grew up speaking [Y] .", "the same"),
        ("[X] and [Y] are twins .", "[X] and [Y] are not twins .", "the same"),
        ("[X] grew up speaking [Y] .", "[X] is not owned by [Y] .", "another relation"),
        ("[X] is run in [Y] .", "[X] is not driven to [Y] .", "another relation"),
        ("[X] reads [Y] .", GOOD["template_negated"], "another relation"),
        ("[X] speaks [Y] .", "[X] often speaks [Y] .", "nothing before the target negates"),
        ("[Y] is spoken by [X] .", "[Y] is not spoken by [X] .", "does not come before"),
    ],
)
def test_a_faulty_template_is_reworded_with_a_notice(template, negated, why, tmp_path):
    folder = layout(
        tmp_path, GOOD, {"relation": "P103", "template": template, "template_negated": negated}
    )
    with pytest.warns(Notice, match=f"P103 is given lpakit's wording: .*{why}"):
        pairs = load_pairs(folder)
    assert pairs.groupby("relation").wording.agg(set).to_dict() == {
        "P103": {"lpakit"},
        "P36": {"original"},
    }
    assert pairs.negated_prompt.str.fullmatch(r"The mother tongue of Land \d+ is not").sum() == 10
    with pytest.warns(Notice, match="P103 is (kept as it is|left out)"):
        assert "lpakit" not in set(load_pairs(folder, keep_templates=True).wording)


def test_the_known_faults_of_trex_are_found_and_no_others():
    pairs = load_pairs(shared("data/trex"))
    assert len(pairs) == 410 and set(pairs.relation[pairs.wording == "lpakit"]) == {
        "P27",
        "P159",
        "P190",
    }
    relations, _ = lama.read(shared("data/trex"))
    relations["P190"]["template_negated"] = relations["P103"][
        "template_negated"
    ]  # as in the official archive
    relations["P103"]["template_negated"] = relations["P127"]["template_negated"]
    faulty = {name for name, relation in relations.items() if fault(relation, relations.values())}
    assert faulty == {"P27", "P159", "P190", "P103"}
    assert len(load_pairs(shared("data/negated_lama_sample"))) == 25


def test_plain_lama_and_damaged_archives_are_refused(tmp_path):
    folder = layout(tmp_path / "lama", {"relation": "P36", "template": GOOD["template"]})
    with pytest.raises(InputError, match="plain LAMA.*negated_data.tar.gz"):
        load_pairs(folder)
    (tmp_path / "cut.tar.gz").write_bytes(b"\x1f\x8b\x08")
    for name, message in [
        ("cut.tar.gz", "damaged"),
        ("absent.csv", "no file or folder"),
        ("lama/TREx", "needs"),
        ("lama/relations.jsonl", "give the folder"),
    ]:
        with pytest.raises(InputError, match=message):
            load_pairs(tmp_path / name)


@pytest.fixture
def server(tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "a", "gztar", layout(tmp_path / "lama", GOOD))
    content = (tmp_path / "a.tar.gz").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(self.server.spoil(content))

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.spoil = 0, bytes
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(lama, "URL", f"http://127.0.0.1:{http.server_port}/negated_data.tar.gz")
        monkeypatch.setattr(lama, "SHA256", hashlib.sha256(content).hexdigest())
        monkeypatch.setenv("LPAKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield http
        http.shutdown()


def test_the_archive_is_downloaded_once_and_its_licence_named(server):
    for _ in range(2):
        with pytest.warns(Notice, match="CC BY-NC 4.0"):
            assert len(load_pairs("negated-lama")) == 10
    assert server.requests == 1


@pytest.mark.parametrize(
    ("spoil", "message"), [(lambda c: c[:99], "failed"), (lambda c: c[::-1], "wrong hash")]
)
def test_a_bad_download_leaves_nothing_and_the_next_try_works(server, spoil, message, tmp_path):
    server.spoil = spoil
    with pytest.raises(InputError, match=message):
        load_pairs("negated-lama")
    assert not list((tmp_path / "cache").iterdir())
    server.spoil = bytes
    assert len(load_pairs("negated-lama")) == 10


def test_offline_the_error_says_how_to_get_the_file(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="by hand") as caught:
        load_pairs("negated-lama")
    assert lama.URL in str(caught.value) and str(tmp_path / "cache") in str(caught.value)
