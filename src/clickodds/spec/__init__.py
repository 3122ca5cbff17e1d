"""What a model is: columns, crosses, learner and variants. Typed, checked, and TOML both ways."""

from clickodds.spec.changes import changed_spec
from clickodds.spec.checks import penalties_lacking
from clickodds.spec.layout import (
    INTERCEPT,
    Layout,
    cross_name,
    find_column,
    literal_glob,
    select_columns,
    variant_alone,
)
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
    "changed_spec",
    "cross_name",
    "find_column",
    "literal_glob",
    "parse_size",
    "parse_spec",
    "penalties_lacking",
    "read_spec",
    "select_columns",
    "variant_alone",
    "write_spec",
]
