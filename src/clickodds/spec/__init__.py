"""What a model is: columns, crosses, learner and variants. Typed, checked, and TOML both ways."""

from clickodds.spec.checks import check_change, penalties_lacking
from clickodds.spec.layout import INTERCEPT, Layout, cross_name, find_column, select_columns
from clickodds.spec.settings import CONTROL, ENSEMBLE, RATES, Kind, Spec, Variant, parse_size
from clickodds.spec.toml import SpecSource, as_tree, parse_spec, read_spec, write_spec

__all__ = [
    "CONTROL",
    "ENSEMBLE",
    "INTERCEPT",
    "RATES",
    "Kind",
    "Layout",
    "Spec",
    "SpecSource",
    "Variant",
    "as_tree",
    "check_change",
    "cross_name",
    "find_column",
    "parse_size", "parse_spec", "penalties_lacking",
    "read_spec",
    "select_columns",
    "write_spec",
]
