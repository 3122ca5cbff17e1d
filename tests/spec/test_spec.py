import re

import pytest
from msgspec import Struct
from msgspec.structs import astuple

from clickodds import SpecError, read_spec
from clickodds.spec import Layout, Spec, Variant, changed_spec, parse_spec, write_spec

WHOLE = """
label = "click"
weight = "w"
impressions = "shown"
negatives_kept = 0.1
base = "old_logit"
time = "shown_at"
time_format = "%y%m%d%H"
query = "request_id"
columns = ["click", "site"]
slices = ["country", "topic"]
ignore = ["id"]
crosses = [["topic", "ad"]]
cross_only = ["ad"]

[features]
site = "category"
topic = "list"
ad = "category"
views = "number"
quality = "value"
query_text = "words"
position = "category"
"a.b \\"c\\"" = "time"

[assume]
position = 1

[learner]
rule = "ftrl"
alpha = "auto"

[memory]
admission = "all"
weights = "float"
rates = "gradients"
sharing = "exact"
limit = "2GB"

[variants.no_ad]
drop = ["ad"]
"""
LEARNED = read_spec(
    label="click", features={"a": "category"}, slices=[], learner={"alpha": 0.1, "beta": 1, "l1": 0, "l2": 0}
)


def test_every_key_survives_toml_both_ways(tmp_path):
    (path := tmp_path / "spec.toml").write_text("\ufeff" + WHOLE, newline="\r\n")
    spec = read_spec(path)
    assert (spec.negatives_kept, spec.assume, spec.automatic) == (
        0.1,
        {"position": 1},
        ["alpha", "beta", "l1", "l2"],
    )
    assert parse_spec(write_spec(spec)) == spec


def test_dropping_a_column_drops_its_crosses():
    layout = Layout(parse_spec(WHOLE))
    assert [name for name, used in zip(layout.names, layout.uses[1], strict=True) if not used] == [
        "ad",
        "ad × topic",
    ]


def test_globs_make_each_cross_once():
    spec = read_spec(
        features=dict.fromkeys(["u1", "u2", "a"], "list"), crosses=[["u*", "a*"], ["A", "u1"], ["u*"] * 2]
    )
    assert Layout(spec).crosses == [("a", "u1"), ("a", "u2"), ("u1", "u1"), ("u1", "u2"), ("u2", "u2")]


@pytest.mark.parametrize(
    ("setting", "keys"),
    [
        ("learner.l1=2", {"learner": {"l1": 2}}),
        ("learner.alpha = .5", {"learner": {"alpha": 0.5}}),
        ("label=was clicked", {"label": "was clicked"}),
        ("time_format=%y%m%d%H", {"time_format": "%y%m%d%H"}),
        ('ignore=["a,b", "c"]', {"ignore": ["a,b", "c"]}),
        ("ignore=id", {"ignore": ["id"]}),
        ("crosses=[[u*, ad id], [a,b]]", {"crosses": [["u*", "ad id"], ["a", "b"]]}),
        ("features.geo.city=words", {"features": {"geo.city": "words"}, "infer": True}),
        ("features.id=none", {"ignore": ["id"], "infer": True}),
        ("variants.small.drop=a", {"variants": {"small": {"drop": ["a"]}}}),
        ('assume.a=""', {"assume": {"a": None}}),
        ("assume.slot=12:30", {"assume": {"slot": "12:30"}}),
        ("assume.at=2024-01-01 12:30:00", {"assume": {"at": "2024-01-01 12:30:00"}}),
        ("ignore=[12:30:00.5]", {"ignore": ["12:30:00.5"]}),
    ],
)
def test_settings(setting, keys):
    assert read_spec(None, [setting]) == read_spec(**keys)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("lable=y", "Did you mean 'label'"),
        ("learner.alpah=1", "Did you mean 'alpha'"),
        ("l1=2", "Did you mean 'learner.l1'"),
        ("learner.crosses=[[a,b]]", "belongs at the top"),
        ("features.a=categorical", "Did you mean 'category'"),
        ("learner.l1", "KEY=VALUE"),
        ("learner.l1=high", 'a number or "auto"'),
        *((f"learner.{rate}", "learner") for rate in ("alpha=0", "beta=0", "l1=-1", "l2=nan", "alpha=inf")),
        ("negatives_kept=0", "negatives_kept"),
        ("crosses=[a,b]", "a list of its own"),
        ("crosses=[[a]]", "length >= 2"),
        ("time_format=yyyy-MM-dd", "no time format"),
        ("time_format=%d%d", "no time format"),
        ("label=y weight=y", "cannot also be the weight"),
        ("label=y features.y=value", "cannot also be a feature"),
        ("label=y calibration.by=Y", "cannot be calibration.by"),
        ("label=y label.x=1", "not a table"),
        ("features.advertiser=list crosses=[[advertizer,advertiser]]", "Did you mean 'advertiser'"),
        ("features.position=list assume.positon=1", "Did you mean 'position'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(SpecError, match=message):
        Layout(read_spec(None, settings.split()))


def test_a_file_that_is_missing_or_not_toml(tmp_path):
    with pytest.raises(SpecError, match="Cannot read"):
        read_spec(path := tmp_path / "spec.toml")
    path.write_text("label = click")
    with pytest.raises(SpecError, match="line 1"):
        read_spec(path)
    path.write_text("crosses = " + "[" * 5000)
    with pytest.raises(SpecError, match="nested too deeply"):
        read_spec(path)


def test_what_a_resumed_spec_leaves_open_stays_as_it_was_chosen():
    assert changed_spec(LEARNED, {"label": "click"}, []) == LEARNED
    changed = changed_spec(LEARNED, None, ["learner.l1=2", "features.b=words", "crosses=[[a,b]]"])
    assert (changed.learner.alpha, changed.learner.l1, list(changed.features)) == (0.1, 2, ["a", "b"])
    assert changed.resolved


@pytest.mark.parametrize(
    "setting",
    ["label=y", "negatives_kept=0.5", "features.a=words", "learner.rule=rda", "memory.weights=q2.13"],
)
def test_any_other_change_is_refused_by_name(setting):
    with pytest.raises(SpecError, match=f"{setting.partition('=')[0]} cannot change"):
        changed_spec(LEARNED, None, [setting])


def test_the_manual_has_every_key(pytestconfig):
    page = (pytestconfig.rootpath / "docs/spec.md").read_text()
    tables = {Spec, Variant, *(type(value) for value in astuple(Spec()) if isinstance(value, Struct))}
    keys = {key for table in tables for key in table.__struct_fields__}
    assert len(keys) > 40 and not {key for key in keys if not re.search(rf"`\[?{key}\b", page)}
